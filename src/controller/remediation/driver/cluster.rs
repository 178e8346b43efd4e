//! The driver's two loops that need the API. One renews the lease, which writes the attempt's progress
//! to the ledger. The other reads the site, adds the taint, and unpauses the BareMetalHost.

use std::pin::pin;
use std::time::Duration;

use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::Driver;
use crate::api::{HistoryEntry, NamespacedName};
use crate::clock;
use crate::controller::events;
use crate::kubernetes::Error;
use crate::observe::{Site, pacemaker};
use crate::plan::{LedgerWrite, News, Renewal};
use crate::platform::cluster_api::Cluster;
use crate::platform::{metal3, node, taint};

/// Enough for a conflict, a read and a write, each as slow as a call may be.
const MAX_RENEWAL_DEADLINE: Duration = Duration::from_secs(30);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(2);

impl Driver {
    /// Renews the lease at each interval, and at once when there is progress. It never returns.
    pub(super) async fn keep_renewing(&self) {
        let mut took = Duration::ZERO;
        loop {
            let interval = Renewal::INTERVAL.saturating_sub(took);
            let _ = timeout(interval, self.renew_now.notified()).await;
            // A short deadline gets past a dead connection sooner, but a slow server must get its time.
            let deadline = (4 * took).clamp(Renewal::TIMEOUT, MAX_RENEWAL_DEADLINE);
            let began = clock::uptime();
            self.renew("renew the lease", deadline).await;
            took = clock::uptime() - began;
        }
    }

    /// Writes the machine as it is now to the ledger, and tells it how that ended.
    pub(super) async fn renew(&self, action: &str, deadline: Duration) {
        let began = clock::uptime();
        let written = &self.attempt.borrow().clone();
        let tell = |renewal, ledger_uid, began| {
            let write = LedgerWrite { began, ledger_uid };
            self.tell(News::RenewalEnded(written, renewal, write));
        };
        let mut store = self.store.lock().clone();
        let write = async {
            let mut write = pin!(store.update(|ledger, uid| {
                let renewal = written.renew(ledger, uid);
                if renewal == Renewal::WrittenBack {
                    tracing::warn!("the ledger has lost this attempt, so it is written back");
                    self.tell(News::MissingFromLedger(began));
                }
                renewal
            }));
            // Each timeout counts as a failed try, so that a power-on waits no longer for the ledger.
            loop {
                let waiting_since = clock::uptime();
                match timeout(Renewal::TIMEOUT, &mut write).await {
                    Ok(result) => return result,
                    Err(_) => tell(Renewal::Failed, None, waiting_since),
                }
            }
        };
        let result = timeout(deadline, Box::pin(write)).await;
        let result = result.unwrap_or(Err(Error::Timeout));
        match &result {
            // Nothing was written, so no conflict would make the next try read the ledger again.
            Ok(Renewal::Failed) => store.object = None,
            Ok(Renewal::Ended) if !written.is_settled() => tracing::warn!(
                "the ledger no longer has this attempt in our name, so this replica stops driving it"
            ),
            Ok(_) => {}
            Err(error) => self.context.metrics.api_failed(action, error),
        }
        let ledger_uid = store.uid();
        *self.store.lock() = store;
        tell(result.unwrap_or(Renewal::Failed), ledger_uid, began);
    }

    /// Publishes history as Events. It does so in the background, so that no renewal waits for it.
    pub(super) fn publish(&self, history: Vec<HistoryEntry>) {
        let context = self.context.clone();
        let remediation = self.attempt.borrow().record().remediation.clone();
        let task = async move {
            for entry in history {
                events::publish(&context, &remediation, &entry.into()).await;
            }
        };
        spawn_local(task.in_current_span());
    }

    /// Reads the site after `delay` and then at each interval, and at once when the stage or our own
    /// cluster changes. It never returns.
    pub(super) async fn keep_reading_site(&self, mut delay: Duration) {
        let site = self.context.observer.sites.get(&self.slot.node.site);
        let mut local_changes = self.context.cache.local_changes.subscribe();
        loop {
            tokio::select! {
                () = sleep(delay) => {}
                () = self.read_site_now.notified() => {}
                _ = local_changes.changed(), if !site.id.remote => {}
            }
            let work = self.attempt.borrow().site_work();
            let all = async {
                tokio::join!(
                    self.read_site(&site),
                    self.refresh_secret(&work),
                    self.unpause(work.host_to_unpause.as_ref())
                )
            };
            let (read, secret, host) = Box::pin(all).await;
            delay = self.attempt.borrow().site_work().interval;
            if let Err(error) = read.and(secret).and(host) {
                tracing::debug!(error, "cannot sync with the cluster, and will try again");
                delay = RETRY_AFTER_ERROR;
            }
        }
    }

    /// Tells the machine what the site shows, and adds the taint if it then asks for that.
    async fn read_site(&self, site: &Site) -> Result<(), String> {
        if self.attempt.borrow().is_settled() {
            return Ok(());
        }
        let management = self.context.management();
        let workload = site.connect(management).await;
        // The Nodes of a Cluster that has been deleted are gone too.
        if workload.is_err() && matches!(Cluster::read(management, &site.id.ledger).await, Ok(None))
        {
            let (node, view) = (None, None);
            self.tell(News::SiteRead { node, view });
        }
        let client = workload.as_ref()?;
        let (node, sample) = tokio::join!(
            node::read(client, &self.slot.node.name),
            pacemaker::sample(&workload, site)
        );
        let node = node?;
        let facts = node.as_ref().map(node::facts);
        self.tell(News::SiteRead {
            node: facts.as_ref(),
            view: sample.view.as_ref().ok(),
        });

        let now = clock::uptime();
        let should_taint = facts.is_some_and(|it| self.attempt.borrow().should_taint(&it, now));
        if let (Some(node), true) = (node, should_taint) {
            match taint::add(client, &node).await {
                Ok(()) => self.tell(News::TaintAdded),
                Err(error) if error.is_conflict() => self.read_site_now.notify_one(),
                Err(error) => {
                    self.tell(News::TaintFailed);
                    return Err(error.to_string());
                }
            }
        }
        Ok(())
    }

    async fn unpause(&self, host: Option<&NamespacedName>) -> Result<(), String> {
        let Some(host) = host else { return Ok(()) };
        let result = metal3::unpause(self.context.management(), host).await;
        let result = result.map_err(|error| {
            let metrics = &self.context.metrics;
            metrics.api_failed("unpause the BareMetalHost", &error);
            format!("BareMetalHost {host} cannot be unpaused: {error}")
        });
        self.tell(News::Unpaused(result.clone()));
        result
    }
}
