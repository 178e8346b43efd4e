//! Powering on the hosts of a dark site from its management cluster. It can send only `On`.

use std::time::Duration;

use super::{ACT_WITHIN, OffSpan, budget};
use crate::api::GoDuration;
use crate::api::ledger::{HistoryEntry, Ledger};
use crate::api::names::RESCUE;
use crate::plan::checker::Checker;
use crate::plan::readiness::{NodeSurvey, SiteApi};
use crate::plan::time::after;
use crate::plan::{BmcReading, Power, Snapshot, Uptime, format_time, guards, incident};

/// The longest time between probes of a site while one of its hosts may be woken.
pub const FOLLOW_UP: Duration = Duration::from_secs(30);
/// A probe also waits for the other hosts' BMCs, which may be silent.
const SLOWEST_PROBE: Duration = Duration::from_mins(2);
/// After so many requests without effect, a further one is a new wake.
const MAX_REQUESTS: u32 = 5;

/// What one step goes by, apart from the survey of the node.
#[derive(Clone, Debug)]
pub struct DarkSite {
    /// The Cluster has the annotation.
    pub is_wanted: bool,
    pub dry_run: bool,
    /// `--rescue-after`.
    pub after: Duration,
    /// Where a pause is set on one of the node's remediations.
    pub remediation_pause: Option<String>,
}

/// What one replica remembers of a host for as long as it [is off at a dark site](is_off).
#[derive(Clone, Copy, Debug, Default)]
pub struct HostRescuer {
    off: Option<OffSpan>,
    /// How many requests the wake that is in the ledger has made.
    requests: u32,
}

/// The result of one step.
#[derive(Debug)]
pub struct WakePlan {
    /// Written with a precondition. If that fails, nothing is sent, and `next` is dropped.
    pub ledger: Ledger,
    pub power_on: Option<PowerOn>,
    pub next: HostRescuer,
}

/// A request to send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PowerOn {
    /// Send `ForceOn` if the BMC lists it. The two take turns, since either may be the one that works.
    pub prefers_force: bool,
    pub send_by: Uptime,
}

/// Whether the site is dark, and the node's own host has just read `Off`.
pub fn is_off(node: &NodeSurvey, api: &SiteApi) -> bool {
    let reads_off = matches!(
        node.reading,
        Some(BmcReading::Read {
            power: Power::Off,
            transition: None,
            other_uuid: None,
            ..
        })
    );
    reads_off && matches!(api, SiteApi::Down(_))
}

/// Whether the API must be asked and the BMC read again before a step, as after a wait for another
/// host's BMC.
pub fn is_outdated(asked_at: Uptime, now: Uptime) -> bool {
    now > asked_at + ACT_WITHIN
}

/// Enters what would keep the host off later, while that can still be seen at the site.
pub(in crate::plan) fn remember(ledger: &mut Ledger, node: &NodeSurvey, api: &SiteApi) {
    let record = ledger.node_mut(&node.name);
    if !is_off(node, api) {
        record.rescue = None;
    }
    let snapshot = &node.snapshot;
    if snapshot.node_is_gone {
        record.last_seen.get_or_insert_default().hold = Some("its Node had been deleted".into());
    }
    let Ok(target) = &snapshot.target else { return };
    let view = snapshot.pacemaker.as_ref().ok();
    let in_pacemaker = view.and_then(|view| Some((view, view.node(&node.name)?)));
    let hold = match in_pacemaker {
        _ if target.paused => Some("its Node was paused"),
        _ if target.is_cordoned_for_work() => Some("its Node was cordoned"),
        Some((view, it)) if view.in_maintenance || it.in_maintenance => {
            Some("Pacemaker had it in maintenance")
        }
        Some((_, it)) if it.standby => Some("Pacemaker had it in standby"),
        // A sample that is unreadable or gone does not show that a standby has ended.
        None if !snapshot.unlisted || record.is_pacemakers() => return,
        _ => None,
    };
    record.last_seen.get_or_insert_default().hold = hold.map(String::from);
}

impl HostRescuer {
    /// Whether nothing holds the wake, so that the site needs a probe every [`FOLLOW_UP`].
    pub fn is_timing(&self) -> bool {
        self.off.is_some()
    }

    /// Decides about a host that is off. The node's snapshot must be newer than its reading.
    pub fn step(self, node: &NodeSurvey, site: &DarkSite) -> WakePlan {
        let snapshot = &node.snapshot;
        let now = snapshot.now;
        let mut ledger = snapshot.ledger.clone();
        let mut next = Self::default();
        let mut power_on = None;
        let note = if let Some(hold) = self.hold(node, site) {
            format!("It stays off. {hold}")
        } else {
            let off = OffSpan::extend(self.off, now, SLOWEST_PROBE);
            let due_at = after(off.first.wall, GoDuration(site.after));
            next.off = Some(off);
            if now.uptime < off.first.uptime + site.after {
                format!(
                    "It is powered on at {} if it stays off.",
                    format_time(due_at)
                )
            } else if self.requests == 0 && was_just_woken(snapshot, &node.name, site.after) {
                "Another replica is powering it on.".into()
            } else {
                if self.requests == 0 {
                    record_wake(&mut ledger, node, site.after);
                }
                ledger.node_mut(&node.name).last_power_request = Some(now.wall);
                power_on = Some(PowerOn {
                    prefers_force: self.requests % 2 == 1,
                    send_by: snapshot.observed_at + ACT_WITHIN,
                });
                next.requests = self.requests + 1;
                if next.requests == MAX_REQUESTS {
                    next.off = Some(OffSpan::extend(None, now, SLOWEST_PROBE));
                    next.requests = 0;
                }
                "It is being powered on.".into()
            }
        };
        ledger.node_mut(&node.name).rescue = Some(note);
        WakePlan {
            ledger,
            power_on,
            next,
        }
    }

    /// The first reason to leave the host off.
    fn hold(&self, node: &NodeSurvey, site: &DarkSite) -> Option<String> {
        if !site.is_wanted {
            return Some(format!("The Cluster has no annotation {RESCUE}."));
        }
        wish_of_management(node, site)
            .or_else(|| self.hold_in_ledger(&node.snapshot, &node.name))
            .or_else(|| {
                site.dry_run
                    .then(|| "The controller runs with --dry-run.".into())
            })
    }

    fn hold_in_ledger(&self, snapshot: &Snapshot, node: &str) -> Option<String> {
        if let Some(part) = snapshot.ledger.unreadable_wakes(node) {
            return Some(format!("The ledger is unreadable at {}.", part.path));
        }
        let record = snapshot.node_record(node);
        let Some((record, last_seen)) = record.and_then(|it| Some((it, it.last_seen.as_ref()?)))
        else {
            return Some("No probe has seen it at the site, so it may be off on purpose.".into());
        };
        if let Some(hold) = &last_seen.hold {
            return Some(format!("When the site last answered, {hold}."));
        }
        if record.owed.is_some() {
            return Some("An attempt owes it a power-on, and sends that itself.".into());
        }
        if let Some(shared) = snapshot.probed_preflight(node).shared_system(node) {
            return Some(shared);
        }
        // A wake that is under way has been counted.
        let until = budget::spent_until(&record.wakes, snapshot.now.wall);
        until.filter(|_| self.requests == 0).map(|until| {
            format!(
                "It was woken {} times in 24 hours, and the next wake waits until {}.",
                budget::MAX_WAKES,
                format_time(until)
            )
        })
    }
}

/// Enters that a request was not accepted.
pub fn record_failure(ledger: &mut Ledger, node: &NodeSurvey, why: &str) {
    let message = format!("On failed: {why}");
    let now = node.snapshot.now.wall;
    ledger.log(HistoryEntry::new(
        now,
        &node.name,
        "PowerRequestFailed",
        message,
    ));
}

/// What somebody has set in the management cluster to have the host left alone.
fn wish_of_management(node: &NodeSurvey, site: &DarkSite) -> Option<String> {
    let snapshot = &node.snapshot;
    if let Some(pause) = guards::pause_hold(snapshot) {
        return Some(pause.message);
    }
    let of_checker = |it: &Checker| Some(format!("{} on {}", it.paused.as_ref()?, it.name));
    let pause = node.checkers.iter().find_map(of_checker);
    if let Some(place) = pause.as_ref().or(site.remediation_pause.as_ref()) {
        return Some(format!("Paused by {place}. Remove it to go on."));
    }
    if snapshot.machine.as_ref().is_none_or(|it| it.deleting) {
        return Some("Its Machine is being deleted.".into());
    }
    guards::bare_metal_host(snapshot)
}

fn was_just_woken(snapshot: &Snapshot, node: &str, within: Duration) -> bool {
    let latest = snapshot.node_record(node).and_then(|it| it.wakes.last());
    latest.is_some_and(|at| snapshot.now.wall < after(*at, GoDuration(within)))
}

fn record_wake(ledger: &mut Ledger, node: &NodeSurvey, waited: Duration) {
    let now = node.snapshot.now.wall;
    budget::spend(&mut ledger.node_mut(&node.name).wakes, now);
    let dark_since = ledger
        .readiness
        .as_ref()
        .and_then(|it| it.unreachable_since);
    incident::open_rescue(ledger, &node.name, dark_since.unwrap_or(now), now);
    let message = format!(
        "The site's API is down, and the host has read Off for {}. Sending On.",
        GoDuration(waited)
    );
    ledger.log(HistoryEntry::new(
        now,
        &node.name,
        "RescuePoweredOn",
        message,
    ));
}
