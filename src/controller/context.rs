//! What every task of a replica is handed. A task that needs more is given that separately.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;

use super::queue::Cache;
use crate::api::NamespacedName;
use crate::kubernetes::{Error, KubeClient};
use crate::observe::{Observed, Observer};
use crate::plan::readiness::ledger_sync::Flags;
use crate::telemetry::Metrics;

/// The ways in which a replica reads the world and reports on it.
pub struct Context {
    pub started_at: Timestamp,
    pub observer: Arc<Observer>,
    pub cache: Arc<Cache>,
    pub flags: Flags,
    pub metrics: Metrics,
    /// Becomes true when the process is told to stop.
    pub stopping: watch::Sender<bool>,
}

impl Context {
    /// The cluster that holds the remediations and the ledgers.
    pub fn management(&self) -> &KubeClient {
        &self.observer.management
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    /// Reads all that is needed to decide about a remediation. `None` if it no longer exists.
    ///
    /// Only two facts come from the watches: which other remediations its Node has, and when
    /// Pacemaker's latest sample arrived.
    pub async fn observe(&self, name: &NamespacedName) -> Result<Option<Observed>, Error> {
        let mut observed = Box::pin(self.observer.observe(name)).await?;
        if let Some(observed) = &mut observed
            && let Ok(node) = &observed.target.node_name
        {
            let site = &observed.site.id;
            self.cache.index.lock().locate(name, site, node);
            observed.snapshot.related = self.cache.remediations_of(site, node);
            if !site.remote
                && let Some((sampled_at, at)) = *self.cache.sample_delivery.lock()
            {
                observed.snapshot.samples.record_delivery(sampled_at, at);
            }
        }
        Ok(observed)
    }
}
