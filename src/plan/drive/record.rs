//! A drive's progress, as the ledger keeps it.

use super::Drive;
use crate::api::ledger::{Entry, Ledger, LoginRecord, ObjectRef};

impl Drive {
    /// Entering the same state twice changes nothing but the count of renewals.
    pub(in crate::plan) fn enter(&self, ledger: &mut Ledger) {
        let record = ledger.node(&self.node);
        let mut debt = self.debt.clone();
        if let Some(written) = record.owed.take() {
            debt.lease.renewals = written.lease.renewals + 1;
            debt.unknown = written.unknown;
        }
        record.owed = (!self.is_finished()).then_some(debt);
        record.last_power_request = record.last_power_request.max(self.last_request);
        if let Some(login) = &self.login {
            record.login = Some(login.clone());
        }
        if let Some(ending) = self.ending.as_ref().filter(|_| !self.debt.holds_lock()) {
            record.seen.powered = Some(true);
            record.seen.changed_at = record
                .seen
                .changed_at
                .max(ending.failure.is_none().then_some(ending.at));
        }
        if let Some(progress) = record
            .remediation
            .as_mut()
            .filter(|progress| progress.uid == self.debt.remediation.uid)
        {
            progress.off_boot_id = self
                .off_boot_id()
                .map(String::from)
                .or(progress.off_boot_id.take());
            if let Some(ending) = &self.ending {
                progress.ended_at = Some(ending.at);
                progress.failure.clone_from(&ending.failure);
            }
        }
        for entry in &self.journal {
            ledger.log(entry.clone());
        }
        ledger.summarise();
    }

    /// Nothing is owed and nothing is left to undo.
    pub fn is_finished(&self) -> bool {
        self.settled && self.debt.paused_host.is_none()
    }

    pub fn journal(&self) -> &[Entry] {
        &self.journal
    }

    /// Hands out the oldest entries, now that they are in the ledger.
    pub fn journal_written(&mut self, count: usize) -> Vec<Entry> {
        self.journal
            .drain(..count.min(self.journal.len()))
            .collect()
    }

    pub fn login_changed(&mut self, login: LoginRecord) {
        self.login = Some(login);
    }

    /// Writing it again would erase a pause that somebody else has entered since.
    pub fn login_written(&mut self, written: &Drive) {
        self.login
            .take_if(|login| written.login.as_ref() == Some(login));
    }

    /// The BareMetalHost whose pause has served its purpose.
    pub fn host_to_unpause(&self) -> Option<&ObjectRef> {
        self.debt
            .paused_host
            .as_ref()
            .filter(|_| !self.debt.holds_lock())
    }

    pub fn host_unpaused(&mut self) {
        self.debt.paused_host = None;
    }
}
