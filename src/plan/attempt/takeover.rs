//! When a replica takes over an attempt that another was running.

use std::time::Duration;

use jiff::Timestamp;

use super::AttemptMachine;
use crate::api::{AttemptRecord, HistoryEntry, Lease, Ledger};
use crate::plan::facts::{LEASE_DURATION, Moment, Replica, Uptime};

const RETRY_AFTER_ERROR: Duration = Duration::from_secs(1);
/// When the API comes back, the driver was cut off just as we were. It gets this long to renew.
const GRACE_AFTER_OUTAGE: Duration = Duration::from_secs(6);

/// Times how long a lease has gone unrenewed, on this replica's own monotonic clock.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct LeaseTimer {
    /// What the watch showed, which lags if the watch has gone silent.
    pub watched: Lease,
    /// When that attempt began. The next one may start with the very same lease.
    attempt: Timestamp,
    /// The latest lease that any read has shown.
    lease: Lease,
    since: Uptime,
    not_before: Uptime,
    api_was_down: bool,
}

impl LeaseTimer {
    /// Starts timing a lease that the watch has just shown.
    pub fn new(owed: &AttemptRecord, now: Uptime) -> Self {
        Self {
            watched: owed.lease.clone(),
            attempt: owed.since,
            lease: owed.lease.clone(),
            since: now,
            not_before: now,
            api_was_down: false,
        }
    }

    /// Whether the watch still shows the lease that this timer was started for.
    pub fn is_for(&self, owed: &AttemptRecord) -> bool {
        self.watched == owed.lease && self.attempt == owed.since
    }

    /// Whether to try [`Self::take_over`] now.
    pub fn is_due(&self, replica: &Replica, now: Uptime) -> bool {
        let has_lapsed = now >= self.since + LEASE_DURATION;
        now >= self.not_before && (has_lapsed || self.is_free_for(replica))
    }

    /// Takes the attempt over in `ledger`, unless that shows a reason to go on waiting. The machine
    /// may be stepped only once the ledger has been written.
    pub fn take_over(
        &mut self,
        ledger: &mut Ledger,
        node: &str,
        replica: &Replica,
        now: Moment,
    ) -> Option<AttemptMachine> {
        let Some(owed) = ledger.nodes.get_mut(node).and_then(|it| it.owed.as_mut()) else {
            self.not_before = now.uptime + LEASE_DURATION;
            return None;
        };
        let api_was_down = std::mem::take(&mut self.api_was_down);
        if owed.lease != self.lease || owed.since != self.attempt {
            self.attempt = owed.since;
            self.lease = owed.lease.clone();
            self.since = now.uptime;
            return None;
        }
        if api_was_down && !self.is_free_for(replica) {
            self.not_before = now.uptime + GRACE_AFTER_OUTAGE;
            return None;
        }
        owed.lease.driver = replica.id.clone();
        owed.lease.on_target = replica.on_target;
        owed.lease.renewals = owed.lease.renewals.wrapping_add(1);
        let record = owed.clone();
        let message = format!("{} took over the power-on that is owed.", replica.id);
        ledger.log(HistoryEntry::new(now.wall, node, "TakenOver", message));
        ledger.refresh_summary();
        Some(AttemptMachine::from_ledger(node, record, ledger, now))
    }

    /// Records that the ledger could not be read or written.
    pub fn api_failed(&mut self, now: Uptime) {
        self.not_before = now + RETRY_AFTER_ERROR;
        self.api_was_down = true;
    }

    /// Whether this replica need not wait for the lease to lapse.
    fn is_free_for(&self, replica: &Replica) -> bool {
        // Our own name means an earlier process in this pod, or a write whose reply was lost.
        let is_abandoned = self.lease.driver.is_empty() || self.lease.driver == replica.id;
        // A replica on the host itself would go down if a power-off request took effect late.
        is_abandoned || (self.lease.on_target && !replica.on_target)
    }
}
