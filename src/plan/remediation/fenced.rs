//! Releasing the workloads of a node that Pacemaker has fenced, while its host gets its time to boot.

use jiff::Timestamp;

use super::step::Step;
use crate::api::spec::ReleaseWorkloads;
use crate::plan::facts::{NodeFacts, Policy, Snapshot, TaintState, is_future};
use crate::plan::guards;

/// Whether this reconcile taints the target because Pacemaker has fenced it. If so, it enters that in
/// the ledger, since the taint must be removed although there may never be an attempt.
pub(crate) fn release(step: &Step, snapshot: &mut Snapshot, policy: &Policy) -> bool {
    let Ok(target) = &snapshot.target else {
        return false;
    };
    let remediation = &snapshot.remediation;
    let is_wanted = policy.release_workloads == ReleaseWorkloads::OutOfServiceTaint
        && policy.max_attempts > 0
        && !remediation.drill
        && !remediation.told_to_stop;
    let releases = is_wanted
        && matches!(step, Step::Hold(_) | Step::Boot { .. } | Step::Exhausted(_))
        && target.taint == TaintState::Absent
        && is_silent_since_fence(snapshot, target)
        && guards::allow_release(snapshot, policy);
    if releases {
        snapshot.ledger.node_mut(&target.name).released_by = Some(remediation.id.uid.clone());
    }
    releases
}

/// Whether a fence has succeeded since the Node's last sign of life, and the node has not rejoined.
/// A new boot ID is such a sign too, because a host may boot with its clock in the past.
fn is_silent_since_fence(snapshot: &Snapshot, target: &NodeFacts) -> bool {
    let view = snapshot.pacemaker.as_ref().ok();
    let node = view.and_then(|view| view.node(&target.name));
    let (Some(node), Some(heartbeat)) = (node, target.last_heartbeat) else {
        return false;
    };
    // Nobody watches a remote site between remediations, so there an old reboot is noticed only now.
    let record = snapshot
        .node_record(&target.name)
        .filter(|_| !snapshot.site.remote);
    let last_sign = record
        .and_then(|it| it.seen.rebooted_at)
        .max(Some(heartbeat));
    let events = snapshot.fences.iter().flatten();
    let succeeded = events.filter(|fence| fence.succeeded && fence.target == target.name);
    // A fence that is or was dated in the future may be of any age.
    let is_dated =
        |at: &Timestamp| !is_future(*at, snapshot.now.wall) && snapshot.believed(*at) == *at;
    let fences = succeeded.map(|fence| fence.at).chain(node.last_fence);
    !node.is_member() && fences.filter(is_dated).max() > last_sign
}
