//! The task that keeps our own cluster's ledger and the records on its Nodes current between
//! remediations. It also removes the taints and ends the incidents that a remediation has left behind.
//! It plans on the cache first, and reads the API only if that needs a write.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tokio::time::timeout;

use crate::api::{PowerLedger, TwoNodeRemediation};
use crate::clock;
use crate::controller::context::Context;
use crate::controller::{events, node_records};
use crate::kubernetes::Error;
use crate::observe::pacemaker;
use crate::plan::NodeWrites;
use crate::plan::ledger::incident;
use crate::plan::readiness::ledger_sync::{ClusterSnapshot, sync};
use crate::platform::{ledger, node, pause, taint};
use crate::store::LedgerStore;

const INTERVAL: Duration = Duration::from_secs(10);
/// A pass looks at every Node, so the rest after it grows with their number. A change to one of
/// Pacemaker's nodes ends it, since `boot` counts from when that is recorded.
const REST_PER_NODE: Duration = Duration::from_millis(4);

pub async fn run(context: Arc<Context>) {
    let mut changes = context.cache.local_changes.subscribe();
    let mut has_published_flags = false;
    while !context.is_stopping() {
        if !has_published_flags || is_needed(&context) {
            match sync_ledger(&context, has_published_flags).await {
                Ok(()) => has_published_flags = true,
                Err(error) if error.is_conflict() => {}
                Err(error) => context.metrics.api_failed("update the ledger", &error),
            }
        }
        let ended = end_unattended(&context).await;
        context.metrics.check("end an incident", ended);
        let nodes = u32::try_from(context.cache.node_facts.lock().len()).unwrap_or(u32::MAX);
        let rest = INTERVAL.min(REST_PER_NODE * nodes);
        let _ = timeout(rest, context.cache.pair_changed.notified()).await;
        let _ = timeout(INTERVAL, changes.changed()).await;
    }
}

fn is_needed(context: &Context) -> bool {
    let cache = &context.cache;
    let read = |it: &PowerLedger| (it.status.clone(), ledger::facts(Some(it)));
    let (ledger, ledger_facts) = cache
        .with_ledger(&context.cache.local_site(), read)
        .unwrap_or_default();
    let snapshot = ClusterSnapshot {
        now: clock::wall(),
        site: context.cache.local_site(),
        ledger,
        ledger_facts,
        nodes: cache.all_nodes(),
        sample: cache.sample.lock().clone(),
        remediations: context.cache.all_remediations(),
        has_published_flags: true,
    };
    let plan = sync(&snapshot, &context.flags);
    plan.ledger != snapshot.ledger
        || plan.nodes != NodeWrites::default()
        || !plan.untaint.is_empty()
        || !plan.unpause.is_empty()
        || plan.unpause_ledger
}

async fn sync_ledger(context: &Context, has_published_flags: bool) -> Result<(), Error> {
    let client = context.management();
    let site = context.observer.sites.get(&context.cache.local_site());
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
        ledger_facts: ledger::facts(store.object.as_deref()),
        nodes: nodes.iter().map(node::facts).collect(),
        sample: sample.view.ok(),
        remediations: context.cache.all_remediations(),
        has_published_flags,
    };
    let plan = sync(&snapshot, &context.flags);
    store.write(plan.ledger).await?;
    if plan.unpause_ledger {
        node_records::write_ledger_pause(&mut store, None).await?;
    }
    let recorded = node_records::write(&workload, &mut nodes, &mut store, &plan.nodes).await;
    for node in &mut nodes {
        if plan.unpause.contains(&node.name_any()) {
            *node = pause::write(&all_nodes, node, None).await?;
        }
        if plan.untaint.contains(&node.name_any()) {
            taint::remove(client, node).await?;
        }
    }
    recorded
}

/// Finds them in the cache, and reads each remediation before believing that it is gone.
pub async fn end_unattended(context: &Arc<Context>) -> Result<(), Error> {
    let client = context.management();
    let site = context.cache.local_site();
    let unattended = context.cache.with_ledger(&site, |ledger| {
        ledger.status.incidents.first()?;
        let all = context.cache.all_remediations()?;
        Some(incident::unattended(&ledger.status, &all))
    });
    for (name, remediation) in unattended.flatten().unwrap_or_default() {
        let api = client.namespaced::<TwoNodeRemediation>(&remediation.object.namespace);
        let found = api.get(&remediation.object.name).await?;
        if found.is_some_and(|it| it.uid().as_ref() == Some(&remediation.uid)) {
            continue;
        }
        let node = client.all().get(&name).await?.map(|it| node::facts(&it));
        let mut store = LedgerStore::new(client, &site);
        let ended = store.update(|ledger, _| {
            let before = ledger.incidents.clone();
            incident::end_unattended(ledger, &remediation.uid, node.as_ref(), clock::wall());
            incident::events(&before, ledger)
        });
        events::publish_on_nodes(context, &Ok(client.clone()), ended.await?);
    }
    Ok(())
}
