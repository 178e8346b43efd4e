//! Whether the ledger still has an attempt, and writing it back to one that has been deleted, put
//! back to an earlier state or damaged.

use super::AttemptMachine;
use super::ledger::Renewal;
use crate::api::{AttemptRecord, Ledger, NodeRecord};
use crate::plan::facts::Uptime;

impl AttemptMachine {
    /// What a renewal does with the ledger that has this UID.
    pub(super) fn look_up_in(&self, ledger: &Ledger, uid: Option<&str>) -> Renewal {
        let node = ledger.nodes.get(&self.node);
        if ledger.unreadable_debt(&self.node).is_some() {
            let owed = node.and_then(NodeRecord::unreadable_owed);
            return match owed.map(|it| &it["lease"]["driver"]) {
                Some(driver) if *driver == self.record.lease.driver => Renewal::WrittenBack,
                _ if self.is_finished() => Renewal::Ended,
                _ => Renewal::Failed,
            };
        }
        let has_trace = node.is_some_and(|node| self.has_trace_in(node));
        match node.and_then(|node| node.owed.as_ref()) {
            Some(stored) if self.is_same_attempt(stored) => {
                if stored.lease.driver == self.record.lease.driver {
                    Renewal::Written
                } else if stored.lease.renewals < self.record.lease.renewals {
                    // The ledger has gone back to a time before this replica took over.
                    Renewal::WrittenBack
                } else {
                    Renewal::Ended
                }
            }
            Some(stored) if has_trace || stored.since >= self.record.since => Renewal::Ended,
            // A ledger that went with its Cluster is not made again just to say that nothing is owed.
            None if uid.is_none() && self.is_finished() => Renewal::Ended,
            // The ledger counts the attempt, and has lost only the power-on that is owed.
            None if node.is_some_and(|node| self.is_unended_in(node)) => Renewal::WrittenBack,
            None if has_trace && uid == self.ledger_uid() => Renewal::Ended,
            _ => Renewal::WrittenBack,
        }
    }

    /// Records that a renewal which began at `began` found the attempt missing, whether or not it
    /// then managed to write it back.
    pub(super) fn was_missing(&mut self, began: Uptime) {
        if !self.lease.is_held(began) {
            self.lease.is_in_doubt = true;
            // Otherwise a replica that takes over would escalate to `ForceOff`.
            self.record.shutdown_sent = false;
        }
    }

    /// Spends again what the start of a missing attempt had spent.
    pub(super) fn write_back(&self, node: &mut NodeRecord) {
        let is_superseded = node.remediation.as_ref().is_some_and(|progress| {
            if progress.uid == self.record.remediation.uid {
                progress.attempts > self.record.attempt
            } else {
                node.last_attempt.max(progress.ended_at) >= Some(self.record.since)
            }
        });
        node.drop_unreadable_owed();
        self.spend_budget(node);
        if !is_superseded {
            self.count_attempt(node);
        }
    }

    /// Compares both the number and the start, because a damaged record may have lost either.
    fn is_same_attempt(&self, stored: &AttemptRecord) -> bool {
        let own = &self.record;
        let is_same_try =
            stored.remediation.uid == own.remediation.uid && stored.attempt == own.attempt;
        is_same_try || stored.since == own.since
    }

    /// Whether the node's record counts this attempt, and nobody has entered its end.
    fn is_unended_in(&self, node: &NodeRecord) -> bool {
        let progress = node.progress_of(&self.record.remediation.uid);
        progress.is_some_and(|it| it.attempts == self.record.attempt && it.ended_at.is_none())
    }

    /// Whether the node's record has seen this attempt or a later one. Its `cuts` do not tell, since
    /// they may have been copied from the Node.
    fn has_trace_in(&self, node: &NodeRecord) -> bool {
        node.last_attempt.max(node.last_power_request) >= Some(self.record.since)
    }
}
