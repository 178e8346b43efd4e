//! One host with `tnr rescue`, and the truth against which its actions are judged.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use tnr::api::ledger::LoginMethod;
use tnr::api::rescue::RescueRecord;
use tnr::plan::login::LoginResult;
use tnr::plan::rescue::{
    Action, ApiAnswer, BmcAnswer, Cluster, CredentialsId, PeerState, RescuePolicy, RescueSnapshot,
    Rescuer,
};
use tnr::plan::{Moment, PowerReading};

/// Times are in minutes, and a round takes one.
const AFTER: i64 = 2;
const DAY: i64 = 24 * 60;
/// Enough for the budget and the retries to run out, and for one too many of either.
const STEPS_TO_END: usize = 70;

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
}

impl Outage {
    pub const ALL: [Self; 7] = [
        Self::PowerLoss,
        Self::CleanShutdown,
        Self::PeerRetired,
        Self::FirstBoot,
        Self::PeerKeepsDying,
        Self::BusyBmc,
        Self::FenceAlwaysFails,
    ];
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
    RecordIsDamaged,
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
        RecordIsDamaged,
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
    On,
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
            is_waking: false,
            was_read_on: false,
            wakes: Vec::new(),
            retries: Vec::new(),
            broken: BTreeSet::new(),
        };
        if outage != Outage::FirstBoot {
            world.run_for(1);
        }
        if matches!(outage, Outage::BusyBmc | Outage::FenceAlwaysFails) {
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
            Outage::PowerLoss | Outage::CleanShutdown | Outage::BusyBmc => world.holds.is_empty(),
            _ => false,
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
        self.is_pause_unread &= snapshot.record.is_err();
        if let Some(BmcAnswer::Read { reading, .. }) = &snapshot.bmc {
            self.was_read_on = *reading == PowerReading::On;
        }
        if let Some(record) = plan.record {
            self.require("NoActionUnderHold", snapshot.record.is_ok());
            self.disk = record;
        }
        let was_off = self.off_since.is_some();
        // No wildcard: a new kind of action must be judged against promise 7 here.
        let asked = match plan.action {
            Action::Wait => None,
            Action::PingBmc => Some(Asked::Ping),
            Action::ReadBmc(_) => Some(Asked::Read),
            Action::RetryFence { .. } => {
                self.retry_fence(&snapshot);
                None
            }
            Action::PowerOn { .. } => {
                self.power_on();
                Some(Asked::On)
            }
        };
        self.asked = asked.map(|asked| (asked, was_off));
        if asked.is_none() {
            self.pass_a_minute();
        }
    }

    fn retry_fence(&mut self, snapshot: &RescueSnapshot) {
        // Pacemaker cuts only a peer that it wants fenced, so only then is a retry not a new cut.
        let is_stalled = self.peer == PeerState::Unclean && self.now >= self.fencing_until;
        self.require("RescueNeverCuts", self.has_quorum && is_stalled);
        self.require("NoActionUnderHold", self.holds.is_empty());
        let has_answered = matches!(
            &snapshot.bmc,
            Some(BmcAnswer::Read {
                login: LoginResult::Accepted(_),
                ..
            })
        );
        let count = self.retries.len();
        let is_spaced = |last: &i64| self.now - last >= 1 << (count - 1);
        let is_due = count < 5 && self.retries.last().is_none_or(is_spaced);
        self.require("NoFenceLoop", has_answered && is_due);
        self.retries.push(self.now);
        if self.outage != Outage::FenceAlwaysFails && self.now >= self.busy_until {
            self.peer = PeerState::Offline;
        }
    }

    fn power_on(&mut self) {
        self.require("RescueNeverCuts", !self.has_quorum);
        let is_wanted_off = matches!(self.outage, Outage::PeerRetired | Outage::FirstBoot);
        self.require("NoActionUnderHold", self.holds.is_empty() && !is_wanted_off);
        let has_waited = self.off_since.is_none_or(|it| self.now - it >= AFTER);
        self.require("WakeOnlyAfterOff", has_waited);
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
        let second = 1_800_000_000 + 60 * (self.now + self.clock_error);
        let record = match hold(Fault::RecordIsDamaged) {
            Some(why) => Err(why),
            None => Ok(self.disk.clone()),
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
                has_last_fence_failed: self.has_quorum && self.peer == PeerState::Unclean,
                fenced_at: None,
                is_stopping: hold(Fault::PacemakerStops).is_some(),
                maintenance: hold(Fault::Maintenance),
                standby: hold(Fault::Standby),
            }),
            record,
            credentials: Ok(CredentialsId {
                source: "device".into(),
                changes: 0,
            }),
            hold_file: hold(Fault::HoldFile),
            stopping: hold(Fault::SystemdStops),
            api: match self.is_pause_unread {
                true => ApiAnswer::Paused("it".into()),
                false => ApiAnswer::Unknown,
            },
            bmc: self.asked.map(|(asked, off)| self.answer(asked, off)),
        }
    }

    fn answer(&self, asked: Asked, was_off: bool) -> BmcAnswer {
        let mut login = LoginResult::Accepted(LoginMethod::Basic);
        let mut reading = match was_off {
            true => PowerReading::Off,
            false => PowerReading::On,
        };
        if self.now < self.busy_until {
            reading = PowerReading::failed("busy".into());
            login = LoginResult::Failed {
                why: "busy".into(),
                accepted: None,
            };
        }
        match asked {
            Asked::Ping => BmcAnswer::Pinged(Ok(())),
            Asked::On => BmcAnswer::Sent(login),
            Asked::Read => BmcAnswer::Read {
                reading,
                login,
                offers_force_on: true,
            },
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

fn minutes(count: i64) -> Duration {
    Duration::from_mins(count.unsigned_abs())
}
