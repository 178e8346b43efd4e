//! What a replica writes when it is told to stop, so that no ledger goes on promising what nobody is left
//! to do.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::timeout;

use crate::api::{Failure, SiteId};
use crate::controller::context::Context;
use crate::kubernetes::Error;
use crate::plan::readiness::replicas::ON_NO_NODE;
use crate::plan::readiness::verdict;
use crate::platform::lease::replica;
use crate::store::LedgerStore;

/// A successor waits for this process to end, and the API may well be down.
const DEADLINE: Duration = Duration::from_secs(5);
const WRITES_AT_ONCE: usize = 32;

/// Deletes this replica's Lease, and corrects the readiness of each site for the replicas that are left.
/// It does neither if a successor already runs on the same node.
pub async fn announce(context: &Context) {
    let announced = timeout(DEADLINE, try_announce(context)).await;
    let announced = announced.unwrap_or(Err(Error::Timeout));
    context
        .metrics
        .check("record that this replica stops", announced);
}

async fn try_announce(context: &Context) -> Result<(), Error> {
    let observer = &context.observer;
    let leases = observer.management.namespaced(&observer.namespaces.own);
    let node = observer.own_node.as_deref();
    if replica::has_successor(&leases.list().await?, node, context.started_at) {
        return Ok(());
    }
    // The Lease goes first, so that of two replicas that stop together at least one finds the other gone.
    replica::delete(&leases, node).await?;
    let mut left = replica::renewed_lately(&leases.list().await?);
    left.remove(node.unwrap_or(ON_NO_NODE));

    let mut sites = vec![context.cache.local_site()];
    if left.is_empty() {
        context.cache.for_each_ledger(|site, ledger| {
            if site.remote && ledger.readiness.is_some() {
                sites.push(site);
            }
        });
    }
    let writes = stream::iter(&sites).map(|site| correct(context, site, &left));
    let results: Vec<_> = writes.buffer_unordered(WRITES_AT_ONCE).collect().await;
    results.into_iter().collect()
}

async fn correct(context: &Context, site: &SiteId, left: &BTreeSet<String>) -> Result<(), Error> {
    let mut store = LedgerStore::open(context.management(), site).await?;
    // Only a Cluster owns its ledger. Any other remote site remediates its nodes itself.
    let failures = match site.remote && store.owners.is_empty() {
        true => &[Failure::BothOff][..],
        false => &verdict::BY_THE_CONTROLLER,
    };
    let corrected = store.update(|ledger, _| {
        if let Some(readiness) = &mut ledger.readiness {
            verdict::restrict_to_replicas(readiness, failures, left, site.remote);
        }
    });
    corrected.await
}
