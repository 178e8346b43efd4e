//! A host that stays on. The attempt may repeat a power-off request or escalate to `ForceOff`, and
//! asks the guards again before each. Otherwise it fails.

use std::time::Duration;

use super::going_down::{GoingDown, LastOff, NextOff};
use super::ledger::Spent;
use super::{AttemptMachine, Command, State};
use crate::api::{Cut, GoDuration};
use crate::plan::facts::{Moment, Uptime};
use crate::plan::guards::{MAX_EVIDENCE_AGE, Purpose, Reason, Recheck};

/// How many power-off requests one attempt may record. It is enough to outlast a BMC that is busy
/// for half a minute.
const MAX_OFFS: u8 = 6;
/// If a BMC's reads take longer than this, its handshake may use up all the time in which a
/// power-off request must leave.
const SLOW_BMC: Duration = Duration::from_secs(1);
const SLOW_LOOK: Duration = Duration::from_secs(2);
/// The time between questions to the guards while they hold a further request.
const GUARDS_INTERVAL: Duration = Duration::from_secs(2);

impl AttemptMachine {
    /// The first command on the way to a further request, if one is due.
    pub(super) fn seek_further_off(&mut self, down: GoingDown, now: Moment) -> Option<Command> {
        let purpose = self.reason_for_further_off(down, now)?;
        // The host is not read during a look, and it could miss Pacemaker's sample. So one that was slow is
        // not made again at once.
        let still_counts = |at| now.uptime < at + self.record.timeouts.stale.0;
        if self.readings.slow_look_at.is_some_and(still_counts) {
            return Some(self.connect_or_ask_guards(purpose, now));
        }
        Some(Command::LookForWork { purpose })
    }

    pub(super) fn looked_for_work(
        &mut self,
        purpose: Purpose,
        took: Duration,
        now: Moment,
    ) -> Command {
        self.readings.slow_look_at = (took > SLOW_LOOK).then_some(now.uptime);
        self.connect_or_ask_guards(purpose, now)
    }

    /// For a slow BMC the connection is opened first.
    fn connect_or_ask_guards(&mut self, purpose: Purpose, now: Moment) -> Command {
        if self.readings.latency > SLOW_BMC {
            let after = Duration::ZERO;
            return Command::Connect { purpose, after };
        }
        self.ask_guards(purpose, now)
    }

    fn reason_for_further_off(&self, down: GoingDown, now: Moment) -> Option<Purpose> {
        let record = &self.record;
        let cut = record.cut?;
        let is_due = now.uptime >= down.not_before && self.power_ons.requests.is_due(now.uptime);
        if !is_due || self.lease.is_in_doubt {
            return None;
        }
        let waited = now.uptime.saturating_sub(self.offs.latest);
        let limit = self.time_to_obey(cut).0;
        let only_one_pending = record.pending_force_offs == 1 && record.member_at.is_none();
        match (cut, down.last_off) {
            _ if self.may_repeat_refused(down, now) => Some(Purpose::Refused(cut)),
            (Cut::ForceOff, LastOff::NoEffectYet)
                if self.may_repeat(now) && only_one_pending && waited >= limit / 2 =>
            {
                Some(Purpose::Ignored)
            }
            (Cut::GracefulShutdown, _) if !record.shutdown_sent => None,
            (Cut::GracefulShutdown, _) if waited >= limit => Some(Purpose::Escalate),
            // Nothing is owed until the escalation, so ask whether the remediation still exists.
            (Cut::GracefulShutdown, _) if !record.may_go_off() => Some(Purpose::Refused(cut)),
            _ => None,
        }
    }

    pub(super) fn ask_guards(&mut self, purpose: Purpose, now: Moment) -> Command {
        let State::GoingDown(down) = &mut self.state else {
            return self.next_command(now);
        };
        let by = now.uptime + MAX_EVIDENCE_AGE;
        down.next_off = NextOff::Asked { purpose, by };
        Command::AskGuards { purpose, by }
    }

    /// Orders the further request if it is permitted. A held escalation fails the attempt, and any
    /// other question is asked again.
    pub(super) fn guards_answered(&mut self, answer: Recheck, now: Moment) -> Command {
        let State::GoingDown(down) = &mut self.state else {
            return self.next_command(now);
        };
        let NextOff::Asked { purpose, by } = down.next_off else {
            return self.next_command(now);
        };
        down.next_off = NextOff::None;
        down.not_before = now.uptime + GUARDS_INTERVAL;
        // Only a reconcile can give a host its time to boot after work on it.
        let is_busy = matches!(&answer, Recheck::Held(hold) if hold.reason == Reason::HostBusy);
        if is_busy {
            self.progress.saw_work_at.get_or_insert(now.wall);
        }
        if answer == Recheck::Withdrawn || is_busy {
            down.last_off = LastOff::NotToBeRepeated;
        }
        let down = *down;
        let escalates = purpose == Purpose::Escalate;
        let timeouts = self.record.timeouts;
        let sample_due = self.shutdown_due_at() + timeouts.stale.0;
        match answer {
            Recheck::Withdrawn if escalates || !self.record.may_go_off() => {
                self.fail(down, ", and the remediation has been deleted", now);
            }
            // A process that was frozen may find an answer waiting, however old that is.
            _ if now.uptime > by || self.stopping.is_some() => {}
            Recheck::Permitted(_)
                if matches!(purpose, Purpose::Refused(_))
                    && !self.may_repeat_refused(down, now) => {}
            Recheck::Permitted(permit) => {
                if escalates {
                    let limit = timeouts.graceful_shutdown;
                    let message =
                        format!("The host is still on after {limit}, so it is forced off.");
                    self.log(now, "Escalating", message);
                }
                self.permit_off(permit, by, now);
            }
            Recheck::Held(hold)
                if hold.awaits_sample && !(escalates && now.uptime >= sample_due) =>
            {
                // A read of a slow BMC between two questions would take so long as to miss the sample.
                let is_slow = self.readings.latency > SLOW_BMC;
                let has_reading = now.uptime < self.readings.last_known_at + timeouts.stale.0;
                if is_slow && has_reading && (escalates || self.may_repeat(now)) {
                    let after = GUARDS_INTERVAL;
                    return Command::Connect { purpose, after };
                }
            }
            Recheck::Held(hold) if escalates => {
                let why = hold.message.trim_end_matches('.');
                let cause = format!(", and a ForceOff is held by {}: {why}", hold.reason);
                self.fail(down, &cause, now);
            }
            Recheck::Held(_) | Recheck::Withdrawn => {}
            Recheck::Unknown => {
                let why = "the API server does not give the evidence for another Off in time";
                self.record.problem.get_or_insert(why.into());
            }
        }
        self.next_command(now)
    }

    fn may_repeat(&self, now: Moment) -> bool {
        let is_in_time = |cut| now.uptime < self.offs.latest + self.time_to_obey(cut).0;
        self.record.cut.is_some_and(is_in_time) && self.record.offs_recorded < MAX_OFFS
    }

    /// Whether the latest request was refused or did not leave, and is to be tried again.
    fn may_repeat_refused(&self, down: GoingDown, now: Moment) -> bool {
        down.last_off == LastOff::RefusedOrUnsent && !self.lease.is_in_doubt && self.may_repeat(now)
    }

    pub(super) fn time_to_obey(&self, cut: Cut) -> GoDuration {
        match cut {
            Cut::GracefulShutdown => self.record.timeouts.graceful_shutdown,
            Cut::ForceOff => self.record.timeouts.power_off,
        }
    }

    /// When the attempt fails if the host still reads `On`.
    pub(super) fn gives_up_at(&self, down: GoingDown, now: Moment) -> Uptime {
        let record = &self.record;
        match record.cut {
            // The guards are being asked for an escalation, and their answer normally ends it sooner.
            Some(Cut::GracefulShutdown) if record.shutdown_sent => {
                self.shutdown_due_at() + record.timeouts.boot.0
            }
            // No request is pending and none follows. The wait shows whether the BMC acts on a
            // request although it refused it.
            _ if !record.may_go_off() && !self.may_repeat_refused(down, now) => down.not_before,
            Some(Cut::GracefulShutdown) => self.shutdown_due_at(),
            _ => self.force_off_lapses_at(),
        }
    }

    /// Ends the attempt because the host did not go off, and settles it if no request is pending.
    /// `cause` continues the sentence that says so.
    pub(super) fn fail(&mut self, down: GoingDown, cause: &str, now: Moment) {
        let cut = self.record.cut.unwrap_or(Cut::ForceOff);
        let what = match down.spent {
            _ if self.record.may_go_off() => {
                let limit = self.time_to_obey(cut);
                format!("the host was not seen to go off within {limit} of {cut:?}")
            }
            Spent::Nothing { .. } => format!("{cut:?} could not be sent"),
            _ => format!("the BMC did not take {cut:?}"),
        };
        let failure = format!("{what}{cause}.{}", self.record.problem_note());
        self.end(Some(failure), now);
        if !self.record.may_go_off() {
            self.settle();
        }
    }
}
