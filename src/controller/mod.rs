//! `tnr run`. Its tasks read, write and wait, and `plan` decides.
//!
//! - `queue` watches the cluster, and says which remediation is reconciled when.
//! - `remediation` reconciles one remediation, and runs the attempts that this starts.
//! - `sites` looks after each site between remediations.
//!
//! Each reconcile, attempt and probe is a task of its own, so a slow one holds up no other.

mod context;
mod events;
mod node_records;
mod queue;
mod remediation;
mod sites;

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::spawn_local;

use self::context::Context;
use self::queue::Cache;
use self::remediation::driver::{self, Drivers};
use self::remediation::reconcile::Remediator;
pub use self::remediation::trigger::Trigger;
use self::remediation::{takeover, trigger};
use self::sites::{Prober, ledger_sync};
use crate::api::GoDuration;
use crate::bmc::BmcContext;
use crate::observe::Observer;
use crate::plan::readiness::ledger_sync::Flags;
use crate::store::StateDir;
use crate::telemetry::{Metrics, ScrapeGauges};

/// The flags of `tnr run` that only the controller needs.
pub struct Options {
    pub watch_namespaces: Vec<String>,
    pub state_dir: Option<PathBuf>,
    pub trigger: Option<Trigger>,
    pub probe_interval: GoDuration,
    pub rescue_after: GoDuration,
}

/// One replica of the controller.
pub struct Controller {
    context: Arc<Context>,
    drivers: Arc<Drivers>,
    options: Options,
}

impl Controller {
    /// Starts nothing. With a state directory, the replica takes the name of its predecessor there.
    pub fn new(mut observer: Observer, options: Options) -> anyhow::Result<Arc<Self>> {
        let open = |path| StateDir::open(path, &mut observer.replica_id);
        let state_dir = options.state_dir.clone().map(open).transpose()?;
        let metrics = Metrics::new()?;
        let bmc = BmcContext {
            network: observer.network.clone(),
            metrics: Some(metrics.clone()),
        };
        let context = Arc::new(Context {
            cache: Arc::new(Cache::new(&options.watch_namespaces, observer.namespaces())),
            observer: Arc::new(observer),
            metrics,
            bmc,
            stopping: watch::Sender::new(false),
        });
        Ok(Arc::new(Self {
            drivers: Drivers::new(context.clone(), state_dir),
            context,
            options,
        }))
    }

    /// Resumes the attempts that a predecessor in this pod left, with or without the API. Returns
    /// how many there are.
    pub fn resume_saved_attempts(&self) -> usize {
        let saved = self.drivers.state_dir.iter().flat_map(StateDir::load);
        saved.map(|it| driver::resume(&self.drivers, it)).count()
    }

    /// Spawns the tasks that run for as long as the process does.
    pub fn start(&self) {
        let (context, options) = (&self.context, &self.options);
        let observer = &context.observer;
        let flags = Flags {
            watch_namespaces: options.watch_namespaces.clone(),
            fleet_namespaces: observer.fleet_namespaces.clone(),
            dry_run: observer.dry_run,
            trigger_template: options.trigger.as_ref().map(|it| it.template.clone()),
            trigger_after: options.trigger.as_ref().map(|it| it.after),
            probe_interval: Some(options.probe_interval),
        };
        tracing::info!(replica = observer.replica_id, namespaces = ?flags.watch_namespaces, fleet_namespaces = ?flags.fleet_namespaces, dry_run = flags.dry_run, "started");
        let remediator = Remediator(self.drivers.clone());
        queue::start(observer, &context.cache, &context.metrics, remediator);
        spawn_local(takeover::run(self.drivers.clone()));
        spawn_local(ledger_sync::run(context.clone(), flags));
        spawn_local(sites::run(Prober::new(
            context.clone(),
            options.probe_interval.0,
            options.rescue_after.0,
        )));
        if let Some(trigger) = &options.trigger {
            spawn_local(trigger::run(context.clone(), trigger.clone()));
        }
    }

    /// Starts nothing more, and returns once every owed power-on is sent or handed over.
    pub async fn stop(&self) {
        self.context.stopping.send_replace(true);
        self.drivers.all_done().await;
    }

    /// Whether the remediations have been listed. A replica stays ready through an API outage, so
    /// that its metrics can still be scraped.
    pub fn is_ready(&self) -> bool {
        self.context.cache.knows_all_remediations() && !self.context.is_stopping()
    }

    pub fn render_metrics(&self) -> prometheus::Result<String> {
        let mut gauges = ScrapeGauges::new(&self.context.local_site().ledger);
        self.context.cache.measure(&mut gauges);
        gauges.render(&self.context.metrics)
    }
}
