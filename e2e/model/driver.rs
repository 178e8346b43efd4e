//! The three loops of `src/controller/driver`, cut at each point where a fault matters.

use tnr::api::ledger::{Cut, Stage};
use tnr::plan::lease::{self, LAPSE, OFF_WINDOW};
use tnr::plan::{self, Action, Drive, Evidence, Power, Purpose, Reading, Reply, books, cleanup};

use crate::assumptions::{LONG_AGO, Time};
use crate::host::NAMES;
use crate::observe::span;
use crate::pass::bmc_that_reads;
use crate::properties::Milestone;
use crate::world::{Seat, World};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Next {
    /// Renew the lease and do the chores.
    Wake,
    Read,
    /// The BMC has answered, or failed to, and the drive has not been told.
    Consider(Option<Power>),
    /// A further Off is ordered, and not in the ledger yet.
    RecordOff(Cut),
    SendOff(Cut),
    SendOn {
        decided_at: Time,
    },
    /// Take what has changed to the ledger.
    Sleep {
        changed: bool,
    },
}

impl Next {
    pub fn is_exposed(self) -> bool {
        !matches!(self, Self::Wake | Self::Read | Self::Sleep { .. })
    }
}

/// What the BMC does with a power request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Obeyed,
    Refused,
    Ignored,
    Late(Time),
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Driver {
    pub drive: Drive,
    pub next: Next,
    evidence: Evidence,
    looked_at: Time,
    tried_at: Option<Time>,
    /// When the write began that recorded the Off which is to be sent.
    recorded_at: Option<Time>,
    ordered_at: Option<Time>,
}

impl Driver {
    pub fn new(mut drive: Drive, written_at: Option<Time>) -> Box<Self> {
        Box::new(Self {
            next: drive.take_order().map_or(Next::Wake, Next::SendOff),
            drive,
            evidence: Evidence::default(),
            looked_at: LONG_AGO,
            tried_at: written_at,
            recorded_at: written_at,
            ordered_at: None,
        })
    }
}

impl World {
    pub fn next_of(&self, seat: Seat) -> Option<Next> {
        self.work(seat).driver.as_ref().map(|driver| driver.next)
    }

    /// One step. False once the driver has nothing more to do in this tick.
    pub fn drive(&mut self, seat: Seat) -> bool {
        self.drive_against(seat, Fate::Obeyed)
    }

    pub fn drive_against(&mut self, seat: Seat, fate: Fate) -> bool {
        if !self.is_awake(seat.replica) {
            return false;
        }
        let Some(mut driver) = self.work_mut(seat).driver.take() else {
            return false;
        };
        let Some(next) = self.step(seat, &mut driver, fate) else {
            return false;
        };
        driver.next = next;
        self.work_mut(seat).driver = Some(driver);
        next != Next::Wake
    }

    /// `None` ends the driver.
    fn step(&mut self, seat: Seat, driver: &mut Driver, fate: Fate) -> Option<Next> {
        Some(match driver.next {
            Next::Wake => {
                self.renew(driver)?;
                self.do_chores(seat.node, driver);
                Next::Read
            }
            Next::Read => Next::Consider(self.read_bmc(seat.node)),
            Next::Consider(power) => self.consider(seat, driver, power)?,
            Next::RecordOff(cut) => {
                let in_time = driver
                    .ordered_at
                    .take()
                    .is_some_and(|at| span(self.now - at) <= OFF_WINDOW);
                self.renew(driver)?;
                driver.recorded_at = (in_time && self.ledger_is_reachable()).then_some(self.now);
                Next::SendOff(cut)
            }
            Next::SendOff(cut) => {
                let reply = match driver.recorded_at.take() {
                    Some(at) if span(self.now - at) <= OFF_WINDOW => self.send_off(seat, cut, fate),
                    _ => {
                        self.reach(Milestone::OffWithheld);
                        Reply::NotSent(String::new())
                    }
                };
                driver.drive.off_replied(cut, reply, self.moment());
                Next::Read
            }
            Next::SendOn { decided_at } => {
                let reply = if span(self.now - decided_at) <= LAPSE {
                    self.judge_on(seat.node, driver.looked_at);
                    self.send_on(seat, fate)
                } else {
                    Reply::NotSent(String::new())
                };
                driver.drive.on_replied(reply, self.moment());
                Next::Read
            }
            Next::Sleep { changed } => {
                if changed {
                    self.renew(driver)?;
                    self.do_chores(seat.node, driver);
                }
                Next::Wake
            }
        })
    }

    fn consider(&mut self, seat: Seat, driver: &mut Driver, power: Option<Power>) -> Option<Next> {
        let reading = match power {
            Some(Power::On) => Reading::On,
            Some(Power::Off) => Reading::Off,
            None => Reading::Failed {
                why: String::new(),
                retry_after: None,
            },
        };
        let before = driver.drive.debt().stage;
        let action = driver.drive.next(&reading, &driver.evidence, self.moment());
        match (before, driver.drive.debt().stage) {
            (Stage::HandedOff, Stage::Watching) => self.reach(Milestone::PoweredOnByPacemaker),
            (Stage::HandedOff, Stage::PoweringOn) if self.site.hosts[seat.node].is_unclean() => {
                self.reach(Milestone::HandoffRanOut)
            }
            (Stage::HandedOff, Stage::PoweringOn) => self.reach(Milestone::HandoffEndedBySample),
            (Stage::Watching, Stage::HandedOff | Stage::PoweringOn) => {
                self.reach(Milestone::LateOffCaught)
            }
            _ => {}
        }
        Some(match action {
            Action::Wait(_) | Action::Settled => Next::Sleep {
                changed: action == Action::Settled
                    || !driver.drive.journal().is_empty()
                    || driver.drive.debt().stage != before,
            },
            Action::CutAgain(purpose) => {
                self.ask_guards(seat, &mut driver.drive, purpose);
                let order = driver.drive.take_order();
                driver.ordered_at = order.map(|_| self.now);
                order.map_or(Next::Read, Next::RecordOff)
            }
            Action::PowerOn if driver.tried_at.is_none_or(|at| span(self.now - at) > LAPSE) => {
                self.renew(driver)?;
                Next::Read
            }
            Action::PowerOn => {
                // The taint goes first. News that comes with it is too late for this decision.
                let looked_at = driver.looked_at;
                self.do_chores(seat.node, driver);
                driver.looked_at = looked_at;
                Next::SendOn {
                    decided_at: self.now,
                }
            }
        })
    }

    /// `None` once the debt is settled in the ledger, or is somebody else's.
    fn renew(&mut self, driver: &mut Driver) -> Option<()> {
        driver.tried_at = Some(self.now);
        if !self.ledger_is_reachable() {
            return Some(());
        }
        if !lease::renew(&mut self.ledger, &driver.drive, false) {
            self.reach(Milestone::ReplacedDriverStopped);
            return None;
        }
        for entry in driver.drive.journal_written(usize::MAX) {
            self.tell(format_args!("ledger, {}: {}", entry.node, entry.message));
        }
        (!driver.drive.is_finished()).then_some(())
    }

    /// On SIGTERM.
    pub fn hand_over(&mut self, seat: Seat) {
        if let Some(driver) = self.work_mut(seat).driver.take()
            && lease::renew(&mut self.ledger, &driver.drive, false)
        {
            lease::hand_over(&mut self.ledger, NAMES[seat.node]);
        }
    }

    fn do_chores(&mut self, node: usize, driver: &mut Driver) {
        if driver.drive.is_settled() || !self.site.api_is_up(self.now) {
            return;
        }
        driver.looked_at = self.now;
        let (facts, debt) = (self.facts(node), driver.drive.debt());
        driver.evidence = Evidence::new(debt, NAMES[node], Some(&facts), self.view().as_ref());
        if debt.holds_lock() && cleanup::may_taint(&facts, driver.drive.off_boot_id()) {
            self.taint(node);
        }
    }

    fn ask_guards(&mut self, seat: Seat, drive: &mut Drive, purpose: Purpose) {
        let now = self.moment();
        if !self.ledger_is_reachable() {
            return drive.asked(purpose, None, now);
        }
        let Some(remediation) = self.remediations[seat.node].filter(|found| {
            !found.deleting && found.uid.to_string() == drive.debt().remediation.uid
        }) else {
            return drive.remediation_is_gone(purpose, now);
        };
        let policy = &self.opening().policy;
        let mut snapshot = self.observe(seat.replica, seat.node, remediation);
        books::note(&mut snapshot, policy);
        snapshot.bmc = bmc_that_reads(Power::On);
        let answer = plan::permit_again(&snapshot, policy, purpose);
        if answer.is_ok() {
            self.tell(format_args!(
                "tnr-{} permits another Off: {purpose:?}",
                seat.replica
            ));
            self.judge_permit(seat.node);
        }
        match (purpose, &answer) {
            (Purpose::Escalate, Ok(_)) => self.reach(Milestone::Escalated),
            (Purpose::Escalate, Err(_)) => self.reach(Milestone::EscalationHeld),
            (Purpose::Refused(_), Ok(_)) => self.reach(Milestone::RepeatedAfterRefusal),
            (Purpose::Ignored, Ok(_)) => self.reach(Milestone::RepeatedAfterNoEffect),
            _ => {}
        }
        drive.asked(purpose, Some(answer), now);
    }

    fn send_off(&mut self, seat: Seat, cut: Cut, fate: Fate) -> Reply {
        self.tell(format_args!(
            "tnr-{} sends {cut:?} to {}",
            seat.replica, NAMES[seat.node]
        ));
        self.judge_off(seat, fate);
        let host = &mut self.site.hosts[seat.node];
        host.disturbed_at = self.now;
        match fate {
            _ if self.now < host.bmc_silent_until => return Reply::Unknown(String::new()),
            Fate::Refused => return refusal(),
            Fate::Ignored => {}
            Fate::Late(by) => host.late.push((self.now + by, cut)),
            Fate::Obeyed => self.site.land(seat.node, cut, self.now),
        }
        Reply::Accepted
    }

    fn send_on(&mut self, seat: Seat, fate: Fate) -> Reply {
        self.tell(format_args!(
            "tnr-{} sends On to {}",
            seat.replica, NAMES[seat.node]
        ));
        if !self.ledger_is_reachable() {
            self.reach(Milestone::PoweredOnWithoutApi);
        }
        let host = &mut self.site.hosts[seat.node];
        if self.now < host.bmc_silent_until {
            Reply::Unknown(String::new())
        } else if fate == Fate::Ignored || host.power_on(self.now) {
            Reply::Accepted
        } else {
            refusal()
        }
    }
}

fn refusal() -> Reply {
    Reply::Refused {
        why: String::new(),
        retry_after: None,
        for_good: false,
    }
}
