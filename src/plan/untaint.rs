//! When a remediation takes our taint off its Node.

use super::health::{self, Recovery};
use super::{Policy, Snapshot, Step};
use crate::api::spec::ReleaseWorkloads;

pub fn after(step: &Step, snapshot: &Snapshot, policy: &Policy) -> bool {
    // A drill sets no taint, and is kept: any that it finds is a later remediation's.
    if snapshot.request.drill {
        return false;
    }
    match step {
        Step::Recovered { .. } => true,
        // A Node that is well must not stay empty for ever because Pacemaker never confirms it.
        Step::Hold(_) | Step::Exhausted(_) if snapshot.attempts() > 0 => {
            snapshot.target.as_ref().is_ok_and(|node| {
                matches!(
                    health::recovery(snapshot, policy, node),
                    Recovery::Done | Recovery::Settling { until: None, .. }
                )
            })
        }
        _ => false,
    }
}

#[derive(Debug, PartialEq)]
pub enum OnDeletion {
    Leave,
    /// There is probably no taint, or soon no Node, so an unreachable site is not waited for.
    Try,
    Insist,
}

pub fn on_deletion(snapshot: &Snapshot, policy: &Policy, machine_is_going: bool) -> OnDeletion {
    if snapshot.request.drill || snapshot.attempts() == 0 {
        OnDeletion::Leave
    } else if machine_is_going || policy.release_workloads == ReleaseWorkloads::None {
        OnDeletion::Try
    } else {
        OnDeletion::Insist
    }
}
