//! Guards on the remediation itself: should this replica act on it at all?

use super::{GuardContext, Objection, Permit};
use crate::api::names::{PAUSED, POWER_RECORD};
use crate::plan::facts::health::{self, Recovery};
use crate::plan::facts::{Snapshot, format_time};

/// The message of the `Paused` hold, which needs no Node.
pub(crate) fn pause_message(snapshot: &Snapshot) -> Option<String> {
    let on_machine = || snapshot.machine.as_ref()?.paused.clone();
    let on_node = || {
        let node = snapshot.target.as_ref().ok().filter(|node| node.paused)?;
        Some(format!("annotation {PAUSED} on Node {}", node.name))
    };
    let own = snapshot.paused.clone();
    let place = own.or_else(on_machine).or_else(on_node);
    place
        .map(|place| format!("Paused by {place}. Remove it to go on."))
        .or_else(|| pause_of_another_ledger(snapshot))
}

/// The message for a pause that the Nodes record: another installation's, or that of our own ledger
/// from before it was deleted.
fn pause_of_another_ledger(snapshot: &Snapshot) -> Option<String> {
    let keeper = snapshot.record_keeper();
    let paused = snapshot
        .nodes()
        .find_map(|it| keeper.foreign_pauses(it).next())?;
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

/// Holds while another remediation has the Node.
pub(super) fn duplicate(context: &GuardContext) -> Option<Objection> {
    let node = &context.target.name;
    if let Some(older) = context.snapshot.older_duplicate() {
        return Some(format!("The older remediation {older} also covers {node}. This one waits until that is deleted.").into());
    }
    let owed = context.record()?.owed.as_ref()?;
    if !owed.holds_lock() || owed.remediation.uid == context.snapshot.remediation.id.uid {
        return None;
    }
    let earlier = &owed.remediation.object;
    let message =
        format!("An attempt of the earlier remediation {earlier} is still in flight on {node}.");
    Some(message.into())
}

/// Holds while none of the policy's unhealthy conditions matches.
pub(super) fn looks_healthy(context: &GuardContext) -> Option<Objection> {
    if context.failed_at.is_some() || context.hypothetical {
        return None;
    }
    let node = &context.target.name;
    if context.snapshot.has_seen_unhealthy()
        && let Recovery::Stabilising { awaited, until } =
            health::recovery(context.snapshot, context.policy, context.target)
    {
        let message = format!("{node} is healthy again. To count as recovered, {awaited}.");
        return Some(Objection(message, until));
    }
    let unhealthy = context.policy.unhealthy_conditions.iter();
    let listed: Vec<String> = unhealthy
        .map(|bad| format!("{}={:?}", bad.type_, bad.status))
        .collect();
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

/// Holds while another node has the lock. A power-off request that may still take effect on another
/// node also rules out a power-off or a replacement, but not a power-on.
pub(super) fn other_node(context: &GuardContext) -> Option<Objection> {
    let (node, owed) = context.snapshot.ledger.owed().find(|(node, owed)| {
        *node != context.target.name && (owed.holds_lock() || context.cuts())
    })?;
    let state = if owed.holds_lock() {
        "is under a power attempt"
    } else {
        "was told to go off and may still do so"
    };
    let message = format!(
        "{node} {state} (remediation {}). This one starts when that is settled.{}",
        owed.remediation.object,
        owed.problem_note()
    );
    Some(message.into())
}

/// Holds while the Nodes show an attempt that our ledger does not know. If its ledger had the name of
/// ours, it was probably lost in a reinstall. Nobody sends its power-on then, so only a power-off waits.
pub(super) fn other_installation(context: &GuardContext) -> Option<Objection> {
    let keeper = context.snapshot.record_keeper();
    let mut locks = context
        .snapshot
        .nodes()
        .flat_map(|it| keeper.foreign_lock(it));
    let lock = locks.find(|lock| context.cuts() || !keeper.has_our_name(&lock.ledger))?;
    let holder = if keeper.has_our_name(&lock.ledger) {
        "an earlier or another installation"
    } else {
        "another installation"
    };
    let message = format!(
        "{} is under a power attempt of {holder}, whose PowerLedger is {}. This one starts when that is settled, or at {} if that installation is gone.",
        lock.node,
        lock.ledger.name,
        format_time(lock.until)
    );
    Some(Objection(message, Some(lock.until)))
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
