//! When workloads are released with the out-of-service taint, and when that taint goes.

use jiff::Timestamp;

use super::step::Step;
use crate::api::ReleaseWorkloads;
use crate::plan::facts::health::{self, Recovery};
use crate::plan::facts::{NodeFacts, Policy, Snapshot, TaintState, is_future};
use crate::plan::guards;
use crate::plan::ledger::power_record::RecordKeeper;

/// A change to our taint on the target.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum TaintChange {
    Add,
    Remove,
    /// There is probably no taint, or soon no Node, so an unreachable site is not waited for.
    TryRemove,
}

impl TaintChange {
    /// Whether the rest of the plan must wait if the Node cannot be written. A missing taint is left
    /// to the next reconcile, but one that stays would keep a healthy Node empty.
    pub fn is_required(self) -> bool {
        self == Self::Remove
    }
}

/// What a reconcile does to the taint. During an attempt that is left to the driver.
pub(crate) fn change(step: &Step, snapshot: &Snapshot, policy: &Policy) -> Option<TaintChange> {
    let node = snapshot.target.as_ref().ok()?;
    let progress = snapshot.progress();
    let off_boot_id = progress.and_then(|progress| progress.off_boot_id.as_deref());
    // The driver does not wait for the API before powering on, so its taint may still be missing.
    if *step != Step::Follow
        && node.may_be_tainted(off_boot_id)
        && health::is_unhealthy(node, policy)
    {
        return Some(TaintChange::Add);
    }
    // A drill sets no taint, and is kept: any that it finds is a later remediation's.
    if snapshot.remediation.drill || !node.has_our_marks() {
        return None;
    }
    let is_over = match step {
        Step::Recovered { .. } => true,
        // A Node that is well must not stay empty for ever because Pacemaker never confirms it.
        Step::Hold(_) | Step::Exhausted(_) if may_have_tainted(snapshot) => matches!(
            health::recovery(snapshot, policy),
            Recovery::Done | Recovery::Stabilising { until: None, .. }
        ),
        _ => false,
    };
    is_over.then_some(TaintChange::Remove)
}

/// What the finalizer does to the taint.
pub(crate) fn change_on_deletion(snapshot: &Snapshot, policy: &Policy) -> Option<TaintChange> {
    if snapshot.remediation.drill || !may_have_tainted(snapshot) {
        None
    } else if snapshot.is_machine_going() || policy.release_workloads == ReleaseWorkloads::None {
        Some(TaintChange::TryRemove)
    } else {
        Some(TaintChange::Remove)
    }
}

/// Whether this remediation has had an attempt, or has released the workloads after a fence. The
/// ledger may have lost the latter, but its finalizer and the taint then still show it.
fn may_have_tainted(snapshot: &Snapshot) -> bool {
    let remediation = &snapshot.remediation;
    let mut records = snapshot.ledger.nodes.values();
    let is_marked = match &snapshot.target {
        Ok(node) => node.has_our_marks(),
        // For a Cluster API Machine the finalizer is always there, and shows nothing.
        Err(_) => snapshot.cluster_api_machine().is_none() && !snapshot.is_machine_going(),
    };
    snapshot.attempts() > 0
        || records.any(|it| it.released_by.as_ref() == Some(&remediation.id.uid))
        || (remediation.has_finalizer && is_marked)
}

/// Whether our taint is on a Ready Node that no installation is working on. It may be older than this
/// ledger, as after a reinstall. The caller knows whether the Node has a remediation.
pub(crate) fn is_left_over(node: &NodeFacts, keeper: &RecordKeeper) -> bool {
    let record = keeper.ledger.nodes.get(&node.name);
    let lock = keeper.foreign_lock(node);
    node.has_our_marks()
        && node.is_ready()
        && record.is_none_or(|it| it.owed.is_none())
        && lock.is_none_or(|it| keeper.has_our_name(&it.ledger))
}

impl Snapshot {
    /// Whether a probe of a remote site removes our taint from the target.
    pub fn has_left_over_taint(&self) -> bool {
        let is_left_over = |node| is_left_over(node, &self.record_keeper());
        self.node().is_some_and(is_left_over) && self.active_remediation().is_none()
    }
}

/// Whether this reconcile taints the target because Pacemaker has fenced it. If so, it enters that in
/// the ledger, since the taint must be removed although there may never be an attempt.
pub(crate) fn releases_workloads(step: &Step, snapshot: &mut Snapshot, policy: &Policy) -> bool {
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
    let (Some(node), Some(heartbeat)) = (snapshot.target_in_sample(), target.last_heartbeat) else {
        return false;
    };
    // Nobody watches a remote site between remediations, so there an old reboot is noticed only now.
    let record = snapshot.target_record().filter(|_| !snapshot.site.remote);
    let rebooted_at = record.and_then(|it| it.seen.rebooted_at);
    let last_sign = rebooted_at.max(Some(heartbeat));
    // A fence that is or was dated in the future may be of any age.
    let is_dated =
        |at: &Timestamp| !is_future(*at, snapshot.now.wall) && snapshot.believed(*at) == *at;
    let fences = snapshot.target_fences().into_iter();
    let fences = fences.filter(|it| it.succeeded).map(|it| it.at);
    !node.is_member() && fences.filter(is_dated).max() > last_sign
}
