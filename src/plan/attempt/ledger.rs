//! What an attempt writes into the ledger. One write starts it: that takes the lock, spends the
//! budget and records that a power-on is owed. Each renewal of the lease then adds its progress.

use std::time::Duration;

use jiff::Timestamp;

use super::{AttemptMachine, LedgerWrite, State};
use crate::api::{
    AttemptRecord, HistoryEntry, Lease, Ledger, NodeRecord, ReleaseWorkloads, RemediationProgress,
    SavedLogins,
};
use crate::plan::facts::{LEASE_DURATION, Moment, Policy, Snapshot, Uptime, correct_future};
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

    /// Whether the attempt must wait if the Nodes cannot be written. One that only powers a host
    /// on goes ahead all the same.
    pub fn needs_claim(&self) -> bool {
        self.attempt.record.cut.is_some()
    }
}

/// What the driver knows of its own lease.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(super) struct LeaseState {
    /// The ledger that is known to have had this attempt. One with another UID has lost it.
    pub ledger_uid: Option<String>,
    /// When the latest finished try at a renewal began, whether or not it succeeded.
    pub tried_at: Option<Uptime>,
    /// When the latest successful renewal began.
    pub renewed_at: Option<Uptime>,
    /// The attempt was written back to the ledger when the lease may have lapsed. Another replica
    /// may have settled it long ago, so the driver still powers the host on, but never off.
    pub is_in_doubt: bool,
    /// The ledger shows that the attempt is settled, was handed over, or is another replica's.
    pub is_over: bool,
}

impl LeaseState {
    /// Whether it is certain that no other replica has taken over.
    pub fn is_held(&self, now: Uptime) -> bool {
        self.renewed_at.is_some_and(|at| now <= at + LEASE_DURATION)
    }

    /// Whether no renewal that began within the last [`LEASE_DURATION`] has finished. Even in an
    /// outage one has, if only by failing, so the process was frozen or has just restarted.
    pub fn may_have_lapsed(&self, now: Uptime) -> bool {
        self.tried_at.is_none_or(|at| now > at + LEASE_DURATION)
    }
}

/// What came of a try at renewing the lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renewal {
    /// The ledger had the attempt, and now has its progress too.
    Written,
    /// The ledger had lost the attempt, and now has it again.
    WrittenBack,
    /// The attempt has been settled, or is another replica's.
    Ended,
    /// The API did not answer, or the ledger has an unreadable attempt that may be another
    /// replica's. The driver powers the host on without the ledger.
    Failed,
}

impl Renewal {
    /// The time between renewals, unless there is progress to write.
    pub const INTERVAL: Duration = Duration::from_secs(2);
    /// How long a try at a renewal may keep a power-on waiting. Two of these and an interval are
    /// shorter than the lease.
    pub const TIMEOUT: Duration = Duration::from_millis(3500);
}

/// When and how an attempt ended. The next renewal frees its lock.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ending {
    pub at: Timestamp,
    pub failure: Option<String>,
    pub(super) spent: Spent,
}

/// What an attempt counts against. Its start spends everything, and its end may give some back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Spent {
    /// One of the remediation's attempts, and one power-off of the host's budget.
    AttemptAndBudget,
    /// The BMC refused every power-off request.
    Attempt,
    /// No request was sent, so the node's last one is still that from before the attempt.
    Nothing { earlier_request: Option<Timestamp> },
}

/// What the driver has to do because the machine has changed.
#[derive(Debug)]
pub struct Changes {
    /// New history, to be logged.
    pub logged: Vec<HistoryEntry>,
    /// History that has reached the ledger, to be published as Events.
    pub recorded: Vec<HistoryEntry>,
    /// Set if the attempt has just ended for the first time.
    pub ending: Option<Ending>,
    /// The copy under `--state-dir` is out of date.
    pub needs_save: bool,
    /// The ledger should be written at once, and not only at the next interval.
    pub needs_renewal: bool,
    /// The same for a read of the site.
    pub needs_site_read: bool,
}

/// Records the attempt in the snapshot's ledger. The guards permit one only for a known Node whose
/// BMC has been read, so this returns `Some`.
pub(crate) fn start_attempt(
    snapshot: &mut Snapshot,
    policy: &Policy,
    permit: Permit,
) -> Option<Start> {
    let target = snapshot.target.as_ref().ok()?;
    let system = snapshot.system()?;
    let now = snapshot.now;
    let remediation = &snapshot.remediation;
    let number = snapshot.attempts().saturating_add(1);
    let mut hosts = snapshot.host.iter().flatten();
    let managed_host = hosts.find(|it| !it.detached).map(|it| it.name.clone());
    let record = AttemptRecord {
        remediation: remediation.id.clone(),
        attempt: number,
        since: now.wall,
        boot_id: target.boot_id.clone(),
        // In a drill the node stops its pods itself, and is straight back.
        release_workloads: policy.release_workloads == ReleaseWorkloads::OutOfServiceTaint
            && !remediation.drill,
        timeouts: policy.timeouts,
        access: system.access.clone(),
        paused_host: permit.cut().and(managed_host),
        lease: Lease {
            driver: snapshot.replica.id.clone(),
            ..Lease::default()
        },
        ..AttemptRecord::default()
    };
    let mut attempt = AttemptMachine::from_ledger(&target.name, record, &snapshot.ledger, now);
    attempt.readings.offers_force_on = system.offers_force_on;
    let message = format!(
        "Attempt {number} of remediation {}: {}.",
        remediation.id.object,
        permit.describe()
    );
    attempt.log(now, "AttemptStarted", message);

    let node = snapshot.ledger.node_mut(&target.name);
    if let State::GoingDown(down) = &mut attempt.state {
        let earlier_request = node.last_power_request;
        down.spent = Spent::Nothing { earlier_request };
    }
    let record_by = snapshot.observed_at + MAX_EVIDENCE_AGE;
    attempt.permit_off(permit, record_by, now);
    // A host that was found off needs only the second half of an attempt.
    if attempt.record.cut.is_none() {
        attempt.went_off(now);
    }
    node.budget = Some(policy.budget);
    attempt.spend_budget(node);
    attempt.count_attempt(node);
    // The record becomes the node's `owed`, which is also the lock.
    attempt.write_to(&mut snapshot.ledger);
    Some(Start { attempt, record_by })
}

impl AttemptMachine {
    /// Renews the lease in the ledger that has this UID, or in one that does not exist yet.
    pub fn renew(&self, ledger: &mut Ledger, uid: Option<&str>) -> Renewal {
        // This is `Written` unless the ledger has lost the attempt, or another replica has taken it over.
        let renewal = self.look_up_in(ledger, uid);
        if renewal == Renewal::WrittenBack {
            self.write_back(ledger.node_mut(&self.node));
        }
        if matches!(renewal, Renewal::Written | Renewal::WrittenBack) {
            self.write_to(ledger);
        }
        renewal
    }

    /// The UID of the ledger that is known to have had this attempt.
    pub fn ledger_uid(&self) -> Option<&str> {
        self.lease.ledger_uid.as_deref()
    }

    /// Compares the machine with a copy from before a step, or from before some news.
    pub fn changes_since(&self, before: &Self) -> Changes {
        let (history, earlier_history) = (&self.progress.history, &before.progress.history);
        let logged = Vec::from_iter(history.iter().skip(earlier_history.len()).cloned());
        let recorded = earlier_history.iter().filter(|it| !history.contains(it));
        let has_settled = self.is_settled() != before.is_settled();
        let needs_renewal = has_settled
            || !logged.is_empty()
            || self.record != before.record
            || self.logins.saved() != before.logins.saved();
        let (ending, has_ended_before) = (
            self.progress.ending.clone(),
            before.progress.ending.is_some(),
        );
        let renewed_at = self.lease.renewed_at;
        let is_held_again = renewed_at.is_some_and(|at| !before.lease.is_held(at));
        Changes {
            logged,
            recorded: recorded.cloned().collect(),
            ending: if has_ended_before { None } else { ending },
            needs_save: needs_renewal || self.ledger_uid() != before.ledger_uid(),
            needs_renewal,
            needs_site_read: has_settled
                || is_held_again
                || self.record.stage != before.record.stage,
        }
    }

    /// A machine for a record that this ledger has, with the ledger's allowance of failed logins.
    pub(super) fn from_ledger(
        node: &str,
        record: AttemptRecord,
        ledger: &Ledger,
        now: Moment,
    ) -> Self {
        let mut attempt = Self::resume(node, record, None, SavedLogins::default(), now);
        let login = ledger.nodes.get(node).and_then(|it| it.login.clone());
        attempt.logins.saved.in_use = login;
        attempt
    }

    pub(super) fn renewal_ended(&mut self, written: &Self, renewal: Renewal, write: LedgerWrite) {
        self.lease.tried_at = self.lease.tried_at.max(Some(write.began));
        match renewal {
            Renewal::Failed => return,
            Renewal::Ended => {
                self.lease.is_over = true;
                // The write that took a finished attempt out of the ledger may have lost its reply.
                if !written.is_finished() {
                    return;
                }
            }
            Renewal::Written | Renewal::WrittenBack => {
                self.was_written(written.record.offs_recorded, write);
                self.lease.is_over |= written.is_finished() || written.is_releasing_lease();
            }
        }
        self.logins.was_written(&written.logins);
        let history = &mut self.progress.history;
        history.retain(|entry| !written.progress.history.contains(entry));
    }

    /// Records a successful write of the attempt, which had so many power-off requests at the time.
    pub(super) fn was_written(&mut self, offs: u8, write: LedgerWrite) {
        self.lease.ledger_uid = write.ledger_uid;
        self.lease.renewed_at = Some(write.began);
        if let State::GoingDown(down) = &mut self.state
            && offs == self.record.offs_recorded
        {
            down.off_was_recorded(write.began);
        }
    }

    /// Whether nothing is owed and nothing is left to undo.
    pub(super) fn is_finished(&self) -> bool {
        self.is_settled() && self.record.paused_host.is_none()
    }

    /// Checks our clock against Pacemaker's, and returns the time to go by. It also corrects stored
    /// times that lie in the future, which every renewal would otherwise write again.
    pub(super) fn check_clock(&mut self, now: Moment) -> Moment {
        self.logins.correct_backoffs(now.wall);
        let present = self.site.present(now.wall);
        if present.is_confirmed {
            let times = [
                Some(&mut self.record.since),
                self.record.member_at.as_mut(),
                self.progress.last_request.as_mut(),
                self.progress.ending.as_mut().map(|ending| &mut ending.at),
            ];
            correct_future(times.into_iter().flatten(), present.time);
        }
        let wall = present.time;
        Moment { wall, ..now }
    }

    /// Enters the record and the progress in a copy of the ledger. Once that is stored, the lock is taken
    /// or freed. Doing so twice changes only the count of renewals.
    fn write_to(&self, ledger: &mut Ledger) {
        let done = &self.progress;
        let node = ledger.node_mut(&self.node);
        let mut record = self.record.clone();
        if let Some(stored) = node.owed.take() {
            let renewals = stored.lease.renewals.max(record.lease.renewals);
            record.lease.renewals = renewals.wrapping_add(1);
            record.unknown = stored.unknown;
        }
        if self.is_releasing_lease() {
            record.lease.driver.clear();
        }
        // This frees the lock: a finished attempt's record is not put back. One that has ended, and waits for a
        // late power-off or for its BareMetalHost to be unpaused, is put back with the stage `Watching`.
        if !self.is_finished() {
            node.owed = Some(record);
        }
        node.last_attempt = node.last_attempt.max(Some(self.record.since));
        node.last_power_request = node.last_power_request.max(done.last_request);
        self.logins.write_to(node);
        if let Some(answer) = &done.reset_answer {
            node.record_reset(answer);
        }
        if done.has_read_off {
            node.seen.excuse_shutdown(&self.record.boot_id);
        }
        if let Some(ending) = &done.ending
            && !self.record.holds_lock()
        {
            self.refund(ending.spent, node);
            node.seen.powered = Some(true);
            if ending.failure.is_none() {
                node.seen.changed_at = node.seen.changed_at.max(Some(ending.at));
            }
        }
        if let Some(progress) = &mut node.remediation
            && progress.uid == self.record.remediation.uid
        {
            if let Some(boot_id) = self.off_boot_id() {
                progress.off_boot_id = Some(boot_id.into());
            }
            let noted_at = progress.busy.as_ref().map(|it| it.seen_at);
            if let Some(at) = done.saw_work_at.filter(|at| Some(*at) > noted_at) {
                let work = format!("work during attempt {}", self.record.attempt);
                progress.note_work(Some(work), &self.record.timeouts, at);
            }
            if let Some(ending) = &done.ending {
                progress.ended_at = Some(ending.at);
                progress.failure.clone_from(&ending.failure);
            }
        }
        for entry in &done.history {
            ledger.log(entry.clone());
        }
        ledger.refresh_summary();
    }

    /// Counts the attempt against the host's budget, once, if it powers the host off.
    pub(super) fn spend_budget(&self, node: &mut NodeRecord) {
        if self.record.cut.is_some() && !node.cuts.contains(&self.record.since) {
            node.spend_cut(self.record.since);
        }
    }

    /// Counts the attempt against its remediation's retry limit.
    pub(super) fn count_attempt(&self, node: &mut NodeRecord) {
        let record = &self.record;
        let uid = &record.remediation.uid;
        let earlier = node.progress_of(uid).cloned().unwrap_or_default();
        node.remediation = Some(RemediationProgress {
            attempts: record.attempt,
            unsent: earlier.unsent,
            busy: earlier.busy,
            first_boot_id: earlier.first_boot_id.or(Some(record.boot_id.clone())),
            unknown: earlier.unknown,
            ..RemediationProgress::seen_unhealthy(uid)
        });
    }

    /// Gives back what the attempt has not spent after all. Call it before `ended_at` is set in
    /// the ledger, since that is what prevents a second refund.
    fn refund(&self, spent: Spent, node: &mut NodeRecord) {
        if spent != Spent::AttemptAndBudget {
            node.cuts.retain(|cut| *cut != self.record.since);
        }
        let Spent::Nothing { earlier_request } = spent else {
            return;
        };
        node.last_power_request = earlier_request;
        if let Some(progress) = &mut node.remediation
            && progress.uid == self.record.remediation.uid
            && progress.ended_at.is_none()
        {
            progress.unsent = Some(progress.unsent.unwrap_or(0).saturating_add(1));
        }
    }
}
