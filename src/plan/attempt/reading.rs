//! What a reading of the power state means at each stage, and what to do without one.

use super::{AttemptMachine, Command, FAST_POLL, LastOff, PowerReading, SLOW_POLL, read_after};
use crate::api::GoDuration;
use crate::api::ledger::Stage;
use crate::plan::time::doubled;
use crate::plan::{Moment, Uptime};

/// A dead host whose Node has been deleted must not hold the cluster's lock for ever.
const WRITE_OFF_AFTER: GoDuration = GoDuration::minutes(60);

impl AttemptMachine {
    pub(super) fn power_was_read(&mut self, reading: &PowerReading, now: Moment) -> Command {
        if self.settled {
            return Command::LogOut;
        }
        // A slow BMC or a freeze can make a reading any age, and the host may have gone off since.
        // All that is certain is that it was taken after the one before.
        let taken_after = self.timers.last_read;
        if !matches!(reading, PowerReading::Failed { .. }) {
            self.failed_reads = 0;
        }
        if matches!(reading, PowerReading::On | PowerReading::Off) {
            self.timers.last_read = now.uptime;
        }
        let command = match (reading, self.record.stage) {
            (PowerReading::Off, _) => self.reads_off(now),
            (PowerReading::On, Stage::GoingDown | Stage::Watching) => {
                self.still_on(taken_after, now)
            }
            (PowerReading::On, Stage::HandedOff | Stage::PoweringOn) => {
                self.on_again(taken_after, now)
            }
            (PowerReading::Other(state), _) => self.reads_other(state, now),
            (PowerReading::Failed { why, retry_after }, _) => {
                if self.last_off == LastOff::WithoutEffect {
                    self.last_off = LastOff::NotToBeRepeated;
                }
                self.record.problem = Some(why.clone());
                self.failed_reads = self.failed_reads.saturating_add(1);
                let backoff = doubled(FAST_POLL, self.failed_reads, SLOW_POLL);
                read_after(backoff.max(retry_after.unwrap_or_default()))
            }
        };
        if *reading != PowerReading::On && self.ends_without_reading_on(now) {
            return self.settle();
        }
        self.check_overdue(now);
        command
    }

    fn reads_other(&mut self, state: &str, now: Moment) -> Command {
        self.last_off = LastOff::NotToBeRepeated;
        if state == "PoweringOn" {
            self.timers.off = now.uptime;
        }
        if now.uptime >= self.timers.fast_poll_until {
            self.record.problem = Some(format!("the power state reads {state}"));
        }
        self.poll(now)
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
