//! The flags that choose a cluster, which all commands share.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::api::names::{API_VERSION, CONTROLLER};
use crate::kubernetes::{Error, Kube, resources};
use crate::observe::Observer;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: KUBECONFIG, ~/.kube/config, or the pod's own credentials]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,

    /// The namespace that the controller runs in
    #[arg(short, long, global = true, env = "POD_NAMESPACE", default_value = CONTROLLER, value_parser = namespace)]
    pub namespace: String,
}

impl Connection {
    pub async fn open(&self) -> anyhow::Result<Kube> {
        let config = if self.is_in_cluster() {
            kube::Config::incluster().context("cannot read the pod's service account; set automountServiceAccountToken, or pass --kubeconfig")?
        } else {
            let kubeconfig = self
                .kubeconfig
                .as_ref()
                .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
                .map_err(explain)?;
            let options = KubeConfigOptions {
                context: self.context.clone(),
                ..KubeConfigOptions::default()
            };
            kube::Config::from_custom_kubeconfig(kubeconfig, &options)
                .await
                .map_err(explain)?
        };
        Kube::new(&config, Arc::default())
            .map_err(|error| anyhow!("cannot use the cluster's credentials: {error}"))
    }

    pub async fn observer(
        &self,
        own_node: Option<String>,
        dry_run: bool,
    ) -> anyhow::Result<Observer> {
        Ok(Observer {
            home: self.open().await?,
            namespace: self.namespace.clone(),
            own_node,
            dry_run,
            sites: Default::default(),
        })
    }

    pub fn is_in_cluster(&self) -> bool {
        let home_file = env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let chosen = self.kubeconfig.is_some()
            || self.context.is_some()
            || env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty());
        env::var_os("KUBERNETES_SERVICE_HOST").is_some() && !chosen && !home_file
    }
}

/// The outer error says that a CRD is missing, and the inner one that the API could not be asked.
pub async fn require_crds(kube: &Kube) -> anyhow::Result<Result<(), Error>> {
    let served = match kube.served_plurals(API_VERSION).await {
        Ok(served) => served,
        Err(Error::NotServed) => Vec::new(),
        Err(error) => return Ok(Err(error)),
    };
    for resource in [
        &resources::REMEDIATIONS,
        &resources::TEMPLATES,
        &resources::LEDGERS,
    ] {
        if !served.iter().any(|plural| *plural == resource.plural) {
            bail!(
                "the CRD for {} is not installed; run: tnr crds | kubectl apply --server-side -f -",
                resource.plural
            );
        }
    }
    Ok(Ok(()))
}

fn explain(error: KubeconfigError) -> anyhow::Error {
    const CURE: &str = "pass --kubeconfig, set KUBECONFIG, or run in a pod";
    match error {
        KubeconfigError::ReadConfig(cause, path) => anyhow!(
            "cannot read the kubeconfig {}: {cause}; {CURE}",
            path.display()
        ),
        // The parser's message quotes the file, credentials and all.
        KubeconfigError::Parse(_) => {
            anyhow!("the kubeconfig is not valid YAML, or not a kubeconfig; {CURE}")
        }
        other => anyhow!("cannot use the kubeconfig: {other}; check --context, {CURE}"),
    }
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let valid =
        (1..=63).contains(&text.len()) && text.chars().all(allowed) && !text.starts_with('-');
    valid
        .then(|| text.into())
        .ok_or("a namespace is 1 to 63 lower-case letters, digits and hyphens")
}
