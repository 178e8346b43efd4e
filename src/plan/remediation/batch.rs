//! What the held remediations of a crowd can do without a write of their own to the ledger.

use super::Plan;
use crate::api::incident::Incident;
use crate::api::ledger::{Ledger, NodeRecord};
use crate::plan::facts::Snapshot;

/// New observations of one node, which can share a write with those of others.
#[derive(Debug)]
pub struct RecordChange {
    node: String,
    before: Option<NodeRecord>,
    after: NodeRecord,
    /// The incident that begins with them.
    incident: Option<Incident>,
}

impl RecordChange {
    /// What a plan changes in its target's record, unless an attempt or a waiver is involved.
    pub fn of(plan: &Plan, snapshot: &Snapshot) -> Option<Self> {
        let node = &snapshot.target.as_ref().ok()?.name;
        let before = snapshot.node_record(node);
        let after = plan.ledger.nodes.get(node)?;
        let is_owed = after.owed.is_some() || before.is_some_and(|it| it.owed.is_some());
        // It must be written together with its entry in the incident.
        let waiver = |record: &NodeRecord| record.remediation.as_ref()?.boot_waiver.clone();
        if is_owed || before == Some(after) || before.and_then(waiver) != waiver(after) {
            return None;
        }
        let opened = plan
            .ledger
            .open_incident(node)
            .filter(|_| snapshot.ledger.open_incident(node).is_none());
        Some(Self {
            node: node.clone(),
            before: before.cloned(),
            after: after.clone(),
            incident: opened.cloned(),
        })
    }

    /// Makes the change, unless the record is no longer the one that it was planned on.
    pub fn apply_to(&self, ledger: &mut Ledger) {
        if ledger.nodes.get(&self.node) == self.before.as_ref() && ledger.has_room_for(&self.node) {
            ledger.nodes.insert(self.node.clone(), self.after.clone());
            if let (Some(incident), None) = (&self.incident, ledger.open_incident(&self.node))
                && ledger.has_room_for_incident()
            {
                ledger.add_incident(incident.clone());
            }
        }
    }
}

impl Plan {
    /// Whether carrying this plan out would write nothing.
    pub fn changes_nothing(&self, snapshot: &Snapshot) -> bool {
        let unchanged = Self {
            requeue: self.requeue,
            ..Self::unchanged(snapshot)
        };
        *self == unchanged
    }
}
