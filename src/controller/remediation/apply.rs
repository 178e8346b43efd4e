//! Making the writes of a [`Plan`]. Each has the version that was observed as its precondition.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;

use super::driver::{self, Drivers};
use crate::api::TwoNodeRemediation;
use crate::api::names::{FINALIZER, POWER_RECORD};
use crate::bmc::BmcSession;
use crate::clock;
use crate::controller::context::Context;
use crate::controller::{events, node_records};
use crate::kubernetes::{BoundedApi, Error};
use crate::observe::Observed;
use crate::plan::{FinalizerChange, Plan, StatusUpdate, TaintChange};
use crate::platform::{cluster_api, taint};

/// How [`record`] ended.
pub enum Recorded {
    Done,
    /// The attempt cannot start now. The ledger has not been written, and the rest of the plan is void.
    NotNow,
    /// The same, because a Node cannot be claimed for a cut. It says why.
    Unclaimed(String),
}

/// Adds the finalizer, writes the ledger, and gives a new attempt its driver and the session.
pub async fn record(
    drivers: &Arc<Drivers>,
    observed: &mut Observed,
    plan: &Plan,
    session: &mut Option<BmcSession>,
) -> Result<Recorded, Error> {
    let (context, metrics) = (&drivers.context, &drivers.context.metrics);
    let api = remediations(context, observed);
    let Some(start) = &plan.start else {
        add_finalizer(&api, &mut observed.remediation, plan).await?;
        observed.store.write(plan.ledger.clone()).await?;
        return Ok(Recorded::Done);
    };
    // An earlier driver of this node may still be finishing.
    let node = observed.site.id.node(start.attempt.node());
    let Some(slot) = driver::take_slot(drivers, node) else {
        return Ok(Recorded::NotNow);
    };
    // Another installation has a ledger of its own, so our lock goes on the Nodes too, and first. If
    // the attempt does not start after all, a later reconcile takes it off them.
    let mut claims = plan.nodes.clone();
    claims.sign(&observed.store.create_if_missing().await?);
    let nodes = observed.node.iter_mut().chain(&mut observed.peer);
    let (finalized, claimed) = tokio::join!(
        add_finalizer(&api, &mut observed.remediation, plan),
        node_records::write(&observed.workload, nodes, &mut observed.store, &claims)
    );
    finalized?;
    match claimed {
        Ok(()) => {}
        Err(error) if error.is_outdated() => return Err(error),
        Err(error) if start.needs_claim() => {
            return Ok(Recorded::Unclaimed(format!(
                "The power-off cannot be recorded in annotation {POWER_RECORD} of the Nodes: {error}. Check that tnr may patch Nodes."
            )));
        }
        Err(error) => metrics.api_failed("record the attempt on the Nodes", &error),
    }
    let began = clock::uptime();
    if !start.is_in_time(began) || context.is_stopping() {
        tracing::warn!("not starting: the guards passed too long ago, or this replica is stopping");
        return Ok(Recorded::NotNow);
    }
    // This one write takes the lock, spends the budget and records the owed power-on. It fails if
    // anybody has written the ledger since it was read.
    observed.store.write(plan.ledger.clone()).await?;
    observed.site.record_ledger(&observed.store, began);
    let store = observed.store.clone();
    driver::start(slot, start.attempt.clone(), store, began, session.take());
    Ok(Recorded::Done)
}

/// Makes the writes that follow the ledger's.
pub async fn write_the_rest(
    context: &Context,
    observed: &mut Observed,
    plan: &Plan,
) -> Result<(), Error> {
    let nodes = observed.node.iter_mut().chain(&mut observed.peer);
    let metrics = &context.metrics;
    // This is also what takes our claim off the Nodes, once its attempt has left the ledger.
    if plan.start.is_none() {
        match node_records::write(&observed.workload, nodes, &mut observed.store, &plan.nodes).await
        {
            Err(error) if error.is_conflict() => return Err(error),
            written => metrics.check("update the records on the Nodes", written),
        };
    }
    if let Some(change) = plan.taint
        && let Err(error) = change_taint(observed, change).await
    {
        // A conflict shows that the site answers, so a removal is worth another reconcile.
        if change.is_required() || (error.is_conflict() && change != TaintChange::Add) {
            return Err(error);
        }
        metrics.api_failed("change the Node's taint", &error);
    }
    if let Some(update) = &plan.status {
        update_status(context, observed, update).await?;
    }
    if let (Some(change), Some(machine)) = (&plan.machine, &observed.target.machine) {
        cluster_api::change_machine(context.management(), machine, change).await?;
    }
    if let Some(FinalizerChange::Remove { counts_recovery }) = plan.finalizer {
        let mut finalizers = observed.remediation.finalizers().to_vec();
        finalizers.retain(|name| name != FINALIZER);
        let api = remediations(context, observed);
        observed.remediation = set_finalizers(&api, &observed.remediation, finalizers).await?;
        tracing::info!("deleted");
        if counts_recovery {
            metrics.recovered(observed.snapshot.remediation.created_at);
        }
    }
    if plan.delete {
        let api = remediations(context, observed);
        api.delete(&observed.remediation).await?;
    }
    Ok(())
}

async fn change_taint(observed: &Observed, change: TaintChange) -> Result<(), Error> {
    let snapshot = &observed.snapshot;
    let workload = || observed.workload.clone().map_err(Error::Unreachable);
    let node = match (&observed.node, &snapshot.remediation.status.node_name) {
        // Once the Machine is gone, only the status remembers the Node.
        (None, Some(name)) if !snapshot.node_is_gone => workload()?.all().get(name).await?,
        (node, _) => node.clone(),
    };
    match (node, change) {
        (None, _) => Ok(()),
        (Some(node), TaintChange::Add) => taint::add(&workload()?, &node).await,
        (Some(node), _) => taint::remove(&workload()?, &node).await,
    }
}

async fn update_status(
    context: &Context,
    observed: &mut Observed,
    update: &StatusUpdate,
) -> Result<(), Error> {
    let status = &update.status;
    let api = remediations(context, observed);
    let written = api.patch_status(&observed.remediation, json!(status));
    observed.remediation = written.await?;
    if update.counts_recovery {
        context
            .metrics
            .recovered(observed.snapshot.remediation.created_at);
    }
    if let Some(event) = &update.event {
        let phase = status.phase.map(|phase| phase.to_string());
        tracing::info!(
            node = status.node_name,
            phase,
            reason = event.reason,
            "{}",
            event.message
        );
        events::publish(context, &observed.snapshot.remediation.id, event).await;
    }
    Ok(())
}

async fn add_finalizer(
    api: &BoundedApi<TwoNodeRemediation>,
    remediation: &mut TwoNodeRemediation,
    plan: &Plan,
) -> Result<(), Error> {
    if plan.finalizer == Some(FinalizerChange::Add) {
        let finalizers = [remediation.finalizers(), &[FINALIZER.into()]].concat();
        *remediation = set_finalizers(api, remediation, finalizers).await?;
    }
    Ok(())
}

/// kube's `finalizer` helper would add one to every remediation. Ours is added only when `plan`
/// sees something to undo.
async fn set_finalizers(
    api: &BoundedApi<TwoNodeRemediation>,
    remediation: &TwoNodeRemediation,
    finalizers: Vec<String>,
) -> Result<TwoNodeRemediation, Error> {
    let patch = json!({"metadata": {"finalizers": finalizers}});
    api.patch(remediation, patch).await
}

fn remediations(context: &Context, observed: &Observed) -> BoundedApi<TwoNodeRemediation> {
    let namespace = &observed.snapshot.remediation.id.object.namespace;
    context.management().namespaced(namespace)
}
