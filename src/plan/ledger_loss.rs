//! Noticing that a site's ledger has been deleted, and with it the lock.

use super::Uptime;
use super::attempt::LEASE_DURATION;

/// Which ledger this replica has read for a site, and when it found that one gone.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct LedgerHistory {
    uid: Option<String>,
    lost_at: Option<Uptime>,
}

impl LedgerHistory {
    /// Records that a read has just returned the ledger with this UID, or none.
    pub fn record(&mut self, uid: Option<String>, now: Uptime) {
        if self.uid.is_some() && self.uid != uid {
            self.lost_at = Some(now);
        }
        self.uid = uid;
    }

    /// Whether a driver may still be about to write its attempt back. Until it has, the new ledger
    /// shows a free lock and no Off that may land, and nothing may be concluded from that.
    pub(super) fn awaits_write_back(&self, now: Uptime) -> bool {
        self.lost_at.is_some_and(|at| now < at + LEASE_DURATION)
    }
}
