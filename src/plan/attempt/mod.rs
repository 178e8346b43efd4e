//! One attempt to power-cycle a host, from its record in the ledger until no power-on is owed.
//!
//! ```text
//! ledger.rs  going_down.rs             powering_on.rs
//! start ───> GoingDown ──reads Off──> [HandedOff] ──> PoweringOn ──reads On──> Settled
//!                │                                        │ a request is pending   ^
//!                └───────── never goes off ─────────> Watching ────────────────────┘
//! ```
//!
//! - An attempt **ends** when it reaches `Watching` or `Settled`, and the next renewal then frees the
//!   lock. A power-off request that takes effect late brings it back to `HandedOff` or `PoweringOn`.
//! - It is **settled** once no power-off request can take effect any more, so that nothing is owed.
//! - It is **finished** once its BareMetalHost is unpaused too, and then it leaves the ledger.
//!
//! The task that runs an attempt is its driver. It passes an [`Input`] to [`AttemptMachine::step`],
//! carries out the [`Command`] that it gets, and passes the result in again. Meanwhile it renews the
//! lease and reads the site, and passes what it learns to [`AttemptMachine::tell`] as [`News`]. All
//! deadlines run on the driver's monotonic clock. A replica that takes the attempt over starts them
//! afresh, which can only make it wait longer.
//!
//! The files in the diagram have all that is sent in an attempt that goes well. The others are for these cases:
//!
//! | File | Case |
//! |---|---|
//! | `further_off.rs` | The BMC refuses or ignores a power-off request. |
//! | `no_power_state.rs` | The BMC gives neither `On` nor `Off`, or the host does not come back. |
//! | `logins.rs` | The BMC refuses a login, or the Secret changes. |
//! | `lost_ledger.rs` | The ledger is deleted, restored or damaged. |
//! | `exit.rs` | The driver stops: with `Done` once a renewal has taken the finished attempt out of the ledger, or on SIGTERM. |
//! | `takeover.rs` | Another replica has stopped renewing its lease. |

mod exit;
mod further_off;
mod going_down;
mod ledger;
mod logins;
mod lost_ledger;
mod no_power_state;
mod powering_on;
mod takeover;

use std::time::Duration;

use jiff::Timestamp;

use self::exit::Stopping;
use self::going_down::{GoingDown, OffTimes};
pub(crate) use self::ledger::start_attempt;
use self::ledger::{Ending, LeaseState, Spent};
pub use self::ledger::{Renewal, Start};
pub use self::logins::{LoginNews, Logins};
use self::no_power_state::Readings;
pub use self::powering_on::SiteWork;
use self::powering_on::{PowerOns, SiteFacts, TaintProgress};
pub use self::takeover::LeaseTimer;
use super::facts::{BmcReading, Moment, NodeFacts, Power, Reply, Uptime};
use super::guards::{Purpose, Recheck};
use super::ledger::hardware::ResetAnswer;
use super::power_on::PowerOn;
use crate::api::{AttemptRecord, Cut, HistoryEntry, SavedLogins, Stage};
use crate::pacemaker::View;

/// The time between reads just after a request, while the power is changing.
const FAST_POLL: Duration = Duration::from_millis(200);
const FAST_POLL_DURATION: Duration = Duration::from_secs(10);
const NORMAL_POLL: Duration = Duration::from_secs(1);
const SLOW_POLL: Duration = Duration::from_secs(5);

/// The state of one attempt, as the replica that runs it knows it.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct AttemptMachine {
    node: String,
    /// The part that is stored, and from which another replica can resume.
    record: AttemptRecord,
    state: State,
    state_since: Uptime,
    /// A power-off request can take effect late, so every stage must know when they were sent.
    offs: OffTimes,
    /// A BMC that gives no power state is sent `On` at any stage.
    power_ons: PowerOns,
    readings: Readings,
    site: SiteFacts,
    progress: Progress,
    lease: LeaseState,
    logins: Logins,
    stopping: Option<Stopping>,
}

/// The record's [`Stage`], with what the driver needs only during that stage.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum State {
    GoingDown(GoingDown),
    HandedOff {
        /// Since when no reading has shown the host on or coming on.
        off_since: Uptime,
        /// The boot that went off is known to be a later one than the record names.
        is_later_boot: bool,
    },
    PoweringOn {
        is_later_boot: bool,
    },
    Watching,
    /// The host is on and no power-off request can take effect, or the host has been given up.
    Settled,
}

/// What the attempt has done so far. Each renewal enters it in the ledger, beside the record.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
struct Progress {
    /// The history that has not reached the ledger yet, oldest first.
    history: Vec<HistoryEntry>,
    last_request: Option<Timestamp>,
    /// The host has read `Off`, so the workloads of the recorded boot may be released.
    has_read_off: bool,
    ending: Option<Ending>,
    /// What the latest answer to a reset has shown of the account's rights.
    reset_answer: Option<ResetAnswer>,
    /// When `HostBusy` held a further power-off request.
    saw_work_at: Option<Timestamp>,
}

/// The driver's next action. Each names the [`Input`] with which the driver answers.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Command {
    /// Wait, then read the BMC. Answer: `Read`.
    ReadPower { after: Duration },
    /// Wait until the ledger records the power-off, pause the BareMetalHost, and save the attempt
    /// under `--state-dir`. Answer: `OffPrepared`.
    PrepareOff { by: Uptime },
    /// Send the power-off request, which must not leave after `send_by`. Answer: `OffReply`.
    SendOff { cut: Cut, send_by: Uptime },
    /// Count the power-off request as not sent. Answer: `OffReply` with [`Reply::NotSent`].
    WithholdOff { cut: Cut, why: String },
    /// Look for work on the host, before the guards are asked for a further power-off request. Answer:
    /// `LookedForWork`.
    LookForWork { purpose: Purpose },
    /// Wait, then open the connection for a further power-off request. Answer: `Connected`.
    Connect { purpose: Purpose, after: Duration },
    /// Evaluate the guards on fresh reads, before a further power-off request. Answer: `Guards`.
    AskGuards { purpose: Purpose, by: Uptime },
    /// Wait for one more try at renewing the lease. Answer: `Continue`.
    RenewLease,
    /// Wait for the taint until `taint_by`, then send the request, which must not leave after
    /// `send_by`. Answer: `OnReply`.
    SendOn {
        request: PowerOn,
        taint_by: Uptime,
        send_by: Uptime,
    },
    /// Nothing is owed any more: log out of the BMC, and wait to be interrupted.
    LogOut,
    /// Renew the lease once more, which now hands the attempt over. Answer: `LeaseReleaseTried`.
    ReleaseLease,
    /// Stop, and remove the saved attempt.
    Done,
    /// Stop although the power-on is still owed, and keep the saved attempt.
    Abandon,
}

/// The result of a [`Command`].
#[derive(Debug)]
pub enum Input {
    /// There is no result: the driver has just started, has waited, or was interrupted.
    Continue,
    Read {
        reading: BmcReading,
        took: Duration,
    },
    OffPrepared(Result<(), String>),
    OffReply(Cut, Reply),
    LookedForWork {
        purpose: Purpose,
        took: Duration,
    },
    Connected(Purpose),
    Guards(Recheck),
    OnReply(Reply),
    LeaseReleaseTried,
}

/// One write of the attempt to the ledger.
pub struct LedgerWrite {
    pub began: Uptime,
    /// The ledger that was written, if the write succeeded.
    pub ledger_uid: Option<String>,
}

/// What the driver learns while it carries out a command.
pub enum News<'a> {
    /// The write that starts or takes over the attempt has put it into the ledger.
    Recorded(LedgerWrite),
    /// A try at renewing the lease with an earlier copy of the machine has ended.
    RenewalEnded(&'a AttemptMachine, Renewal, LedgerWrite),
    /// A renewal that began at this time has found the attempt missing, and is about to write it back.
    MissingFromLedger(Uptime),
    /// What the site's API shows. `node` is `None` only when it is certain that there is none.
    SiteRead {
        node: Option<&'a NodeFacts>,
        view: Option<&'a View>,
    },
    TaintAdded,
    TaintFailed,
    /// How the unpausing of the BareMetalHost ended.
    Unpaused(Result<(), String>),
    Login(LoginNews<'a>),
    /// A power request with the credentials that have this key has got this reply.
    Replied(&'a str, &'a Reply),
    Sigterm,
}

impl AttemptMachine {
    /// A machine that knows only what is stored. `ledger_uid` names the ledger that is known to
    /// have had the record.
    pub fn resume(
        node: &str,
        record: AttemptRecord,
        ledger_uid: Option<String>,
        logins: SavedLogins,
        now: Moment,
    ) -> Self {
        let is_later_boot = false;
        let state = match record.stage {
            Stage::GoingDown => State::GoingDown(GoingDown::new(Spent::Attempt)),
            Stage::HandedOff => State::HandedOff {
                off_since: now.uptime,
                is_later_boot,
            },
            Stage::PoweringOn => State::PoweringOn { is_later_boot },
            Stage::Watching => State::Watching,
        };
        Self {
            node: node.into(),
            record,
            state,
            state_since: now.uptime,
            offs: OffTimes::new(now.uptime),
            power_ons: PowerOns::default(),
            readings: Readings::new(now.uptime),
            site: SiteFacts::default(),
            progress: Progress::default(),
            lease: LeaseState {
                ledger_uid,
                ..LeaseState::default()
            },
            logins: Logins::resume(logins, now.wall),
            stopping: None,
        }
    }

    /// Takes the result of the last command, and returns the next.
    pub fn step(&mut self, input: Input, now: Moment) -> Command {
        let now = self.check_clock(now);
        let command = match input {
            Input::Continue => self.next_command(now),
            Input::Read { reading, took } => self.bmc_was_read(&reading, took, now),
            Input::OffPrepared(result) => self.off_prepared(result, now),
            Input::OffReply(cut, reply) => {
                self.readings.slow_look_at = None;
                self.off_replied(cut, &reply, now)
            }
            Input::LookedForWork { purpose, took } => self.looked_for_work(purpose, took, now),
            Input::Connected(purpose) => self.ask_guards(purpose, now),
            Input::Guards(answer) => self.guards_answered(answer, now),
            Input::OnReply(reply) => self.power_on_replied(&reply, now),
            Input::LeaseReleaseTried => self.lease_release_tried(now),
        };
        // There is an exit command only once the lease has ended, or after SIGTERM.
        self.exit_command(now).unwrap_or(command)
    }

    /// Takes news. The command that is being carried out stays, unless [`Self::interrupt_at`] moves.
    pub fn tell(&mut self, news: News, now: Moment) {
        match news {
            News::Recorded(write) => {
                self.lease.tried_at = Some(write.began);
                self.was_written(self.record.offs_recorded, write);
            }
            News::RenewalEnded(written, renewal, write) => {
                self.renewal_ended(written, renewal, write)
            }
            News::MissingFromLedger(began) => self.was_missing(began),
            News::SiteRead { node, view } => self.site_was_read(node, view),
            News::TaintAdded => self.site.advance_taint(TaintProgress::Done),
            News::TaintFailed => self.site.advance_taint(TaintProgress::NotAwaited),
            News::Unpaused(Ok(())) => self.record.paused_host = None,
            // The record stays in the ledger until the unpausing works, and must say why.
            News::Unpaused(Err(why)) => self.record.problem = Some(why),
            News::Login(news) => self.logins.tell(news, &self.record, now.wall),
            News::Replied(key, reply) => {
                let earlier = self.progress.reset_answer.take();
                self.progress.reset_answer = ResetAnswer::of(reply, key, now.wall).or(earlier);
            }
            News::Sigterm => self.begin_to_stop(now.uptime),
        }
    }

    /// Whether the news has come for which this command begins by waiting.
    pub fn is_ready_for(&self, command: &Command, now: Uptime) -> bool {
        match command {
            Command::PrepareOff { .. } => !self.awaits_record(),
            Command::RenewLease => !self.lease.may_have_lapsed(now),
            Command::SendOn { .. } => !self.awaits_taint(),
            _ => true,
        }
    }

    pub fn node(&self) -> &str {
        &self.node
    }

    pub fn record(&self) -> &AttemptRecord {
        &self.record
    }

    pub fn logins(&self) -> &Logins {
        &self.logins
    }

    /// Whether no power-on is owed any more.
    pub fn is_settled(&self) -> bool {
        self.state == State::Settled
    }

    /// The command when nothing new is known about the host.
    fn next_command(&self, now: Moment) -> Command {
        match self.state {
            State::Settled => Command::LogOut,
            State::GoingDown(down) => down.next_command(now.uptime),
            _ => read_after(Duration::ZERO),
        }
    }

    fn bmc_was_read(&mut self, reading: &BmcReading, took: Duration, now: Moment) -> Command {
        if self.is_settled() {
            return Command::LogOut;
        }
        self.readings.add(reading, took, now.uptime);
        match reading.power() {
            Some(Power::On) => self.reads_on(now),
            Some(Power::Off) => {
                self.readings.last_known_at = now.uptime;
                let command = self.reads_off(now);
                // This gives another command only for a host that stays away for minutes.
                self.check_absence(reading, now).unwrap_or(command)
            }
            _ => self.reads_neither(reading, now),
        }
    }

    fn reads_on(&mut self, now: Moment) -> Command {
        // A slow BMC or a frozen process can make a reading any age, and the host may have gone off
        // since. We know only that the reading was taken after the one before it.
        let taken_after = std::mem::replace(&mut self.readings.last_known_at, now.uptime);
        let command = match self.state {
            State::HandedOff { .. } | State::PoweringOn { .. } => {
                self.reads_on_after_off(taken_after, now)
            }
            _ => self.still_on(taken_after, now),
        };
        self.check_overdue(now);
        command
    }

    /// The command to read again, at the pace that suits the stage.
    fn poll(&self, now: Moment) -> Command {
        read_after(match self.state {
            _ if now.uptime < self.readings.fast_poll_until => FAST_POLL,
            _ if self.record.overdue => SLOW_POLL,
            State::Watching | State::Settled => SLOW_POLL.min(self.record.timeouts.power_off.0 / 2),
            _ => NORMAL_POLL,
        })
    }

    fn enter(&mut self, state: State, now: Moment) {
        self.record.stage = match state {
            State::GoingDown(_) => Stage::GoingDown,
            State::HandedOff { .. } => Stage::HandedOff,
            State::PoweringOn { .. } => Stage::PoweringOn,
            State::Watching | State::Settled => Stage::Watching,
        };
        self.record.problem = None;
        self.state = state;
        self.state_since = now.uptime;
    }

    /// Ends the attempt, so that the next renewal frees the lock. The power-on may still be owed after that.
    fn end(&mut self, failure: Option<String>, now: Moment) {
        match &failure {
            Some(failure) => {
                let message = format!("Attempt {} failed: {failure}", self.record.attempt);
                self.log(now, "AttemptFailed", message);
            }
            None => self.log(now, "HostOn", "The host is on again.".into()),
        }
        let spent = match self.state {
            State::GoingDown(down) if failure.is_some() && !self.record.may_go_off() => down.spent,
            _ => Spent::AttemptAndBudget,
        };
        let at = now.wall;
        self.progress.ending = Some(Ending { at, failure, spent });
        // If the host goes off late, the remediation may be gone, and nobody would remove a taint.
        self.record.release_workloads &= self.progress.has_read_off;
        self.record.overdue = false;
        self.enter(State::Watching, now);
    }

    /// Records that an attempt which has ended owes nothing any more.
    fn settle(&mut self) -> Command {
        self.state = State::Settled;
        Command::LogOut
    }

    fn log(&mut self, now: Moment, reason: &str, message: String) {
        let entry = HistoryEntry::new(now.wall, &self.node, reason, message);
        self.progress.history.push(entry);
    }
}

fn read_after(after: Duration) -> Command {
    Command::ReadPower { after }
}
