//! `tnr run`

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::BoolishValueParser;
use clap::{Arg, Args as _, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use super::connection::{self, Connection};
use super::logging;
use crate::api::GoDuration;
use crate::api::names::{ALL_NAMESPACES, MACHINE_API_NAMESPACE};
use crate::controller::Replica;
use crate::observe::Observer;
use crate::plan::Pause;
use crate::plan::readiness::ledger_sync::Flags;
use crate::plan::remediation::trigger::Trigger;
use crate::telemetry::{self, BindAddress};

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
    /// The Node that this replica runs on, which it never powers off. Required in a pod
    #[arg(long, env = "NODE_NAME", value_name = "NODE")]
    node_name: Option<String>,

    /// Honour remediations in these namespaces, or '*' for all [default: the controller's own and openshift-machine-api]
    #[arg(long, env = "TNR_WATCH_NAMESPACE", value_name = "NAMESPACE", value_delimiter = ',', value_parser = watched_namespace)]
    watch_namespace: Vec<String>,

    /// Look after the sites in these namespaces: Cluster API Clusters, and Secrets with the label remediation.twonode.io/site. A remediation there never means a Node of this cluster. '*' is all but the controller's own and openshift-machine-api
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

    /// Pause everything that this controller does, for this reason, as `tnr pause` does for one site
    #[arg(long, env = "TNR_PAUSED", value_name = "REASON")]
    paused: Option<String>,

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

    /// How long a host of an unreachable site must read Off before it is powered on. Only for a site whose Cluster or Secret has the annotation remediation.twonode.io/rescue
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
    warn_of_unknown();
    let replica = start(args, connection).await?;
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    replica.stop().await
}

/// Starts a replica, whose tasks belong to the caller's `LocalSet`.
pub(super) async fn start(args: Args, connection: &Connection) -> anyhow::Result<Replica> {
    let flags = args.flags(&connection.namespace)?;
    let observer = args.observer(connection).await?;
    let client = observer.management.clone();
    let replica = Replica::new(observer, flags, args.state_dir)?;

    // Skip the check for the CRDs if a power-on is owed, because nothing may stop us from sending it.
    // The check has a timeout, so that an API server which is down does not delay the start.
    if replica.resume_saved_attempts() == 0 {
        match timeout(CRD_CHECK_TIMEOUT, connection::missing_crd(&client)).await {
            Ok(Ok(Some(missing))) => return Err(missing),
            Ok(Err(error)) => {
                tracing::warn!(%error, "starting without the API server, and waiting for it")
            }
            Ok(Ok(None)) | Err(_) => {}
        }
    }

    let shared = replica.clone();
    let render = move || shared.render_metrics();
    let address = &args.metrics_bind_address;
    telemetry::serve_metrics(address, args.metrics_cert_dir, client, render).await?;
    let shared = replica.clone();
    telemetry::serve_health(&args.health_probe_bind_address, move || shared.is_ready()).await?;
    replica.start();
    Ok(replica)
}

impl Args {
    /// The flags that the ledger shows too. `own` is the controller's namespace.
    fn flags(&self, own: &str) -> anyhow::Result<Flags> {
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
        let mut fleet_namespaces = self.fleet_namespace.clone();
        if trigger.is_some() {
            // The trigger creates remediations for this cluster's Nodes in our own namespace, so that
            // cannot be a fleet namespace.
            fleet_namespaces.retain(|namespace| namespace != own);
        }
        Ok(Flags {
            watch_namespaces,
            fleet_namespaces,
            dry_run: self.dry_run,
            pause: self.paused.as_ref().map(Pause::because),
            trigger,
            probe_interval: self.probe_interval,
            rescue_after: self.rescue_after,
        })
    }

    async fn observer(&self, connection: &Connection) -> anyhow::Result<Observer> {
        let own_node = self.node_name.clone().filter(|name| !name.is_empty());
        ensure!(
            own_node.is_some() || !connection.is_in_cluster(),
            "a replica must know which node it must not power off; set NODE_NAME from spec.nodeName, or pass --node-name"
        );
        let mut observer = connection.observer().await?;
        let name = own_node.as_deref().unwrap_or("tnr");
        observer.replica_id = format!("{name}-{:08x}", fastrand::u32(..));
        observer.own_node = own_node;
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

/// Makes an empty `TNR_` variable count as unset, which is how a manifest turns a setting off.
pub fn ignore_empty(command: Command) -> Command {
    command.mut_args(|flag| {
        let value = flag.get_env().and_then(env::var_os);
        if value.is_some_and(|value| value.to_string_lossy().trim().is_empty()) {
            flag.env(None)
        } else {
            flag
        }
    })
}

/// Logs each `TNR_` variable that belongs to no flag. Unlike a misspelt flag it is not an error,
/// because it may be meant for another program.
fn warn_of_unknown() {
    let command = Args::augment_args(Connection::augment_args(Command::new("run")));
    let known: Vec<&OsStr> = command.get_arguments().filter_map(Arg::get_env).collect();
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("TNR_") && !known.contains(&&*name) {
            let variable = name.display();
            tracing::warn!(%variable, "ignoring a variable that `tnr run --help` does not list");
        }
    }
}
