//! When the driver stops: because its lease has ended, or on SIGTERM.
//!
//! On SIGTERM it finishes what is urgent, then hands the attempt over. If the API is down no replica
//! can take over, so it sends the owed power-on before it exits.

use std::time::Duration;

use super::{AttemptMachine, Command};
use crate::api::ledger::{Cut, Stage};
use crate::plan::facts::{Moment, Uptime};

// With a try at handing over between them and a logout after, these take under 25 s.
const FINISH_TIMEOUT: Duration = Duration::from_secs(12);
const LAST_CHANCE_TIMEOUT: Duration = Duration::from_secs(7);

/// The steps after SIGTERM.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Stopping {
    Finishing { until: Uptime },
    HandingOver,
    LastChance { until: Uptime },
}

impl AttemptMachine {
    /// Records that the process has been told to stop. No Off is sent after this.
    pub fn on_sigterm(&mut self, now: Uptime) {
        let until = now + FINISH_TIMEOUT;
        self.stopping.get_or_insert(Stopping::Finishing { until });
    }

    /// When the driver must drop the command that it is carrying out, and step with
    /// [`Input::Continue`](super::Input::Continue). Any change to the machine may move this.
    pub fn interrupt_at(&self) -> Option<Uptime> {
        if self.lease.has_ended {
            return Some(Uptime::ZERO);
        }
        match self.stopping? {
            Stopping::Finishing { until } if self.is_urgent() => Some(until),
            Stopping::LastChance { until } if !self.settled => Some(until),
            Stopping::Finishing { .. } | Stopping::LastChance { .. } => Some(Uptime::ZERO),
            Stopping::HandingOver => None,
        }
    }

    /// The command that overrides any other once an interrupt is due.
    pub(super) fn exit_command(&mut self, now: Moment) -> Option<Command> {
        if now.uptime < self.interrupt_at()? {
            return None;
        }
        Some(match self.stopping {
            _ if self.lease.has_ended => Command::Done,
            Some(Stopping::Finishing { .. }) => {
                self.stopping = Some(Stopping::HandingOver);
                Command::HandOver
            }
            _ if self.settled => Command::Done,
            _ => Command::Abandon,
        })
    }

    /// Prepares for a last try at powering on. If the hand-over succeeded, the lease has ended, and
    /// it does not come to that.
    pub(super) fn hand_over_tried(&mut self, now: Moment) -> Command {
        let mut until = now.uptime;
        if self.is_urgent() {
            until += LAST_CHANCE_TIMEOUT;
        }
        self.stopping = Some(Stopping::LastChance { until });
        self.ordered = None;
        self.timers.next_request = now.uptime;
        self.next_command(now)
    }

    /// Whether this is the last chance to power on, so that no wait for Pacemaker counts any more: a
    /// clash with Pacemaker passes, whereas a host left off does not.
    pub(super) fn must_exit(&self) -> bool {
        matches!(self.stopping, Some(Stopping::LastChance { .. }))
    }

    /// Whether the host is off or about to be, so that a replica which is stopping should stay.
    fn is_urgent(&self) -> bool {
        match self.record.stage {
            Stage::GoingDown => self.record.cut == Some(Cut::ForceOff),
            Stage::HandedOff | Stage::PoweringOn => true,
            Stage::Watching => false,
        }
    }
}
