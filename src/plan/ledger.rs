//! Questions that the ledger answers, and its upkeep: the budget, the lock and the history.

use jiff::Timestamp;

use super::time::after;
use crate::api::ledger::{
    AttemptRecord, AttemptSummary, Cut, HistoryEntry, Ledger, NodeRecord, Stage, UnknownFields,
};
use crate::api::spec::Budget;
use crate::api::status::Phase;

const HISTORY_LENGTH: usize = 20;

impl AttemptRecord {
    /// Whether the attempt is in flight. That is all there is to the lock: the guards start no
    /// attempt while a record says this. Afterwards the record only watches for a late Off.
    pub fn holds_lock(&self) -> bool {
        self.stage != Stage::Watching
    }

    /// Whether an Off of this attempt may still take the host down.
    pub(super) fn may_go_off(&self) -> bool {
        self.pending_force_offs > 0 || self.pending_shutdown
    }

    /// The phase that the remediation shows at this stage.
    pub fn phase(&self) -> Phase {
        match (self.stage, self.cut) {
            (Stage::GoingDown, Some(Cut::GracefulShutdown)) => Phase::ShuttingDown,
            (Stage::GoingDown, _) => Phase::PoweringOff,
            (Stage::HandedOff, _) => Phase::HandedOff,
            (Stage::PoweringOn, _) => Phase::PoweringOn,
            (Stage::Watching, _) => Phase::Booting,
        }
    }

    /// The last problem as an addition to a message; empty if there is none.
    pub(super) fn problem_note(&self) -> String {
        let problem = self.problem.as_ref();
        problem.map_or_else(String::new, |problem| format!(" Last problem: {problem}"))
    }
}

impl NodeRecord {
    pub fn cuts_left(&self, budget: Budget, now: Timestamp) -> usize {
        let cuts = self.cuts.iter();
        let spent = cuts.filter(|cut| now < after(**cut, budget.per)).count();
        (budget.cycles as usize).saturating_sub(spent)
    }

    /// When the budget allows the next cut, if it does not now.
    pub(super) fn budget_spent_until(&self, budget: Budget, now: Timestamp) -> Option<Timestamp> {
        let mut newest_first = self.cuts.iter().rev();
        let blocking = newest_first.nth((budget.cycles as usize).saturating_sub(1))?;
        Some(after(*blocking, budget.per)).filter(|until| now < *until)
    }

    /// Counts a cut against the budget.
    pub(super) fn spend_cut(&mut self, at: Timestamp) {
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
    /// Each node that is owed a power-on, with the attempt that owes it.
    pub fn owed(&self) -> impl Iterator<Item = (&str, &AttemptRecord)> {
        self.nodes
            .iter()
            .filter_map(|(node, record)| Some((node.as_str(), record.owed.as_ref()?)))
    }

    /// A node's record, which is created if there is none.
    pub fn node_mut(&mut self, name: &str) -> &mut NodeRecord {
        self.nodes.entry(name.into()).or_default()
    }

    /// Drops the records of Nodes that are gone, once nothing depends on them.
    pub(super) fn prune(&mut self, now: Timestamp, exists: impl Fn(&str) -> bool) {
        self.nodes
            .retain(|name, record| exists(name) || !record.is_disposable(now));
        self.refresh_summary();
    }

    /// Adds to the history and to the node's open incident, unless the entry is there: a write whose
    /// reply was lost is made again.
    pub(super) fn log(&mut self, entry: HistoryEntry) {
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
    pub(super) fn refresh_summary(&mut self) {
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
    pub(super) fn new(at: Timestamp, node: &str, reason: &str, message: String) -> Self {
        Self {
            at,
            node: node.into(),
            reason: reason.into(),
            message,
            unknown: UnknownFields::new(),
        }
    }
}

pub(super) fn keep_last<T>(items: &mut Vec<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}
