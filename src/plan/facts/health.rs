//! Whether the target has failed, and whether it has recovered.

use jiff::Timestamp;

use super::{NodeCondition, NodeFacts, Policy, Snapshot, after, format_time};
use crate::api::PacemakerUse;
use crate::pacemaker::{NodeView, View};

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
    let target = snapshot.node();
    target.is_some_and(|node| node.is_ready() && !is_unhealthy(node, policy))
}

/// When the target failed; `None` if it looks healthy. A drill counts as a failure until the reboot.
pub(crate) fn failed_at(snapshot: &Snapshot, policy: &Policy) -> Option<Timestamp> {
    let target = snapshot.node()?;
    let unhealthy = unhealthy_conditions(target, policy);
    let latest = unhealthy.map(|it| changed_at(snapshot, it)).max();
    latest.max(awaits_reboot(snapshot, target).then_some(snapshot.requested_at()))
}

/// Whether the target is a worker that the policy lets us power-cycle although Pacemaker does not
/// report on it.
pub(crate) fn is_exempt(snapshot: &Snapshot, policy: &Policy) -> bool {
    policy.pacemaker == PacemakerUse::OptionalForWorkers && snapshot.is_unlisted_worker()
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
pub(crate) fn recovery(snapshot: &Snapshot, policy: &Policy) -> Recovery {
    let (Some(target), None) = (snapshot.node(), failed_at(snapshot, policy)) else {
        return Recovery::NotYet;
    };
    if !target.is_ready() {
        return Recovery::NotYet;
    }
    let mut watched = Vec::from_iter(policy.unhealthy_conditions.iter().map(|it| &*it.type_));
    watched.push("Ready");
    let conditions = target.conditions.iter();
    let changes = conditions
        .filter(|it| watched.contains(&&*it.type_))
        .map(|it| changed_at(snapshot, it));
    // A quick reboot changes no condition, so the end of our attempt counts as a change too.
    let healthy_since = changes
        .chain(snapshot.progress().and_then(|progress| progress.ended_at))
        .fold(snapshot.requested_at(), Timestamp::max);
    let stable_at = after(healthy_since, policy.timeouts.stable);
    if snapshot.now.wall < stable_at {
        let awaited = format!("it must stay so until {}", format_time(stable_at));
        let until = Some(stable_at);
        return Recovery::Stabilising { awaited, until };
    }
    let is_running = |node: &NodeView| node.online && node.kubelet.started && node.etcd.started;
    let is_new = |view: &View| view.sampled_at > healthy_since;
    let rejoined = snapshot.sample().is_some_and(is_new)
        && snapshot.target_in_sample().is_some_and(is_running);
    if rejoined || is_exempt(snapshot, policy) {
        return Recovery::Done;
    }
    let awaited = "a new Pacemaker sample must show it online with Kubelet and Etcd started";
    let (awaited, until) = (awaited.into(), None);
    Recovery::Stabilising { awaited, until }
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
