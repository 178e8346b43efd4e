//! From an Off until the host reads `Off`, or no Off can land any more.

use std::time::Duration;

use super::{AttemptMachine, Command, FAST_POLL, LastOff, read_after};
use crate::api::GoDuration;
use crate::api::ledger::{Cut, Stage};
use crate::plan::facts::{Moment, Transition, Uptime};
use crate::plan::guards::Purpose;

/// How many Offs one attempt may record: enough to outlast a BMC that is busy for half a minute.
const MAX_OFFS: u8 = 6;
/// How long an attempt with no Off out waits for the power state that a further one needs.
const BLIND_TIMEOUT: Duration = Duration::from_mins(1);

impl AttemptMachine {
    /// Handles an `On` reading before any `Off`. It settles nothing while an Off may still land.
    pub(super) fn still_on(&mut self, taken_after: Uptime, now: Moment) -> Command {
        if self.ons.was_accepted_blindly && self.transition.is_none() {
            // The host has most likely been off, and is booting.
            self.ons.was_accepted_blindly = false;
            self.end(None, now);
        }
        if self.evidence.rebooted {
            // The new boot knows of no shutdown. The BMC may still be working on a request, though.
            self.record.pending_shutdown = false;
            if self.record.holds_lock() {
                self.end(None, now);
            }
        }
        if !self.record.holds_lock() {
            // A successor must know this too, and the API goes down with the host.
            self.record.member_at = self.record.member_at.max(self.evidence.member_at);
        } else if let Some(purpose) = self.reason_to_cut_again(now) {
            return self.seek_permit(purpose, now);
        }
        if self.record.holds_lock() && now.uptime >= self.gives_up_at(now) {
            self.fail("", now);
        }
        if self.settled {
            return Command::LogOut;
        }
        let mut lapses = self.force_off_lapses_at();
        if self.record.pending_shutdown {
            lapses = lapses.max(self.shutdown_due_at() + self.record.timeouts.boot.0);
        }
        // A host that says it is going off gets longer to do so.
        if let Some((Transition::PoweringOff, _)) = self.transition {
            lapses += self.record.timeouts.boot.0;
        }
        if self.record.holds_lock() || now.uptime < lapses {
            self.poll(now)
        } else if taken_after < lapses {
            read_after(FAST_POLL)
        } else {
            self.settle()
        }
    }

    /// Whether the attempt is over without any Off that could land, so that it needs no reading.
    pub(super) fn has_nothing_out(&self, now: Moment) -> bool {
        let is_cutting = self.record.stage == Stage::GoingDown;
        let is_long_blind = self
            .blind_since
            .is_some_and(|at| now.uptime >= at + BLIND_TIMEOUT);
        is_cutting
            && !self.record.may_go_off()
            && (is_long_blind || now.uptime >= self.gives_up_at(now))
    }

    /// When the attempt fails if the host still reads `On`.
    fn gives_up_at(&self, now: Moment) -> Uptime {
        let record = &self.record;
        match record.cut {
            // The guards are being asked for an escalation, and their answer normally ends it sooner.
            Some(Cut::GracefulShutdown) if record.shutdown_sent => {
                self.shutdown_due_at() + record.timeouts.boot.0
            }
            // No Off is out and none follows. The last back-off lets a refusal prove to be one.
            _ if !record.may_go_off() && !self.may_repeat_refused(now) => self.timers.next_request,
            Some(Cut::GracefulShutdown) => self.shutdown_due_at(),
            _ => self.force_off_lapses_at(),
        }
    }

    /// When the host should have obeyed the graceful shutdown.
    pub(super) fn shutdown_due_at(&self) -> Uptime {
        self.timers.shutdown + self.record.timeouts.graceful_shutdown.0
    }

    /// Why a further Off is due, if one is.
    fn reason_to_cut_again(&self, now: Moment) -> Option<Purpose> {
        let record = &self.record;
        let cut = record.cut?;
        if now.uptime < self.timers.next_request || self.lease.is_in_doubt {
            return None;
        }
        let waited = now.uptime.saturating_sub(self.timers.cut);
        let limit = self.time_to_obey(cut).0;
        let only_one_out = record.pending_force_offs == 1 && record.member_at.is_none();
        match (cut, self.last_off) {
            _ if self.may_repeat_refused(now) => Some(Purpose::Refused(cut)),
            (Cut::ForceOff, LastOff::WithoutEffect)
                if self.may_repeat(now) && only_one_out && waited >= limit / 2 =>
            {
                Some(Purpose::Ignored)
            }
            (Cut::GracefulShutdown, _) if !record.shutdown_sent => None,
            (Cut::GracefulShutdown, _) if waited >= limit => Some(Purpose::Escalate),
            // Until then, only to learn whether the remediation has been deleted: nothing is owed.
            (Cut::GracefulShutdown, _) if !record.may_go_off() => Some(Purpose::Refused(cut)),
            _ => None,
        }
    }

    pub(super) fn may_repeat(&self, now: Moment) -> bool {
        let is_in_time = |cut| now.uptime < self.timers.cut + self.time_to_obey(cut).0;
        self.record.cut.is_some_and(is_in_time) && self.record.offs_recorded < MAX_OFFS
    }

    /// Whether the latest Off was refused or did not leave, and is to be tried again.
    pub(super) fn may_repeat_refused(&self, now: Moment) -> bool {
        self.last_off == LastOff::Refused && !self.lease.is_in_doubt && self.may_repeat(now)
    }

    pub(super) fn time_to_obey(&self, cut: Cut) -> GoDuration {
        match cut {
            Cut::GracefulShutdown => self.record.timeouts.graceful_shutdown,
            Cut::ForceOff => self.record.timeouts.power_off,
        }
    }

    /// Ends the attempt because the host did not go off, and settles it if no Off is out. `cause`
    /// continues the sentence that says so.
    pub(super) fn fail(&mut self, cause: &str, now: Moment) {
        let cut = self.record.cut.unwrap_or(Cut::ForceOff);
        let what = match (self.record.may_go_off(), self.was_bmc_asked) {
            (true, _) => {
                let limit = self.time_to_obey(cut);
                format!("the host was not seen to go off within {limit} of {cut:?}")
            }
            (false, true) => format!("the BMC did not take {cut:?}"),
            (false, false) => format!("{cut:?} could not be sent"),
        };
        let failure = format!("{what}{cause}.{}", self.record.problem_note());
        self.end(Some(failure), now);
        self.settled = !self.record.may_go_off();
    }

    /// Moves on to the hand-off or the power-on, now that the host reads `Off`.
    pub(super) fn went_off(&mut self, now: Moment) {
        // One Off explains one request. After an escalation the ForceOff may be the one still to land.
        if self.record.pending_shutdown {
            self.record.pending_shutdown = false;
        } else {
            self.record.pending_force_offs = self.record.pending_force_offs.saturating_sub(1);
        }
        if self.record.cut.is_some() {
            self.log(now, "HostOff", "The host reads Off.".into());
        }
        self.record.release_workloads &= self.record.holds_lock();
        // The node may have joined since the record, and then Pacemaker reacts to this too.
        self.record.member_at = self.record.member_at.max(self.evidence.member_at);
        match self.record.member_at {
            Some(_) => self.enter_stage(Stage::HandedOff, now),
            None => self.enter_stage(Stage::PoweringOn, now),
        }
        self.read_off = true;
        self.is_new_boot_off = self.evidence.rebooted;
        self.ons.start_afresh();
        self.timers.off = now.uptime;
        self.timers.next_request = now.uptime;
        self.timers.fast_poll_until = now.uptime;
    }
}
