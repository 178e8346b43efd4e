//! Guards on the remediation itself: should this replica act on it at all?

use super::{GuardContext, Objection, Permit};
use crate::api::names::{PAUSED, POWER_RECORD};
use crate::plan::facts::Snapshot;
use crate::plan::facts::health::{self, Recovery};

/// The message of the `Paused` hold, which needs no Node.
pub(crate) fn pause_message(snapshot: &Snapshot) -> Option<String> {
    let on_machine = || snapshot.machine.as_ref()?.paused.clone();
    let on_node = || {
        let node = snapshot.target.as_ref().ok().filter(|node| node.paused)?;
        Some(format!("annotation {PAUSED} on Node {}", node.name))
    };
    match snapshot.paused.clone().or_else(on_machine).or_else(on_node) {
        Some(place) => Some(format!("Paused by {place}. Remove it to go on.")),
        None => pause_of_another_ledger(snapshot),
    }
}

/// The message for a pause that the Nodes record: another installation's, or that of our own ledger
/// from before it was deleted.
fn pause_of_another_ledger(snapshot: &Snapshot) -> Option<String> {
    let keeper = snapshot.record_keeper();
    let mut pauses = snapshot.nodes().flat_map(|it| keeper.foreign_pauses(it));
    let paused = pauses.next()?;
    let ledger = &paused.name;
    Some(if keeper.has_our_name(paused) {
        format!(
            "PowerLedger {ledger} was paused when it was deleted, so annotation {PAUSED} is put on the new one. Remove it there to go on."
        )
    } else {
        format!(
            "Paused by annotation {PAUSED} on PowerLedger {ledger}, of another installation. Remove it there to go on. If that installation is gone, remove annotation {POWER_RECORD} from the Nodes."
        )
    })
}

/// Holds while a pause is set anywhere.
pub(super) fn paused(context: &GuardContext) -> Option<Objection> {
    pause_message(context.snapshot).map(Objection::from)
}

/// Holds while none of the policy's unhealthy conditions matches.
pub(super) fn looks_healthy(context: &GuardContext) -> Option<Objection> {
    if context.failed_at.is_some() || context.hypothetical {
        return None;
    }
    let node = &context.target.name;
    if context.snapshot.has_seen_unhealthy()
        && let Recovery::Stabilising { awaited, until } =
            health::recovery(context.snapshot, context.policy)
    {
        let message = format!("{node} is healthy again. To count as recovered, {awaited}.");
        return Some(Objection(message, until));
    }
    let unhealthy = context.policy.unhealthy_conditions.iter();
    let listed = Vec::from_iter(unhealthy.map(|bad| format!("{}={:?}", bad.type_, bad.status)));
    let message = format!(
        "{node} has none of the unhealthy conditions ({}). If the health checker watches others, add them to unhealthyConditions in the template.",
        listed.join(", ")
    );
    Some(message.into())
}

/// Holds on the replica that runs on the target.
pub(super) fn own_node(context: &GuardContext) -> Option<Objection> {
    context.snapshot.replica.on_target.then(|| {
        format!("Only the replica on {} has seen this, and a replica never cuts its own node. A replica on another node must be running.", context.target.name).into()
    })
}

/// Holds under `--dry-run`, and says what would have been done.
pub(super) fn dry_run(context: &GuardContext) -> Option<Objection> {
    if !context.snapshot.replica.dry_run {
        return None;
    }
    let permit = Permit::new(context);
    let action = match (context.snapshot.power(), permit.cut()) {
        (None, _) => "act now".into(),
        (Some(_), Some(cut)) => format!("{} (first request: {cut:?})", permit.describe()),
        (Some(_), None) => permit.describe().into(),
    };
    Some(format!("The controller runs with --dry-run. Without that, it would {action}.").into())
}
