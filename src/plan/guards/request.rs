//! Guards on the remediation itself: should this replica act on it at all?

use super::{Case, Objection, permit};
use crate::api::names::PAUSED;
use crate::plan::health::{self, Recovery};
use crate::plan::{Hold, Reason, Snapshot};

pub(in crate::plan) fn pause(snapshot: &Snapshot) -> Option<Hold> {
    let on_node = snapshot.target.as_ref().ok().filter(|target| target.paused);
    let place = snapshot
        .paused
        .clone()
        .or_else(|| on_node.map(|node| format!("annotation {PAUSED} on Node {}", node.name)))?;
    Some(Hold::new(
        Reason::Paused,
        format!("Paused by {place}. Remove it to go on."),
    ))
}

pub(super) fn duplicate(case: &Case) -> Option<Objection> {
    let node = &case.target.name;
    if let Some(older) = &case.snapshot.duplicate_of {
        return Some(format!("The older remediation {older} also covers {node}. This one waits until that is deleted.").into());
    }
    let debt = case.record()?.owed.as_ref()?;
    let foreign = debt.holds_lock() && debt.remediation.uid != case.snapshot.request.id.uid;
    foreign.then(|| {
        format!(
            "An attempt of the earlier remediation {} is still in flight on {node}.",
            debt.remediation.object
        )
        .into()
    })
}

pub(super) fn looks_healthy(case: &Case) -> Option<Objection> {
    if case.failed_at.is_some() || case.imagined {
        return None;
    }
    let node = &case.target.name;
    let seen_unhealthy = case
        .snapshot
        .progress()
        .is_some_and(|progress| progress.seen_unhealthy);
    if let (true, Recovery::Settling { awaited, until }) = (
        seen_unhealthy,
        health::recovery(case.snapshot, case.policy, case.target),
    ) {
        return Some(Objection(
            format!("{node} is healthy again. To count as recovered, {awaited}."),
            until,
        ));
    }
    let unhealthy = case.policy.unhealthy_conditions.iter();
    let listed: Vec<String> = unhealthy
        .map(|bad| format!("{}={:?}", bad.type_, bad.status))
        .collect();
    let advice =
        "If the health checker watches others, add them to unhealthyConditions in the template.";
    Some(
        format!(
            "{node} has none of the unhealthy conditions ({}). {advice}",
            listed.join(", ")
        )
        .into(),
    )
}

pub(super) fn own_node(case: &Case) -> Option<Objection> {
    case.snapshot.on_target.then(|| {
        format!("Only the replica on {} has seen this, and a replica never cuts its own node. A replica on another node must be running.", case.target.name).into()
    })
}

pub(super) fn other_node(case: &Case) -> Option<Objection> {
    let mut others = case
        .snapshot
        .ledger
        .debts()
        .filter(|(node, _)| *node != case.target.name);
    // An Off that may still land on one node rules out a cut or a replacement of another, but not a power-on.
    let takes_down = case.cuts() || case.replaces;
    let (node, debt) = others.find(|(_, debt)| debt.holds_lock() || takes_down)?;
    let state = if debt.holds_lock() {
        "is under a power attempt"
    } else {
        "was told to go off and may still do so"
    };
    Some(
        format!(
            "{node} {state} (remediation {}). This one starts when that is settled.",
            debt.remediation.object
        )
        .into(),
    )
}

pub(super) fn dry_run(case: &Case) -> Option<Objection> {
    case.snapshot.dry_run.then(|| {
        let action = match permit(case) {
            _ if case.snapshot.power().is_none() => "act now".into(),
            permit => match permit.cut() {
                Some(cut) => format!("{} (first request: {cut:?})", permit.describe()),
                None => permit.describe().into(),
            },
        };
        format!("The controller runs with --dry-run. Without that, it would {action}.").into()
    })
}
