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
use std::time::Duration;

use anyhow::Context as _;
use tokio::sync::watch;
use tokio::task::spawn_local;
use tokio::time::timeout;

use self::context::Context;
use self::queue::Cache;
use self::remediation::driver::{self, Drivers};
use self::remediation::reconcile::reconcile;
use self::remediation::{takeover, trigger};
use self::sites::ledger_sync;
use crate::clock;
use crate::observe::Observer;
use crate::plan::readiness::ledger_sync::Flags;
use crate::store::StateDir;
use crate::telemetry::{Metrics, ScrapeGauges};

const STOP_TIMEOUT: Duration = Duration::from_secs(25);

/// One replica of the controller.
#[derive(Clone)]
pub struct Replica {
    context: Arc<Context>,
    drivers: Arc<Drivers>,
}

impl Replica {
    /// Starts nothing. With a state directory, the replica takes the name of its predecessor there.
    pub fn new(
        mut observer: Observer,
        flags: Flags,
        state_dir: Option<PathBuf>,
    ) -> anyhow::Result<Self> {
        let open = |path| StateDir::open(path, &mut observer.replica_id);
        let state_dir = state_dir.map(open).transpose()?;
        let metrics = Metrics::new()?;
        observer.bmc.metrics = Some(metrics.clone());
        observer.namespaces.fleet = flags.fleet_namespaces.clone();
        observer.dry_run = flags.dry_run;
        observer.pause = flags.pause.clone();
        let context = Arc::new(Context {
            started_at: clock::wall(),
            cache: Arc::new(Cache::new(&observer.namespaces, &flags)),
            observer: Arc::new(observer),
            flags,
            metrics,
            stopping: watch::Sender::new(false),
        });
        let drivers = Drivers::new(context.clone(), state_dir);
        Ok(Self { context, drivers })
    }

    /// Resumes the attempts that a predecessor in this pod left, with or without the API. Returns
    /// how many there are.
    pub fn resume_saved_attempts(&self) -> usize {
        let saved = self.drivers.state_dir.iter().flat_map(StateDir::load);
        saved.map(|it| driver::resume(&self.drivers, it)).count()
    }

    /// Spawns the tasks that run for as long as the process does.
    pub fn start(&self) {
        let context = &self.context;
        let (observer, flags) = (&context.observer, &context.flags);
        tracing::info!(replica = observer.replica_id, namespaces = ?flags.watch_namespaces, fleet_namespaces = ?flags.fleet_namespaces, dry_run = flags.dry_run, "started");
        let drivers = self.drivers.clone();
        let reconciler =
            async move |name: &_, state: &mut _| reconcile(&drivers, name, state).await;
        queue::start(observer, &context.cache, &context.metrics, reconciler);
        spawn_local(takeover::run(self.drivers.clone()));
        spawn_local(ledger_sync::run(context.clone()));
        spawn_local(sites::run(context.clone()));
        if let Some(trigger) = &flags.trigger {
            spawn_local(trigger::run(context.clone(), trigger.clone()));
        }
    }

    /// Starts nothing more, and returns once every owed power-on is sent or handed over.
    pub async fn stop(&self) -> anyhow::Result<()> {
        tracing::info!("stopping, once every power-on that is owed has been sent or handed over");
        self.context.stopping.send_replace(true);
        let done = timeout(STOP_TIMEOUT, self.drivers.all_done());
        let (done, ()) = tokio::join!(done, sites::leaving::announce(&self.context));
        done.ok()
            .context("stopped with a power-on still owed; the ledger has it")
    }

    /// Whether the remediations have been listed. A replica stays ready through an API outage, so
    /// that its metrics can still be scraped.
    pub fn is_ready(&self) -> bool {
        self.context.cache.knows_all_remediations() && !self.context.is_stopping()
    }

    /// The body of `/metrics`.
    pub fn render_metrics(&self) -> prometheus::Result<String> {
        let mut gauges = ScrapeGauges::new(&self.context.cache.local_site().ledger);
        self.context.cache.measure(&mut gauges);
        gauges.render(&self.context.metrics)
    }
}
