//! The flags that commands share, and the connection to the cluster that they choose.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::node_name::NodeName;
use crate::api::SiteId;
use crate::api::names::{API_VERSION, CONTROLLER};
use crate::bmc;
use crate::host::presence::SiteApi;
use crate::kubernetes::{self, Error, KubeClient};
use crate::observe::Observer;
use crate::plan::facts::belonging::Namespaces;

const PLURALS: [&str; 3] = [
    "twonoderemediations",
    "twonoderemediationtemplates",
    "powerledgers",
];

// The flags that choose a cluster. A doc comment here would become the help text.
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: KUBECONFIG, ~/.kube/config, or the pod's own credentials]
    #[arg(long, global = true, env = "TNR_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,

    /// The namespace that the controller runs in
    #[arg(short, long, global = true, env = "POD_NAMESPACE", default_value = CONTROLLER, value_parser = namespace)]
    pub namespace: String,

    #[arg(skip)]
    pub networks: Networks,
}

/// How a command reaches API servers and BMCs. The default is the operating system's sockets.
#[derive(Clone, Default)]
pub struct Networks {
    pub api: kubernetes::Network,
    pub bmcs: bmc::Network,
}

impl Connection {
    /// Makes a client from the flags, the environment, or the pod's service account.
    pub async fn open(&self) -> anyhow::Result<KubeClient> {
        KubeClient::new(&self.config().await?, self.networks.api.clone())
            .map_err(|error| anyhow!("cannot use the cluster's credentials: {error}"))
    }

    pub async fn config(&self) -> anyhow::Result<kube::Config> {
        Ok(if self.is_in_cluster() {
            kube::Config::incluster().context("cannot read the pod's service account; set automountServiceAccountToken, or pass --kubeconfig")?
        } else {
            let kubeconfig = match &self.kubeconfig {
                Some(path) => Kubeconfig::read_from(path).map_err(explain)?,
                None => Kubeconfig::read().map_err(explain)?,
            };
            let options = KubeConfigOptions {
                context: self.context.clone(),
                ..KubeConfigOptions::default()
            };
            kube::Config::from_custom_kubeconfig(kubeconfig, &options)
                .await
                .map_err(explain)?
        })
    }

    /// Whether `--kubeconfig` is given, whatever `KUBECONFIG` and the home directory hold.
    pub fn names_kubeconfig(&self) -> bool {
        self.kubeconfig.is_some()
    }

    /// The cluster as a command on one of its hosts uses it.
    pub async fn site_api(&self, node: &NodeName) -> anyhow::Result<SiteApi> {
        Ok(SiteApi {
            client: self.open().await?,
            namespace: self.namespace.clone(),
            node: node.get()?,
        })
    }

    /// An observer with none of a replica's settings, such as its node or `--dry-run`.
    pub async fn observer(&self) -> anyhow::Result<Observer> {
        let (network, metrics) = (self.networks.bmcs.clone(), None);
        Ok(Observer {
            bmc: bmc::BmcContext { network, metrics },
            management: self.open().await?,
            namespaces: Namespaces::new(&self.namespace, &[]),
            own_node: None,
            replica_id: String::new(),
            dry_run: false,
            sites: Default::default(),
            read_time: Default::default(),
        })
    }

    /// An observer for an interactive command. Unlike a replica, it does not wait for the API server,
    /// and fails unless our CRDs are being served.
    pub async fn observer_for_command(&self) -> anyhow::Result<Observer> {
        let observer = self.observer().await?;
        let missing = missing_crd(&observer.management).await;
        match missing.context("cannot ask the cluster")? {
            Some(missing) => Err(missing),
            None => Ok(observer),
        }
    }

    /// Whether this runs in a pod, and no kubeconfig has been chosen.
    pub fn is_in_cluster(&self) -> bool {
        let home_file = env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let chosen = self.kubeconfig.is_some()
            || self.context.is_some()
            || env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty());
        env::var_os("KUBERNETES_SERVICE_HOST").is_some() && !chosen && !home_file
    }
}

/// What to tell the user if one of our CRDs is not installed.
pub async fn missing_crd(client: &KubeClient) -> Result<Option<anyhow::Error>, Error> {
    let served = match client.resources(API_VERSION).await {
        Err(Error::NotServed) => Vec::new(),
        list => list?.resources,
    };
    let mut plurals = PLURALS.into_iter();
    let missing = plurals.find(|plural| !served.iter().any(|it| it.name == *plural));
    Ok(missing.map(|plural| {
        anyhow!("the CRD for {plural} is not installed; run: tnr crds | kubectl apply --server-side -f -")
    }))
}

/// Explains a kubeconfig error and how to fix it, without quoting the file.
fn explain(error: KubeconfigError) -> anyhow::Error {
    const ADVICE: &str = "pass --kubeconfig, set KUBECONFIG, or run in a pod";
    match error {
        KubeconfigError::ReadConfig(cause, path) => anyhow!(
            "cannot read the kubeconfig {}: {cause}; {ADVICE}",
            path.display()
        ),
        // The parser's message quotes the file, which holds credentials.
        KubeconfigError::Parse(_) => {
            anyhow!("the kubeconfig is not valid YAML, or not a kubeconfig; {ADVICE}")
        }
        other => anyhow!("cannot use the kubeconfig: {other}; check --context, {ADVICE}"),
    }
}

/// Parses a namespace on the command line.
pub fn namespace(text: &str) -> Result<String, &'static str> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let valid =
        (1..=63).contains(&text.len()) && text.chars().all(allowed) && !text.starts_with('-');
    valid
        .then(|| text.into())
        .ok_or("a namespace is 1 to 63 lower-case letters, digits and hyphens")
}

// A doc comment here would become the help text.
#[derive(clap::Args)]
pub struct SiteOption {
    /// This Cluster API Cluster instead of the cluster itself. Its namespace defaults to -n
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    cluster: Option<String>,
}

impl SiteOption {
    /// The chosen site, given the controller's namespace.
    pub fn site(&self, own_namespace: &str) -> SiteId {
        let Some(cluster) = self.cluster.as_deref().map(str::trim) else {
            return SiteId::local(own_namespace);
        };
        let (namespace, name) = cluster.split_once('/').unwrap_or((own_namespace, cluster));
        SiteId::remote(namespace, name)
    }
}

/// The values of `-o`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    Table,
    Json,
}
