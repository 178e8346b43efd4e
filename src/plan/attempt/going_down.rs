//! Powering the host off: from the guards' permit to the BMC's reply, and then the wait until the
//! host reads `Off` or no request can take effect any more.

use std::time::Duration;

use super::ledger::Spent;
use super::{AttemptMachine, Command, FAST_POLL, FAST_POLL_DURATION, State, read_after};
use crate::api::Cut;
use crate::plan::facts::{Moment, Reply, Transition, Uptime, doubled};
use crate::plan::guards::{Permit, Purpose};

/// A power-off request must leave within this long of the start of the write that recorded it.
/// That is well short of the lease, so a replica whose attempt was taken over cannot send one.
const OFF_WINDOW: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const MAX_RETRY: Duration = Duration::from_secs(20);

/// The stage in which the host has not read `Off` yet.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) struct GoingDown {
    pub next_off: NextOff,
    pub last_off: LastOff,
    /// The guards are not asked for a further request before this time.
    pub not_before: Uptime,
    /// What the attempt has spent if it fails with no request that may still take effect.
    pub spent: Spent,
}

/// How far the next power-off request has come. After a takeover or a restart there is none.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum NextOff {
    None,
    /// The guards are being asked for a further request, and must answer by this time.
    Asked {
        purpose: Purpose,
        by: Uptime,
    },
    Permitted(PermittedOff),
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) struct PermittedOff {
    cut: Cut,
    /// The latest time from which [`OFF_WINDOW`] may count. Otherwise a process that froze between
    /// the guards and the write would act on an old verdict.
    record_by: Uptime,
    /// When the Pacemaker sample behind the permit is too old.
    expires_at: Uptime,
    /// When the write began that recorded the request.
    recorded_at: Option<Uptime>,
}

/// What became of the latest power-off request, as far as that allows another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum LastOff {
    RefusedOrUnsent,
    /// It was sent, and every reading since has been `On`.
    NoEffectYet,
    NotToBeRepeated,
}

/// When power-off requests were last permitted or answered. Their timeouts count from then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct OffTimes {
    /// The latest request of either kind.
    pub latest: Uptime,
    shutdown: Uptime,
}

impl OffTimes {
    pub fn new(now: Uptime) -> Self {
        let (latest, shutdown) = (now, now);
        Self { latest, shutdown }
    }

    fn add(&mut self, cut: Cut, now: Uptime) {
        self.latest = now;
        if cut == Cut::GracefulShutdown {
            self.shutdown = now;
        }
    }
}

impl GoingDown {
    pub fn new(spent: Spent) -> Self {
        Self {
            next_off: NextOff::None,
            last_off: LastOff::NotToBeRepeated,
            not_before: Uptime::ZERO,
            spent,
        }
    }

    pub fn next_command(self, now: Uptime) -> Command {
        let by = now + OFF_WINDOW;
        match self.next_off {
            NextOff::Permitted(_) => Command::PrepareOff { by },
            _ => read_after(Duration::ZERO),
        }
    }

    /// Records that a write which began at this time has put the permitted request into the ledger.
    pub fn off_was_recorded(&mut self, began: Uptime) {
        if let NextOff::Permitted(off) = &mut self.next_off {
            off.recorded_at.get_or_insert(began);
        }
    }
}

impl AttemptMachine {
    /// Enters the permitted request in the machine's copy of the record, which the ledger must have before
    /// the request leaves. From here on it counts as one that may take effect. The permit for a host that
    /// was found off has no request.
    pub(super) fn permit_off(&mut self, permit: Permit, record_by: Uptime, now: Moment) {
        let record = &mut self.record;
        record.member_at = permit.member_at();
        let (Some(cut), State::GoingDown(down)) = (permit.cut(), &mut self.state) else {
            return;
        };
        match cut {
            Cut::ForceOff => {
                record.pending_force_offs = record.pending_force_offs.saturating_add(1)
            }
            Cut::GracefulShutdown => record.pending_shutdown = true,
        }
        record.cut = Some(cut);
        record.offs_recorded = record.offs_recorded.saturating_add(1);
        down.next_off = NextOff::Permitted(PermittedOff {
            cut,
            record_by,
            expires_at: permit.expires_at(),
            recorded_at: None,
        });
        down.last_off = LastOff::NotToBeRepeated;
        self.offs.add(cut, now.uptime);
        self.power_ons = Default::default();
        self.progress.last_request = Some(now.wall);
    }

    /// The request that is permitted and has not been sent, if there is one.
    pub(super) fn permitted_off(&self) -> Option<PermittedOff> {
        match self.state {
            State::GoingDown(GoingDown {
                next_off: NextOff::Permitted(off),
                ..
            }) => Some(off),
            _ => None,
        }
    }

    pub(super) fn awaits_record(&self) -> bool {
        let off = self.permitted_off();
        off.is_some_and(|off| off.recorded_at.is_none())
    }

    /// Sends the request with its deadline, or withholds it if anything is amiss.
    pub(super) fn off_prepared(&mut self, result: Result<(), String>, now: Moment) -> Command {
        let (Some(off), State::GoingDown(down)) = (self.permitted_off(), &mut self.state) else {
            return self.next_command(now);
        };
        down.next_off = NextOff::None;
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

    /// Records what came of the request, and whether another may follow.
    pub(super) fn off_replied(&mut self, cut: Cut, reply: &Reply, now: Moment) -> Command {
        let State::GoingDown(down) = &mut self.state else {
            return self.next_command(now);
        };
        let record = &mut self.record;
        self.offs.add(cut, now.uptime);
        if !matches!(reply, Reply::NotSent(_)) {
            down.spent = Spent::Attempt;
            record.shutdown_sent |= cut == Cut::GracefulShutdown;
        }
        record.problem = reply.problem().map(String::from);
        if reply.may_take_effect() {
            down.last_off = LastOff::NoEffectYet;
            if cut == Cut::ForceOff {
                self.readings.fast_poll_until = now.uptime + FAST_POLL_DURATION;
            }
        } else {
            down.last_off = match reply {
                Reply::Refused { for_good: true, .. } => LastOff::NotToBeRepeated,
                _ => LastOff::RefusedOrUnsent,
            };
            let backoff = doubled(FIRST_RETRY, record.offs_recorded.into(), MAX_RETRY);
            down.not_before = now.uptime + backoff;
            match cut {
                Cut::ForceOff => {
                    record.pending_force_offs = record.pending_force_offs.saturating_sub(1);
                }
                // A shutdown is repeated only after a refusal, so no earlier one is pending.
                Cut::GracefulShutdown => record.pending_shutdown = false,
            }
        }
        let (reason, message) = match reply {
            Reply::Accepted => ("PowerOffSent", format!("Sent {cut:?}.")),
            Reply::Unknown(why) => {
                let message = format!("Sent {cut:?}, with no clear answer: {why}");
                ("PowerOffSent", message)
            }
            Reply::NotSent(why) | Reply::Refused { why, .. } => {
                ("PowerRequestFailed", format!("{cut:?} failed: {why}"))
            }
        };
        self.log(now, reason, message);
        read_after(FAST_POLL.max(reply.retry_after()))
    }

    /// Handles an `On` reading while a power-off request may still take effect, during the attempt
    /// or after its end. The reading was taken some time after `taken_after`.
    pub(super) fn still_on(&mut self, taken_after: Uptime, now: Moment) -> Command {
        if self.power_ons.was_accepted_blindly && self.readings.transition.is_none() {
            // The host has most likely been off, and is booting.
            self.power_ons.was_accepted_blindly = false;
            self.end(None, now);
        }
        if self.site.has_rebooted {
            // The new boot knows of no shutdown. The BMC may still be working on a request, though.
            self.record.pending_shutdown = false;
            if self.record.holds_lock() {
                self.end(None, now);
            }
        }
        if let State::GoingDown(down) = self.state {
            // There is none unless the BMC has refused or ignored the request.
            if let Some(command) = self.seek_further_off(down, now) {
                return command;
            }
            if now.uptime < self.gives_up_at(down, now) {
                return self.poll(now);
            }
            self.fail(down, "", now);
            if self.is_settled() {
                return Command::LogOut;
            }
        } else {
            // The API goes down with the host, so a replica that takes over could not find this out.
            self.record.member_at = self.record.member_at.max(self.site.member_at);
        }
        let lapses = self.all_offs_lapse_at();
        if now.uptime < lapses {
            self.poll(now)
        } else if taken_after < lapses {
            read_after(FAST_POLL)
        } else {
            self.settle()
        }
    }

    /// The time after which no request of this attempt can take the host down any more.
    fn all_offs_lapse_at(&self) -> Uptime {
        let boot = self.record.timeouts.boot.0;
        let mut lapses = self.force_off_lapses_at();
        if self.record.pending_shutdown {
            lapses = lapses.max(self.shutdown_due_at() + boot);
        }
        // A host that says it is going off gets longer to do so.
        if let Some((Transition::PoweringOff, _)) = self.readings.transition {
            lapses += boot;
        }
        lapses
    }

    /// The time after which the latest request can no longer take effect, if it was a `ForceOff`.
    pub(super) fn force_off_lapses_at(&self) -> Uptime {
        self.offs.latest + self.record.timeouts.power_off.0
    }

    /// When the host should have obeyed the graceful shutdown.
    pub(super) fn shutdown_due_at(&self) -> Uptime {
        self.offs.shutdown + self.record.timeouts.graceful_shutdown.0
    }
}
