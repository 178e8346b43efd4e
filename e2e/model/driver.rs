//! Carries out the commands of an `AttemptMachine`, as the controller's driver does. Its three loops
//! take turns here, and stop at each point where a fault matters.

use std::time::Duration;

use tnr::api::{Cut, Stage};
use tnr::plan::{
    self, AttemptMachine, Command, Input, LedgerWrite, News, Power, Purpose, Recheck, Renewal,
    Reply, Transition, Uptime,
};

use crate::assumptions::{BOOT, LONG_AGO, Time};
use crate::host::NAMES;
use crate::observe::{reading, uptime};
use crate::properties::Milestone;
use crate::world::{WorkerId, World};

/// Where a driver stands.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Next {
    /// Ask the machine for its first command.
    Begin,
    Execute(Command),
    /// The BMC has answered, or failed to, and the machine has not been told.
    Answer(Option<Power>),
    /// The command waits for the next tick. First the other loops write any progress.
    Sleep(Command),
    /// A new tick. The other loops take their turn, and then the command runs.
    Wake(Command),
}

/// What the BMC does with a power request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestOutcome {
    Obeyed,
    Refused,
    Ignored,
    /// Ignored, and the BMC goes on reading `PoweringOff`.
    Stuck,
    Late(Time),
}

/// One replica's driver of one node.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Driver {
    pub attempt: AttemptMachine,
    pub next: Next,
    has_progressed: bool,
    /// When the site was last read in time for a decision. Only the checks use this and the rest.
    pub site_read_at: Time,
    pub hand_over_failed: bool,
    /// Its latest reading was not `Off`.
    pub is_blind: bool,
}

impl Driver {
    pub fn new(attempt: AttemptMachine) -> Self {
        Self {
            attempt,
            next: Next::Begin,
            has_progressed: false,
            site_read_at: LONG_AGO,
            hand_over_failed: false,
            is_blind: false,
        }
    }

    /// Whether a fault may strike before the next step.
    pub fn is_exposed(&self) -> bool {
        match &self.next {
            Next::Answer(_) | Next::Execute(Command::SendOff { .. } | Command::SendOn { .. }) => {
                true
            }
            Next::Execute(command @ Command::PrepareOff { by }) => {
                !self.attempt.is_ready_for(command, *by)
            }
            _ => false,
        }
    }

    fn is_interrupted(&self, now: Time) -> bool {
        let due = self.attempt.interrupt_at();
        due.is_some_and(|due| uptime(now) >= due)
    }
}

impl World {
    pub fn start_driver(&mut self, worker: WorkerId, driver: Driver) {
        self.work_mut(worker).driver = Some(Box::new(driver));
    }

    /// One step, in which a power request has this outcome. False once the driver has nothing more
    /// to do in this tick.
    pub fn drive(&mut self, worker: WorkerId, outcome: RequestOutcome) -> bool {
        if !self.is_awake(worker.replica) {
            return false;
        }
        let Some(mut driver) = self.work_mut(worker).driver.take() else {
            return false;
        };
        self.turn_to(worker.replica);
        driver.next = self.step(worker, &mut driver, outcome);
        if let Next::Execute(Command::Done | Command::Abandon) = driver.next {
            return false;
        }
        let goes_on = !matches!(driver.next, Next::Wake(_)) || driver.is_interrupted(self.now);
        self.work_mut(worker).driver = Some(driver);
        goes_on
    }

    fn step(&mut self, worker: WorkerId, driver: &mut Driver, outcome: RequestOutcome) -> Next {
        let input = match driver.next.clone() {
            _ if driver.is_interrupted(self.now) => Input::Continue,
            Next::Begin => {
                if driver.attempt.site_work().first_delay.is_zero() {
                    self.read_site(worker, driver);
                }
                Input::Continue
            }
            Next::Sleep(command) => {
                if driver.has_progressed {
                    self.run_other_loops(worker, driver);
                }
                return Next::Wake(command);
            }
            Next::Wake(command) => {
                self.run_other_loops(worker, driver);
                return Next::Execute(command);
            }
            Next::Execute(Command::ReadPower { .. }) => {
                return Next::Answer(self.read_bmc(worker.node));
            }
            Next::Execute(Command::LogOut) => return Next::Sleep(Command::LogOut),
            Next::Execute(command) => self.execute(worker, driver, command, outcome),
            Next::Answer(power) => {
                driver.is_blind = power != Some(Power::Off);
                let (reading, took) = (reading(power), Duration::ZERO);
                Input::Read { reading, took }
            }
        };
        let before = driver.attempt.clone();
        let has_just_read = matches!(input, Input::Read { .. });
        let command = driver.attempt.step(input, self.moment(worker.replica));
        self.forgive_unchecked_clock(worker, driver);
        driver.has_progressed |= driver.attempt.changes_since(&before).needs_renewal;
        self.record_stage_change(
            worker.node,
            before.record().stage,
            driver.attempt.record().stage,
        );
        match command {
            // The short wait after a request takes no time here, and any other takes a tick.
            Command::ReadPower { .. } if has_just_read => Next::Sleep(command),
            command => Next::Execute(command),
        }
    }

    fn execute(
        &mut self,
        worker: WorkerId,
        driver: &mut Driver,
        command: Command,
        outcome: RequestOutcome,
    ) -> Input {
        let now = uptime(self.now);
        let is_ready = |driver: &Driver| driver.attempt.is_ready_for(&command, now);
        match command.clone() {
            // What it finds comes with the reading that the guards are given.
            Command::LookForWork { purpose } => Input::LookedForWork {
                purpose,
                took: Duration::ZERO,
            },
            Command::AskGuards { purpose, .. } => {
                Input::Guards(self.ask_guards(worker, driver, purpose))
            }
            Command::PrepareOff { by } => {
                if !is_ready(driver) {
                    self.renew(worker, driver);
                }
                let is_prepared = now <= by && is_ready(driver);
                Input::OffPrepared(is_prepared.then_some(()).ok_or_else(String::new))
            }
            Command::SendOff { cut, send_by } => {
                Input::OffReply(cut, self.send_off(worker, cut, send_by, outcome))
            }
            Command::WithholdOff { cut, why } => {
                self.reach(Milestone::OffWithheld);
                Input::OffReply(cut, Reply::NotSent(why))
            }
            Command::RenewLease => {
                self.renew(worker, driver);
                Input::Continue
            }
            Command::SendOn { send_by, .. } => {
                // The taint goes first. News that comes with it is too late for this decision.
                if !is_ready(driver) {
                    self.sync_cluster(worker, &mut driver.attempt);
                }
                Input::OnReply(self.send_on(worker, driver, send_by, outcome))
            }
            Command::ReleaseLease => {
                driver.hand_over_failed = !self.ledger_is_reachable();
                self.renew(worker, driver);
                Input::LeaseReleaseTried
            }
            Command::Connect { .. } => unreachable!("a read takes no time here"),
            Command::ReadPower { .. } | Command::LogOut | Command::Done | Command::Abandon => {
                unreachable!("{command:?} has no input")
            }
        }
    }

    fn run_other_loops(&mut self, worker: WorkerId, driver: &mut Driver) {
        self.renew(worker, driver);
        self.read_site(worker, driver);
    }

    fn read_site(&mut self, worker: WorkerId, driver: &mut Driver) {
        if !driver.is_interrupted(self.now) && self.sync_cluster(worker, &mut driver.attempt) {
            driver.site_read_at = self.now;
        }
    }

    /// One turn of the lease loop.
    fn renew(&mut self, worker: WorkerId, driver: &mut Driver) {
        driver.has_progressed = false;
        let now = self.moment(worker.replica);
        let began = now.uptime;
        let written = &driver.attempt.clone();
        let mut ledger = self.own.ledger.clone();
        let uid = self.own.ledger_uid();
        let renewal = if self.ledger_is_reachable() {
            written.renew(&mut ledger, uid.as_deref())
        } else {
            Renewal::Failed
        };
        match renewal {
            Renewal::WrittenBack => {
                driver.attempt.tell(News::MissingFromLedger(began), now);
                self.reach(if uid.as_deref() == written.ledger_uid() {
                    Milestone::WrittenBackToRestoredLedger
                } else {
                    Milestone::WrittenBackToNewLedger
                });
            }
            Renewal::Ended => {
                self.reach(Milestone::ReplacedDriverStopped);
                self.restart_left_off_timers();
            }
            Renewal::Written | Renewal::Failed => {}
        }
        self.own.write_ledger(ledger);
        let ledger_uid = self.own.ledger_uid();
        let news = News::RenewalEnded(written, renewal, LedgerWrite { began, ledger_uid });
        driver.attempt.tell(news, now);
        for entry in driver.attempt.changes_since(written).recorded {
            self.log(format_args!("ledger, {}: {}", entry.node, entry.message));
        }
    }

    /// One turn of the loop that reads the site. False if it read nothing. A remote site's kubeconfig
    /// comes from the API server that has the ledger.
    fn sync_cluster(&mut self, worker: WorkerId, attempt: &mut AttemptMachine) -> bool {
        if attempt.is_settled() || !self.site.api_is_up(self.now) || !self.ledger_is_reachable() {
            return false;
        }
        let now = self.moment(worker.replica);
        let (facts, view) = (self.node_facts(worker.node), self.view());
        let (node, view) = (Some(&facts), view.as_ref());
        attempt.tell(News::SiteRead { node, view }, now);
        if attempt.should_taint(&facts, now.uptime) {
            self.taint(worker.node);
            attempt.tell(News::TaintAdded, now);
        }
        true
    }

    fn ask_guards(&mut self, worker: WorkerId, driver: &Driver, purpose: Purpose) -> Recheck {
        if !self.ledger_is_reachable() {
            return Recheck::Unknown;
        }
        let uid = &driver.attempt.record().remediation.uid;
        let mut all = self.own.remediations.iter();
        let Some(remediation) = all.find(|it| it.uid.to_string() == *uid).cloned() else {
            return Recheck::Withdrawn;
        };
        let mut snapshot = self.observe(worker.replica, &remediation);
        let stuck = self.site.hosts[worker.node].stuck;
        let power = stuck.map_or(Power::On, Power::Passing);
        snapshot.bmc = Some(self.bmc_observation(worker.node, Some(power)));
        let answer = plan::recheck(&snapshot, &self.scenario().policy, uid, purpose);
        if let Recheck::Permitted(_) = answer {
            self.log(format_args!(
                "tnr-{} permits another Off: {purpose:?}",
                worker.replica
            ));
            self.check_permit(&remediation);
        }
        match (purpose, &answer) {
            (Purpose::Escalate, Recheck::Permitted(_)) if stuck.is_some() => {
                self.reach(Milestone::EscalatedWhileStuck)
            }
            (Purpose::Escalate, Recheck::Permitted(_)) => self.reach(Milestone::Escalated),
            (Purpose::Escalate, Recheck::Held(_)) => self.reach(Milestone::EscalationHeld),
            (Purpose::Refused(_), Recheck::Permitted(_)) => {
                self.reach(Milestone::RepeatedAfterRefusal)
            }
            (Purpose::Ignored, Recheck::Permitted(_)) => {
                self.reach(Milestone::RepeatedAfterNoEffect)
            }
            _ => {}
        }
        answer
    }

    fn send_off(
        &mut self,
        worker: WorkerId,
        cut: Cut,
        send_by: Uptime,
        outcome: RequestOutcome,
    ) -> Reply {
        if uptime(self.now) > send_by {
            self.reach(Milestone::OffTooLate);
            return Reply::NotSent(String::new());
        }
        self.log(format_args!(
            "tnr-{} sends {cut:?} to {}",
            worker.replica, NAMES[worker.node]
        ));
        self.check_off(worker, outcome);
        let host = &mut self.site.hosts[worker.node];
        host.disturbed_at = self.now;
        match outcome {
            _ if self.now < host.bmc_silent_until => return Reply::Unknown(String::new()),
            RequestOutcome::Refused => return refusal(),
            RequestOutcome::Ignored => {}
            RequestOutcome::Stuck => {
                host.stuck = (!host.is_off()).then_some(Transition::PoweringOff)
            }
            RequestOutcome::Late(by) => host.late.push((self.now + by, cut)),
            RequestOutcome::Obeyed => self.site.land(worker.node, cut, self.now),
        }
        Reply::Accepted
    }

    fn send_on(
        &mut self,
        worker: WorkerId,
        driver: &Driver,
        send_by: Uptime,
        outcome: RequestOutcome,
    ) -> Reply {
        if uptime(self.now) > send_by {
            return Reply::NotSent(String::new());
        }
        self.log(format_args!(
            "tnr-{} sends On to {}",
            worker.replica, NAMES[worker.node]
        ));
        self.check_on(worker.node, driver);
        if driver.is_blind && self.site.hosts[worker.node].is_blind_while_off {
            self.reach(Milestone::PoweredOnBlindly);
        } else if driver.hand_over_failed {
            self.reach(Milestone::PoweredOnBeforeExit);
        } else if !self.ledger_is_reachable() {
            self.reach(Milestone::PoweredOnWithoutApi);
        }
        // After a late Off the On does not wait for the ledger. Should the driver die before its
        // next write, nobody can know that the host has begun to boot again.
        let is_recorded = self.own.owed(worker.node).is_some_and(|it| it.holds_lock());
        let host = &mut self.site.hosts[worker.node];
        let was_off = host.is_off();
        if self.now < host.bmc_silent_until {
            Reply::Unknown(String::new())
        } else if outcome == RequestOutcome::Ignored || host.power_on(self.now) {
            if is_recorded && was_off && !host.is_off() {
                self.histories[worker.node].boot_allowed_until = self.now + BOOT;
                self.histories[worker.node].powered_on_by = self.own.number;
            }
            Reply::Accepted
        } else {
            refusal()
        }
    }

    fn record_stage_change(&mut self, node: usize, from: Stage, to: Stage) {
        let milestone = match (from, to) {
            (Stage::HandedOff, Stage::Watching) => Milestone::PoweredOnByPacemaker,
            (Stage::HandedOff, Stage::PoweringOn) if self.site.hosts[node].is_unclean() => {
                Milestone::HandoffRanOut
            }
            (Stage::HandedOff, Stage::PoweringOn) => Milestone::HandoffEndedBySample,
            (Stage::Watching, Stage::HandedOff | Stage::PoweringOn) => Milestone::LateOffCaught,
            _ => return,
        };
        self.reach(milestone);
    }
}

fn refusal() -> Reply {
    Reply::Refused {
        why: String::new(),
        retry_after: None,
        for_good: false,
    }
}
