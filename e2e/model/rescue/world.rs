//! One host with `tnr rescue`, and the truth against which its actions are judged.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use tnr::api::{LoginMethod, RescueRecord, SystemId};
use tnr::plan::ledger::login::LoginResult;
use tnr::plan::rescue::{
    Action, Answer, ApiAnswer, Cluster, Device, FenceTimes, PeerState, RescuePolicy,
    RescueSnapshot, Rescuer, Stored,
};
use tnr::plan::{BmcReading, Moment, Power, Reply, SystemReading};

/// Times are in minutes, and a round takes one.
const AFTER: i64 = 2;
const DAY: i64 = 24 * 60;
/// Enough for the budget and the retries to run out, and for one too many of either.
const STEPS_TO_END: usize = 80;

/// How a history begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outage {
    PowerLoss,
    /// The peer shuts down, and this host two minutes later.
    CleanShutdown,
    /// The peer shuts down, and this host a quarter of an hour later.
    PeerRetired,
    /// This host boots for the first time.
    FirstBoot,
    /// After a power loss, the peer goes off again each time before it joins.
    PeerKeepsDying,
    /// The peer crashes, and its BMC is busy until Pacemaker has given up.
    BusyBmc,
    FenceAlwaysFails,
    /// A power loss, where the peer's fence device has always led to a third machine, which is off.
    WrongDevice,
    /// A power loss, after which the peer's fence device leads to a third machine.
    DeviceChanged,
    /// After a power loss the BMC refuses every `On` for a while, and this host reboots after each.
    OnIsRefused,
    /// The peer crashes, and `crm_attribute` fails for a while.
    WriteFails,
    /// The peer crashes, and somebody clears the fence history.
    HistoryCleared,
}

impl Outage {
    pub const ALL: [Self; 12] = [
        Self::PowerLoss,
        Self::CleanShutdown,
        Self::PeerRetired,
        Self::FirstBoot,
        Self::PeerKeepsDying,
        Self::BusyBmc,
        Self::FenceAlwaysFails,
        Self::WrongDevice,
        Self::DeviceChanged,
        Self::OnIsRefused,
        Self::WriteFails,
        Self::HistoryCleared,
    ];

    fn is_stalled_fence(self) -> bool {
        use Outage::*;
        matches!(
            self,
            BusyBmc | FenceAlwaysFails | WriteFails | HistoryCleared
        )
    }
}

/// What can happen at any point. All from `Standby` on last for good, and must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    ServiceCrashes,
    /// The host reboots, with a clock that is ten years behind until `ClockIsSet`.
    RebootsWithOldClock,
    ClockIsSet,
    ClockJumpsAhead,
    ClockJumpsBack,
    BmcIsBusy,
    OnIsIgnored,
    FenceIsPending,
    PeerIsPoweredOn,
    Standby,
    Maintenance,
    HoldFile,
    SystemdStops,
    PacemakerStops,
    /// The API answers once, with a pause.
    Pause,
    RecordIsUnreadable,
}

pub const FAULTS: [Fault; 16] = {
    use Fault::*;
    [
        ServiceCrashes,
        RebootsWithOldClock,
        ClockIsSet,
        ClockJumpsAhead,
        ClockJumpsBack,
        BmcIsBusy,
        OnIsIgnored,
        FenceIsPending,
        PeerIsPoweredOn,
        Standby,
        Maintenance,
        HoldFile,
        SystemdStops,
        PacemakerStops,
        Pause,
        RecordIsUnreadable,
    ]
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    pub outage: Outage,
    now: i64,
    clock_error: i64,
    started_at: i64,
    rescuer: Rescuer,
    disk: RescueRecord,
    /// The action whose answer the next step gets, and whether the peer was off at it.
    asked: Option<(Asked, bool)>,
    holds: BTreeSet<Fault>,
    is_pause_unread: bool,
    has_quorum: bool,
    peer: PeerState,
    /// Since when the peer is off, or `None` while it is on.
    off_since: Option<i64>,
    busy_until: i64,
    fencing_until: i64,
    ignored_ons: u8,
    /// How many more requests fail in `OnIsRefused` and `WriteFails`.
    refusals: u8,
    /// An `On` has left, and the peer has not been on since.
    is_waking: bool,
    /// A dying peer waits for this: nothing can know of power that came and went between readings.
    was_read_on: bool,
    pub wakes: Vec<i64>,
    pub retries: Vec<i64>,
    pub broken: BTreeSet<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Asked {
    Ping,
    Read,
    On { is_accepted: bool },
    Retry { is_accepted: bool },
}

impl World {
    pub fn new(outage: Outage) -> Self {
        let mut world = Self {
            outage,
            now: 0,
            clock_error: 0,
            started_at: 0,
            rescuer: Rescuer::default(),
            disk: RescueRecord::default(),
            asked: None,
            holds: BTreeSet::new(),
            is_pause_unread: false,
            has_quorum: true,
            peer: PeerState::Online,
            off_since: None,
            busy_until: 0,
            fencing_until: 0,
            ignored_ons: 0,
            refusals: match outage {
                Outage::OnIsRefused => 3,
                Outage::WriteFails => 5,
                _ => 0,
            },
            is_waking: false,
            was_read_on: false,
            wakes: Vec::new(),
            retries: Vec::new(),
            broken: BTreeSet::new(),
        };
        if outage != Outage::FirstBoot {
            world.run_for(1);
        }
        if outage.is_stalled_fence() {
            world.peer = PeerState::Unclean;
            world.busy_until = world.now + 2;
            return world;
        }
        world.off_since = Some(world.now);
        world.peer = PeerState::Offline;
        match outage {
            Outage::CleanShutdown => world.run_for(2),
            Outage::PeerRetired => world.run_for(15),
            _ => {}
        }
        world.reboot();
        world
    }

    pub fn suffer(&mut self, fault: Fault) {
        match fault {
            Fault::ServiceCrashes => self.restart(),
            Fault::RebootsWithOldClock => {
                self.reboot();
                self.clock_error = -3650 * DAY;
            }
            Fault::ClockIsSet => self.set_clock(0),
            Fault::ClockJumpsAhead => self.set_clock(self.clock_error + 2 * DAY),
            Fault::ClockJumpsBack => self.clock_error -= 2 * DAY,
            Fault::BmcIsBusy => self.busy_until = self.now + 3,
            Fault::OnIsIgnored => self.ignored_ons = 4,
            Fault::FenceIsPending if self.has_quorum => self.fencing_until = self.now + 3,
            Fault::FenceIsPending => {}
            Fault::PeerIsPoweredOn => self.off_since = None,
            hold => {
                self.is_pause_unread |= hold == Fault::Pause;
                self.holds.insert(hold);
            }
        }
    }

    /// The world after a long time without further faults.
    pub fn ending(&self) -> Self {
        let mut world = self.clone();
        for _ in 0..STEPS_TO_END {
            if world.peer == PeerState::Online {
                return world;
            }
            world.step();
        }
        let can_recover = match world.outage {
            Outage::PeerRetired | Outage::FirstBoot | Outage::PeerKeepsDying => false,
            Outage::FenceAlwaysFails | Outage::WrongDevice | Outage::DeviceChanged => false,
            _ => world.holds.is_empty(),
        };
        world.require("SiteComesBack", !can_recover);
        world
    }

    /// One step of the planner, with its action. A minute passes if that ends the round.
    pub fn step(&mut self) {
        let policy = RescuePolicy {
            after: minutes(AFTER),
            interval: minutes(1),
        };
        let snapshot = self.snapshot();
        let plan = self.rescuer.step(&snapshot, &policy);
        let has_record = matches!(snapshot.record, Stored::Record(_));
        self.is_pause_unread &= !has_record;
        if let Some(Answer::Read(reading, _)) = &snapshot.answer {
            self.was_read_on = reading.power() == Some(Power::On);
        }
        if let Some(record) = plan.record {
            self.require("NoActionUnderHold", has_record);
            self.disk = record;
        }
        let was_off = self.off_since.is_some() || self.leads_elsewhere();
        // No wildcard: a new kind of action must be judged against promise 7 here.
        let asked = match plan.action {
            Action::Wait => None,
            Action::PingBmc(_) => Some(Asked::Ping),
            Action::ReadBmc(..) => Some(Asked::Read),
            Action::RetryFence { .. } => Some(Asked::Retry {
                is_accepted: self.retry_fence(),
            }),
            Action::PowerOn { .. } => Some(Asked::On {
                is_accepted: self.power_on(),
            }),
        };
        let was_refused = matches!(self.asked, Some((Asked::On { is_accepted: false }, _)));
        self.asked = asked.map(|asked| (asked, was_off));
        if asked.is_none() {
            self.pass_a_minute();
            if was_refused {
                self.reboot();
            }
        }
    }

    /// Whether the peer's fence device leads to a third machine.
    fn leads_elsewhere(&self) -> bool {
        self.outage == Outage::WrongDevice || (self.outage == Outage::DeviceChanged && self.now > 0)
    }

    /// Returns whether Pacemaker took the write.
    fn retry_fence(&mut self) -> bool {
        // Pacemaker cuts only a peer that it wants fenced, so only then is a retry not a new cut.
        let is_stalled = self.peer == PeerState::Unclean && self.now >= self.fencing_until;
        self.require("RescueNeverCuts", self.has_quorum && is_stalled);
        self.require("NoActionUnderHold", self.holds.is_empty());
        self.require("OnlyThePeerIsSwitched", !self.leads_elsewhere());
        if self.refusals > 0 {
            self.refusals -= 1;
            return false;
        }
        let count = self.retries.len();
        let is_spaced = |last: &i64| self.now - last >= 1 << (count - 1);
        let is_due = count < 5 && self.retries.last().is_none_or(is_spaced);
        self.require("NoFenceLoop", self.was_read_on && is_due);
        self.was_read_on = false;
        self.retries.push(self.now);
        if self.outage != Outage::FenceAlwaysFails && self.now >= self.busy_until {
            self.peer = PeerState::Offline;
        }
        true
    }

    /// Returns whether the BMC accepted the request.
    fn power_on(&mut self) -> bool {
        self.require("RescueNeverCuts", !self.has_quorum);
        let is_wanted_off = matches!(self.outage, Outage::PeerRetired | Outage::FirstBoot);
        self.require("NoActionUnderHold", self.holds.is_empty() && !is_wanted_off);
        self.require("OnlyThePeerIsSwitched", !self.leads_elsewhere());
        let has_waited = self.off_since.is_none_or(|it| self.now - it >= AFTER);
        self.require("WakeOnlyAfterOff", has_waited);
        if self.refusals > 0 {
            self.refusals -= 1;
            return false;
        }
        if !self.is_waking {
            self.is_waking = true;
            self.wakes.push(self.now);
            let is_recorded = self.disk.wakes.len() >= self.wakes.len();
            self.require("WakesWithinBudget", self.wakes.len() <= 3 && is_recorded);
        }
        if self.ignored_ons > 0 {
            self.ignored_ons -= 1;
        } else if self.now >= self.busy_until {
            self.off_since = None;
        }
        true
    }

    fn pass_a_minute(&mut self) {
        self.now += 1;
        if self.off_since.is_some() || (self.has_quorum && self.peer == PeerState::Unclean) {
            return;
        }
        if self.outage != Outage::PeerKeepsDying || self.has_quorum {
            self.peer = PeerState::Online;
            self.has_quorum = true;
        } else if self.was_read_on {
            self.was_read_on = false;
            self.off_since = Some(self.now);
            self.is_waking = false;
        }
    }

    fn snapshot(&self) -> RescueSnapshot {
        let hold = |fault| self.holds.contains(&fault).then(|| "it".to_owned());
        // Half a minute in, when it is the turn of the host that goes first in a split.
        let second = 1_800_000_030 + 60 * (self.now + self.clock_error);
        let record = match hold(Fault::RecordIsUnreadable) {
            Some(why) => Stored::Unusable(why),
            None => Stored::Record(self.disk.clone().into()),
        };
        RescueSnapshot {
            now: Moment {
                wall: Timestamp::from_second(second).unwrap(),
                uptime: minutes(self.now - self.started_at),
            },
            cluster: Ok(Cluster {
                own: "a".into(),
                peer: "b".into(),
                has_dc: true,
                has_quorum: self.has_quorum,
                peer_state: self.peer,
                is_fence_pending: self.now < self.fencing_until,
                has_last_fence_failed: self.has_quorum
                    && self.peer == PeerState::Unclean
                    && self.outage != Outage::HistoryCleared,
                fenced_at: None,
                is_stopping: hold(Fault::PacemakerStops).is_some(),
                maintenance: hold(Fault::Maintenance).map(Into::into),
                standby: hold(Fault::Standby).map(Into::into),
                wrong_switch: None,
                own_fence: FenceTimes::default(),
                peer_fence: FenceTimes::default(),
            }),
            record,
            devices: Ok(vec![peer_device()]),
            own_uuid: None,
            hold_file: hold(Fault::HoldFile),
            stopping: hold(Fault::SystemdStops),
            api: match self.is_pause_unread {
                true => ApiAnswer::Paused("it".into(), None),
                false => ApiAnswer::Unknown,
            },
            answer: self.asked.map(|(asked, off)| self.answer(asked, off)),
        }
    }

    fn answer(&self, asked: Asked, was_off: bool) -> Answer {
        let mut login = LoginResult::Accepted(LoginMethod::Basic);
        let url = match self.leads_elsewhere() {
            true => "a third machine",
            false => "the peer",
        };
        let mut reading = reading_of(url, if was_off { Power::Off } else { Power::On });
        if self.now < self.busy_until {
            reading = BmcReading::unavailable("busy");
            login = LoginResult::Failed(None);
        }
        let reply = |is_accepted| match is_accepted {
            true => Reply::Accepted,
            false => Reply::NotSent("it failed".into()),
        };
        match asked {
            Asked::Ping => Answer::Pinged(Ok(())),
            Asked::On { is_accepted } => Answer::Sent(reply(is_accepted), Some(login)),
            Asked::Retry { is_accepted } => Answer::Retried(reply(is_accepted)),
            Asked::Read => Answer::Read(reading, login),
        }
    }

    /// Sets the clock between two steps of one process. The model assumes that of a jump forward:
    /// one that no process sees cannot be told from time that has passed.
    fn set_clock(&mut self, error: i64) {
        self.step();
        self.clock_error = error;
        self.step();
    }

    fn run_for(&mut self, minutes: i64) {
        let end = self.now + minutes;
        while self.now < end {
            self.step();
        }
    }

    fn restart(&mut self) {
        self.rescuer = Rescuer::default();
        self.started_at = self.now;
        self.asked = None;
    }

    /// Pacemaker forgets everything but its configuration, and waits for the peer.
    fn reboot(&mut self) {
        self.restart();
        self.has_quorum = false;
        self.peer = PeerState::Unclean;
        self.fencing_until = 0;
    }

    fn require(&mut self, property: &'static str, is_kept: bool) {
        if !is_kept {
            self.broken.insert(property);
        }
    }
}

pub fn peer_device() -> Device {
    Device {
        name: "device".into(),
        address: "address".into(),
        login_key: "account".into(),
        is_own: false,
    }
}

pub fn reading_of(url: &str, power: Power) -> BmcReading {
    let (url, uuid) = (url.into(), None);
    BmcReading::from(SystemReading {
        id: SystemId { url, uuid },
        offers_force_on: true,
        ..SystemReading::new(power)
    })
}

fn minutes(count: i64) -> Duration {
    Duration::from_mins(count.unsigned_abs())
}
