//! `tnr run`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::BoolishValueParser;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use super::connection::{self, Connection};
use super::{logging, variables};
use crate::api::GoDuration;
use crate::api::names::ALL_NAMESPACES;
use crate::controller::{Controller, Options, Trigger};
use crate::observe::Observer;
use crate::platform::openshift::MACHINE_API_NAMESPACE;
use crate::telemetry::{self, BindAddress, SecureServing};

const STOP_TIMEOUT: Duration = Duration::from_secs(25);
const CRD_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

const EXAMPLES: &str = "\
Examples:
  # From a workstation, only saying what it would do
  tnr run --dry-run

  # On a cluster with no health checker
  tnr run --node-name node-a --state-dir /run/tnr --trigger-template power-cycle";

/// Run the controller
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The Node that this replica runs on, which it never cuts. Required in a pod
    #[arg(long, env = "NODE_NAME", value_name = "NODE")]
    node_name: Option<String>,

    /// Honour remediations in these namespaces, or '*' for all [default: the controller's own and openshift-machine-api]
    #[arg(long, env = "TNR_WATCH_NAMESPACE", value_name = "NAMESPACE", value_delimiter = ',', value_parser = watched_namespace)]
    watch_namespace: Vec<String>,

    /// Also honour remediations in these namespaces, but only for the Cluster API sites there, and never for a Node of this cluster. '*' is all but the controller's own and openshift-machine-api
    #[arg(long, env = "TNR_FLEET_NAMESPACE", value_name = "NAMESPACE", value_delimiter = ',', value_parser = watched_namespace)]
    fleet_namespace: Vec<String>,

    /// Where to serve /metrics; 0 turns it off
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    metrics_bind_address: BindAddress,

    /// Serve /metrics over TLS with tls.crt and tls.key from here, and only to accounts that may get that URL
    #[arg(long, env = "TNR_METRICS_CERT_DIR", value_name = "DIRECTORY")]
    metrics_cert_dir: Option<PathBuf>,

    /// Where to serve /healthz and /readyz; 0 turns them off
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    health_probe_bind_address: BindAddress,

    /// The form of the log; RUST_LOG sets its level
    #[arg(
        long,
        env = "TNR_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: logging::Format,

    /// Start no attempt, and say in each status what would have been done. Power-ons that are already owed are still sent
    #[arg(long, env = "TNR_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,

    /// Keep owed power-ons here too, with their credentials, to send them after a restart while the API is down. Use a memory volume
    #[arg(long, value_name = "DIRECTORY")]
    state_dir: Option<PathBuf>,

    /// Make a remediation from this template, in the controller's namespace, for a Node that stays unhealthy
    #[arg(long, env = "TNR_TRIGGER_TEMPLATE", value_name = "NAME")]
    trigger_template: Option<String>,

    /// How long a Node must be unhealthy for the trigger
    #[arg(
        long,
        env = "TNR_TRIGGER_AFTER",
        value_name = "DURATION",
        default_value = "5m"
    )]
    trigger_after: GoDuration,

    /// How often each site's BMCs and readiness are probed
    #[arg(
        long,
        env = "TNR_PROBE_INTERVAL",
        value_name = "DURATION",
        default_value = "5m"
    )]
    probe_interval: GoDuration,

    /// How long a host of a dark site must read Off before it is powered on. Only for Clusters annotated remediation.twonode.io/rescue
    #[arg(
        long,
        env = "TNR_RESCUE_AFTER",
        value_name = "DURATION",
        default_value = "5m"
    )]
    rescue_after: GoDuration,
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    logging::start(args.log_format);
    variables::warn_of_unknown::<Args>();
    let replica = Replica::start(args, connection).await?;
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    replica.stop().await
}

/// A running controller. Its tasks are in the `LocalSet` that started it.
#[derive(Clone)]
pub struct Replica(Arc<Controller>);

impl Replica {
    pub(super) async fn start(args: Args, connection: &Connection) -> anyhow::Result<Self> {
        let options = args.options(&connection.namespace)?;
        let observer = args.observer(connection).await?;
        let client = observer.management.clone();
        let replica = Self(Controller::new(observer, options)?);

        // Skip the check for the CRDs if a power-on is owed, because nothing may stop us from sending it.
        // The check has a timeout, so that an API server which is down does not delay the start.
        if replica.0.resume_saved_attempts() == 0 {
            match timeout(CRD_CHECK_TIMEOUT, connection::missing_crd(&client)).await {
                Ok(Ok(Some(missing))) => return Err(missing),
                Ok(Err(error)) => {
                    tracing::warn!(%error, "starting without the API server, and waiting for it")
                }
                Ok(Ok(None)) | Err(_) => {}
            }
        }
        let secure = args.metrics_cert_dir.map(|certificate_dir| SecureServing {
            certificate_dir,
            client,
        });
        let shared = replica.clone();
        let render = move || shared.render_metrics();
        telemetry::serve_metrics(&args.metrics_bind_address, secure, render).await?;
        let shared = replica.clone();
        telemetry::serve_health(&args.health_probe_bind_address, move || shared.is_ready()).await?;
        replica.0.start();
        Ok(replica)
    }

    /// Whether `/readyz` succeeds.
    pub fn is_ready(&self) -> bool {
        self.0.is_ready()
    }

    /// The body of `/metrics`.
    pub fn render_metrics(&self) -> prometheus::Result<String> {
        self.0.render_metrics()
    }

    /// Stops starting new work, and returns once every owed power-on has been sent or handed over.
    pub async fn stop(&self) -> anyhow::Result<()> {
        tracing::info!("stopping, once what is owed is paid or handed over");
        ensure!(
            timeout(STOP_TIMEOUT, self.0.stop()).await.is_ok(),
            "stopped with a power-on still owed; the ledger has it"
        );
        Ok(())
    }
}

impl Args {
    /// The controller's options. `own` is its namespace.
    fn options(&self, own: &str) -> anyhow::Result<Options> {
        let mut watch_namespaces = self.watch_namespace.clone();
        if watch_namespaces.is_empty() {
            watch_namespaces = vec![own.into(), MACHINE_API_NAMESPACE.into()];
        }
        for namespace in &self.fleet_namespace {
            if !watch_namespaces.contains(namespace) {
                watch_namespaces.push(namespace.clone());
            }
        }
        let covers_own = |namespace: &String| namespace == own || namespace == ALL_NAMESPACES;
        ensure!(
            self.trigger_template.is_none() || watch_namespaces.iter().any(covers_own),
            "the trigger makes remediations in {own}; add that to --watch-namespace"
        );
        let trigger = self.trigger_template.as_ref().map(|template| Trigger {
            template: template.trim().into(),
            after: self.trigger_after,
        });
        Ok(Options {
            watch_namespaces,
            state_dir: self.state_dir.clone(),
            trigger,
            probe_interval: self.probe_interval,
            rescue_after: self.rescue_after,
        })
    }

    async fn observer(&self, connection: &Connection) -> anyhow::Result<Observer> {
        let own_node = self.node_name.clone().filter(|name| !name.is_empty());
        ensure!(
            own_node.is_some() || !connection.is_in_cluster(),
            "a replica must know which node not to cut; set NODE_NAME from spec.nodeName, or pass --node-name"
        );
        let mut fleet_namespaces = self.fleet_namespace.clone();
        if self.trigger_template.is_some() {
            // The trigger creates remediations for this cluster's Nodes in our own namespace, so that
            // cannot be a fleet namespace.
            fleet_namespaces.retain(|namespace| *namespace != connection.namespace);
        }
        let mut observer = connection.observer().await?;
        let name = own_node.as_deref().unwrap_or("tnr");
        observer.replica_id = format!("{name}-{:08x}", fastrand::u32(..));
        observer.own_node = own_node;
        observer.fleet_namespaces = fleet_namespaces;
        observer.dry_run = self.dry_run;
        Ok(observer)
    }
}

fn watched_namespace(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    if text == ALL_NAMESPACES {
        Ok(text.into())
    } else {
        connection::namespace(text)
    }
}
