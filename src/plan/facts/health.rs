//! Whether the target has failed, and whether it has recovered.

use jiff::Timestamp;

use super::{NodeCondition, NodeFacts, Policy, Snapshot, after, format_time};
use crate::api::spec::PacemakerUse;

/// The Node's conditions that the policy calls unhealthy.
pub(crate) fn unhealthy_conditions<'a>(
    node: &'a NodeFacts,
    policy: &'a Policy,
) -> impl Iterator<Item = &'a NodeCondition> {
    node.conditions.iter().filter(|condition| {
        let mut unhealthy = policy.unhealthy_conditions.iter();
        unhealthy.any(|bad| bad.type_ == condition.type_ && bad.status == condition.status)
    })
}

/// Whether any of the Node's conditions is one that the policy calls unhealthy.
pub(crate) fn is_unhealthy(node: &NodeFacts, policy: &Policy) -> bool {
    unhealthy_conditions(node, policy).next().is_some()
}

/// Whether the target is Ready and healthy just now. A health checker deletes its remediation as
/// soon as this holds, without waiting for `stable`.
pub fn looks_recovered(snapshot: &Snapshot, policy: &Policy) -> bool {
    let target = snapshot.target.as_ref();
    target.is_ok_and(|node| node.is_ready() && !is_unhealthy(node, policy))
}

/// When the target failed; `None` if it looks healthy. A drill counts as a failure until the reboot.
pub(crate) fn failed_at(
    snapshot: &Snapshot,
    policy: &Policy,
    target: &NodeFacts,
) -> Option<Timestamp> {
    let latest = unhealthy_conditions(target, policy)
        .map(|condition| changed_at(snapshot, condition))
        .max();
    latest.max(awaits_reboot(snapshot, target).then_some(snapshot.requested_at()))
}

/// Whether the target is a worker that the policy lets us power-cycle although Pacemaker does not
/// report on it.
pub(crate) fn is_exempt(snapshot: &Snapshot, policy: &Policy, target: &NodeFacts) -> bool {
    policy.pacemaker == PacemakerUse::OptionalForWorkers
        && !target.control_plane
        && snapshot.unlisted
}

/// How far the target is from counting as recovered.
pub(crate) enum Recovery {
    NotYet,
    /// The Node is healthy, and something else is still awaited.
    Stabilising {
        awaited: String,
        until: Option<Timestamp>,
    },
    Done,
}

/// The target has recovered once it has been healthy for `stable`, and Pacemaker agrees.
pub(crate) fn recovery(snapshot: &Snapshot, policy: &Policy, target: &NodeFacts) -> Recovery {
    if failed_at(snapshot, policy, target).is_some() || !target.is_ready() {
        return Recovery::NotYet;
    }
    let matters = |condition: &&NodeCondition| {
        condition.type_ == "Ready"
            || policy
                .unhealthy_conditions
                .iter()
                .any(|bad| bad.type_ == condition.type_)
    };
    let changes = target
        .conditions
        .iter()
        .filter(matters)
        .map(|condition| changed_at(snapshot, condition));
    // A quick reboot changes no condition, so the end of our attempt counts as a change too.
    let healthy_since = changes
        .chain(snapshot.progress().and_then(|progress| progress.ended_at))
        .fold(snapshot.requested_at(), Timestamp::max);
    let stable_at = after(healthy_since, policy.timeouts.stable);
    if snapshot.now.wall < stable_at {
        let awaited = format!("it must stay so until {}", format_time(stable_at));
        return Recovery::Stabilising {
            awaited,
            until: Some(stable_at),
        };
    }
    let rejoined = snapshot.pacemaker.as_ref().is_ok_and(|view| {
        let running = view
            .node(&target.name)
            .is_some_and(|node| node.online && node.kubelet.started && node.etcd.started);
        running && view.sampled_at > healthy_since
    });
    if rejoined || is_exempt(snapshot, policy, target) {
        return Recovery::Done;
    }
    let awaited = "a new Pacemaker sample must show it online with Kubelet and Etcd started".into();
    Recovery::Stabilising {
        awaited,
        until: None,
    }
}

/// Whether a drill or `remediate-machine` asks for a reboot that has not happened yet.
fn awaits_reboot(snapshot: &Snapshot, target: &NodeFacts) -> bool {
    let machine = snapshot.machine.as_ref();
    let requested = snapshot.remediation.drill || machine.is_some_and(|machine| machine.forced);
    let before = snapshot.progress().and_then(|it| it.first_boot_id.as_ref());
    requested
        && match before {
            Some(boot_id) => *boot_id == target.boot_id,
            None => snapshot.attempts() == 0 || !has_restarted_since_request(snapshot, target),
        }
}

/// For when the boot ID from before the first attempt is lost: with the ledger, or because another
/// remediation has had the node since.
fn has_restarted_since_request(snapshot: &Snapshot, target: &NodeFacts) -> bool {
    let record = snapshot.node_record(&target.name);
    let rebooted_at = record.and_then(|record| record.seen.rebooted_at);
    let ready_since = target.ready().map(|ready| changed_at(snapshot, ready));
    rebooted_at.max(ready_since) > Some(snapshot.requested_at())
}

/// When a condition last changed.
fn changed_at(snapshot: &Snapshot, condition: &NodeCondition) -> Timestamp {
    snapshot.believed(condition.since.unwrap_or(snapshot.remediation.created_at))
}
