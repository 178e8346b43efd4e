//! The controller's tasks. They read, write and wait; `plan` decides.
//!
//! Watches only schedule work. Each remediation is reconciled in a task of its own, and each owed
//! power-on has a driver, so nothing that is slow holds up anything else.

mod events;
mod node_records;
mod queue;
mod remediation;
mod sites;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use self::queue::cache::Cache;
use self::queue::scheduler::Scheduler;
use self::queue::watch;
use self::remediation::driver::{self, Drivers};
pub use self::remediation::trigger::Trigger;
use self::remediation::{takeover, trigger};
use self::sites::{fleet, ledger_sync, probe, readiness};
use crate::api::ledger::NamespacedName;
use crate::api::{GoDuration, SiteId};
use crate::bmc::BmcContext;
use crate::kubernetes::{Error, KubeClient};
use crate::observe::{Observed, Observer, Reads};
use crate::plan::facts::duplicate::RemediationSummary;
use crate::plan::readiness::ledger_sync::Flags;
use crate::plan::readiness::replicas;
use crate::store::StateDir;
use crate::telemetry::{ErrorSource, Metrics, ScrapeGauges};

/// The flags of `tnr run` that only the controller needs.
pub struct Options {
    pub watch_namespaces: Vec<String>,
    pub state_dir: Option<PathBuf>,
    pub trigger: Option<Trigger>,
    pub probe_interval: GoDuration,
    pub rescue_after: GoDuration,
}

/// What all the tasks of one replica share: in kube's terms, the reconciler's context.
pub struct Controller {
    observer: Observer,
    flags: Flags,
    trigger: Option<Trigger>,
    probe_interval: Duration,
    rescue_after: Duration,
    /// A checker of our own cluster has a template that allows workers.
    allows_workers: AtomicBool,
    state_dir: Option<StateDir>,
    cache: Cache,
    scheduler: Scheduler,
    drivers: Drivers,
    bmc: BmcContext,
    metrics: Metrics,
    stopping: tokio::sync::watch::Sender<bool>,
}

impl Controller {
    /// Starts nothing. With a state directory, the replica takes the name of its predecessor there.
    pub fn new(mut observer: Observer, options: Options) -> anyhow::Result<Arc<Self>> {
        let open = |path| StateDir::open(path, &mut observer.replica_id);
        let state_dir = options.state_dir.map(open).transpose()?;
        let bmc = BmcContext::new(observer.network.clone())?;
        Ok(Arc::new(Self {
            cache: Cache::new(&options.watch_namespaces, observer.namespaces()),
            flags: Flags {
                watch_namespaces: options.watch_namespaces,
                fleet_namespaces: observer.fleet_namespaces.clone(),
                dry_run: observer.dry_run,
                trigger_template: options.trigger.as_ref().map(|it| it.template.clone()),
                trigger_after: options.trigger.as_ref().map(|it| it.after),
                probe_interval: Some(options.probe_interval),
            },
            observer,
            trigger: options.trigger,
            probe_interval: options.probe_interval.0,
            rescue_after: options.rescue_after.0,
            allows_workers: AtomicBool::new(false),
            state_dir,
            scheduler: Scheduler::new(),
            drivers: Drivers::default(),
            metrics: bmc.metrics.clone(),
            bmc,
            stopping: tokio::sync::watch::Sender::new(false),
        }))
    }

    /// Resumes the attempts that a predecessor in this pod left, with or without the API. Returns
    /// how many there are.
    pub fn resume_saved_attempts(self: &Arc<Self>) -> usize {
        let saved = self.state_dir.iter().flat_map(StateDir::load);
        saved.map(|saved| driver::resume(self, saved)).count()
    }

    /// Spawns the tasks that run for as long as the process does.
    pub fn start(self: &Arc<Self>) {
        let replica = &self.observer.replica_id;
        tracing::info!(replica, namespaces = ?self.flags.watch_namespaces, fleet_namespaces = ?self.flags.fleet_namespaces, dry_run = self.flags.dry_run, "started");
        watch::start(self);
        tokio::task::spawn_local(takeover::run(self.clone()));
        tokio::task::spawn_local(ledger_sync::run(self.clone()));
        tokio::task::spawn_local(probe::run(self.clone()));
        tokio::task::spawn_local(readiness::run(self.clone()));
        tokio::task::spawn_local(fleet::run(self.clone()));
        tokio::task::spawn_local(trigger::run(self.clone()));
    }

    /// Starts nothing more, and returns once every owed power-on is sent or handed over.
    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        self.drivers.all_done().await;
    }

    /// Whether the remediations have been listed. A replica stays ready through an API outage, so
    /// that its metrics can still be scraped.
    pub fn is_ready(&self) -> bool {
        self.cache.knows_all_remediations() && !self.is_stopping()
    }

    pub fn render_metrics(&self) -> prometheus::Result<String> {
        let gauges = ScrapeGauges::new(&self.local_site().ledger)?;
        self.cache.measure(&gauges)?;
        self.metrics.render(&gauges)
    }

    fn management(&self) -> &KubeClient {
        &self.observer.management
    }

    /// Observes a remediation, and adds the facts that come from the watches: which other
    /// remediations its Node has, and when the sample arrived.
    async fn observe(&self, name: &NamespacedName) -> Result<Option<Observed>, Error> {
        self.observe_from(name, Reads::Own).await
    }

    async fn observe_from(
        &self,
        name: &NamespacedName,
        reads: Reads,
    ) -> Result<Option<Observed>, Error> {
        let mut observed = Box::pin(self.observer.observe(name, reads)).await?;
        if let Some(observed) = &mut observed
            && let Ok(node) = &observed.target.node_name
        {
            let mut index = self.scheduler.index.lock();
            index.locate(name, &observed.site.id, node);
            observed.snapshot.related = index.related(&observed.site.id, node);
            let delivery = *self.cache.sample_delivery.lock();
            if let (Some((sampled_at, at)), false) = (delivery, observed.site.id.remote) {
                observed.snapshot.samples.record_delivery(sampled_at, at);
            }
        }
        Ok(observed)
    }

    /// Every remediation that the watches show; `None` until they have all been listed.
    fn all_remediations(&self) -> Option<Vec<RemediationSummary>> {
        self.is_ready().then(|| self.cache.summaries())
    }

    fn local_site(&self) -> SiteId {
        SiteId::local(&self.observer.namespace)
    }

    /// This replica's name among the ledger's `replicas`.
    fn replica_name(&self) -> &str {
        self.observer
            .own_node
            .as_deref()
            .unwrap_or(replicas::ON_NO_NODE)
    }

    /// The remediations that the watch shows for one node.
    fn remediations_of(&self, site: &SiteId, node: &str) -> Vec<RemediationSummary> {
        self.scheduler.index.lock().related(site, node)
    }

    fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    /// Logs and counts a failed call. `action` continues "cannot".
    fn api_failed(&self, action: &str, error: &dyn Display) {
        self.metrics.error(ErrorSource::Api);
        tracing::warn!(%error, "cannot {action}");
    }
}
