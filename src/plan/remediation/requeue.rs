//! When a remediation is looked at again although no watch has reported a change.

use std::time::Duration;

use super::machine;
use super::step::{Exhaustion, Step};
use crate::plan::facts::health::{self, Recovery};
use crate::plan::facts::{Policy, Snapshot};

/// The longest wait between reconciles. With the reconcile itself that makes the 10 s within which
/// a hold is looked at again.
pub(crate) const REQUEUE: Duration = Duration::from_secs(9);
/// For a remote site at which no guard is waiting. It spares a fleet many reads.
const REMOTE_REQUEUE: Duration = Duration::from_secs(30);
/// While a power-off waits for a sample. Only reads this close together show that one has just appeared.
pub const SAMPLE_POLL: Duration = Duration::from_secs(2);
/// Added to a deadline, so that the next reconcile finds it passed.
const MARGIN: Duration = Duration::from_millis(10);

/// The time until the verdict could change with no write that a watch would report.
pub(crate) fn requeue(step: &Step, snapshot: &Snapshot, policy: &Policy) -> Option<Duration> {
    if is_drill_at_rest(step, snapshot, policy) {
        return None;
    }
    let now = snapshot.now;
    let mut requeue = match step {
        Step::Follow | Step::Boot { .. } | Step::Exhausted(_) if snapshot.site.remote => {
            REMOTE_REQUEUE
        }
        Step::Hold(hold) if hold.awaits_sample => SAMPLE_POLL,
        _ => REQUEUE,
    };
    if let Some(due_at) = step.due_at() {
        let due_in = Duration::try_from(due_at.duration_since(now.wall)).unwrap_or_default();
        requeue = requeue.min(due_in + MARGIN);
    }
    if let Some(wait) = machine::wait_for_checker(snapshot) {
        requeue = requeue.min(wait + MARGIN);
    }
    if let (Step::Hold(_), Some(bmc)) = (step, &snapshot.bmc)
        && now.uptime < bmc.expires_at
    {
        requeue = requeue.min(bmc.expires_at - now.uptime);
    }
    Some(requeue)
}

/// Whether this is a finished drill, which is kept for good, that time alone cannot change. An
/// exhausted one recovers only after a change to its Node, and the watch reports that.
fn is_drill_at_rest(step: &Step, snapshot: &Snapshot, policy: &Policy) -> bool {
    if !snapshot.remediation.drill || machine::wait_for_checker(snapshot).is_some() {
        return false;
    }
    match (step, &snapshot.target) {
        (Step::Recovered { .. } | Step::Exhausted(Exhaustion::DrillCalledOff), _) => true,
        (Step::Exhausted(_), _) if snapshot.site.remote => false,
        (Step::Exhausted(_), Ok(target)) => {
            matches!(health::recovery(snapshot, policy, target), Recovery::NotYet)
        }
        (Step::Exhausted(_), Err(_)) => snapshot.node_is_gone,
        _ => false,
    }
}
