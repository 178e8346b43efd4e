//! Changes to the ledger. This file has the budget and the history. The lock is an attempt's record,
//! which `plan::attempt` writes.

mod busy;
pub mod future_times;
pub mod hardware;
pub mod incident;
pub mod login;
pub mod observations;
mod pauses;
pub mod power_record;
pub mod secret_search;
mod shutdown;
pub mod unreadable;
pub mod waiver;
mod workers;

use jiff::Timestamp;

use super::facts::after;
use crate::api::{AttemptSummary, Budget, HistoryEntry, Ledger, NodeRecord, UnknownFields};

const HISTORY_LENGTH: usize = 20;

impl NodeRecord {
    pub fn cuts_left(&self, budget: Budget, now: Timestamp) -> usize {
        let cuts = self.cuts.iter();
        let spent = cuts.filter(|cut| now < after(**cut, budget.per)).count();
        (budget.cycles as usize).saturating_sub(spent)
    }

    /// When the budget allows the next cut, if it does not now.
    pub(crate) fn budget_spent_until(&self, budget: Budget, now: Timestamp) -> Option<Timestamp> {
        let mut newest_first = self.cuts.iter().rev();
        let blocking = newest_first.nth((budget.cycles as usize).saturating_sub(1))?;
        Some(after(*blocking, budget.per)).filter(|until| now < *until)
    }

    /// Counts a cut against the budget.
    pub(crate) fn spend_cut(&mut self, at: Timestamp) {
        self.cuts.push(at);
        self.cuts.sort();
        keep_last(&mut self.cuts, Budget::MAX_CYCLES);
    }

    fn is_disposable(&self, now: Timestamp) -> bool {
        let budget = self.budget.unwrap_or_default();
        self.owed.is_none()
            && self.unreadable_owed().is_none()
            && self.cuts_left(budget, now) == budget.cycles as usize
    }
}

impl Ledger {
    /// A node's record, which is created if there is none.
    pub fn node_mut(&mut self, name: &str) -> &mut NodeRecord {
        self.nodes.entry(name.into()).or_default()
    }

    /// Drops the records of Nodes that are gone, once nothing depends on them.
    pub(crate) fn prune(&mut self, now: Timestamp, exists: impl Fn(&str, &NodeRecord) -> bool) {
        self.nodes
            .retain(|name, it| exists(name, it) || !it.is_disposable(now));
        self.refresh_summary();
    }

    /// Adds to the history and to the node's open incident, unless the entry is there: a write whose
    /// reply was lost is made again.
    pub(crate) fn log(&mut self, entry: HistoryEntry) {
        if !self.history.contains(&entry) {
            if let Some(incident) = self.open_incident_mut(&entry.node) {
                incident.end_wait(entry.at);
                incident.add(entry.at, &entry.reason, &entry.message);
            }
            self.history.push(entry);
            keep_last(&mut self.history, HISTORY_LENGTH);
        }
    }

    /// Refreshes the fields that exist for `kubectl get`.
    pub(crate) fn refresh_summary(&mut self) {
        let unknown = self.attempt.take().map(|summary| summary.unknown);
        let in_flight = self.owed().find(|(_, owed)| owed.holds_lock());
        self.attempt = in_flight.map(|(node, owed)| AttemptSummary {
            node: node.into(),
            remediation: owed.remediation.object.to_string(),
            phase: owed.phase(),
            driver: owed.lease.driver.clone(),
            unknown: unknown.unwrap_or_default(),
        });
        let probes = self.nodes.values().filter_map(|it| it.probe.as_ref());
        let probed = probes.clone().count();
        let ready = probes.filter(|probe| probe.ready).count();
        self.bmcs_ready = (probed > 0).then(|| format!("{ready}/{probed}"));
    }
}

impl HistoryEntry {
    pub(crate) fn new(at: Timestamp, node: &str, reason: &str, message: String) -> Self {
        Self {
            at,
            node: node.into(),
            reason: reason.into(),
            message,
            unknown: UnknownFields::new(),
        }
    }
}

pub(crate) fn keep_last<T>(items: &mut Vec<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}
