//! One Off, from the guards' permit to the BMC's reply.

use std::time::Duration;

use super::{AttemptMachine, Command, FAST_POLL, FAST_POLL_DURATION, read_after};
use crate::api::ledger::Cut;
use crate::plan::facts::{Moment, Reply, Uptime, doubled};
use crate::plan::guards::{MAX_EVIDENCE_AGE, Permit, Purpose, Recheck};

/// An Off must leave within this long of the start of the write that recorded it. That is well
/// short of the lease, so a driver that has been replaced cannot send one.
pub(super) const OFF_WINDOW: Duration = Duration::from_secs(5);
/// A BMC whose reads take longer than this may spend the whole window on a handshake.
const SLOW_BMC: Duration = Duration::from_secs(1);
/// The time between questions to the guards while a further Off waits for them.
const GUARDS_INTERVAL: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const MAX_RETRY: Duration = Duration::from_secs(20);

/// An Off that the guards have permitted.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) struct OrderedOff {
    cut: Cut,
    /// The latest time from which [`OFF_WINDOW`] may count. Otherwise a freeze between the guards
    /// and the record would make an old verdict look new.
    record_by: Uptime,
    /// When the sample behind it is too old.
    expires_at: Uptime,
    /// When the write began that recorded it.
    pub recorded_at: Option<Uptime>,
}

/// What became of the latest Off, as far as that allows another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum LastOff {
    Refused,
    /// It went out, and every read since has said `On`.
    WithoutEffect,
    NotToBeRepeated,
}

impl AttemptMachine {
    /// Whether [`Command::PrepareOff`] still has to wait for the ledger.
    pub fn awaits_record(&self) -> bool {
        self.ordered.is_some_and(|off| off.recorded_at.is_none())
    }

    /// Asks the guards for a further Off, which for a slow BMC needs its connection first.
    pub(super) fn seek_permit(&mut self, purpose: Purpose, now: Moment) -> Command {
        if self.latency > SLOW_BMC {
            let after = Duration::ZERO;
            return Command::Connect { purpose, after };
        }
        self.ask_guards(purpose, now)
    }

    pub(super) fn ask_guards(&mut self, purpose: Purpose, now: Moment) -> Command {
        let by = now.uptime + MAX_EVIDENCE_AGE;
        self.asking = Some((purpose, by));
        Command::AskGuards { purpose, by }
    }

    /// Orders the further Off if it is permitted. A held escalation fails the attempt, and any
    /// other question is asked again.
    pub(super) fn guards_answered(&mut self, answer: Recheck, now: Moment) -> Command {
        let Some((purpose, by)) = self.asking.take() else {
            return self.next_command(now);
        };
        self.timers.next_request = now.uptime + GUARDS_INTERVAL;
        let escalates = purpose == Purpose::Escalate;
        let timeouts = self.record.timeouts;
        let sample_due = self.shutdown_due_at() + timeouts.stale.0;
        match answer {
            Recheck::Withdrawn => {
                self.last_off = LastOff::NotToBeRepeated;
                if escalates || !self.record.may_go_off() {
                    self.fail(", and the remediation has been deleted", now);
                }
            }
            // After a freeze an answer can be ready on waking, however old it is.
            _ if now.uptime > by || self.stopping.is_some() => {}
            Recheck::Permitted(_)
                if matches!(purpose, Purpose::Refused(_)) && !self.may_repeat_refused(now) => {}
            Recheck::Permitted(permit) => {
                if escalates {
                    let limit = timeouts.graceful_shutdown;
                    let message =
                        format!("The host is still on after {limit}, so its power is cut.");
                    self.log(now, "Escalating", message);
                }
                self.order_off(permit, by, now);
            }
            Recheck::Held(hold)
                if hold.awaits_sample && !(escalates && now.uptime >= sample_due) =>
            {
                // Reading a slow BMC between the questions would miss the sample.
                let has_reading = now.uptime < self.timers.last_read + timeouts.stale.0;
                if self.latency > SLOW_BMC && has_reading && (escalates || self.may_repeat(now)) {
                    let after = GUARDS_INTERVAL;
                    return Command::Connect { purpose, after };
                }
            }
            Recheck::Held(hold) if escalates => {
                let why = hold.message.trim_end_matches('.');
                let cause = format!(", and a ForceOff is held by {}: {why}", hold.reason);
                self.fail(&cause, now);
            }
            Recheck::Held(_) => {}
            Recheck::Unknown => {
                let why = "the API server does not give the evidence for another Off in time";
                self.record.problem.get_or_insert(why.into());
            }
        }
        self.next_command(now)
    }

    /// Enters the permitted Off in the record. From here on it counts as one that may land.
    pub(super) fn order_off(&mut self, permit: Permit, record_by: Uptime, now: Moment) {
        self.record.member_at = permit.member_at();
        let Some(cut) = permit.cut() else { return };
        match cut {
            Cut::ForceOff => {
                self.record.pending_force_offs = self.record.pending_force_offs.saturating_add(1);
            }
            Cut::GracefulShutdown => {
                self.record.pending_shutdown = true;
                self.timers.shutdown = now.uptime;
            }
        }
        self.record.cut = Some(cut);
        self.record.offs_recorded = self.record.offs_recorded.saturating_add(1);
        self.ons.start_afresh();
        self.ordered = Some(OrderedOff {
            cut,
            record_by,
            expires_at: permit.expires_at(),
            recorded_at: None,
        });
        self.last_off = LastOff::NotToBeRepeated;
        self.last_request = Some(now.wall);
        self.timers.cut = now.uptime;
    }

    /// Sends the Off with its deadline, or withholds it if anything is amiss.
    pub(super) fn off_prepared(&mut self, result: Result<(), String>, now: Moment) -> Command {
        let Some(off) = self.ordered.take() else {
            return self.next_command(now);
        };
        let cut = off.cut;
        let why = match (off.recorded_at, result) {
            (_, Err(why)) => why,
            (None, Ok(())) => "the ledger does not record it".into(),
            (Some(_), Ok(())) if self.stopping.is_some() => "this replica is stopping".into(),
            (Some(_), Ok(())) if self.lease.is_in_doubt => "the ledger had lost the attempt".into(),
            (Some(recorded_at), Ok(())) => {
                let send_by = recorded_at.min(off.record_by) + OFF_WINDOW;
                let send_by = send_by.min(off.expires_at);
                return Command::SendOff { cut, send_by };
            }
        };
        Command::WithholdOff { cut, why }
    }

    /// Records what came of the Off, and whether another may follow.
    pub(super) fn off_replied(&mut self, cut: Cut, reply: Reply, now: Moment) -> Command {
        self.timers.cut = now.uptime;
        self.was_bmc_asked |= !matches!(reply, Reply::NotSent(_));
        if cut == Cut::GracefulShutdown {
            self.timers.shutdown = now.uptime;
            self.record.shutdown_sent |= !matches!(reply, Reply::NotSent(_));
        }
        let (why, retry_after, for_good) = match reply {
            Reply::Accepted => return self.off_went_out(cut, None, now),
            Reply::Unknown(why) => return self.off_went_out(cut, Some(why), now),
            Reply::NotSent(why) => (why, None, false),
            Reply::Refused {
                why,
                retry_after,
                for_good,
            } => (why, retry_after, for_good),
        };
        self.log(now, "PowerRequestFailed", format!("{cut:?} failed: {why}"));
        self.record.problem = Some(why);
        match cut {
            Cut::ForceOff => {
                self.record.pending_force_offs = self.record.pending_force_offs.saturating_sub(1);
            }
            // It is repeated only after a refusal, so no earlier one is out.
            Cut::GracefulShutdown => self.record.pending_shutdown = false,
        }
        self.last_off = if for_good {
            LastOff::NotToBeRepeated
        } else {
            LastOff::Refused
        };
        let backoff = doubled(FIRST_RETRY, self.record.offs_recorded.into(), MAX_RETRY);
        self.timers.next_request = now.uptime + backoff;
        read_after(FAST_POLL.max(retry_after.unwrap_or_default()))
    }

    fn off_went_out(&mut self, cut: Cut, doubt: Option<String>, now: Moment) -> Command {
        let message = match &doubt {
            None => format!("Sent {cut:?}."),
            Some(why) => format!("Sent {cut:?}, with no clear answer: {why}"),
        };
        self.log(now, "PowerOffSent", message);
        self.record.problem = doubt;
        self.last_off = LastOff::WithoutEffect;
        if cut == Cut::ForceOff {
            self.timers.fast_poll_until = now.uptime + FAST_POLL_DURATION;
        }
        read_after(FAST_POLL)
    }
}
