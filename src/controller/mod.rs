//! The loop: observe, decide, record, act. The decisions are the planner's.
//!
//! Watches only wake tasks up. Each remediation has a task that makes passes over it, and each
//! owed power-on has a driver, so nothing that is slow holds up anything else.

mod cache;
pub mod contact;
mod driver;
mod events;
mod finalizer;
mod housekeeping;
pub mod ledger;
mod machine;
mod metal3;
mod pass;
mod probe;
mod state_dir;
mod taint;
mod takeover;
mod trigger;
mod watches;
mod worker;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use jiff::Timestamp;
use tokio::sync::{Semaphore, watch};

use self::cache::Cache;
use self::driver::Drivers;
use self::state_dir::StateDir;
pub use self::trigger::Trigger;
use crate::kubernetes::{Error, Kube, Remediation};
use crate::observe::site::SiteId;
use crate::observe::{Observed, Observer};
use crate::plan::Moment;
use crate::sync::Locked;
use crate::telemetry::{ErrorSource, Metrics, ScrapeGauges};

pub const ALL_NAMESPACES: &str = "*";

pub struct Options {
    pub watch_namespaces: Vec<String>,
    pub state_dir: Option<PathBuf>,
    pub trigger: Option<Trigger>,
}

pub struct Controller {
    observer: Observer,
    /// Our name in a lease.
    replica: String,
    watch_namespaces: Vec<String>,
    trigger: Option<Trigger>,
    state_dir: Option<StateDir>,
    cache: Cache,
    drivers: Drivers,
    metrics: Metrics,
    remote_passes: Semaphore,
    started: Instant,
    /// The watched namespaces whose remediations are not known yet. "" stands for all.
    unlisted: Mutex<BTreeSet<String>>,
    stopping: watch::Sender<bool>,
}

impl Controller {
    pub fn new(observer: Observer, options: Options) -> anyhow::Result<Arc<Self>> {
        let new_name = format!(
            "{}-{:08x}",
            observer.own_node.as_deref().unwrap_or("tnr"),
            fastrand::u32(..)
        );
        let state_dir = options
            .state_dir
            .map(|path| StateDir::open(path, &new_name))
            .transpose()?;
        let mut unlisted: BTreeSet<String> = options.watch_namespaces.iter().cloned().collect();
        if unlisted.contains(ALL_NAMESPACES) {
            unlisted = [String::new()].into();
        }
        Ok(Arc::new(Self {
            observer,
            replica: state_dir
                .as_ref()
                .map_or(new_name, |state| state.replica().into()),
            watch_namespaces: options.watch_namespaces,
            trigger: options.trigger,
            state_dir,
            cache: Cache::default(),
            drivers: Drivers::default(),
            metrics: Metrics::new()?,
            remote_passes: Semaphore::new(worker::REMOTE_PASSES),
            started: Instant::now(),
            unlisted: Mutex::new(unlisted),
            stopping: watch::Sender::new(false),
        }))
    }

    /// Pays what a predecessor in this pod left owing, with or without the API. False if it left nothing.
    pub fn resume_saved_debts(self: &Arc<Self>) -> bool {
        let debts = self
            .state_dir
            .as_ref()
            .map(StateDir::load)
            .unwrap_or_default();
        let any = !debts.is_empty();
        for saved in debts {
            driver::resume(self, saved);
        }
        any
    }

    pub fn start(self: &Arc<Self>) {
        tracing::info!(replica = self.replica, namespaces = ?self.watch_namespaces, dry_run = self.observer.dry_run, "started");
        watches::start(self);
        tokio::spawn(takeover::run(self.clone()));
        tokio::spawn(housekeeping::run(self.clone()));
        tokio::spawn(probe::run(self.clone()));
        tokio::spawn(trigger::run(self.clone()));
    }

    /// Starts nothing more, and returns once every debt is paid or handed over.
    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        self.drivers.all_done().await;
    }

    /// It stays ready through an API outage, so that its metrics can still be scraped.
    pub fn is_ready(&self) -> bool {
        self.unlisted.locked().is_empty() && !self.is_stopping()
    }

    pub fn render_metrics(&self) -> prometheus::Result<String> {
        let gauges = ScrapeGauges::new()?;
        self.cache.count(&gauges)?;
        self.metrics.render(&gauges)
    }

    fn home(&self) -> &Kube {
        &self.observer.home
    }

    /// Adds the one fact that only the watches have: which other remediations exist.
    async fn observe(&self, remediation: &Remediation) -> Result<Observed, Error> {
        let mut observed = Box::pin(self.observer.observe(remediation)).await?;
        let (meta, site) = (&remediation.metadata, &observed.site.id);
        self.cache.correct_site(&meta.reference(), site);
        observed.snapshot.duplicate_of = self
            .cache
            .older_remediation(meta, site, &observed.node_name())
            .map(|name| name.to_string());
        Ok(observed)
    }

    fn local_site(&self) -> SiteId {
        SiteId::local(&self.observer.namespace)
    }

    fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    fn now(&self) -> Moment {
        Moment {
            wall: Timestamp::now(),
            uptime: self.started.elapsed(),
        }
    }

    fn api_failed(&self, doing: &str, error: &dyn std::fmt::Display) {
        self.metrics.error(ErrorSource::Api);
        tracing::warn!(%error, "cannot {doing}");
    }
}
