//! Guards on the remediation itself: should this replica act on it at all?

use super::{GuardContext, Objection, Permit};
use crate::plan::facts::health::{self, Recovery};
use crate::plan::facts::{ActivePause, Snapshot};

/// The message of the `Paused` hold, which needs no Node.
pub(crate) fn pause_message(snapshot: &Snapshot) -> Option<String> {
    pause(snapshot).map(|Objection(message, _)| message)
}

/// Holds while a pause is set anywhere.
pub(super) fn paused(context: &GuardContext) -> Option<Objection> {
    pause(context.snapshot)
}

fn pause(snapshot: &Snapshot) -> Option<Objection> {
    if let Some(place) = snapshot.machine.as_ref().and_then(|it| it.paused.as_ref()) {
        return Some(format!("Paused by {place}. Remove it to go on.").into());
    }
    let longest = ActivePause::longest(snapshot.pauses())?;
    Some(Objection(longest.to_string(), longest.pause.until))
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
        format!("Only the replica on {} has seen this, and a replica never switches its own node. A replica on another node must be running.", context.target.name).into()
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
