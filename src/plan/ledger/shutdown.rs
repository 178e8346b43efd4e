//! Remembering that somebody other than `tnr` has shut a host down.
//!
//! The kubelet announces a shutdown and a reboot in the same words, and Kubernetes soon overwrites
//! them. So the announcement is kept until the host shows that it has started again, and it counts
//! only while the host is off.

use jiff::Timestamp;

use crate::api::{NodeRecord, Seen, Shutdown};
use crate::plan::facts::NodeFacts;

impl NodeRecord {
    /// Records what the Node shows of a shutdown. It must be called before its boot ID is recorded.
    pub(crate) fn record_shutdown(&mut self, node: &NodeFacts, now: Timestamp) {
        let seen = &mut self.seen;
        let boot_id = seen.boot_id.as_ref().filter(|_| !node.boot_id.is_empty());
        if node.is_ready() || boot_id.is_some_and(|it| *it != node.boot_id) {
            seen.shut_down_at = None;
            // The Node of a host that has been cut stays Ready for a while.
            seen.excused_boot_id.take_if(|_| self.owed.is_none());
        }
        if node.is_ready() || seen.shut_down_at.is_some() || seen.excuses(node) {
            return;
        }
        let announced_at = match node.recorded_shutdown() {
            Some(shutdown) if shutdown.is_over => return,
            Some(shutdown) => shutdown.at,
            None if !node.shutting_down => return,
            None if self.owed.is_some() || node.is_under_attempt(now) => {
                return seen.excuse_shutdown(&node.boot_id);
            }
            None => node.last_heartbeat.unwrap_or(now),
        };
        seen.shut_down_at = Some(announced_at.min(now));
        // Only a start after this ends the shutdown, so an older reading of Off must not show one.
        seen.powered.take_if(|powered| !*powered);
    }

    /// What the Node's record should say of a shutdown.
    pub(crate) fn shutdown_for(&self, node: &NodeFacts) -> Option<Shutdown> {
        match node.recorded_shutdown() {
            _ if node.is_ready() => None,
            Some(recorded) => Some(Shutdown {
                is_over: recorded.is_over || self.seen.excuses(node),
                ..recorded.clone()
            }),
            None => self.seen.shut_down_at.map(|at| Shutdown {
                boot_id: node.boot_id.as_str().into(),
                at,
                is_over: false,
            }),
        }
    }
}

impl Seen {
    /// Records that the shutdown of this boot is no reason to leave the host off.
    pub(crate) fn excuse_shutdown(&mut self, boot_id: &str) {
        self.shut_down_at = None;
        self.excused_boot_id = Some(boot_id.into());
    }

    fn excuses(&self, node: &NodeFacts) -> bool {
        self.excused_boot_id.as_ref() == Some(&node.boot_id)
    }
}

impl NodeFacts {
    /// The shutdown in the Node's record, if it ended the boot that the Node shows.
    fn recorded_shutdown(&self) -> Option<&Shutdown> {
        let shutdown = self.record.shutdown.as_ref();
        shutdown.filter(|it| *it.boot_id == self.boot_id)
    }

    /// Whether any installation is switching this host.
    fn is_under_attempt(&self, now: Timestamp) -> bool {
        let lock = self.record.lock.as_ref();
        lock.is_some_and(|lock| *lock.node == self.name && now < lock.until)
    }
}
