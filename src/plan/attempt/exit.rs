//! When the driver stops: because its lease has ended, or on SIGTERM.
//!
//! After SIGTERM it sends no power-off request. It finishes what is urgent, and then hands the attempt
//! over. If the API is down no replica can take over, so it powers the host on before it exits.

use std::time::Duration;

use super::going_down::NextOff;
use super::{AttemptMachine, Command, State};
use crate::api::Cut;
use crate::plan::facts::{Moment, Uptime};

// With a try at handing over between them and a logout after, these take under 25 s.
const FINISH_TIMEOUT: Duration = Duration::from_secs(12);
const LAST_CHANCE_TIMEOUT: Duration = Duration::from_secs(7);

/// The steps after SIGTERM.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Stopping {
    Finishing { until: Uptime },
    ReleasingLease,
    LastChance { until: Uptime },
}

impl AttemptMachine {
    pub(super) fn begin_to_stop(&mut self, now: Uptime) {
        let until = now + FINISH_TIMEOUT;
        self.stopping.get_or_insert(Stopping::Finishing { until });
    }
    /// When the driver must drop the command that it is carrying out, and step with
    /// [`Input::Continue`](super::Input::Continue). Any change to the machine may move this.
    pub fn interrupt_at(&self) -> Option<Uptime> {
        if self.lease.is_over {
            return Some(Uptime::ZERO);
        }
        match self.stopping? {
            Stopping::Finishing { until } if self.is_urgent() => Some(until),
            Stopping::LastChance { until } if !self.is_settled() => Some(until),
            Stopping::Finishing { .. } | Stopping::LastChance { .. } => Some(Uptime::ZERO),
            Stopping::ReleasingLease => None,
        }
    }

    /// The command that overrides any other once an interrupt is due.
    pub(super) fn exit_command(&mut self, now: Moment) -> Option<Command> {
        if now.uptime < self.interrupt_at()? {
            return None;
        }
        Some(match self.stopping {
            _ if self.lease.is_over => Command::Done,
            Some(Stopping::Finishing { .. }) => {
                self.stopping = Some(Stopping::ReleasingLease);
                Command::ReleaseLease
            }
            _ if self.is_settled() => Command::Done,
            _ => Command::Abandon,
        })
    }

    /// Prepares for a last try at powering on. If the hand-over succeeded, the lease has ended, and
    /// it does not come to that.
    pub(super) fn lease_release_tried(&mut self, now: Moment) -> Command {
        let mut until = now.uptime;
        if self.is_urgent() {
            until += LAST_CHANCE_TIMEOUT;
        }
        self.stopping = Some(Stopping::LastChance { until });
        if let State::GoingDown(down) = &mut self.state {
            down.next_off = NextOff::None;
            down.not_before = now.uptime;
        }
        self.power_ons.requests.due_at = now.uptime;
        self.next_command(now)
    }

    pub(super) fn is_releasing_lease(&self) -> bool {
        self.stopping == Some(Stopping::ReleasingLease)
    }

    /// Whether this is the last chance to power on. The driver then no longer waits for Pacemaker,
    /// because a clash with a fence passes by itself, and a host that is left off stays off.
    pub(super) fn is_last_chance(&self) -> bool {
        matches!(self.stopping, Some(Stopping::LastChance { .. }))
    }

    /// Whether the host is off or about to be, so that a replica which is stopping should stay.
    fn is_urgent(&self) -> bool {
        match self.state {
            State::GoingDown(_) => self.record.cut == Some(Cut::ForceOff),
            State::HandedOff { .. } | State::PoweringOn { .. } => true,
            State::Watching | State::Settled => false,
        }
    }
}
