//! Keeping the workers that only wait out of the ledger.
//!
//! The ledger is the site's lock, so every write to it makes all others start over. Hundreds of
//! workers can fail together, and most of them then wait for a long time. All that such a worker needs
//! remembered is that it was seen to fail, and in which boot. Its own status has both, in
//! `failedBootID`. It enters the ledger once there is more to remember, such as an attempt or a reboot.

use crate::api::{Ledger, NodeRecord, RemediationProgress};
use crate::plan::facts::{NodeFacts, Policy, Snapshot, health};

impl Snapshot {
    /// The target, if it is a worker.
    pub(super) fn worker(&self) -> Option<&NodeFacts> {
        let is_worker =
            |it: &&NodeFacts| !it.control_plane && !self.ledger.is_pacemaker_node(&it.name);
        self.node().filter(is_worker)
    }

    /// The value of `failedBootID` in the remediation's status.
    pub(crate) fn failed_boot_id(&self) -> Option<String> {
        let known = &self.remediation.status.failed_boot_id;
        match self.worker() {
            Some(worker) if known.is_none() && self.has_seen_unhealthy() => {
                Some(worker.boot_id.clone())
            }
            _ => known.clone(),
        }
    }

    /// Gives a failed worker that has no record the boot ID from its status. A reboot since then is
    /// noticed as it is for any other node, and the host gets its time to boot.
    pub(super) fn recall_failed_boot(&mut self, policy: &Policy) {
        let Some(worker) = self.worker() else { return };
        if health::is_unhealthy(worker, policy) {
            let name = worker.name.clone();
            let boot_id = &mut self.ledger.node_mut(&name).seen.boot_id;
            if boot_id.is_none() {
                *boot_id = self.remediation.status.failed_boot_id.clone();
                boot_id.take_if(|it| it.is_empty());
            }
        }
    }

    /// This snapshot's ledger, without what it adds to `stored` about a worker if the next reconcile
    /// can work all of that out again from the Node and the status.
    pub(crate) fn into_ledger_to_store(self, stored: &Ledger) -> Ledger {
        let worker = self.worker().map(|it| it.name.clone());
        let mut ledger = self.ledger;
        let Some(name) = worker else { return ledger };
        let Some(record) = ledger.nodes.get_mut(&name) else {
            return ledger;
        };
        let before = stored.nodes.get(&name);
        let uid = &self.remediation.id.uid;
        let had_progress = before.is_some_and(|it| it.progress_of(uid).is_some());
        if !had_progress && record.remediation == Some(RemediationProgress::seen_unhealthy(uid)) {
            record.remediation = before.and_then(|it| it.remediation.clone());
        }
        let mut as_the_node_shows = NodeRecord {
            system_uuid: record.system_uuid.clone(),
            ..NodeRecord::default()
        };
        as_the_node_shows.seen.boot_id = record.seen.boot_id.clone();
        if before.is_none() && *record == as_the_node_shows {
            ledger.nodes.remove(&name);
        }
        ledger
    }
}
