//! The decisions of `tnr rescue`, which runs on a host and needs no API server. [`remote_site`] has
//! those of the rescue from a management cluster.
//!
//! A round calls [`Rescuer::step`], saves the plan's record, and only then carries out its
//! [`Action`]. Unless that was to wait, it reads everything again and steps once more with the
//! [`Answer`], so that the holds are checked again after each reading of a BMC.

mod advice;
mod budget;
mod checks;
mod cluster;
mod contact;
mod fence_times;
mod hold;
mod lone_boot;
mod memory;
mod order;
pub mod outages;
mod prospects;
pub mod remote_site;
mod stalled_fence;
mod systems;
mod verdict;

#[cfg(test)]
mod tests;

use std::mem;
use std::time::Duration;

use jiff::Timestamp;

pub use self::advice::fence_warnings;
use self::budget::Clock;
use self::checks::Checks;
pub use self::cluster::{Cluster, PeerState, Situation};
use self::contact::Contact;
pub use self::contact::{Answer, Device, Finding};
pub use self::fence_times::FenceTimes;
pub use self::hold::RescueHold;
use self::lone_boot::PeerPowerOn;
pub use self::memory::{ApiAnswer, Stored};
pub use self::prospects::Prospects;
use self::stalled_fence::Stall;
pub use self::verdict::Verdict;
use super::facts::{Moment, Reply, Uptime, format_time};
use super::power_on::PowerOn;
use crate::api::{LoginMethod, RescueEvent, RescueRecord, UnknownFields};
use crate::plan::ledger::keep_last;

/// An action must begin within this long of the reads that showed no hold.
const ACT_WITHIN: Duration = Duration::from_secs(15);
/// How long the BMC may give no reading, beyond the interval, before a wait starts afresh.
const MAX_READING_GAP: Duration = Duration::from_mins(1);
const MAX_UNREPORTED: usize = 10;

/// The flags that decisions depend on.
#[derive(Clone, Copy, Debug)]
pub struct RescuePolicy {
    pub after: Duration,
    pub interval: Duration,
}

/// The facts from which one step decides.
#[derive(Clone, Debug)]
pub struct RescueSnapshot {
    /// Taken before anything else was read, except for `api` and `answer`.
    pub now: Moment,
    /// `Err` says why Pacemaker cannot be read.
    pub cluster: Result<Cluster, String>,
    pub record: Stored,
    /// The peer's devices in Pacemaker's order, and then this host's. `Err` says why the peer has none.
    pub devices: Result<Vec<Device>, String>,
    /// This host's SMBIOS UUID, which only root can read.
    pub own_uuid: Option<String>,
    /// The path of the file `hold`, if it exists.
    pub hold_file: Option<String>,
    /// Why systemd counts as stopping this host, if it does.
    pub stopping: Option<String>,
    pub api: ApiAnswer,
    /// The answer to the previous step's action, in the same round.
    pub answer: Option<Answer>,
}

/// All that `tnr rescue` can do. Nothing here powers a host off, requests or confirms a fence, or grants
/// quorum. A device is named by its place in [`RescueSnapshot::devices`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// End the round.
    Wait,
    /// Ask for any HTTP response, without credentials.
    PingBmc(usize),
    /// Log in and read the power state. With no method, both are tried.
    ReadBmc(usize, Option<LoginMethod>),
    /// Write a cluster property, so that Pacemaker schedules again.
    RetryFence { start_by: Uptime },
    /// Send `On`, or `ForceOn`.
    PowerOn {
        device: usize,
        request: PowerOn,
        send_by: Uptime,
    },
}

/// The result of one step.
#[derive(Clone, Debug)]
pub struct RescuePlan {
    /// The record, if it has changed. The action is dropped unless this reaches the disk.
    pub record: Option<RescueRecord>,
    pub action: Action,
    pub verdict: Verdict,
    /// When the next round should begin, if that is before the interval is over.
    pub look_again_at: Option<Uptime>,
    /// What this step has found out about devices.
    pub findings: Vec<(Device, Finding)>,
}

impl RescuePlan {
    /// The rules make plans without a record or findings, which [`Rescuer::step`] adds.
    fn act(action: Action, verdict: Verdict) -> Self {
        Self {
            record: None,
            action,
            verdict,
            look_again_at: None,
            findings: Vec::new(),
        }
    }

    fn wait(verdict: Verdict) -> Self {
        Self::act(Action::Wait, verdict)
    }

    fn until(mut self, time: Uptime) -> Self {
        self.look_again_at = Some(time);
        self
    }
}

/// What one process remembers between steps. Every wait here runs on the monotonic clock and
/// starts afresh with the process, so that a restart or a wrong clock can only lengthen it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rescuer {
    clock: Clock,
    contact: Contact,
    checks: Checks,
    /// The record as the latest step left it.
    record: Option<RescueRecord>,
    /// Since when the peer has been away after leaving cleanly.
    away_since: Option<Uptime>,
    /// The record's field of this name. It is kept here too, because no step changes that field while
    /// no device can be used.
    unclean_since: Option<Timestamp>,
    /// When the latest retry was made. Zero stands for one by an earlier process.
    retried_at: Uptime,
    stall: Stall,
    power_on: PeerPowerOn,
    spending: Option<Spending>,
}

/// Budget that was spent before its request left, so that a crash cannot lose it. It is given back
/// unless the request may take effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Spending {
    earlier_retries: u32,
    earlier_wakes: Vec<Timestamp>,
    /// The Event to publish if the request is sent.
    event: RescueEvent,
}

/// An unbroken run of readings of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ReadingSpan {
    first: Moment,
    latest: Uptime,
}

impl ReadingSpan {
    /// The run after one more reading, of those that are due every `interval`.
    fn extend(earlier: Option<Self>, now: Moment, interval: Duration) -> Self {
        let unbroken = earlier.filter(|it| now.uptime <= it.latest + interval + MAX_READING_GAP);
        Self {
            first: unbroken.map_or(now, |it| it.first),
            latest: now.uptime,
        }
    }
}

/// What the rules for a stalled fence and for a lone boot are given.
struct Step<'a> {
    record: &'a mut RescueRecord,
    contact: &'a mut Contact,
    cluster: &'a Cluster,
    snapshot: &'a RescueSnapshot,
    policy: &'a RescuePolicy,
    /// The reading that has just come was dropped, because it is of another system than the peer's.
    has_met_wrong_system: bool,
}

impl Step<'_> {
    fn ask_peer(&mut self, devices: Vec<usize>) -> RescuePlan {
        let action = self.contact.ask(devices, self.record, self.snapshot);
        RescuePlan::act(action, Verdict::NeedsBmc)
    }
}

impl Rescuer {
    /// Decides what to record and to do next.
    pub fn step(&mut self, snapshot: &RescueSnapshot, policy: &RescuePolicy) -> RescuePlan {
        let mut plan = match memory::recall(self.record.as_ref(), snapshot) {
            Ok(mut record) => {
                self.take_answer(&mut record, snapshot);
                let mut plan = self.decide(&mut record, snapshot, policy);
                self.record = Some(record.clone());
                let is_saved = matches!(&snapshot.record, Stored::Record(it) if **it == record);
                plan.record = (!is_saved).then_some(record);
                plan
            }
            Err(why) => {
                if snapshot.answer.is_some() {
                    // A request may have left, and its reply cannot be recorded.
                    self.spending = None;
                }
                self.forget_outage();
                RescuePlan::wait(Verdict::Fault(why))
            }
        };
        for (index, finding) in mem::take(&mut self.contact.findings) {
            let device = self.contact.devices[index].clone();
            plan.findings.push((device, finding));
        }
        plan
    }

    fn take_answer(&mut self, record: &mut RescueRecord, snapshot: &RescueSnapshot) {
        self.keep_or_refund(record, snapshot);
        self.clock.correct(record, snapshot);
        memory::remember_pause(record, &snapshot.api, snapshot.now.wall);
        self.contact.take_answer(record, snapshot);
        if let Ok(devices) = &snapshot.devices
            && *devices != self.contact.devices
        {
            self.contact = Contact::new(devices.clone());
            self.checks = Checks::default();
            self.forget_outage();
        }
    }

    /// Extends the claim on the login that the latest action began, which a slow BMC may outlast.
    /// Returns the record to save.
    pub fn renew_claim(&mut self, now: Timestamp) -> Option<RescueRecord> {
        let (record, login) = (self.record.as_mut()?, self.contact.login.as_ref()?);
        for stored in record.login.iter_mut().chain(&mut record.other_logins) {
            login.renew_claim(stored, now);
        }
        login.is_claimed().then(|| record.clone())
    }

    /// Keeps or gives back what the previous step spent. With no answer, its action was dropped.
    fn keep_or_refund(&mut self, record: &mut RescueRecord, snapshot: &RescueSnapshot) {
        let now = snapshot.now.uptime;
        let (is_spent, is_done) = match &snapshot.answer {
            Some(Answer::Sent(reply, _)) => {
                self.power_on.replied(reply, now);
                (reply.may_take_effect(), reply.may_take_effect())
            }
            Some(Answer::Retried(reply)) if reply.may_take_effect() => {
                self.retried_at = now;
                self.stall = Stall::default();
                (true, matches!(reply, Reply::Accepted))
            }
            _ => (false, false),
        };
        let Some(spending) = self.spending.take() else {
            return;
        };
        if !is_spent {
            record.fence_retries = spending.earlier_retries;
            record.wakes = spending.earlier_wakes;
        }
        if is_done {
            record.unreported.push(spending.event);
            keep_last(&mut record.unreported, MAX_UNREPORTED);
        }
    }

    fn decide(
        &mut self,
        record: &mut RescueRecord,
        snapshot: &RescueSnapshot,
        policy: &RescuePolicy,
    ) -> RescuePlan {
        let cluster = match &snapshot.cluster {
            Ok(cluster) => cluster,
            Err(why) => return RescuePlan::wait(Verdict::Fault(why.clone())),
        };
        memory::remember_peer(record, &mut self.away_since, cluster, snapshot);
        let earlier = self.unclean_since.or(record.unclean_since);
        self.unclean_since = memory::unclean_since(earlier, cluster, snapshot.now.wall);
        if let Err(why) = &snapshot.devices {
            self.checks = Checks::default();
            self.forget_outage();
            return RescuePlan::wait(Verdict::Fault(why.clone()));
        }
        record.unclean_since = self.unclean_since;
        let now = snapshot.now.uptime;
        self.checks.learn(record, &mut self.contact, cluster, now);
        let has_met_wrong_system = self.reject_wrong_system(record, snapshot);
        let situation = cluster.situation();
        let holds = hold::holds(record, cluster, snapshot, self.power_on.is_counted());
        if situation != Situation::LoneBoot || !holds.is_empty() {
            self.power_on = PeerPowerOn::default();
        }
        if situation != Situation::StalledFence || !holds.is_empty() {
            self.stall = Stall::default();
        }
        let (earlier_retries, earlier_wakes) = (record.fence_retries, record.wakes.clone());
        let mut step = Step {
            record,
            contact: &mut self.contact,
            cluster,
            snapshot,
            policy,
            has_met_wrong_system,
        };
        let is_outage = matches!(situation, Situation::StalledFence | Situation::LoneBoot);
        let mut plan = match &snapshot.answer {
            _ if !is_outage => RescuePlan::wait(Verdict::NothingToDo(holds)),
            _ if !holds.is_empty() => RescuePlan::wait(Verdict::Held(holds)),
            // A round sends one request at most.
            Some(Answer::Retried(_)) => return RescuePlan::wait(Verdict::Retrying),
            Some(Answer::Sent(..)) => return RescuePlan::wait(Verdict::PoweringOn),
            _ if situation == Situation::LoneBoot => self.power_on.decide(&mut step),
            _ => self.stall.decide(&mut step, self.retried_at),
        };
        if record.fence_retries != earlier_retries || record.wakes != earlier_wakes {
            self.spending = Some(Spending {
                earlier_retries,
                earlier_wakes,
                event: event(cluster, snapshot.now.wall),
            });
        }
        // The checks wait while an outage is being ended, since a silent BMC would hold that up.
        if matches!(plan.verdict, Verdict::NothingToDo(_) | Verdict::Held(_)) {
            plan.action = self.checks.ask(record, &mut self.contact, snapshot);
        }
        plan
    }

    /// Drops a reading of another system than the peer's, and says whether it did.
    fn reject_wrong_system(&mut self, record: &RescueRecord, snapshot: &RescueSnapshot) -> bool {
        let Some(reading) = &self.contact.reading else {
            return false;
        };
        let device = &self.contact.devices[reading.device];
        if device.is_own {
            self.contact.reading = None;
            return false;
        }
        let own_uuid = snapshot.own_uuid.as_deref();
        let Some(why) = systems::why_another(record, device, &reading.system.id, own_uuid) else {
            return false;
        };
        self.contact.reject(Finding::WrongSystem(why));
        true
    }

    /// Makes every wait start afresh, and the next power-on count against the budget.
    fn forget_outage(&mut self) {
        self.stall = Stall::default();
        self.power_on = PeerPowerOn::default();
    }
}

/// The Event for the request that ends this kind of outage.
fn event(cluster: &Cluster, at: Timestamp) -> RescueEvent {
    let Cluster { own, peer, .. } = cluster;
    let (reason, what) = if cluster.situation() == Situation::LoneBoot {
        let what = format!("{own}, alone and without quorum, began to power {peer} on");
        ("RescuePoweredOn", what)
    } else {
        let what = format!("{own} asked Pacemaker to try its failed fence of {peer} again");
        ("RescueFenceRetried", what)
    };
    RescueEvent {
        at,
        reason: reason.into(),
        message: format!("At {}, tnr rescue on {what}.", format_time(at)).into(),
        unknown: UnknownFields::new(),
    }
}
