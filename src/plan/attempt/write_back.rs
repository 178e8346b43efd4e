//! Whether the ledger still has an attempt, and writing it back to one that has lost it.

use super::AttemptMachine;
use crate::api::ledger::{AttemptRecord, Ledger, NodeRecord};
use crate::plan::facts::Uptime;

/// What a ledger says of a driver's attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Recorded,
    /// The ledger has been deleted, put back to an earlier state or damaged.
    Missing,
    /// The node's debt is unreadable, and may be another replica's. It is left as it is.
    Unreadable,
    /// The attempt has been settled, or is another replica's.
    Ended,
}

impl Standing {
    /// Whether a renewal writes the attempt.
    pub fn is_ours(self) -> bool {
        matches!(self, Self::Recorded | Self::Missing)
    }
}

impl AttemptMachine {
    /// Records that a renewal which began at `began` found the attempt [`Standing::Missing`], whether
    /// or not it then wrote it back.
    pub fn was_missing(&mut self, began: Uptime) {
        if !self.lease.is_held(began) {
            self.lease.is_in_doubt = true;
            // A successor would escalate on this.
            self.record.shutdown_sent = false;
        }
    }

    pub(super) fn standing(&self, ledger: &Ledger, uid: Option<&str>) -> Standing {
        let node = ledger.nodes.get(&self.node);
        if ledger.unreadable_debt(&self.node).is_some() {
            let driver = node
                .and_then(NodeRecord::unreadable_owed)
                .map(|it| &it["lease"]["driver"]);
            return match driver {
                Some(driver) if *driver == self.record.lease.driver => Standing::Missing,
                _ if self.is_finished() => Standing::Ended,
                _ => Standing::Unreadable,
            };
        }
        let has_trace = node.is_some_and(|node| self.has_trace_in(node));
        match node.and_then(|node| node.owed.as_ref()) {
            Some(stored) if self.is_same_attempt(stored) => {
                if stored.lease.driver == self.record.lease.driver {
                    Standing::Recorded
                } else if stored.lease.renewals < self.record.lease.renewals {
                    // From before this driver took over.
                    Standing::Missing
                } else {
                    Standing::Ended
                }
            }
            Some(stored) if has_trace || stored.since >= self.record.since => Standing::Ended,
            // A ledger that went with its Cluster is not made again just to say that nothing is owed.
            None if uid.is_none() && self.is_finished() => Standing::Ended,
            // Only the debt itself has gone.
            None if node.is_some_and(|node| self.is_unended_in(node)) => Standing::Missing,
            None if has_trace && uid == self.ledger_uid() => Standing::Ended,
            _ => Standing::Missing,
        }
    }

    /// Restores the cut and the count of an attempt that is missing.
    pub(super) fn write_back(&self, node: &mut NodeRecord) {
        let is_superseded = node.remediation.as_ref().is_some_and(|progress| {
            if progress.uid == self.record.remediation.uid {
                progress.attempts > self.record.attempt
            } else {
                node.last_attempt.max(progress.ended_at) >= Some(self.record.since)
            }
        });
        node.drop_unreadable_owed();
        self.count_cut(node);
        if !is_superseded {
            self.count_attempt(node);
        }
    }

    /// A record that has been damaged may have lost any one of the three.
    fn is_same_attempt(&self, stored: &AttemptRecord) -> bool {
        let own = &self.record;
        let is_same_try =
            stored.remediation.uid == own.remediation.uid && stored.attempt == own.attempt;
        is_same_try || stored.since == own.since
    }

    /// Whether the node's record counts this attempt, and nobody has entered its end.
    fn is_unended_in(&self, node: &NodeRecord) -> bool {
        node.remediation.as_ref().is_some_and(|progress| {
            progress.uid == self.record.remediation.uid
                && progress.attempts == self.record.attempt
                && progress.ended_at.is_none()
        })
    }

    /// Whether the node's record has seen this attempt or a later one. Its cuts do not tell, since they
    /// may have come from the Node.
    fn has_trace_in(&self, node: &NodeRecord) -> bool {
        node.last_attempt.max(node.last_power_request) >= Some(self.record.since)
    }
}
