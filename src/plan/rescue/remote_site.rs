//! The rescue from a hub: powering on the hosts of a site whose API is down.

mod system;

use std::time::Duration;

use jiff::Timestamp;

pub use self::system::remember_system;
use super::{ACT_WITHIN, ReadingSpan, budget};
use crate::api::names::RESCUE;
use crate::api::{GoDuration, HistoryEntry, HubNote, LastSeen, Ledger, LedgerRef, Timeouts};
use crate::plan::facts::{
    ActivePause, Checker, Moment, NodeSurvey, PausePlace, Power, Reply, SiteApi, Snapshot,
    SystemReading, Uptime, after, format_time,
};
use crate::plan::guards;
use crate::plan::ledger::incident;
use crate::plan::power_on::{PowerOn, PowerOnRequests};

/// The longest time between probes of a site while one of its hosts waits to be powered on.
pub const FOLLOW_UP: Duration = Duration::from_secs(30);
/// A probe also waits for the other hosts' BMCs, which may be silent.
const SLOWEST_PROBE: Duration = Duration::from_mins(2);
/// After so many accepted requests without effect, the wait starts afresh and the next request
/// counts against the budget again.
const MAX_REQUESTS: u32 = 5;

/// What one step goes by, apart from the survey of the node.
#[derive(Clone, Debug)]
pub struct RescueSettings {
    /// The site's Cluster or Secret has the annotation.
    pub is_wanted: bool,
    pub dry_run: bool,
    /// `--rescue-after`.
    pub after: Duration,
    pub remediation_pause: Option<ActivePause>,
}

/// What one replica remembers of a host for as long as it [is off and its site is unreachable](is_off).
#[derive(Clone, Copy, Debug, Default)]
pub struct HostRescuer {
    off: Option<ReadingSpan>,
    requests: PowerOnRequests,
    /// The latest request failed.
    is_failing: bool,
}

/// The result of one step.
#[derive(Debug)]
pub struct RemoteRescuePlan {
    /// Written with a precondition. If that fails, nothing is sent, and `next` is dropped.
    pub ledger: Ledger,
    pub power_on: Option<RescueRequest>,
    pub next: HostRescuer,
}

/// A request to send. Its reply goes to [`HostRescuer::replied`] and to [`Self::record_reply`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RescueRequest {
    pub kind: PowerOn,
    pub send_by: Uptime,
    /// The entry that was made in `wakes`, if this request counts against the budget.
    counted_at: Option<Timestamp>,
    /// The request before this one failed, and the history says so already.
    follows_failure: bool,
}

impl RescueRequest {
    /// Enters the reply in the ledger, and gives the budget back if the request cannot take effect.
    pub fn record_reply(&self, ledger: &mut Ledger, node: &str, reply: &Reply, now: Timestamp) {
        let kind = self.kind;
        if !reply.may_take_effect() {
            let wakes = &mut ledger.node_mut(node).wakes;
            wakes.retain(|at| Some(*at) != self.counted_at);
        } else if self.counted_at.is_some() {
            let message =
                format!("The site's API is down, and the host has stayed off. Sent {kind:?}.");
            ledger.log(HistoryEntry::new(now, node, "RescuePoweredOn", message));
        }
        // A BMC may fail for hours, which must not push everything else out of the history.
        if let (Some(why), false) = (reply.problem(), self.follows_failure) {
            let message = format!("{kind:?} failed: {why}");
            ledger.log(HistoryEntry::new(now, node, "PowerRequestFailed", message));
        }
    }
}

/// Whether the site's API is down, and the node's own host has just read `Off`.
pub fn is_off(node: &NodeSurvey, api: &SiteApi) -> bool {
    let reads_off = |it: &SystemReading| it.power == Power::Off && !it.is_another_host;
    node.system().is_some_and(reads_off) && matches!(api, SiteApi::Down(_))
}

/// Whether the API must be asked and the BMC read again before a step, as after a wait for another
/// host's BMC.
pub fn is_outdated(asked_at: Uptime, now: Uptime) -> bool {
    now > asked_at + ACT_WITHIN
}

/// Enters what would keep the host off later, while that can still be seen at the site. `site_pause` is on
/// the ledger of the site's own installation.
pub(crate) fn remember(
    ledger: &mut Ledger,
    node: &NodeSurvey,
    api: &SiteApi,
    site_pause: Option<ActivePause>,
) {
    let record = ledger.node_mut(&node.name);
    if !is_off(node, api) {
        record.rescue = None;
    }
    let snapshot = &node.snapshot;
    if snapshot.node_is_gone {
        let last_seen = record.last_seen.get_or_insert_default();
        (last_seen.hold, last_seen.until) = (Some("its Node had been deleted".into()), None);
    }
    let Ok(target) = &snapshot.target else { return };
    let in_pacemaker = snapshot.sample().zip(snapshot.target_in_sample());
    // A pause of our own ledger can be read, and lifted, while the site is unreachable.
    let mut pauses = Vec::from_iter(snapshot.pauses().into_iter().chain(site_pause));
    pauses.retain(|it| matches!(it.place, PausePlace::Node(_) | PausePlace::OtherLedger(_)));
    let pause = ActivePause::longest(pauses).map(|it| match it.place {
        PausePlace::Node(_) => ("its Node was paused", it.pause.until),
        _ => ("another installation's ledger was paused", it.pause.until),
    });
    let last_seen = record.last_seen.as_ref();
    let hold = match in_pacemaker {
        _ if node.lacks_hub_note => Some((
            "the hub could not annotate its Node, so a pause there would not wait for the hub",
            None,
        )),
        _ if target.is_cordoned_for_work() => Some(("its Node was cordoned", None)),
        Some((view, it)) if view.in_maintenance || it.in_maintenance => {
            Some(("Pacemaker had it in maintenance", None))
        }
        Some((_, it)) if it.standby => Some(("Pacemaker had it in standby", None)),
        // A sample that is unreadable or gone does not show that a standby has ended.
        None if !snapshot.unlisted || record.is_pacemaker_node() => {
            let held_until = last_seen
                .filter(|it| it.hold.is_some())
                .map(|it| end(it.until));
            if pause.map(|(_, until)| end(until)) <= held_until {
                return;
            }
            pause
        }
        _ => pause,
    };
    let last_seen = record.last_seen.get_or_insert_default();
    last_seen.hold = hold.map(|(why, _)| why.into());
    last_seen.until = hold.and_then(|(_, until)| until);
}

/// When something ends. If it has no end, that is the last time there is.
fn end(until: Option<Timestamp>) -> Timestamp {
    until.unwrap_or(Timestamp::MAX)
}

/// The changes to the hubs' notes on a Node, by the UIDs of their ledgers. `tnr pause` waits for such a
/// note, so ours says only what `ledger` has stored. `own` names that ledger, and `hub` is the UID of the
/// hub's own, which tells our earlier notes from those of a standby hub with the same names.
pub fn note_changes(
    node: &NodeSurvey,
    ledger: &Ledger,
    own: &LedgerRef,
    hub: &str,
    may_power_on: bool,
) -> Vec<(String, Option<HubNote>)> {
    let Some(target) = node.snapshot.node() else {
        return Vec::new();
    };
    let last_seen = ledger
        .nodes
        .get(&node.name)
        .and_then(|it| it.last_seen.as_ref());
    let wanted = may_power_on.then(|| HubNote {
        ledger: own.name.clone(),
        hub: hub.into(),
        leaves_off: last_seen.is_some_and(|it| it.hold.is_some()),
        until: last_seen.and_then(|it| it.until),
    });
    let of_predecessors = (target.hubs.iter())
        .filter(|(uid, it)| it.ledger == own.name && *it.hub == *hub && **uid != *own.uid);
    let mut changes = Vec::from_iter(of_predecessors.map(|(uid, _)| (uid.clone(), None)));
    if target.hubs.get(&*own.uid) != wanted.as_ref() {
        changes.push((own.uid.to_string(), wanted));
    }
    changes
}

impl HostRescuer {
    /// Whether nothing holds the power-on, so that the site needs a probe every [`FOLLOW_UP`].
    pub fn is_timing(&self) -> bool {
        self.off.is_some()
    }

    /// Decides about a host that is off. The node's snapshot must be newer than its reading.
    pub fn step(self, node: &NodeSurvey, site: &RescueSettings) -> RemoteRescuePlan {
        let snapshot = &node.snapshot;
        let now = snapshot.now;
        let mut ledger = snapshot.ledger.clone();
        let mut next = Self::default();
        let mut power_on = None;
        let note = if let Some(hold) = self.hold(node, site) {
            format!("It stays off. {hold}")
        } else {
            let off = ReadingSpan::extend(self.off, now, SLOWEST_PROBE);
            let due_at = format_time(after(off.first.wall, GoDuration(site.after)));
            next = self;
            next.off = Some(off);
            if now.uptime < off.first.uptime + site.after {
                format!("It is powered on at {due_at} if it stays off.")
            } else if !self.is_counted() && was_just_powered_on(snapshot, &node.name, site.after) {
                "Another replica is powering it on.".into()
            } else {
                if self.requests.is_due(now.uptime) {
                    power_on = Some(next.request(&mut ledger, node));
                }
                if self.is_failing {
                    "It is being powered on, but the latest request failed. `tnr history` says why."
                        .into()
                } else {
                    "It is being powered on.".into()
                }
            }
        };
        ledger.node_mut(&node.name).rescue = Some(note);
        RemoteRescuePlan {
            ledger,
            power_on,
            next,
        }
    }

    /// Counts the next request before it leaves, so that a crash cannot lose it from the budget.
    fn request(&mut self, ledger: &mut Ledger, node: &NodeSurvey) -> RescueRequest {
        let now = node.snapshot.now;
        let counted_at = (!self.is_counted()).then_some(now.wall);
        if counted_at.is_some() {
            budget::spend(&mut ledger.node_mut(&node.name).wakes, now.wall);
            let down_since = ledger.readiness.iter().find_map(|it| it.unreachable_since);
            incident::open_rescue(ledger, &node.name, down_since.unwrap_or(now.wall), now.wall);
        }
        ledger.node_mut(&node.name).last_power_request = Some(now.wall);
        let may_force = node.system().is_some_and(|it| it.offers_force_on);
        let timeout = power_on_timeout(node);
        RescueRequest {
            kind: self.requests.choose(now.uptime, timeout, may_force),
            send_by: node.snapshot.observed_at + ACT_WITHIN,
            counted_at,
            follows_failure: self.is_failing,
        }
    }

    /// Takes the reply to the request of the latest step, at the time `now`.
    pub fn replied(&mut self, node: &NodeSurvey, reply: &Reply, now: Moment) {
        let timeout = power_on_timeout(node);
        self.requests.replied(reply, now.uptime, timeout);
        if reply.may_take_effect() && !self.is_counted() {
            self.off = Some(ReadingSpan::extend(None, now, SLOWEST_PROBE));
        }
        self.is_failing = *reply != Reply::Accepted;
    }

    /// Whether the budget counts the present run of requests already.
    fn is_counted(&self) -> bool {
        !self.requests.accepted.is_multiple_of(MAX_REQUESTS)
    }

    /// The first reason to leave the host off.
    fn hold(&self, node: &NodeSurvey, site: &RescueSettings) -> Option<String> {
        if !site.is_wanted {
            return Some(format!(
                "The site's Cluster or Secret has no annotation {RESCUE}."
            ));
        }
        let dry_run = site
            .dry_run
            .then_some("The controller runs with --dry-run.");
        let record = node.snapshot.node_record(&node.name);
        let owed = record.and_then(|it| it.owed.as_ref());
        (site.remediation_pause.as_ref().map(ToString::to_string))
            .or_else(|| hold_at_hub(node))
            .or_else(|| hold_in_ledger(node))
            .or(owed.map(|_| "An attempt owes it a power-on, and sends that itself.".into()))
            .or(node
                .system()
                .is_none()
                .then(|| "Its BMC has not been read.".into()))
            .or_else(|| spent_budget(node).filter(|_| !self.is_counted()))
            .or(dry_run.map(String::from))
    }
}

/// What would keep the host off if its site became unreachable now, apart from what passes within minutes.
pub(crate) fn lasting_hold(node: &NodeSurvey) -> Option<String> {
    let hold = hold_at_hub(node);
    hold.or_else(|| hold_in_ledger(node))
        .or_else(|| spent_budget(node))
}

fn hold_in_ledger(survey: &NodeSurvey) -> Option<String> {
    let (snapshot, node) = (&survey.snapshot, &survey.name);
    if let Some(part) = snapshot.ledger.unreadable_wakes(node) {
        return Some(format!("The ledger is unreadable at {}.", part.path));
    }
    let record = snapshot.node_record(node);
    let Some((record, last_seen)) = record.and_then(|it| Some((it, it.last_seen.as_ref()?))) else {
        return Some("No probe has seen it at the site, so it may be off on purpose.".into());
    };
    if let Some(hold) = remembered_hold(last_seen, snapshot.now.wall) {
        return Some(hold);
    }
    if let Some(at) = record.seen.shut_down_at {
        return Some(format!(
            "It was shut down at {}, and not by tnr, so somebody may be working on it. Power it on through its BMC when it may run.",
            format_time(at)
        ));
    }
    let shared = snapshot.probed_preflight(node).shared_system(node);
    shared.or_else(|| system::hold(&survey.system()?.id, record))
}

fn remembered_hold(last_seen: &LastSeen, now: Timestamp) -> Option<String> {
    let hold = last_seen
        .hold
        .as_ref()
        .filter(|_| now < end(last_seen.until))?;
    let until = last_seen
        .until
        .map(|it| format!(" until {}", format_time(it)));
    let until = until.unwrap_or_default();
    Some(format!("When the site last answered, {hold}{until}."))
}

/// A sentence for each host that the hub leaves off for a reason that can be lifted only at the site.
pub fn remembered_holds(ledger: &Ledger, now: Timestamp) -> Vec<String> {
    let holds = ledger.nodes.iter().filter_map(|(name, record)| {
        let hold = remembered_hold(record.last_seen.as_ref()?, now)?;
        Some(format!(
            "The hub leaves {name} off. {hold} That can be changed only at the site, so power the host on through its BMC."
        ))
    });
    holds.collect()
}

fn spent_budget(node: &NodeSurvey) -> Option<String> {
    let record = node.snapshot.node_record(&node.name)?;
    let until = budget::spent_until(&record.wakes, node.snapshot.now.wall)?;
    Some(format!(
        "It was powered on {} times in 24 hours, and the next time must wait until {}.",
        budget::MAX_WAKES,
        format_time(until)
    ))
}

/// The longest `timeouts.powerOn` of the templates that apply to the node.
fn power_on_timeout(node: &NodeSurvey) -> Duration {
    let policies = node.checkers.iter().filter_map(Checker::known_policy);
    let longest = policies.map(|it| it.timeouts.power_on.0).max();
    longest.unwrap_or(Timeouts::default().power_on.0)
}

/// What somebody has set at the hub to have the host left alone.
fn hold_at_hub(node: &NodeSurvey) -> Option<String> {
    let snapshot = &node.snapshot;
    if let Some(pause) = guards::pause_message(snapshot) {
        return Some(pause);
    }
    let of_checker = |it: &Checker| Some(format!("{} on {}", it.paused.as_ref()?, it.name));
    if let Some(place) = node.checkers.iter().find_map(of_checker) {
        return Some(format!("Paused by {place}. Remove it to go on."));
    }
    if snapshot.is_machine_going() {
        return Some("Its Machine is being deleted.".into());
    }
    guards::bare_metal_host(snapshot)
}

fn was_just_powered_on(snapshot: &Snapshot, node: &str, within: Duration) -> bool {
    let latest = snapshot.node_record(node).and_then(|it| it.wakes.last());
    latest.is_some_and(|at| snapshot.now.wall < after(*at, GoDuration(within)))
}
