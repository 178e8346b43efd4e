//! What a reading of the power state means at each stage, and what to do without one.

use std::time::Duration;

use super::{AttemptMachine, Command, FAST_POLL, LastOff, SLOW_POLL, read_after};
use crate::api::GoDuration;
use crate::api::ledger::Stage;
use crate::plan::facts::{Moment, PowerReading, Transition, Uptime, doubled};

/// A dead host whose Node has been deleted must not hold the cluster's lock for ever.
const WRITE_OFF_AFTER: GoDuration = GoDuration::minutes(60);

impl AttemptMachine {
    pub(super) fn power_was_read(&mut self, reading: &PowerReading, now: Moment) -> Command {
        if self.settled {
            return Command::LogOut;
        }
        if matches!(reading, PowerReading::Failed { .. }) {
            self.login.has_failed = true;
        } else {
            self.failed_reads = 0;
            self.time_transition(reading, now);
        }
        self.blind_since = match reading {
            PowerReading::On
            | PowerReading::Off
            | PowerReading::Passing(Transition::PoweringOn) => None,
            _ => self.blind_since.or(Some(now.uptime)),
        };
        let is_known = matches!(reading, PowerReading::On | PowerReading::Off);
        if !is_known && self.last_off == LastOff::WithoutEffect {
            self.last_off = LastOff::NotToBeRepeated;
        }
        if !is_known && !self.is_stuck(now) && self.has_nothing_out(now) {
            self.fail("", now);
            return Command::LogOut;
        }
        let command = match reading {
            PowerReading::On => return self.reads_on(now),
            PowerReading::Off => {
                self.timers.last_read = now.uptime;
                self.reads_off(now)
            }
            PowerReading::Passing(state) if self.is_stuck(now) => {
                return self.reads_stuck(*state, now);
            }
            PowerReading::Passing(state) => {
                if *state == Transition::PoweringOn {
                    self.timers.off = now.uptime;
                }
                self.reads_other(&format!("{state:?}"), now)
            }
            PowerReading::Other(state) => {
                let poll = self.reads_other(state, now);
                self.power_on_blindly(now).unwrap_or(poll)
            }
            PowerReading::Failed { why, retry_after } => {
                let retry = self.read_failed(why, *retry_after);
                self.power_on_blindly(now).unwrap_or(retry)
            }
        };
        if self.ends_without_reading_on(now) {
            return self.settle();
        }
        // A passing state has a timeout of its own.
        if !matches!(reading, PowerReading::Passing(_)) {
            self.check_overdue(now);
        }
        command
    }

    fn reads_on(&mut self, now: Moment) -> Command {
        // A slow BMC or a freeze can make a reading any age, and the host may have gone off since.
        // All that is certain is that it was taken after the one before.
        let taken_after = std::mem::replace(&mut self.timers.last_read, now.uptime);
        let command = match self.record.stage {
            Stage::GoingDown | Stage::Watching => self.still_on(taken_after, now),
            Stage::HandedOff | Stage::PoweringOn => self.on_again(taken_after, now),
        };
        self.check_overdue(now);
        command
    }

    /// Only `On` or `Off` ends the timing, or states that take turns would never outlast it.
    fn time_transition(&mut self, reading: &PowerReading, now: Moment) {
        self.transition = match (reading, self.transition) {
            (PowerReading::On | PowerReading::Off, _) => None,
            (PowerReading::Passing(state), Some((_, since))) => Some((*state, since)),
            (PowerReading::Passing(state), None) => Some((*state, now.uptime)),
            (_, known) => known,
        };
    }

    /// Whether the passing state has outlasted its timeout.
    fn is_stuck(&self, now: Moment) -> bool {
        self.transition.is_some_and(|(state, since)| {
            let timeout = match (state, self.record.cut) {
                (Transition::PoweringOff | Transition::Paused, Some(cut)) => self.time_to_obey(cut),
                _ => state.timeout(&self.record.timeouts),
            };
            now.uptime >= since + timeout.0
        })
    }

    /// A passing state that does not pass counts as on. But the host behind a `PoweringOff` may well
    /// be off, and a paused one may resume, so they are sent `On` before that can end or settle anything.
    fn reads_stuck(&mut self, state: Transition, now: Moment) -> Command {
        self.record.problem = Some(format!("the power state stays {state:?}"));
        let is_over = self.record.stage != Stage::GoingDown
            || (self.record.pending_force_offs > 0 && now.uptime >= self.force_off_lapses_at());
        // A BMC may also refuse because the host really is on, so the tries end.
        let tries_end = self.force_off_lapses_at() + self.record.timeouts.power_on.0;
        let awaits_on = self.ons.tried == 0
            || (!self.ons.was_accepted_blindly && now.uptime < tries_end)
            || (self.ons.was_accepted_blindly && now.uptime < self.timers.next_request);
        if state != Transition::PoweringOn && is_over && awaits_on {
            return self.power_on_blindly(now).unwrap_or(self.poll(now));
        }
        self.reads_on(now)
    }

    fn reads_other(&mut self, state: &str, now: Moment) -> Command {
        if now.uptime >= self.timers.fast_poll_until {
            self.record.problem = Some(format!("the power state reads {state}"));
        }
        self.poll(now)
    }

    fn read_failed(&mut self, why: &str, retry_after: Option<Duration>) -> Command {
        self.record.problem = Some(why.into());
        self.failed_reads = self.failed_reads.saturating_add(1);
        let backoff = doubled(FAST_POLL, self.failed_reads, SLOW_POLL);
        read_after(backoff.max(retry_after.unwrap_or_default()))
    }

    /// Ends the attempt if Kubernetes shows that the host is back, or will never be.
    fn ends_without_reading_on(&mut self, now: Moment) -> bool {
        let has_passed =
            |span: GoDuration, since: Uptime| now.uptime >= since.max(self.timers.cut) + span.0;
        // With no word from the BMC, a Node that runs a new boot is the proof. The wait lets a last
        // Off land, and lets Kubernetes notice if it has.
        let is_back = self.evidence.rebooted
            && self.evidence.ready
            && has_passed(self.record.timeouts.power_off, self.timers.last_read);
        let written_off =
            self.evidence.node_deleted && has_passed(WRITE_OFF_AFTER, self.timers.stage);
        if (is_back || written_off) && self.record.holds_lock() {
            let failure =
                format!("the Node is deleted, and the host has not come on for {WRITE_OFF_AFTER}.");
            self.end(written_off.then_some(failure), now);
        }
        is_back || written_off
    }
}
