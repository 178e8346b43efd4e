//! How the ledger changes. The caller writes the result with a `resourceVersion` precondition.

use jiff::Timestamp;

use super::time::after;
use super::{Drive, Moment, NodeFacts, Permit, Policy, Power, Snapshot, health};
use crate::api::ledger::{
    Access, Attempt, Cut, Debt, Entry, Lease, Ledger, NodeRecord, ObjectRef, Progress, Stage,
    Unknown,
};
use crate::api::spec::{Budget, ReleaseWorkloads};
use crate::api::status::Phase;
use crate::pacemaker::View;

const HISTORY_LENGTH: usize = 20;
const MOST_NODES: usize = 256;

impl Debt {
    pub fn holds_lock(&self) -> bool {
        self.stage != Stage::Watching
    }

    pub fn phase(&self) -> Phase {
        match (self.stage, self.cut) {
            (Stage::GoingDown, Some(Cut::GracefulShutdown)) => Phase::ShuttingDown,
            (Stage::GoingDown, _) => Phase::PoweringOff,
            (Stage::HandedOff, _) => Phase::HandedOff,
            (Stage::PoweringOn, _) => Phase::PoweringOn,
            (Stage::Watching, _) => Phase::Booting,
        }
    }

    pub fn is_same_attempt(&self, other: &Debt) -> bool {
        self.remediation.uid == other.remediation.uid && self.since == other.since
    }
}

impl NodeRecord {
    pub fn cuts_left(&self, budget: Budget, now: Timestamp) -> usize {
        let spent = self
            .cuts
            .iter()
            .filter(|cut| now < after(**cut, budget.per))
            .count();
        (budget.cycles as usize).saturating_sub(spent)
    }

    pub(super) fn budget_spent_until(&self, budget: Budget, now: Timestamp) -> Option<Timestamp> {
        let blocking = self
            .cuts
            .iter()
            .rev()
            .nth((budget.cycles as usize).saturating_sub(1))?;
        Some(after(*blocking, budget.per)).filter(|until| now < *until)
    }

    fn is_disposable(&self, now: Timestamp) -> bool {
        let budget = self.budget.unwrap_or_default();
        self.owed.is_none() && self.cuts_left(budget, now) == budget.cycles as usize
    }
}

impl Ledger {
    pub fn debts(&self) -> impl Iterator<Item = (&str, &Debt)> {
        self.nodes
            .iter()
            .filter_map(|(node, record)| Some((node.as_str(), record.owed.as_ref()?)))
    }

    pub fn node(&mut self, name: &str) -> &mut NodeRecord {
        self.nodes.entry(name.into()).or_default()
    }

    /// Drops the records of Nodes that are gone, once nothing depends on them.
    pub fn forget(&mut self, now: Timestamp, exists: impl Fn(&str) -> bool) {
        self.nodes
            .retain(|name, record| exists(name) || !record.is_disposable(now));
        self.summarise();
    }

    pub fn note_sample(&mut self, view: &View, now: Timestamp) {
        for node in &view.nodes {
            let seen = &mut self.node(&node.name).seen;
            let outdated = seen
                .online_sample
                .is_some_and(|first| view.sampled_at < first);
            if seen.online != Some(node.online) && !outdated {
                // A first sighting is no change.
                seen.changed_at = seen.online.map(|_| now).max(seen.changed_at);
                seen.online = Some(node.online);
                seen.online_sample = Some(view.sampled_at.min(now));
                seen.live_member_sample = None;
            }
        }
    }

    pub fn note_node(&mut self, node: &NodeFacts, now: Timestamp) {
        let record = self.node(&node.name);
        // Nobody watches a remote site between remediations, so the end of an update can go unseen.
        let target = node.updating.then(|| node.update_target.clone());
        let earlier = std::mem::replace(&mut record.seen.update_target, target);
        let same_update = earlier.is_none_or(|target| target == node.update_target);
        let since = record.seen.updating_since.filter(|_| same_update);
        record.seen.updating_since = node.updating.then_some(since.unwrap_or(now));
        if !node.boot_id.is_empty() {
            let before = record.seen.boot_id.replace(node.boot_id.clone());
            if before.is_some_and(|boot_id| boot_id != node.boot_id) {
                record.seen.rebooted_at = Some(now);
            }
        }
        if node.system_uuid.is_empty() {
            return;
        }
        if record
            .system_uuid
            .as_ref()
            .is_some_and(|known| !known.eq_ignore_ascii_case(&node.system_uuid))
        {
            record.cuts.clear();
        }
        record.system_uuid = Some(node.system_uuid.clone());
    }

    pub(super) fn note_power(&mut self, node: &str, power: Power, now: Timestamp) {
        let seen = &mut self.node(node).seen;
        if power == Power::On && seen.powered == Some(false) {
            seen.changed_at = Some(now);
        }
        seen.powered = Some(power == Power::On);
    }

    pub(super) fn log(&mut self, entry: Entry) {
        // A write whose reply was lost is made again.
        if !self.history.contains(&entry) {
            self.history.push(entry);
            keep_last(&mut self.history, HISTORY_LENGTH);
        }
    }

    /// Refreshes the fields that exist for `kubectl get`.
    pub(super) fn summarise(&mut self) {
        let unknown = self
            .attempt
            .take()
            .map(|attempt| attempt.unknown)
            .unwrap_or_default();
        let attempt = self
            .debts()
            .find(|(_, debt)| debt.holds_lock())
            .map(|(node, debt)| Attempt {
                node: node.into(),
                remediation: debt.remediation.object.to_string(),
                phase: debt.phase(),
                driver: debt.lease.driver.clone(),
                unknown,
            });
        self.attempt = attempt;
        let probes: Vec<bool> = self
            .nodes
            .values()
            .filter_map(|record| Some(record.probe.as_ref()?.ready))
            .collect();
        let ready = probes.iter().filter(|ready| **ready).count();
        self.bmcs_ready = (!probes.is_empty()).then(|| format!("{ready}/{}", probes.len()));
    }
}

/// Enters what the snapshot shows into its own ledger. Call it before deciding.
pub fn note(snapshot: &mut Snapshot, policy: &Policy) {
    let (Ok(target), now) = (&snapshot.target, snapshot.now) else {
        return;
    };
    let failed_at = health::failed_at(snapshot, policy, target);
    let power = snapshot.power();
    let ledger = &mut snapshot.ledger;
    if ledger.nodes.len() > MOST_NODES {
        ledger.forget(now, |name| {
            name == target.name
                || snapshot
                    .pacemaker
                    .as_ref()
                    .is_ok_and(|view| view.node(name).is_some())
        });
    }
    ledger.note_node(target, now);
    if let Ok(peer) = &snapshot.peer {
        ledger.note_node(peer, now);
    }
    if let Ok(view) = &snapshot.pacemaker {
        ledger.note_sample(view, now);
    }
    if let Some(power) = power {
        ledger.note_power(&target.name, power, now);
    }

    let record = ledger.node(&target.name);
    let uid = &snapshot.request.id.uid;
    let in_other_hands = record
        .owed
        .as_ref()
        .is_some_and(|debt| debt.holds_lock() && debt.remediation.uid != *uid);
    if snapshot.duplicate_of.is_some() || snapshot.request.is_finished_drill() || in_other_hands {
        return;
    }
    let own = record
        .remediation
        .as_mut()
        .filter(|progress| progress.uid == *uid);
    match (own, failed_at) {
        (Some(progress), Some(_)) => progress.seen_unhealthy = true,
        // Off, once read, says nothing about a Node that has been healthy since.
        (Some(progress), None) if record.owed.is_none() => progress.off_boot_id = None,
        (None, Some(_)) => {
            record.remediation = Some(Progress {
                uid: uid.clone(),
                seen_unhealthy: true,
                ..Progress::default()
            })
        }
        _ => {}
    }
    if let (Ok(view), Some(failed_at)) = (&snapshot.pacemaker, failed_at) {
        let member = view.node(&target.name).is_some_and(|node| node.is_member());
        let first = record
            .seen
            .live_member_sample
            .filter(|first| *first >= failed_at);
        let usable =
            (failed_at..=after(now, super::time::TOLERATED_SKEW)).contains(&view.sampled_at);
        record.seen.live_member_sample = first
            .or(usable.then_some(view.sampled_at))
            .filter(|_| member);
    }
}

/// Who starts an attempt, and with what.
pub struct Start {
    pub permit: Permit,
    pub driver: String,
    pub access: Access,
    /// A BareMetalHost whose operator would undo a cut.
    pub managed_host: Option<ObjectRef>,
}

/// Takes the lock, spends the budget and records the debt, all in the snapshot's ledger. Nothing
/// may be sent unless writing that succeeds.
pub fn begin(snapshot: &mut Snapshot, policy: &Policy, start: Start, now: Moment) -> Option<Drive> {
    let attempt = snapshot.attempts() + 1;
    let target = snapshot.target.as_ref().ok()?;
    let cuts = start.permit.cut().is_some();
    let debt = Debt {
        remediation: snapshot.request.id.clone(),
        attempt,
        since: now.wall,
        stage: Stage::GoingDown,
        cut: None,
        records: 0,
        pending_force_offs: 0,
        pending_shutdown: false,
        shutdown_sent: false,
        member_at: None,
        boot_id: target.boot_id.clone(),
        // A drilled node has stopped its pods itself, and is straight back.
        release_workloads: policy.release_workloads == ReleaseWorkloads::OutOfServiceTaint
            && !snapshot.request.drill,
        timeouts: policy.timeouts,
        access: start.access,
        paused_host: start.managed_host.filter(|_| cuts),
        problem: None,
        overdue: false,
        lease: Lease {
            driver: start.driver,
            ..Lease::default()
        },
        unknown: Unknown::new(),
    };
    let drive = Drive::start(&target.name, debt, start.permit, now);

    let record = snapshot.ledger.node(&target.name);
    if cuts {
        record.cuts.push(now.wall);
        record.cuts.sort();
        keep_last(&mut record.cuts, Budget::MOST_CYCLES);
    }
    record.budget = Some(policy.budget);
    let earlier = record
        .remediation
        .take()
        .filter(|progress| progress.uid == snapshot.request.id.uid)
        .unwrap_or_default();
    record.remediation = Some(Progress {
        uid: snapshot.request.id.uid.clone(),
        attempts: attempt,
        seen_unhealthy: true,
        first_boot_id: earlier
            .first_boot_id
            .or_else(|| Some(target.boot_id.clone())),
        unknown: earlier.unknown,
        ..Progress::default()
    });
    drive.enter(&mut snapshot.ledger);
    Some(drive)
}

pub(super) fn entry(at: Timestamp, node: &str, reason: &str, message: String) -> Entry {
    Entry {
        at,
        node: node.into(),
        reason: reason.into(),
        message,
        unknown: Unknown::new(),
    }
}

fn keep_last<T>(items: &mut Vec<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}
