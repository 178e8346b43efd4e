//! The task that keeps our own cluster's ledger and the records on its Nodes current between
//! remediations, and removes taints that were left behind. It plans on the cache first, and reads the
//! API only if that needs a write.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tokio::time::timeout;

use super::incidents;
use crate::clock;
use crate::controller::context::Context;
use crate::controller::node_records;
use crate::kubernetes::Error;
use crate::observe::{ledger_facts, pacemaker};
use crate::plan::NodeWrites;
use crate::plan::readiness::ledger_sync::{ClusterSnapshot, Flags, sync};
use crate::platform::{node, taint};
use crate::store::LedgerStore;

const INTERVAL: Duration = Duration::from_secs(10);
/// A pass looks at every Node, so the rest after it grows with their number. A change to one of
/// Pacemaker's nodes ends it, since `boot` counts from when that is recorded.
const REST_PER_NODE: Duration = Duration::from_millis(4);

pub async fn run(context: Arc<Context>, flags: Flags) {
    let mut changes = context.cache.local_changes.subscribe();
    let mut has_published_flags = false;
    while !context.is_stopping() {
        if !has_published_flags || is_needed(&context, &flags) {
            match sync_ledger(&context, &flags, has_published_flags).await {
                Ok(()) => has_published_flags = true,
                Err(error) if error.is_conflict() => {}
                Err(error) => context.metrics.api_failed("update the ledger", &error),
            }
        }
        if let Err(error) = incidents::end_unattended(&context).await {
            context.metrics.api_failed("end an incident", &error);
        }
        let nodes = u32::try_from(context.cache.nodes.store.len()).unwrap_or(u32::MAX);
        let rest = INTERVAL.min(REST_PER_NODE * nodes);
        let _ = timeout(rest, context.cache.pair_changed.notified()).await;
        let _ = timeout(INTERVAL, changes.changed()).await;
    }
}

fn is_needed(context: &Context, flags: &Flags) -> bool {
    let cache = &context.cache;
    let snapshot = ClusterSnapshot {
        now: clock::wall(),
        site: context.local_site(),
        ledger: cache.local_ledger().unwrap_or_default(),
        ledger_facts: cache
            .with_ledger(&context.local_site(), |it| ledger_facts(Some(it)))
            .unwrap_or_default(),
        nodes: cache.all_nodes(),
        sample: cache.sample.lock().clone(),
        remediations: context.cache.all_remediations(),
        has_published_flags: true,
    };
    let plan = sync(&snapshot, flags);
    plan.ledger != snapshot.ledger
        || plan.nodes != NodeWrites::default()
        || !plan.untaint.is_empty()
}

async fn sync_ledger(
    context: &Context,
    flags: &Flags,
    has_published_flags: bool,
) -> Result<(), Error> {
    let client = context.management();
    let site = context.observer.sites.get(&context.local_site());
    // The ledger comes first, so that its precondition covers the other reads.
    let mut store = LedgerStore::open(client, &site.id).await?;
    let workload = site.connect(client).await;
    let all_nodes = client.all::<Node>();
    let (nodes, sample) = tokio::join!(all_nodes.list(), pacemaker::sample(&workload, &site));
    let mut nodes = nodes?;
    let snapshot = ClusterSnapshot {
        now: clock::wall(),
        site: site.id.clone(),
        ledger: store.ledger(),
        ledger_facts: ledger_facts(store.object.as_deref()),
        nodes: nodes.iter().map(node::facts).collect(),
        sample: sample.view.ok(),
        remediations: context.cache.all_remediations(),
        has_published_flags,
    };
    let plan = sync(&snapshot, flags);
    store.write(plan.ledger).await?;
    let recorded = node_records::write(&workload, &mut nodes, &mut store, &plan.nodes).await;
    for node in nodes
        .iter()
        .filter(|it| plan.untaint.contains(&it.name_any()))
    {
        taint::remove(client, node).await?;
    }
    recorded
}
