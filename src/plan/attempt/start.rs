//! Starting an attempt: one write takes the lock, spends the budget and records what is owed.

use std::time::Duration;

use super::AttemptMachine;
use crate::api::ledger::{AttemptRecord, Lease, Ledger, RemediationProgress, Stage, UnknownFields};
use crate::api::spec::ReleaseWorkloads;
use crate::plan::{BmcReading, Permit, Policy, Snapshot, Uptime};

/// The write that starts an attempt must begin within this long of the first read behind it.
const MAX_EVIDENCE_AGE: Duration = Duration::from_secs(9);

/// An attempt that the guards have permitted, and that the plan's ledger records.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Start {
    pub machine: AttemptMachine,
    record_by: Uptime,
}

impl Start {
    /// Whether the ledger may be written now. Adding the finalizer takes time, and the process may
    /// have been frozen since the guards passed.
    pub fn is_in_time(&self, now: Uptime) -> bool {
        now <= self.record_by
    }
}

/// Records the attempt in the snapshot's ledger.
pub(in crate::plan) fn start_attempt(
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
    let attempt = snapshot.attempts() + 1;
    let record = AttemptRecord {
        remediation: remediation.id.clone(),
        attempt,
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
        access: access.clone(),
        paused_host: permit.cut().and(snapshot.host.managed.clone()),
        problem: None,
        overdue: false,
        lease: Lease {
            driver: snapshot.replica.id.clone(),
            ..Lease::default()
        },
        unknown: UnknownFields::new(),
    };
    let record_by = snapshot.observed_at + MAX_EVIDENCE_AGE;
    let mut machine =
        AttemptMachine::resume(&target.name, record, None, now).with_login_from(&snapshot.ledger);
    let message = format!(
        "Attempt {attempt} of remediation {}: {}.",
        remediation.id.object,
        permit.describe()
    );
    machine.log(now, "AttemptStarted", message);
    machine.order_off(permit, record_by, now);

    snapshot.ledger.node(&target.name).budget = Some(policy.budget);
    machine.count_in(&mut snapshot.ledger);
    machine.write_to(&mut snapshot.ledger);
    Some(Start { machine, record_by })
}

impl AttemptMachine {
    /// Counts the attempt against the host's budget and its remediation's retry limit.
    pub(super) fn count_in(&self, ledger: &mut Ledger) {
        let record = &self.record;
        let node = ledger.node(&self.node);
        if record.cut.is_some() {
            node.spend_cut(record.since);
        }
        let uid = record.remediation.uid.clone();
        let earlier = node.remediation.take().filter(|it| it.uid == uid);
        let earlier = earlier.unwrap_or_default();
        node.remediation = Some(RemediationProgress {
            uid,
            attempts: record.attempt,
            seen_unhealthy: true,
            first_boot_id: earlier.first_boot_id.or(Some(record.boot_id.clone())),
            unknown: earlier.unknown,
            ..RemediationProgress::default()
        });
    }
}
