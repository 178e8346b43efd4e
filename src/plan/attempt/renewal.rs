//! Renewing the lease, which also takes the attempt's progress to the ledger.

use std::time::Duration;

use super::{AttemptMachine, Standing, Stopping};
use crate::api::ledger::{HistoryEntry, Ledger};
use crate::plan::facts::{LEASE_DURATION, Uptime};

/// What the driver knows of its own lease.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(super) struct LeaseState {
    /// The ledger that is known to have had this attempt. One with another UID has lost it.
    pub ledger_uid: Option<String>,
    /// When the latest finished try at a renewal began, successful or not.
    pub tried_at: Option<Uptime>,
    /// When the latest successful one began.
    pub renewed_at: Option<Uptime>,
    /// The attempt was written back to the ledger when the lease may have lapsed. Another replica
    /// may have settled it long ago, so its power-on is still paid, but it gets no further Off.
    pub is_in_doubt: bool,
    /// The ledger shows the attempt settled, handed over, or another replica's.
    pub has_ended: bool,
}

/// How a try at a renewal ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Renewal {
    /// The ledger with this UID has the attempt as it was when the try began.
    Written { ledger_uid: Option<String> },
    /// The ledger no longer has the attempt in our name.
    Lost,
    /// The API did not answer, or refused.
    Failed,
}

impl Renewal {
    /// The end of a try that found this standing, and wrote what it had to.
    pub fn of(standing: Standing, ledger_uid: Option<String>) -> Self {
        match standing {
            Standing::Recorded | Standing::Missing => Self::Written { ledger_uid },
            // As in an outage, the power-on is paid without the ledger.
            Standing::Unreadable => Self::Failed,
            Standing::Ended => Self::Lost,
        }
    }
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

impl AttemptMachine {
    /// The time between renewals, unless there is progress to write.
    pub const RENEW_INTERVAL: Duration = Duration::from_secs(2);
    /// How long a try at a renewal may keep a power-on waiting. Two of these and an interval are
    /// shorter than the lease.
    pub const RENEW_TIMEOUT: Duration = Duration::from_millis(3500);

    /// Renews the lease in the ledger that has this UID, or in none that exists yet. Nothing is
    /// changed unless the attempt [is ours](Standing::is_ours).
    pub fn renew(&self, ledger: &mut Ledger, uid: Option<&str>) -> Standing {
        let standing = self.standing(ledger, uid);
        if standing == Standing::Missing {
            self.write_back(ledger.node_mut(&self.node));
        }
        if standing.is_ours() {
            self.write_to(ledger);
        }
        standing
    }

    /// Records that a write which began at `began` put this very state into the ledger, as the
    /// write that starts or takes over an attempt does.
    pub fn was_written(&mut self, ledger_uid: Option<String>, began: Uptime) {
        self.lease.ledger_uid = ledger_uid;
        self.lease.tried_at = Some(began);
        self.lease.renewed_at = Some(began);
        if let Some(off) = &mut self.ordered {
            off.recorded_at = Some(began);
        }
    }

    /// Records how the renewal of `written`, an earlier copy of this machine, ended. Returns the
    /// history that no longer waits for the ledger, to be published as Events.
    pub fn renewal_ended(
        &mut self,
        written: &Self,
        began: Uptime,
        renewal: Renewal,
    ) -> Vec<HistoryEntry> {
        self.lease.tried_at = self.lease.tried_at.max(Some(began));
        match renewal {
            Renewal::Failed => return Vec::new(),
            Renewal::Lost => {
                self.lease.has_ended = true;
                if !written.is_finished() {
                    return Vec::new();
                }
            }
            Renewal::Written { ledger_uid } => {
                self.lease.ledger_uid = ledger_uid;
                self.lease.renewed_at = Some(began);
                self.lease.has_ended |= written.is_finished() || written.is_handing_over();
                if written.record.offs_recorded == self.record.offs_recorded
                    && let Some(off) = &mut self.ordered
                {
                    off.recorded_at.get_or_insert(began);
                }
            }
        }
        self.login.was_written(&written.login);
        let is_written = |entry: &mut HistoryEntry| written.journal.contains(entry);
        self.journal.extract_if(.., is_written).collect()
    }

    /// The UID of the ledger that is known to have had this attempt.
    pub fn ledger_uid(&self) -> Option<&str> {
        self.lease.ledger_uid.as_deref()
    }

    /// When the latest finished try at a renewal began; `None` after a restart.
    pub fn renewal_tried_at(&self) -> Option<Uptime> {
        self.lease.tried_at
    }

    /// Whether nothing is owed and nothing is left to undo.
    pub fn is_finished(&self) -> bool {
        self.settled && self.record.paused_host.is_none()
    }

    /// Whether the ledger should be written at once, and not only at the next interval.
    pub fn has_progressed_since(&self, before: &Self) -> bool {
        self.record != before.record
            || self.settled != before.settled
            || self.journal.len() > before.journal.len()
    }

    /// Writes the progress into the ledger. Doing so twice changes only the count of renewals.
    pub(super) fn write_to(&self, ledger: &mut Ledger) {
        let node = ledger.node_mut(&self.node);
        let mut record = self.record.clone();
        if let Some(stored) = node.owed.take() {
            let renewals = stored.lease.renewals.max(record.lease.renewals);
            record.lease.renewals = renewals.wrapping_add(1);
            record.unknown = stored.unknown;
        }
        if self.is_handing_over() {
            record.lease.driver.clear();
        }
        if !self.is_finished() {
            node.owed = Some(record);
        }
        node.last_attempt = node.last_attempt.max(Some(self.record.since));
        node.last_power_request = node.last_power_request.max(self.last_request);
        if let Some(login) = &self.login.unwritten {
            node.login = Some(login.clone());
        }
        if self.read_off {
            node.seen.excuse_shutdown(&self.record.boot_id);
        }
        if let Some(ending) = &self.ending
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
            if let Some(ending) = &self.ending {
                progress.ended_at = Some(ending.at);
                progress.failure.clone_from(&ending.failure);
            }
        }
        for entry in &self.journal {
            ledger.log(entry.clone());
        }
        ledger.refresh_summary();
    }

    fn is_handing_over(&self) -> bool {
        self.stopping == Some(Stopping::HandingOver)
    }
}
