//! Keeping an attempt under `--state-dir`, so that a restarted container can finish it without the API.

use std::sync::Arc;

use super::{Driver, Drivers, take_slot};
use crate::api::{LedgerIdentity, SavedAttempt};
use crate::clock;
use crate::plan::AttemptMachine;
use crate::store::LedgerStore;
use crate::telemetry::ErrorSource;

/// Runs an attempt that an earlier process in this pod saved.
pub fn resume(drivers: &Arc<Drivers>, saved: SavedAttempt) {
    let SavedAttempt { ledger, node, .. } = saved;
    let Some(slot) = take_slot(drivers, ledger.site.node(&node)) else {
        return;
    };
    tracing::warn!(node, "resuming a power-on that was owed before the restart");
    let now = clock::now();
    let attempt = AttemptMachine::resume(&node, saved.record, ledger.uid, saved.logins, now);
    let mut store = LedgerStore::new(drivers.context.management(), &ledger.site);
    store.owners = ledger.owners;
    let driver = Driver::new(slot, attempt, store, Some(saved.secret));
    // The ledger has not been asked yet whether the attempt is still ours.
    driver.renew_now.notify_one();
    driver.spawn(None);
}

impl Driver {
    /// Saves the attempt for as long as it owes a power-on, once there are credentials to save with
    /// it. It returns false only if a write failed.
    pub(super) fn save(&self) -> bool {
        let attempt = self.attempt.borrow();
        if attempt.is_settled() {
            return self.remove_saved();
        }
        let secret = self.secrets.lock().in_use.clone();
        let (Some(state_dir), Some(secret)) = (&self.slot.drivers.state_dir, secret) else {
            return true;
        };
        self.succeeded(state_dir.save(&SavedAttempt {
            ledger: LedgerIdentity {
                site: self.slot.node.site.clone(),
                uid: attempt.ledger_uid().map(String::from),
                owners: self.store.lock().owners.clone(),
            },
            node: self.slot.node.name.clone(),
            record: attempt.record().clone(),
            secret,
            logins: attempt.logins().saved().clone(),
        }))
    }

    pub(super) fn remove_saved(&self) -> bool {
        let state_dir = self.slot.drivers.state_dir.as_ref();
        state_dir.is_none_or(|it| self.succeeded(it.remove(self.attempt.borrow().record())))
    }

    /// Logs and counts a failed write to the state directory.
    fn succeeded(&self, result: std::io::Result<()>) -> bool {
        if let Err(error) = &result {
            self.context.metrics.error(ErrorSource::StateDir);
            tracing::warn!(%error, "cannot write to --state-dir");
        }
        result.is_ok()
    }
}
