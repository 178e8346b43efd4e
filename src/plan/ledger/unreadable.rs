//! Which unreadable parts of a ledger a decision needs. All others are kept and ignored.

use crate::api::{Ledger, NodeRecord, SetAside};

/// Without these it is unknown whether a node is owed a power-on, or may be going off.
const DEBT: &[&str] = &["", "owed"];
/// Without these it is unknown when a node last started.
const RESTARTS: &[&str] = &[
    "lastPowerRequest",
    "seen",
    "seen.changedAt",
    "seen.rebootedAt",
];
const BUDGET: &[&str] = &["cuts"];
const WAKES: &[&str] = &["wakes", "lastSeen", "lastSeen.hold"];

/// A needed part of the ledger that cannot be read.
#[derive(Debug, PartialEq)]
pub struct Unreadable {
    /// Where the first odd value in it is, such as `.status.nodes.node-b.owed.stage`.
    pub path: String,
    /// The whole part, as a JSON pointer.
    pub pointer: String,
}

impl Ledger {
    /// The part that hides whether this node is owed a power-on, if one does.
    pub fn unreadable_debt(&self, node: &str) -> Option<Unreadable> {
        unreadable(&self.set_aside, &[], &["", "nodes"]).or_else(|| self.unreadable(node, DEBT))
    }

    pub(crate) fn unreadable_restarts(&self, node: &str) -> Option<Unreadable> {
        self.unreadable(node, RESTARTS)
    }

    pub(crate) fn unreadable_budget(&self, node: &str) -> Option<Unreadable> {
        self.unreadable(node, BUDGET)
    }

    /// The part that hides whether this node may be powered on by a rescue, if one does.
    pub(crate) fn unreadable_wakes(&self, node: &str) -> Option<Unreadable> {
        self.unreadable_debt(node)
            .or_else(|| self.unreadable(node, WAKES))
    }

    fn unreadable(&self, node: &str, paths: &[&str]) -> Option<Unreadable> {
        unreadable(&self.nodes.get(node)?.set_aside, &["nodes", node], paths)
    }
}

impl NodeRecord {
    /// The record of an owed power-on that cannot be read, without the values that are at fault.
    pub fn unreadable_owed(&self) -> Option<&serde_json::Value> {
        let part = self.set_aside.iter().find(|it| it.is_at(&["owed"]))?;
        Some(&part.value)
    }

    /// Gives up what was unreadable of the owed power-on, for a driver that knows all of it.
    pub(crate) fn drop_unreadable_owed(&mut self) {
        self.set_aside
            .retain(|it| it.keys.first().is_none_or(|key| key != "owed"));
    }
}

fn unreadable(parts: &[SetAside], parent: &[&str], paths: &[&str]) -> Option<Unreadable> {
    let part = parts.iter().find(|it| it.is_at(paths))?;
    let cause = parts.iter().find(|it| it.keys.starts_with(&part.keys))?;
    let parent = [&["status"], parent].concat();
    let keys = String::from_iter(part.keys.iter().map(|key| format!("/{key}")));
    Some(Unreadable {
        path: format!(".{}{cause}", parent.join(".")),
        pointer: format!("/{}{keys}", parent.join("/")),
    })
}
