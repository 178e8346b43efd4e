//! When a BMC is probed, and what the ledger keeps of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::api::{
    AccountRights, EvidenceLinks, HistoryEntry, IncidentEntry, Ledger, NodeRecord, Phase,
    ProbeRecord, Timeouts,
};
use crate::plan::facts::{
    Activity, BmcObservation, BmcReading, NodeFacts, OtherNode, Power, Preflight, Snapshot,
    SystemAddress, SystemReading, Uptime, whole_seconds,
};
use crate::plan::guards::Reason;
use crate::plan::ledger::login;

/// The longest interval for a BMC that is not ready, so that an alert ends soon after its cause.
const WHILE_NOT_READY: Duration = Duration::from_mins(1);
const WHILE_BUSY: Duration = Duration::from_secs(5);
/// Two of Pacemaker's samples. A power-off that waits for longer must not keep the probes away for good.
const RESERVED_FOR_CUT: Duration = Duration::from_mins(2);
/// How many workers' probes may be waiting for their BMCs at once.
const MAX_WORKERS_AT_ONCE: usize = 16;

/// When this replica probes each node next.
#[derive(Debug, Default)]
pub struct ProbeSchedule {
    /// A node that is not here has never been probed.
    due_at: BTreeMap<String, Uptime>,
    running: BTreeSet<String>,
}

impl ProbeSchedule {
    /// The nodes to probe at this tick: every control-plane node that is due, and the one worker that
    /// is longest overdue. `random` chooses among equals, so that replicas share the workers.
    pub fn start(
        &mut self,
        control_plane: &BTreeSet<String>,
        workers: &BTreeSet<String>,
        now: Uptime,
        random: usize,
    ) -> Vec<String> {
        self.due_at
            .retain(|name, _| control_plane.contains(name) || workers.contains(name));
        let due_at = |name: &String| self.due_at.get(name).copied().unwrap_or_default();
        let is_due = |name: &&String| due_at(name) <= now && !self.running.contains(*name);
        let mut started: Vec<String> = control_plane.iter().filter(is_due).cloned().collect();

        let mut waiting: Vec<&String> = workers.iter().filter(is_due).collect();
        let earliest = waiting.iter().map(|name| due_at(name)).min();
        waiting.retain(|name| Some(due_at(name)) == earliest);
        let busy = self.running.difference(control_plane).count();
        if !waiting.is_empty() && busy < MAX_WORKERS_AT_ONCE {
            started.push(waiting[random % waiting.len()].clone());
        }
        self.running.extend(started.iter().cloned());
        started
    }

    /// Records that a probe has ended, and when the next is due.
    pub fn ended(&mut self, name: String, next_at: Uptime) {
        self.running.remove(&name);
        self.due_at.insert(name, next_at);
    }
}

/// Whether probes must leave a node's BMC alone, because a driver has it or a power-off has lately
/// begun to wait for its sample. Requests to a BMC take turns, so a slow read would make the power-off
/// miss that.
pub fn is_bmc_reserved(ledger: &Ledger, node: &str, now: Timestamp) -> bool {
    let awaits_sample = |entry: &IncidentEntry| {
        entry.is_current_wait()
            && entry.reason == Reason::PacemakerStale.to_string()
            && now.duration_since(entry.at).unsigned_abs() < RESERVED_FOR_CUT
    };
    let incidents = ledger.incidents.iter().filter(|it| it.node == node);
    ledger.nodes.get(node).is_some_and(|it| it.owed.is_some())
        || incidents.flat_map(|it| &it.entries).any(awaits_sample)
}

/// How long to wait instead of probing now, because the BMC is reserved or another replica has
/// probed it within `interval`.
pub fn postponement(
    ledger: &Ledger,
    node: &str,
    login_key: Option<&str>,
    interval: Duration,
    now: Timestamp,
) -> Option<Duration> {
    if is_bmc_reserved(ledger, node, now) {
        return Some(WHILE_BUSY);
    }
    let record = ledger.nodes.get(node)?;
    let probe = record.probe.as_ref()?;
    let probed_key = record.login.as_ref().map(|it| it.secret_version.as_str());
    if !probe.is_faultless() || probed_key.map(login::account) != login_key.map(login::account) {
        return None;
    }
    interval.checked_sub(now.duration_since(probe.at).unsigned_abs())
}

/// How long the next probe of a node can wait, given its record after this one.
pub fn next_in(
    record: Option<&NodeRecord>,
    reading: Option<&BmcReading>,
    interval: Duration,
) -> Duration {
    let probe = record.and_then(|it| it.probe.as_ref());
    if record.is_some_and(|it| it.owed.is_some()) || reading == Some(&BmcReading::Busy) {
        WHILE_BUSY.min(interval)
    } else if probe.is_some_and(ProbeRecord::is_faultless) {
        interval
    } else {
        WHILE_NOT_READY.min(interval)
    }
}

/// Whether missing credentials are a fault. A node that Pacemaker lists must have some; any other
/// may well have no BMC.
pub fn expects_credentials(record: Option<&NodeRecord>) -> bool {
    record.is_some_and(|record| record.seen.online.is_some() || record.probe.is_some())
}

/// Enters the result of a probe, if it has one. `obstacle` says why the writes that come before a power-off
/// could not be made.
pub fn record(
    ledger: &mut Ledger,
    node: &NodeFacts,
    reading: &BmcReading,
    obstacle: Option<String>,
    now: Timestamp,
) {
    // A reading from before an attempt must not be taken for one after it.
    if ledger.node_mut(&node.name).owed.is_some() || *reading == BmcReading::Busy {
        return;
    }
    let system = match reading.system().ok().and_then(|it| it.other_uuid()) {
        Some(uuid) if reading.usable_system().is_ok() => Err(node.wrong_machine_message(uuid)),
        _ => reading.usable_system(),
    };
    let ready = system.is_ok();
    let message = match &system {
        Ok(system) => format!("The BMC answers, and the host reads {}.", system.power),
        Err(why) => why.clone(),
    };
    let system = system.ok();
    if let Some(power @ (Power::On | Power::Off)) = system.map(|it| it.power) {
        ledger.record_power(&node.name, power, now);
    }
    if let Ok(system) = reading.system() {
        ledger.record_system(node, system, now);
    }
    // No reconcile reads the BMC while the host has its time to boot after an attempt.
    if let Some(system) = system.filter(|it| it.power == Power::On)
        && ledger.open_incident_mut(&node.name).is_some()
        && let Some(progress) = &mut ledger.node_mut(&node.name).remediation
    {
        progress.note_boot_stage(&system.hardware, now);
    }
    let before = ledger.node_mut(&node.name).probe.take();
    if before.as_ref().is_none_or(|probe| probe.ready) != ready {
        let reason = if ready { "BmcReady" } else { "BmcNotReady" };
        ledger.log(HistoryEntry::new(now, &node.name, reason, message.clone()));
    }
    let unknown = before.map(|probe| probe.unknown).unwrap_or_default();
    ledger.node_mut(&node.name).probe = Some(ProbeRecord {
        at: now,
        ready,
        message,
        power: system.map(|it| it.power.to_string()),
        offers_graceful: system.map(|it| it.offers_graceful),
        health: system.and_then(|it| it.hardware.health),
        obstacle,
        unknown,
    });
    ledger.probed_at = Some(whole_seconds(now));
    ledger.refresh_summary();
}

/// What a probe goes on to read, with what the ledger has for it.
pub enum FurtherLook {
    /// Only for a healthy node, since whatever is in its log then counts as old.
    AtHealthyNode(EvidenceLinks, Option<AccountRights>),
    /// No reconcile looks for work while a host has its time to boot. But that is when a scheduled update
    /// runs, after which the host needs that time again.
    ForWork(EvidenceLinks),
}

/// What follows the probe that has just been recorded.
pub fn further_look(
    ledger: &Ledger,
    node: &NodeFacts,
    reading: &BmcReading,
    now: Timestamp,
) -> Option<FurtherLook> {
    let (record, system) = (ledger.nodes.get(&node.name)?, reading.system().ok()?);
    let hardware = record.hardware_of(system)?;
    if system.power != Power::On || record.owed.is_some() {
        return None;
    }
    let links = hardware.links_for_probe(now);
    if !node.is_ready() {
        return has_time_to_boot(ledger, &node.name).then_some(FurtherLook::ForWork(links));
    }
    let mut incidents = ledger.incidents.iter();
    let is_healthy = record.seen.online != Some(false)
        && !incidents.any(|it| it.node == node.name && it.is_open());
    is_healthy.then(|| FurtherLook::AtHealthyNode(links, hardware.rights.clone()))
}

fn has_time_to_boot(ledger: &Ledger, node: &str) -> bool {
    let reasons = [Reason::StillBooting.to_string(), Phase::Booting.to_string()];
    let incidents = ledger.incidents.iter().filter(|it| it.node == node);
    let mut entries = incidents.flat_map(|it| &it.entries);
    entries.any(|it| it.is_current_wait() && reasons.contains(&it.reason))
}

/// Enters a probe's look for work, unless the remediation has moved on meanwhile.
pub fn record_work(
    ledger: &mut Ledger,
    node: &str,
    system: &SystemReading,
    activity: &Activity,
    now: Timestamp,
) {
    ledger.record_links(node, system, &activity.links);
    if has_time_to_boot(ledger, node)
        && let Some(progress) = &mut ledger.node_mut(node).remediation
    {
        let work = system.hardware.work().or_else(|| activity.work());
        progress.note_work(work, &Timeouts::default(), now);
    }
}

/// Drops the result of a node that is no longer probed, which would otherwise stand for ever.
pub fn forget(ledger: &mut Ledger, node: &str) {
    if let Some(record) = ledger.nodes.get_mut(node) {
        record.probe = None;
        record.rescue = None;
        ledger.refresh_summary();
    }
}

impl ProbeRecord {
    fn is_faultless(&self) -> bool {
        self.ready && self.obstacle.is_none()
    }
}

impl Snapshot {
    /// A node's BMC as the ledger has it from the latest probe. It serves for coverage, which
    /// supposes a power state of its own, and never for an attempt.
    pub(crate) fn probed_bmc(&self, node: &str) -> BmcObservation {
        let reading = match self.node_record(node).and_then(|it| it.probe.as_ref()) {
            Some(probe) if probe.ready => BmcReading::from(SystemReading {
                offers_graceful: probe.offers_graceful.unwrap_or(true),
                ..SystemReading::new(Power::On)
            }),
            Some(probe) => BmcReading::unavailable(&probe.message),
            None => BmcReading::unavailable(format!(
                "No BMC of {node} has been probed. `tnr check` says why."
            )),
        };
        BmcObservation {
            preflight: Some(self.probed_preflight(node)),
            ..BmcObservation::new(self.site.node(node), reading, self.now.uptime, 0.0)
        }
    }

    /// Where the latest logins found the systems of this node and of Pacemaker's others.
    pub(crate) fn probed_preflight(&self, node: &str) -> Preflight {
        let address = |record: &NodeRecord| SystemAddress {
            endpoints: Vec::from_iter(record.bmc_system.clone()),
            path: Some(String::new()),
        };
        let is_listed = |name: &str| self.pacemaker.iter().all(|view| view.node(name).is_some());
        let others = (self.ledger.nodes.iter()).filter(|(name, record)| {
            *name != node && record.is_pacemaker_node() && is_listed(name)
        });
        let other_node = |(name, record): (&String, &NodeRecord)| OtherNode {
            name: name.clone(),
            address: Ok(Some(address(record))),
            is_identified: false,
        };
        Preflight {
            system: self.node_record(node).map(address).unwrap_or_default(),
            others: others.map(other_node).collect(),
            obstacle: (self.node_record(node)).and_then(|it| it.probe.as_ref()?.obstacle.clone()),
            ..Preflight::default()
        }
    }
}
