//! The flags that commands share, and the connection to the cluster that they choose.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::config::{ExecInteractiveMode, Kubeconfig};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::kubeconfig::{self, explain};
use super::node_name::NodeName;
use crate::api::SiteId;
use crate::api::names::{API_VERSION, CONTROLLER};
use crate::bmc;
use crate::host::presence::SiteApi;
use crate::kubernetes::{self, Error, KubeClient};
use crate::observe::Observer;
use crate::plan::facts::belonging::Namespaces;
use crate::text::Name;

/// How long an exec plugin may take. One that may ask the user to log in gets more.
const PLUGIN_DEADLINE: Duration = Duration::from_secs(20);
const INTERACTIVE_PLUGIN_DEADLINE: Duration = Duration::from_mins(5);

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
        self.client(self.config().await?).await
    }

    async fn client(&self, config: kube::Config) -> anyhow::Result<KubeClient> {
        let plugin = config.auth_info.exec.as_ref();
        let deadline = plugin.map(|it| match it.interactive_mode {
            Some(ExecInteractiveMode::Never) => PLUGIN_DEADLINE,
            _ => INTERACTIVE_PLUGIN_DEADLINE,
        });
        let network = self.networks.api.clone();
        let open = move || KubeClient::new(&config, network);
        let opened = match deadline {
            None => open(),
            // kube runs the plugin here, and blocks the thread until that has ended.
            Some(deadline) => timeout(deadline, spawn_blocking(open))
                .await
                .map_err(|_| {
                    anyhow!("the kubeconfig's exec plugin gave no credentials within {deadline:?}")
                })??,
        };
        opened.map_err(|error| {
            let why = kubernetes::explain_credentials(&error).unwrap_or_else(|| error.to_string());
            anyhow!("cannot use the kubeconfig: {why}")
        })
    }

    pub async fn config(&self) -> anyhow::Result<kube::Config> {
        if self.is_in_cluster() {
            return kube::Config::incluster().context("cannot read the pod's service account; set automountServiceAccountToken, or pass --kubeconfig");
        }
        let config = kubernetes::config_of(self.read_kubeconfig()?, self.context.clone());
        config.await.map_err(explain)
    }

    pub fn read_kubeconfig(&self) -> anyhow::Result<Kubeconfig> {
        kubeconfig::read(self.kubeconfig.as_deref())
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
        Ok(self.observer_with(self.open().await?))
    }

    /// The same for one context of a kubeconfig.
    pub async fn observer_in(
        &self,
        kubeconfig: &Kubeconfig,
        context: &str,
    ) -> anyhow::Result<Observer> {
        let config = kubernetes::config_of(kubeconfig.clone(), Some(context.into()));
        let client = self.client(config.await.map_err(explain)?);
        Ok(self.observer_with(client.await?))
    }

    fn observer_with(&self, management: KubeClient) -> Observer {
        let (network, metrics) = (self.networks.bmcs.clone(), None);
        Observer {
            bmc: bmc::BmcContext { network, metrics },
            management,
            namespaces: Namespaces::new(&self.namespace, &[]),
            own_node: None,
            replica_id: String::new(),
            dry_run: false,
            pause: None,
            sites: Default::default(),
            read_time: Default::default(),
        }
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

/// Our user name, according to the API server. It is only recorded in the history, so we carry on without
/// it if the server does not tell us.
pub async fn user_name(client: &KubeClient) -> String {
    let review = client.all().create(&SelfSubjectReview::default()).await;
    let name = review.ok().and_then(|it| it.status?.user_info?.username);
    name.map_or("somebody unknown".into(), |it| Name::new(it).into())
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
    /// This site of a hub instead of the cluster itself. Its namespace defaults to -n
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
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Output {
    Table,
    Json,
}
