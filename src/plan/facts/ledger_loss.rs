//! Noticing that a site's ledger has lost what it had, and with that the lock: it has been deleted,
//! or put back to an earlier state by a restore of etcd.

use jiff::Timestamp;

use super::{LEASE_DURATION, Uptime};
use crate::api::ledger::Ledger;

/// What this replica last read of a site's ledger, and when it found that lost.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct LedgerHistory {
    uid: Option<String>,
    last_attempt: Option<Timestamp>,
    /// When the read that first showed `last_attempt` ended.
    seen_at: Uptime,
    lost_at: Option<Uptime>,
}

impl LedgerHistory {
    /// Records that a read which began at `began` has just returned this ledger, with its UID if it
    /// exists.
    pub fn record(&mut self, uid: Option<String>, ledger: &Ledger, began: Uptime, now: Uptime) {
        let last_attempt = ledger.nodes.values().filter_map(|it| it.last_attempt).max();
        let has_gone_back = last_attempt < self.last_attempt;
        // A slow reply to an earlier read.
        if has_gone_back && began < self.seen_at && uid == self.uid {
            return;
        }
        if has_gone_back || (self.uid.is_some() && self.uid != uid) {
            self.lost_at = Some(now);
        }
        if last_attempt != self.last_attempt {
            self.seen_at = now;
        }
        self.uid = uid;
        self.last_attempt = last_attempt;
    }

    /// Whether a driver may still be about to write its attempt back. Until it has, the ledger shows a
    /// free lock and no power-off request that may still take effect, and nothing may be concluded from
    /// that.
    pub(crate) fn awaits_write_back(&self, now: Uptime) -> bool {
        self.lost_at.is_some_and(|at| now < at + LEASE_DURATION)
    }
}
