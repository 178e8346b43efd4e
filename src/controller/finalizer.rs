//! The finalizer, which lets us undo our marks before a remediation goes.

use serde_json::json;

use super::{Controller, machine, taint};
use crate::api::names::FINALIZER;
use crate::api::status::Phase;
use crate::kubernetes::{Error, Remediation, resources};
use crate::observe::{Observed, node};
use crate::plan::cleanup;
use crate::plan::untaint::{self, OnDeletion};

pub async fn add(controller: &Controller, remediation: &mut Remediation) -> Result<(), Error> {
    let meta = &remediation.metadata;
    if !meta.finalizers.iter().any(|name| name == FINALIZER) {
        let finalizers: Vec<&str> = meta
            .finalizers
            .iter()
            .map(String::as_str)
            .chain([FINALIZER])
            .collect();
        *remediation = controller
            .home()
            .patch(
                &resources::REMEDIATIONS,
                meta,
                json!({"metadata": {"finalizers": finalizers}}),
            )
            .await?;
    }
    Ok(())
}

/// For a remediation that is being deleted. False while it has to stay.
pub async fn let_go(
    controller: &Controller,
    remediation: &Remediation,
    observed: &Observed,
) -> Result<bool, Error> {
    let meta = &remediation.metadata;
    let others: Vec<&String> = meta
        .finalizers
        .iter()
        .filter(|name| *name != FINALIZER)
        .collect();
    if others.len() == meta.finalizers.len() {
        return Ok(true);
    }
    let machine_is_going = observed.target.machine_is_gone
        || observed
            .snapshot
            .machine
            .as_ref()
            .is_some_and(|machine| machine.deleting);
    let target_is_gone = machine_is_going || matches!(observed.node, Ok(None));
    if !cleanup::may_let_go(&observed.snapshot.ledger, &meta.uid, target_is_gone) {
        return Ok(false);
    }
    let removal = untaint::on_deletion(&observed.snapshot, &remediation.spec, machine_is_going);
    if removal != OnDeletion::Leave {
        match remove_taint(remediation, observed).await {
            Err(error) if removal == OnDeletion::Try && !error.is_conflict() => {
                controller.api_failed("look for our taint", &error)
            }
            result => result?,
        }
    }
    let healthy = cleanup::looks_recovered(&observed.snapshot, &remediation.spec);
    machine::conclude(controller, observed, healthy).await?;
    let _: Remediation = controller
        .home()
        .patch(
            &resources::REMEDIATIONS,
            meta,
            json!({"metadata": {"finalizers": others}}),
        )
        .await?;
    if healthy
        && remediation.status.phase != Some(Phase::Recovered)
        && observed.snapshot.attempts() > 0
    {
        controller.metrics.recovered(meta.creation_timestamp);
    }
    tracing::info!(healthy, "deleted");
    Ok(true)
}

async fn remove_taint(remediation: &Remediation, observed: &Observed) -> Result<(), Error> {
    // Once the Machine is gone, only the status remembers the Node.
    let (Err(_), Some(name)) = (&observed.node, &remediation.status.node_name) else {
        return taint::remove_observed(observed).await;
    };
    let kube = observed
        .workload
        .as_ref()
        .map_err(|why| Error::Unreachable(why.clone()))?;
    match node::read(kube, name).await.map_err(Error::Unreachable)? {
        Some(node) => taint::remove(kube, &node).await,
        None => Ok(()),
    }
}
