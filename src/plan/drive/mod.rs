//! One attempt, from its record until the power-on that it owes is settled.
//!
//! The driver reads the power state, passes it to [`Drive::next`], does what that says, and reports
//! back. All deadlines run on the driver's monotonic clock. A successor starts them afresh, which
//! can only make it wait longer.

mod going_down;
mod inputs;
mod powering_on;
mod record;

use std::time::Duration;

use jiff::Timestamp;

pub use self::inputs::{Evidence, Reading, Reply};
use super::books::entry;
use super::{Moment, Permit, Purpose};
use crate::api::GoDuration;
use crate::api::ledger::{Cut, Debt, Entry, LoginRecord, Stage};

/// Between reads just after a request, while the power is changing.
const BRISK: Duration = Duration::from_millis(200);
const BRISK_FOR: Duration = Duration::from_secs(10);
const STEADY: Duration = Duration::from_secs(1);
const SLOW: Duration = Duration::from_secs(5);
/// A dead host whose Node has been deleted must not hold the cluster's lock for ever.
const WRITTEN_OFF_AFTER: GoDuration = GoDuration::minutes(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Pause, then read again.
    Wait(Duration),
    /// Send `On`, and report with [`Drive::on_replied`].
    PowerOn,
    /// Ask the guards, and report with [`Drive::asked`].
    CutAgain(Purpose),
    Settled,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ending {
    pub at: Timestamp,
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Drive {
    node: String,
    debt: Debt,
    ending: Option<Ending>,
    settled: bool,
    /// An Off that is recorded and not yet handed out. A successor never has one.
    order: Option<Cut>,
    /// What became of the latest Off, where that allows another.
    last_off: LastOff,
    /// The workloads of the boot in the debt may be released.
    read_off: bool,
    /// The replica is about to exit, so there is no time for a hand-off.
    in_a_hurry: bool,
    last_request: Option<Timestamp>,
    login: Option<LoginRecord>,
    /// History that has not reached the ledger yet.
    journal: Vec<Entry>,
    timers: Timers,
    ons_sent: u32,
    failed_reads: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum LastOff {
    Refused,
    /// It went out, and every read since has said `On`.
    WithoutEffect,
    NotToBeRepeated,
}

/// Uptimes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Timers {
    shutdown: Duration,
    /// The latest Off of either kind.
    cut: Duration,
    stage: Duration,
    /// Since when no read has shown the host on or coming on.
    off: Duration,
    /// The latest reading of `On` or `Off`.
    last_read: Duration,
    brisk_until: Duration,
    /// No request before this.
    next_request: Duration,
}

impl Drive {
    pub(super) fn start(node: &str, debt: Debt, permit: Permit, now: Moment) -> Self {
        let mut drive = Self::resume(node, debt, now);
        let message = format!(
            "Attempt {} of remediation {}: {}.",
            drive.debt.attempt,
            drive.debt.remediation.object,
            permit.describe()
        );
        drive.log(now, "AttemptStarted", message);
        drive.record_off(permit, now);
        drive
    }

    /// Carries on with a debt that another process recorded.
    pub fn resume(node: &str, debt: Debt, now: Moment) -> Self {
        let at = now.uptime;
        Self {
            node: node.into(),
            debt,
            ending: None,
            settled: false,
            order: None,
            last_off: LastOff::NotToBeRepeated,
            read_off: false,
            in_a_hurry: false,
            last_request: None,
            login: None,
            journal: Vec::new(),
            timers: Timers {
                shutdown: at,
                cut: at,
                stage: at,
                off: at,
                last_read: at,
                brisk_until: at,
                next_request: at,
            },
            ons_sent: 0,
            failed_reads: 0,
        }
    }

    pub fn node(&self) -> &str {
        &self.node
    }

    pub fn debt(&self) -> &Debt {
        &self.debt
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    pub fn is_settled(&self) -> bool {
        self.settled
    }

    /// The boot whose workloads may be released.
    pub fn off_boot_id(&self) -> Option<&str> {
        (self.read_off && self.debt.release_workloads).then_some(&self.debt.boot_id)
    }

    pub fn next(&mut self, reading: &Reading, evidence: &Evidence, now: Moment) -> Action {
        if self.settled {
            return Action::Settled;
        }
        // A slow BMC or a freeze can make a reading any age, and the host may have gone off since.
        // All that is certain is that it was taken after the one before.
        let read_after = self.timers.last_read;
        if !matches!(reading, Reading::Failed { .. }) {
            self.failed_reads = 0;
        }
        if matches!(reading, Reading::On | Reading::Off) {
            self.timers.last_read = now.uptime;
        }
        let action = match (reading, self.debt.stage) {
            (Reading::Off, _) => self.reads_off(evidence, now),
            (Reading::On, Stage::GoingDown | Stage::Watching) => {
                self.still_on(evidence, read_after, now)
            }
            (Reading::On, Stage::HandedOff | Stage::PoweringOn) => self.on_again(read_after, now),
            (Reading::Other(state), _) => self.reads_other(state, now),
            (Reading::Failed { why, retry_after }, _) => self.cannot_read(why, *retry_after),
        };
        if *reading != Reading::On && self.ends_without_reading_on(evidence, now) {
            return self.settle();
        }
        self.check_overdue(now);
        action
    }

    fn reads_other(&mut self, state: &str, now: Moment) -> Action {
        self.last_off = LastOff::NotToBeRepeated;
        if state == "PoweringOn" {
            self.timers.off = now.uptime;
        }
        if now.uptime >= self.timers.brisk_until {
            self.debt.problem = Some(format!("the power state reads {state}"));
        }
        self.pause(now)
    }

    fn ends_without_reading_on(&mut self, evidence: &Evidence, now: Moment) -> bool {
        let has_passed =
            |span: GoDuration, since: Duration| now.uptime >= since.max(self.timers.cut) + span.0;
        // With no word from the BMC, a Node that runs a new boot is the proof. The wait lets a last
        // Off land, and lets Kubernetes notice if it has.
        let is_back = evidence.rebooted
            && evidence.ready
            && has_passed(self.debt.timeouts.power_off, self.timers.last_read);
        let written_off = evidence.node_deleted && has_passed(WRITTEN_OFF_AFTER, self.timers.stage);
        if (is_back || written_off) && self.debt.holds_lock() {
            let failure = format!(
                "the Node is deleted, and the host has not come on for {WRITTEN_OFF_AFTER}."
            );
            self.end(written_off.then_some(failure), now);
        }
        is_back || written_off
    }

    fn cannot_read(&mut self, why: &str, retry_after: Option<Duration>) -> Action {
        if self.last_off == LastOff::WithoutEffect {
            self.last_off = LastOff::NotToBeRepeated;
        }
        self.debt.problem = Some(why.into());
        self.failed_reads = self.failed_reads.saturating_add(1);
        Action::Wait(doubled(BRISK, self.failed_reads, SLOW).max(retry_after.unwrap_or_default()))
    }

    /// Ends the attempt and frees the lock. The debt may outlast it.
    fn end(&mut self, failure: Option<String>, now: Moment) {
        match &failure {
            Some(failure) => self.log(
                now,
                "AttemptFailed",
                format!("Attempt {} failed: {failure}", self.debt.attempt),
            ),
            None => self.log(now, "HostOn", "The host is on again.".into()),
        }
        self.ending = Some(Ending {
            at: now.wall,
            failure,
        });
        // The remediation may be gone by the time that a late Off lands, and nobody would untaint.
        self.debt.release_workloads &= self.read_off;
        self.debt.overdue = false;
        self.enter_stage(Stage::Watching, now);
    }

    fn settle(&mut self) -> Action {
        self.settled = true;
        Action::Settled
    }

    fn enter_stage(&mut self, stage: Stage, now: Moment) {
        self.debt.stage = stage;
        self.debt.problem = None;
        self.timers.stage = now.uptime;
    }

    fn pause(&self, now: Moment) -> Action {
        Action::Wait(match self.debt.stage {
            _ if now.uptime < self.timers.brisk_until => BRISK,
            _ if self.debt.overdue => SLOW,
            Stage::Watching => SLOW.min(self.debt.timeouts.power_off.0 / 2),
            _ => STEADY,
        })
    }

    fn log(&mut self, now: Moment, reason: &str, message: String) {
        self.journal
            .push(entry(now.wall, &self.node, reason, message));
    }
}

fn doubled(first: Duration, times: u32, most: Duration) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(times)).min(most)
}
