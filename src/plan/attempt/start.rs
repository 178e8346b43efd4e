//! Starting an attempt: one write takes the lock, spends the budget and records what is owed.

use super::{AttemptMachine, Spent};
use crate::api::ledger::{
    AttemptRecord, BmcAccess, Lease, NodeRecord, RemediationProgress, Stage, UnknownFields,
};
use crate::api::spec::ReleaseWorkloads;
use crate::plan::facts::{BmcReading, Policy, Snapshot, Uptime};
use crate::plan::guards::{MAX_EVIDENCE_AGE, Permit};

/// An attempt that the guards have permitted, and that the plan's ledger records.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Start {
    pub attempt: AttemptMachine,
    record_by: Uptime,
}

impl Start {
    /// Whether the ledger may be written now. Adding the finalizer takes time, and the process may
    /// have been frozen since the guards passed.
    pub fn is_in_time(&self, now: Uptime) -> bool {
        now <= self.record_by
    }

    /// Whether it must not be recorded if the Nodes cannot be written. A host that is off gets its
    /// power-on all the same.
    pub fn needs_claim(&self) -> bool {
        self.attempt.record.cut.is_some()
    }
}

/// Records the attempt in the snapshot's ledger. A permit is made only for a known Node whose BMC
/// has been read, so this returns `Some`.
pub(crate) fn start_attempt(
    snapshot: &mut Snapshot,
    policy: &Policy,
    permit: Permit,
) -> Option<Start> {
    let target = snapshot.target.as_ref().ok()?;
    let BmcReading::Read { access, .. } = snapshot.reading()? else {
        return None;
    };
    let now = snapshot.now;
    let remediation = &snapshot.remediation;
    let number = snapshot.attempts().saturating_add(1);
    let mut hosts = snapshot.host.iter().flatten();
    let managed_host = hosts.find(|it| !it.detached).map(|it| it.name.clone());
    let record = AttemptRecord {
        remediation: remediation.id.clone(),
        attempt: number,
        since: now.wall,
        stage: Stage::GoingDown,
        cut: None,
        offs_recorded: 0,
        pending_force_offs: 0,
        pending_shutdown: false,
        shutdown_sent: false,
        member_at: None,
        boot_id: target.boot_id.clone(),
        // A drilled node has stopped its pods itself, and is straight back.
        release_workloads: policy.release_workloads == ReleaseWorkloads::OutOfServiceTaint
            && !remediation.drill,
        timeouts: policy.timeouts,
        access: BmcAccess::clone(access),
        paused_host: permit.cut().and(managed_host),
        problem: None,
        overdue: false,
        lease: Lease {
            driver: snapshot.replica.id.clone(),
            ..Lease::default()
        },
        unknown: UnknownFields::new(),
    };
    let record_by = snapshot.observed_at + MAX_EVIDENCE_AGE;
    let mut attempt = AttemptMachine::from_record(&target.name, record, None, now)
        .with_login_from(&snapshot.ledger);
    let message = format!(
        "Attempt {number} of remediation {}: {}.",
        remediation.id.object,
        permit.describe()
    );
    attempt.log(now, "AttemptStarted", message);
    attempt.was_bmc_asked = false;
    let is_found_off = permit.cut().is_none();
    attempt.order_off(permit, record_by, now);
    if is_found_off {
        attempt.went_off(now);
    }

    let node = snapshot.ledger.node_mut(&target.name);
    node.budget = Some(policy.budget);
    attempt.earlier_request = node.last_power_request;
    attempt.count_cut(node);
    attempt.count_attempt(node);
    attempt.write_to(&mut snapshot.ledger);
    Some(Start { attempt, record_by })
}

impl AttemptMachine {
    /// Counts the attempt's cut, if it has one, against the host's budget. It counts only once.
    pub(super) fn count_cut(&self, node: &mut NodeRecord) {
        if self.record.cut.is_some() && !node.cuts.contains(&self.record.since) {
            node.spend_cut(self.record.since);
        }
    }

    /// Gives back what an attempt whose Offs cannot have landed has not spent after all. It must be
    /// called before the attempt's end is entered, by which it tells that this has been done.
    pub(super) fn refund(&self, spent: Spent, node: &mut NodeRecord) {
        if spent != Spent::AttemptAndCut {
            node.cuts.retain(|cut| *cut != self.record.since);
        }
        if spent == Spent::Nothing {
            node.last_power_request = self.earlier_request;
        }
        if let Some(progress) = &mut node.remediation
            && progress.uid == self.record.remediation.uid
            && progress.ended_at.is_none()
            && spent == Spent::Nothing
        {
            progress.unsent = Some(progress.unsent.unwrap_or(0).saturating_add(1));
        }
    }

    /// Counts the attempt against its remediation's retry limit.
    pub(super) fn count_attempt(&self, node: &mut NodeRecord) {
        let record = &self.record;
        let uid = record.remediation.uid.clone();
        let earlier = node.remediation.take().filter(|it| it.uid == uid);
        let earlier = earlier.unwrap_or_default();
        node.remediation = Some(RemediationProgress {
            uid,
            attempts: record.attempt,
            unsent: earlier.unsent,
            seen_unhealthy: true,
            first_boot_id: earlier.first_boot_id.or(Some(record.boot_id.clone())),
            unknown: earlier.unknown,
            ..RemediationProgress::default()
        });
    }
}
