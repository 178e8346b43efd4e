//! One attempt, from its record in the ledger until the power-on that it owes is settled.
//!
//! ```text
//! start.rs   off.rs, going_down.rs     powering_on.rs
//! record ──> GoingDown ──reads Off──> [HandedOff] ──> PoweringOn ──reads On──> Watching
//!                └────────────────────── never goes off ─────────────────────────┘
//! ```
//!
//! - `blind.rs` sends `On` at any stage once the BMC has long given no power state.
//! - An attempt **ends** when it reaches `Watching`, which frees the lock. An Off that lands late
//!   takes it back to `HandedOff` or `PoweringOn`.
//! - It is **settled** once no Off can land any more, so that nothing is owed.
//! - It is **finished** once its BareMetalHost is unpaused too, and then leaves the ledger.
//!
//! A driver passes an [`Input`] to [`AttemptMachine::step`], carries out the [`Command`] that it
//! gets, and passes the result in again. Beside that it renews the lease (`renewal.rs`) and reads the
//! site (`cluster_sync.rs`), and tells the machine what came of those. All deadlines run on the
//! driver's monotonic clock. A successor starts them afresh, which can only make it wait longer.

mod blind;
mod cluster_sync;
mod command;
mod exit;
mod going_down;
mod login;
mod off;
mod powering_on;
mod reading;
mod renewal;
mod start;
mod takeover;
mod write_back;

use std::time::Duration;

use jiff::Timestamp;

use self::cluster_sync::{Evidence, TaintProgress};
pub use self::command::{Command, Input};
use self::exit::Stopping;
use self::login::LoginState;
use self::off::{LastOff, OrderedOff};
use self::powering_on::Ons;
use self::renewal::LeaseState;
pub use self::renewal::Renewal;
pub use self::start::Start;
pub(crate) use self::start::start_attempt;
pub use self::takeover::LeaseTimer;
pub use self::write_back::Standing;
use super::facts::{Moment, Transition, Uptime};
use super::guards::Purpose;
use super::ledger::future_times;
use crate::api::ledger::{AttemptRecord, HistoryEntry, Stage};

/// The time between reads just after a request, while the power is changing.
const FAST_POLL: Duration = Duration::from_millis(200);
const FAST_POLL_DURATION: Duration = Duration::from_secs(10);
const NORMAL_POLL: Duration = Duration::from_secs(1);
const SLOW_POLL: Duration = Duration::from_secs(5);

/// The state of one attempt, as the replica that drives it knows it.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct AttemptMachine {
    node: String,
    /// The part that is stored, and that a successor resumes from.
    record: AttemptRecord,
    ending: Option<Ending>,
    /// Nothing is owed: the host is on and no Off can land, or it has been written off.
    settled: bool,
    /// The question that the guards are being asked, and when its answer is too late.
    asking: Option<(Purpose, Uptime)>,
    /// An Off that is permitted and has not been sent. A successor never has one.
    ordered: Option<OrderedOff>,
    last_off: LastOff,
    /// The host has read `Off`, so the workloads of the recorded boot may be released.
    read_off: bool,
    /// It is known that a later boot has gone off too.
    is_new_boot_off: bool,
    last_request: Option<Timestamp>,
    /// The node's last power request before this attempt, which stays so if nothing is sent.
    earlier_request: Option<Timestamp>,
    /// History that has not reached the ledger yet.
    journal: Vec<HistoryEntry>,
    timers: Timers,
    /// An Off may have reached the BMC, if only to be refused.
    was_bmc_asked: bool,
    ons: Ons,
    /// The passing state that the host has been reading, and since when.
    transition: Option<(Transition, Uptime)>,
    /// Since when no read has given a power state.
    blind_since: Option<Uptime>,
    /// How long the latest read of the BMC took.
    latency: Duration,
    failed_reads: u32,
    evidence: Evidence,
    taint: TaintProgress,
    lease: LeaseState,
    login: LoginState,
    stopping: Option<Stopping>,
}

/// When and how an attempt freed the lock.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ending {
    pub at: Timestamp,
    pub failure: Option<String>,
    spent: Spent,
}

/// What an attempt counts against. Its record spends everything, and its end may give some back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Spent {
    AttemptAndCut,
    /// The BMC refused every Off, so none can have landed.
    Attempt,
    /// No Off left.
    Nothing,
}

/// The moments from which the attempt's timeouts count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Timers {
    /// The latest graceful shutdown.
    shutdown: Uptime,
    /// The latest Off of either kind.
    cut: Uptime,
    stage: Uptime,
    /// Since when no read has shown the host on or coming on.
    off: Uptime,
    /// The latest reading that counted as `On` or `Off`.
    last_read: Uptime,
    fast_poll_until: Uptime,
    /// No request before this.
    next_request: Uptime,
}

impl AttemptMachine {
    /// A machine that knows only the record, which is in the ledger with this UID if that is known.
    pub fn from_record(
        node: &str,
        record: AttemptRecord,
        ledger_uid: Option<String>,
        now: Moment,
    ) -> Self {
        let at = now.uptime;
        Self {
            node: node.into(),
            record,
            ending: None,
            settled: false,
            asking: None,
            ordered: None,
            last_off: LastOff::NotToBeRepeated,
            read_off: false,
            is_new_boot_off: false,
            last_request: None,
            earlier_request: None,
            journal: Vec::new(),
            timers: Timers {
                shutdown: at,
                cut: at,
                stage: at,
                off: at,
                last_read: at,
                fast_poll_until: at,
                next_request: at,
            },
            was_bmc_asked: true,
            ons: Ons::default(),
            transition: None,
            blind_since: None,
            latency: Duration::ZERO,
            failed_reads: 0,
            evidence: Evidence::default(),
            taint: TaintProgress::NotTried,
            lease: LeaseState {
                ledger_uid,
                ..LeaseState::default()
            },
            login: LoginState::default(),
            stopping: None,
        }
    }

    /// Takes the result of the last command, and returns the next.
    pub fn step(&mut self, input: Input, now: Moment) -> Command {
        self.correct_login_backoff(now.wall);
        let present = self.evidence.present(now.wall);
        if present.is_confirmed {
            self.correct_future_times(present.time);
        }
        let now = Moment {
            wall: present.time,
            ..now
        };
        let command = match input {
            Input::Continue => self.next_command(now),
            Input::Power(reading) => self.power_was_read(&reading, now),
            Input::Connected(purpose) => self.ask_guards(purpose, now),
            Input::Guards(answer) => self.guards_answered(answer, now),
            Input::OffPrepared(result) => self.off_prepared(result, now),
            Input::OffReply(cut, reply) => self.off_replied(cut, reply, now),
            Input::OnReply(reply) => self.on_replied(reply, now),
            Input::HandOverTried => self.hand_over_tried(now),
        };
        self.exit_command(now).unwrap_or(command)
    }

    /// Records how long a read of the BMC took, and whether it has ever listed `ForceOn`.
    pub fn bmc_was_read(&mut self, latency: Duration, offers_force_on: bool) {
        self.latency = latency;
        self.ons.may_force |= offers_force_on;
    }

    pub fn node(&self) -> &str {
        &self.node
    }

    pub fn record(&self) -> &AttemptRecord {
        &self.record
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    pub fn is_settled(&self) -> bool {
        self.settled
    }

    /// The history that has not reached the ledger yet, oldest first.
    pub fn journal(&self) -> &[HistoryEntry] {
        &self.journal
    }

    /// Corrects the times that every renewal would otherwise write into the ledger again.
    fn correct_future_times(&mut self, now: Timestamp) {
        let times = [
            Some(&mut self.record.since),
            self.record.member_at.as_mut(),
            self.last_request.as_mut(),
            self.ending.as_mut().map(|ending| &mut ending.at),
        ];
        future_times::correct(times.into_iter().flatten(), now);
    }

    /// The command when nothing new is known about the host.
    fn next_command(&self, now: Moment) -> Command {
        if self.settled {
            Command::LogOut
        } else if self.ordered.is_some() {
            Command::PrepareOff {
                by: now.uptime + off::OFF_WINDOW,
            }
        } else {
            read_after(Duration::ZERO)
        }
    }

    /// Reads again, at the pace that suits the stage.
    fn poll(&self, now: Moment) -> Command {
        read_after(match self.record.stage {
            _ if now.uptime < self.timers.fast_poll_until => FAST_POLL,
            _ if self.record.overdue => SLOW_POLL,
            Stage::Watching => SLOW_POLL.min(self.record.timeouts.power_off.0 / 2),
            _ => NORMAL_POLL,
        })
    }

    /// Ends the attempt and frees the lock. The power-on may still be owed after that.
    fn end(&mut self, failure: Option<String>, now: Moment) {
        match &failure {
            Some(failure) => {
                let message = format!("Attempt {} failed: {failure}", self.record.attempt);
                self.log(now, "AttemptFailed", message);
            }
            None => self.log(now, "HostOn", "The host is on again.".into()),
        }
        let is_cut =
            failure.is_none() || self.record.stage != Stage::GoingDown || self.record.may_go_off();
        self.ending = Some(Ending {
            at: now.wall,
            failure,
            spent: match (is_cut, self.was_bmc_asked) {
                (true, _) => Spent::AttemptAndCut,
                (false, true) => Spent::Attempt,
                (false, false) => Spent::Nothing,
            },
        });
        // The remediation may be gone by the time that a late Off lands, and nobody would untaint.
        self.record.release_workloads &= self.read_off;
        self.record.overdue = false;
        self.enter_stage(Stage::Watching, now);
    }

    /// Records that nothing is owed any more.
    fn settle(&mut self) -> Command {
        self.settled = true;
        Command::LogOut
    }

    /// The time after which the latest Off can no longer land, if it was a `ForceOff`.
    fn force_off_lapses_at(&self) -> Uptime {
        self.timers.cut + self.record.timeouts.power_off.0
    }

    fn enter_stage(&mut self, stage: Stage, now: Moment) {
        self.record.stage = stage;
        self.record.problem = None;
        self.timers.stage = now.uptime;
    }

    fn log(&mut self, now: Moment, reason: &str, message: String) {
        let entry = HistoryEntry::new(now.wall, &self.node, reason, message);
        self.journal.push(entry);
    }
}

fn read_after(after: Duration) -> Command {
    Command::ReadPower { after }
}
