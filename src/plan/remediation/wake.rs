//! When a remediation is looked at again: after a change that concerns it, or else when its requeue is
//! due. No promise rests on the first, since the requeue makes up for a change that is missed.

use std::collections::BTreeSet;
use std::time::Duration;

use super::machine;
use super::step::{Exhaustion, Step};
use crate::api::{AttemptRecord, Lease, Ledger, NodeRecord, Phase, PowerRecord};
use crate::pacemaker::View;
use crate::plan::facts::duplicate::{RemediationSummary, is_finished_drill};
use crate::plan::facts::health::{self, Recovery};
use crate::plan::facts::{NodeFacts, Policy, Snapshot};
use crate::plan::guards::Reason;
use crate::plan::ledger::login;

/// A site with more remediations than this has a crowd. Its workers then take turns, and are not
/// woken all at once for what concerns the whole site.
pub const MAX_UNCROWDED: usize = 8;

/// Something that a watch has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Of one node: its Node, or its record.
    Node,
    /// Of one node: the power-on that it is owed.
    Attempt,
    /// Of Pacemaker's nodes: a sample that differs from the last in nothing but its date.
    SampleDate,
    /// Of Pacemaker's nodes: the state of either.
    Pair,
    /// Of the site: the lock, or which nodes Pacemaker has.
    Site,
    /// Of the site: its ledger has come, gone, or been paused or unpaused.
    Ledger,
}

impl Change {
    /// Whether a remediation within this change's reach is reconciled for it. `hold` is the reason
    /// in its status.
    pub fn concerns(self, remediation: &RemediationSummary, hold: Option<Reason>) -> bool {
        let is_finished =
            is_finished_drill(remediation.drill, remediation.phase) && !remediation.deleting;
        match self {
            Self::Attempt | Self::Ledger => true,
            Self::Node => !is_finished || remediation.phase == Some(Phase::Exhausted),
            Self::Pair | Self::Site => !is_finished,
            Self::SampleDate => !is_finished && hold.is_none_or(ends_with_a_later_sample),
        }
    }
}

fn ends_with_a_later_sample(hold: Reason) -> bool {
    matches!(
        hold,
        Reason::PacemakerStale | Reason::LiveMember | Reason::NodeLooksHealthy
    )
}

/// How a sample differs from the one before it.
pub fn sample_change(before: Option<&View>, after: Option<&View>) -> Option<Change> {
    let (Some(before), Some(after)) = (before, after) else {
        return (before != after).then_some(Change::Site);
    };
    let [names_before, names] = [before, after].map(|view| view.nodes.iter().map(|it| &it.name));
    if !names.eq(names_before) {
        Some(Change::Site)
    } else if after.nodes != before.nodes || after.in_maintenance != before.in_maintenance {
        Some(Change::Pair)
    } else {
        (after.sampled_at != before.sampled_at).then_some(Change::SampleDate)
    }
}

/// Whether a Node differs in more than the record that `tnr` keeps on it. That record has its own
/// dates, so it makes no difference when the ledger learns of it.
pub fn has_state_changed(before: Option<NodeFacts>, after: Option<NodeFacts>) -> bool {
    let without_record = |node| NodeFacts {
        record: PowerRecord::default(),
        ..node
    };
    before.map(without_record) != after.map(without_record)
}

/// The nodes whose records differ in something that could change a decision. That leaves out the
/// renewal of a lease, and the result of a probe.
pub fn record_changes<'a>(before: &'a Ledger, after: &'a Ledger) -> Vec<(&'a str, Change)> {
    let names: BTreeSet<&String> = before.nodes.keys().chain(after.nodes.keys()).collect();
    let mut changes = Vec::new();
    for name in names {
        let records = [before, after].map(|ledger| ledger.nodes.get(name));
        if records[0] == records[1] {
            continue;
        }
        let [before, after] = records.map(without_routine);
        if before.owed != after.owed {
            changes.push((name.as_str(), Change::Attempt));
        } else if before != after {
            changes.push((name.as_str(), Change::Node));
        }
    }
    changes
}

fn without_routine(record: Option<&NodeRecord>) -> NodeRecord {
    let mut record = record.cloned().unwrap_or_default();
    (record.probe, record.hardware, record.fences_until) = (None, None, None);
    record.login = record.login.map(login::without_claim);
    if let Some(owed) = &mut record.owed {
        owed.lease = Lease::default();
    }
    record
}

/// Whether the lock has been taken or freed, or a power-on settled.
pub fn has_lock_changed(before: &Ledger, after: &Ledger) -> bool {
    let lock = |(node, owed): (&str, &AttemptRecord)| (node.to_owned(), owed.holds_lock());
    !before.owed().map(lock).eq(after.owed().map(lock))
}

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
    match step {
        Step::Recovered { .. } | Step::Exhausted(Exhaustion::DrillIsOver) => true,
        Step::Exhausted(_) if snapshot.site.remote => false,
        Step::Exhausted(_) if snapshot.target.is_err() => snapshot.node_is_gone,
        Step::Exhausted(_) => matches!(health::recovery(snapshot, policy), Recovery::NotYet),
        _ => false,
    }
}
