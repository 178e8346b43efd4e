//! When a BMC is probed, and what the ledger keeps of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::{BmcReading, NodeFacts, Uptime};
use crate::api::ledger::{HistoryEntry, Ledger, NodeRecord, ProbeRecord};

/// The time between probes of a BMC that is ready.
pub const INTERVAL: Duration = Duration::from_mins(5);
/// A shorter interval, so that an alert ends soon after its cause.
pub const WHILE_NOT_READY: Duration = Duration::from_mins(1);
const WHILE_BUSY: Duration = Duration::from_secs(5);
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

/// How long to wait instead of probing now, because a driver has the BMC or another replica has
/// just probed it.
pub fn postponement(
    record: Option<&NodeRecord>,
    secret_version: Option<&str>,
    now: Timestamp,
) -> Option<Duration> {
    let record = record?;
    if record.owed.is_some() {
        return Some(WHILE_BUSY);
    }
    let probe = record.probe.as_ref()?;
    let probed_version = record.login.as_ref().map(|it| it.secret_version.as_str());
    if !probe.ready || probed_version != secret_version {
        return None;
    }
    INTERVAL.checked_sub(now.duration_since(probe.at).unsigned_abs())
}

/// Whether missing credentials are a fault. A node that Pacemaker lists must have some; any other
/// may well have no BMC.
pub fn expects_credentials(record: Option<&NodeRecord>) -> bool {
    record.is_some_and(|record| record.seen.online.is_some() || record.probe.is_some())
}

/// Enters the result of a probe, and returns how long the next can wait.
pub fn record(
    ledger: &mut Ledger,
    node: &NodeFacts,
    reading: &BmcReading,
    now: Timestamp,
) -> Duration {
    let (ready, message) = match reading {
        // A reading from before an attempt must not be taken for one after it.
        _ if ledger.node_mut(&node.name).owed.is_some() => return WHILE_BUSY,
        BmcReading::Busy => return WHILE_BUSY,
        BmcReading::Unavailable { why, .. } | BmcReading::NoCredentials(why) => {
            (false, why.clone())
        }
        BmcReading::Read {
            other_uuid: Some(uuid),
            ..
        } => (false, node.wrong_machine_message(uuid)),
        BmcReading::Read {
            transition: Some(state),
            ..
        } => (
            true,
            format!("The BMC answers, and the host reads {state:?}."),
        ),
        BmcReading::Read { power, .. } => {
            ledger.record_power(&node.name, *power, now);
            let message = format!("The BMC answers, and the host reads {power:?}.");
            (true, message)
        }
    };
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
        unknown,
    });
    ledger.refresh_summary();
    if ready { INTERVAL } else { WHILE_NOT_READY }
}
