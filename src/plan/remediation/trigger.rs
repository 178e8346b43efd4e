//! When `tnr` makes a remediation itself, on a cluster with no health checker.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::api::{GoDuration, SiteId};
use crate::plan::facts::duplicate::{self, RemediationSummary};
use crate::plan::facts::{NodeFacts, Policy, after, health};

/// `--trigger-template` and `--trigger-after`.
#[derive(Clone, Debug)]
pub struct Trigger {
    pub template: String,
    pub after: GoDuration,
}

/// Times how long each Node has been unhealthy.
pub struct TriggerTimer {
    delay: GoDuration,
    /// When this replica first saw each Node unhealthy, for a condition with no usable time.
    first_seen: BTreeMap<String, Timestamp>,
    /// The unhealthy Nodes that were last found to be excluded.
    skipped: BTreeSet<String>,
}

impl TriggerTimer {
    pub fn new(delay: GoDuration) -> Self {
        Self {
            delay,
            first_seen: BTreeMap::new(),
            skipped: BTreeSet::new(),
        }
    }

    /// Starts timing the Nodes that have become unhealthy, and stops timing all that are not.
    pub fn observe(&mut self, nodes: &[NodeFacts], policy: &Policy, now: Timestamp) {
        let before = std::mem::take(&mut self.first_seen);
        for node in nodes.iter().filter(|it| health::is_unhealthy(it, policy)) {
            let since = before.get(&node.name).unwrap_or(&now);
            self.first_seen.insert(node.name.clone(), *since);
        }
    }

    /// The unhealthy Nodes that are skipped for their label, and were not at the last call.
    pub fn newly_skipped(&mut self, nodes: &[NodeFacts], policy: &Policy) -> Vec<String> {
        let is_skipped = |node: &&NodeFacts| node.excluded && health::is_unhealthy(node, policy);
        let skipped = nodes.iter().filter(is_skipped).map(|it| it.name.clone());
        let before = std::mem::replace(&mut self.skipped, skipped.collect());
        self.skipped.difference(&before).cloned().collect()
    }

    /// Whether the Node has been unhealthy for the whole delay, and is not excluded.
    pub fn is_due(&self, node: &NodeFacts, policy: &Policy, now: Timestamp) -> bool {
        if node.excluded {
            return false;
        }
        let first_seen = *self.first_seen.get(&node.name).unwrap_or(&now);
        health::unhealthy_conditions(node, policy).any(|condition| {
            let since = condition.since.unwrap_or(first_seen).min(first_seen);
            now >= after(since, self.delay)
        })
    }
}

/// The name of the remediation to create for a Node that is due; `None` if it has one, or may have.
/// Both replicas choose the same name, so only one of them succeeds.
pub fn remediation_name(all: &[RemediationSummary], site: &SiteId, node: &str) -> Option<String> {
    let node_is_not_known_yet = |it: &RemediationSummary| {
        it.site == *site && it.node.is_none() && it.phase.is_none() && !it.deleting
    };
    if duplicate::active(all, site, node).is_some() || all.iter().any(node_is_not_known_yet) {
        return None;
    }
    // A finished drill may have the Node's name.
    let mut names = all.iter().map(|it| &it.name);
    if names.any(|it| it.namespace == site.ledger.namespace && it.name == node) {
        return Some(format!("{node}-failed"));
    }
    Some(node.into())
}
