//! The decisions of `tnr rescue`, which runs on a host and needs no API server. [`dark_site`] has
//! those of the rescue from a management cluster.
//!
//! A round calls [`Rescuer::step`], saves the plan's record, and only then carries out its
//! [`Action`]. If that asked the BMC something, it looks at everything again and steps once more
//! with the answer, so that no hold is older than the reading that it outweighs.

mod advice;
mod budget;
mod cluster;
mod contact;
pub mod dark_site;
mod hold;
mod memory;
mod verdict;

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;

pub use self::advice::fence_warnings;
use self::budget::Clock;
pub use self::cluster::{Cluster, PeerState, Situation};
use self::contact::Contact;
pub use self::contact::{BmcAnswer, CredentialsId};
pub use self::hold::RescueHold;
pub use self::memory::ApiAnswer;
pub use self::verdict::Verdict;
use super::time::doubled;
use super::{Moment, PowerReading, Transition, Uptime, format_time};
use crate::api::ledger::{LoginMethod, UnknownFields};
use crate::api::rescue::{RescueEvent, RescueRecord};

/// The wait after the first retry of a fence. It doubles with each further one.
const FIRST_RETRY_SPACING: Duration = Duration::from_mins(1);
/// After these, only Pacemaker's own recheck tries again. A fence that cycles the host and still
/// fails would otherwise be a loop.
const MAX_FENCE_RETRIES: u32 = 5;
const FIRST_ON_SPACING: Duration = Duration::from_secs(5);
const MAX_ON_SPACING: Duration = Duration::from_mins(1);
/// How long after the look at the holds an action may still begin.
const ACT_WITHIN: Duration = Duration::from_secs(15);
/// How long the BMC may give no reading, beyond the interval, before `Off` is timed afresh.
const MAX_READING_GAP: Duration = Duration::from_mins(1);
const MAX_UNREPORTED: usize = 10;

/// The flags that decisions depend on.
#[derive(Clone, Copy, Debug)]
pub struct RescuePolicy {
    pub after: Duration,
    pub interval: Duration,
}

/// All that one step goes by.
#[derive(Clone, Debug)]
pub struct RescueSnapshot {
    /// Taken before anything else was read, except for `api` and `bmc`.
    pub now: Moment,
    /// `Err` says why Pacemaker cannot be read.
    pub cluster: Result<Cluster, String>,
    /// `Err` says why the record cannot be read or written.
    pub record: Result<RescueRecord, String>,
    /// `Err` says why there are no credentials for the peer's BMC.
    pub credentials: Result<CredentialsId, String>,
    /// The path of the file `hold`, if it exists.
    pub hold_file: Option<String>,
    /// Why systemd counts as stopping this host, if it does.
    pub stopping: Option<String>,
    pub api: ApiAnswer,
    /// The answer to the previous step's action, in the same round.
    pub bmc: Option<BmcAnswer>,
}

/// All that `tnr rescue` can do. Nothing here cuts power, requests or confirms a fence, or grants
/// quorum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// End the round.
    Wait,
    /// Ask for any HTTP response, without credentials.
    PingBmc,
    /// Log in and read the power state. With no method, both are tried.
    ReadBmc(Option<LoginMethod>),
    /// Write a cluster property, so that Pacemaker schedules again.
    RetryFence { start_by: Uptime },
    /// Send `On`, or `ForceOn`.
    PowerOn { force: bool, send_by: Uptime },
}

/// The result of one step.
#[derive(Clone, Debug)]
pub struct RescuePlan {
    /// The record, if it has changed. The action is dropped unless this reaches the disk.
    pub record: Option<RescueRecord>,
    pub action: Action,
    pub verdict: Verdict,
    /// The power state that the BMC has just given, or why it gave none.
    pub bmc: Option<Result<String, String>>,
}

/// What one process remembers between steps. Every wait here runs on the monotonic clock and
/// starts afresh with the process, so that a restart or a wrong clock can only lengthen it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rescuer {
    clock: Clock,
    contact: Contact,
    /// Since when the peer has been away after leaving cleanly.
    away_since: Option<Uptime>,
    /// When the latest retry was decided. Zero stands for one by an earlier process.
    retried_at: Uptime,
    off: Option<OffSpan>,
    wake: Option<Wake>,
}

/// An unbroken run of `Off` readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct OffSpan {
    first: Moment,
    latest: Uptime,
}

impl OffSpan {
    /// The run after one more reading, of those that are due every `interval`.
    fn extend(earlier: Option<Self>, now: Moment, interval: Duration) -> Self {
        let unbroken = earlier.filter(|it| now.uptime <= it.latest + interval + MAX_READING_GAP);
        Self {
            first: unbroken.map_or(now, |it| it.first),
            latest: now.uptime,
        }
    }
}

/// A wake that is in the record, and whose host has not read on yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Wake {
    requests: u32,
    next_at: Uptime,
}

impl Rescuer {
    /// Decides what to record and to do next.
    pub fn step(&mut self, snapshot: &RescueSnapshot, policy: &RescuePolicy) -> RescuePlan {
        let stored = match &snapshot.record {
            Ok(stored) => stored,
            Err(why) => {
                self.forget_wake();
                return RescuePlan {
                    record: None,
                    action: Action::Wait,
                    verdict: Verdict::Fault(why.clone()),
                    bmc: None,
                };
            }
        };
        let mut record = stored.clone();
        self.clock.correct(&mut record, snapshot);
        memory::remember_pause(&mut record, &snapshot.api);
        if self.contact.take_answer(&mut record, snapshot) == contact::Credentials::Changed {
            self.forget_wake();
        }
        let (action, verdict) = self.decide(&mut record, snapshot, policy);
        RescuePlan {
            record: (record != *stored).then_some(record),
            action,
            verdict,
            bmc: self.contact.report.take(),
        }
    }

    fn decide(
        &mut self,
        record: &mut RescueRecord,
        snapshot: &RescueSnapshot,
        policy: &RescuePolicy,
    ) -> (Action, Verdict) {
        let cluster = match &snapshot.cluster {
            Ok(cluster) => cluster,
            Err(why) => return (Action::Wait, Verdict::Fault(why.clone())),
        };
        memory::remember_peer(record, &mut self.away_since, cluster, snapshot);
        let situation = cluster.situation();
        let is_waking = self.wake.is_some();
        let holds = hold::holds(record, cluster, snapshot, is_waking);
        if situation != Situation::LoneBoot || !holds.is_empty() {
            self.forget_wake();
        }
        if let Err(why) = &snapshot.credentials {
            return (Action::Wait, Verdict::Fault(why.clone()));
        }
        let (action, verdict) = match situation {
            Situation::StalledFence | Situation::LoneBoot if !holds.is_empty() => {
                (Action::Wait, Verdict::Held(holds))
            }
            Situation::StalledFence => self.stalled_fence(record, cluster, snapshot),
            Situation::LoneBoot => self.lone_boot(record, cluster, snapshot, policy),
            _ => (Action::Wait, Verdict::NothingToDo(holds)),
        };
        // The one login outside an outage shows wrong credentials while they are easy to correct.
        if action == Action::Wait && !self.contact.was_tried {
            return (self.contact.ask(record, snapshot), verdict);
        }
        (action, verdict)
    }

    fn stalled_fence(
        &mut self,
        record: &mut RescueRecord,
        cluster: &Cluster,
        snapshot: &RescueSnapshot,
    ) -> (Action, Verdict) {
        let now = snapshot.now;
        let retries = record.fence_retries;
        if retries >= MAX_FENCE_RETRIES {
            return (Action::Wait, Verdict::RetriesSpent(retries));
        }
        if retries > 0 {
            let spacing = doubled(FIRST_RETRY_SPACING, retries - 1, Duration::MAX);
            if now.uptime < self.retried_at + spacing {
                return (Action::Wait, Verdict::RetrySpaced { retries, spacing });
            }
        }
        if self.contact.reading.is_none() {
            return (self.contact.ask(record, snapshot), Verdict::NeedsBmc);
        }
        record.fence_retries += 1;
        self.retried_at = now.uptime;
        let Cluster { own, peer, .. } = cluster;
        let what = format!("{own} asked Pacemaker to try its failed fence of {peer} again");
        add_event(record, "RescueFenceRetried", &what, now.wall);
        let start_by = now.uptime + ACT_WITHIN;
        (Action::RetryFence { start_by }, Verdict::Retrying)
    }

    fn lone_boot(
        &mut self,
        record: &mut RescueRecord,
        cluster: &Cluster,
        snapshot: &RescueSnapshot,
        policy: &RescuePolicy,
    ) -> (Action, Verdict) {
        let now = snapshot.now;
        match &self.contact.reading {
            Some(PowerReading::Off) => {}
            Some(PowerReading::On | PowerReading::Passing(Transition::PoweringOn)) => {
                self.forget_wake();
                return (Action::Wait, Verdict::PeerIsNotOff);
            }
            Some(_) => {
                self.off = None;
                return (Action::Wait, Verdict::PeerIsNotOff);
            }
            None if matches!(snapshot.bmc, Some(BmcAnswer::Sent(_))) => {
                return (Action::Wait, Verdict::Waking);
            }
            None => return (self.contact.ask(record, snapshot), Verdict::NeedsBmc),
        }
        let off = OffSpan::extend(self.off, now, policy.interval);
        self.off = Some(off);
        let first = off.first;
        if now.uptime < first.uptime + policy.after {
            let (since, after) = (first.wall, policy.after);
            return (Action::Wait, Verdict::TimingOff { since, after });
        }
        let requests = match self.wake {
            Some(wake) if now.uptime < wake.next_at => return (Action::Wait, Verdict::Waking),
            Some(wake) => wake.requests,
            None => {
                budget::spend(&mut record.wakes, now.wall);
                let Cluster { own, peer, .. } = cluster;
                let what = format!("{own}, alone and without quorum, began to power {peer} on");
                add_event(record, "RescuePoweredOn", &what, now.wall);
                0
            }
        };
        self.wake = Some(Wake {
            requests: requests.saturating_add(1),
            next_at: now.uptime + doubled(FIRST_ON_SPACING, requests, MAX_ON_SPACING),
        });
        // The two take turns, since either may be the one that works.
        let force = requests % 2 == 1 && self.contact.offers_force_on;
        let send_by = now.uptime + ACT_WITHIN;
        (Action::PowerOn { force, send_by }, Verdict::Waking)
    }

    /// Ends the wake, so that another one waits for `--after` and counts against the budget.
    fn forget_wake(&mut self) {
        self.off = None;
        self.wake = None;
    }
}

fn add_event(record: &mut RescueRecord, reason: &str, what: &str, at: Timestamp) {
    let events = &mut record.unreported;
    events.push(RescueEvent {
        at,
        reason: reason.into(),
        message: format!("At {}, tnr rescue on {what}.", format_time(at)),
        unknown: UnknownFields::new(),
    });
    events.drain(..events.len().saturating_sub(MAX_UNREPORTED));
}
