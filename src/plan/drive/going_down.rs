//! From the record of an Off until the host reads `Off`, or no Off can land any more.

use std::time::Duration;

use super::{Action, BRISK, BRISK_FOR, Drive, Evidence, LastOff, Reply, SLOW, doubled};
use crate::api::ledger::{Cut, Stage};
use crate::plan::{Hold, Moment, Permit, Purpose};

/// Enough to outlast a BMC that is busy for half a minute.
const MOST_RECORDS: u8 = 6;
const FIRST_RETRY: Duration = Duration::from_millis(500);
/// Between looks at the guards while a second Off waits for them.
const ASK_AGAIN: Duration = Duration::from_secs(2);

impl Drive {
    pub(super) fn record_off(&mut self, permit: Permit, now: Moment) {
        self.debt.member_at = permit.member_at();
        let Some(cut) = permit.cut() else {
            self.went_off(&Evidence::default(), now);
            return;
        };
        match cut {
            Cut::ForceOff => self.debt.pending_force_offs += 1,
            Cut::GracefulShutdown => {
                self.debt.pending_shutdown = true;
                self.timers.shutdown = now.uptime;
            }
        }
        self.debt.cut = Some(cut);
        self.debt.records += 1;
        self.order = Some(cut);
        self.last_off = LastOff::NotToBeRepeated;
        self.last_request = Some(now.wall);
        self.timers.cut = now.uptime;
    }

    /// The recorded Off, once. Send it only after the record has reached the ledger, within
    /// [`OFF_WINDOW`](crate::plan::lease::OFF_WINDOW), and report with [`Drive::off_replied`].
    pub fn take_order(&mut self) -> Option<Cut> {
        self.order.take()
    }

    /// Says how long to pause before the next read.
    pub fn off_replied(&mut self, cut: Cut, reply: Reply, now: Moment) -> Duration {
        self.timers.cut = now.uptime;
        if cut == Cut::GracefulShutdown {
            self.timers.shutdown = now.uptime;
            self.debt.shutdown_sent |= !matches!(reply, Reply::NotSent(_));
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
        self.debt.problem = Some(why);
        if cut == Cut::ForceOff {
            self.debt.pending_force_offs = self.debt.pending_force_offs.saturating_sub(1);
        }
        self.last_off = if for_good {
            LastOff::NotToBeRepeated
        } else {
            LastOff::Refused
        };
        let pause = doubled(FIRST_RETRY, self.debt.records.into(), 4 * SLOW);
        self.timers.next_request = now.uptime + pause;
        BRISK.max(retry_after.unwrap_or_default())
    }

    fn off_went_out(&mut self, cut: Cut, doubt: Option<String>, now: Moment) -> Duration {
        let message = doubt.as_ref().map_or(format!("Sent {cut:?}."), |why| {
            format!("Sent {cut:?}, with no clear answer: {why}")
        });
        self.log(now, "PowerOffSent", message);
        self.debt.problem = doubt;
        self.last_off = LastOff::WithoutEffect;
        if cut == Cut::ForceOff {
            self.timers.brisk_until = now.uptime + BRISK_FOR;
        }
        BRISK
    }

    /// The guards' answer to [`Action::CutAgain`]; `None` if the API could not be read.
    pub fn asked(&mut self, purpose: Purpose, answer: Option<Result<Permit, Hold>>, now: Moment) {
        self.timers.next_request = now.uptime + ASK_AGAIN;
        let timeouts = self.debt.timeouts;
        let patience = self.timers.shutdown + timeouts.graceful_shutdown.0 + timeouts.stale.0;
        match answer {
            Some(Ok(permit)) => {
                if purpose == Purpose::Escalate {
                    self.log(
                        now,
                        "Escalating",
                        format!(
                            "The host is still on after {}, so its power is cut.",
                            timeouts.graceful_shutdown
                        ),
                    );
                }
                self.record_off(permit, now);
            }
            Some(Err(hold))
                if purpose == Purpose::Escalate
                    && !(hold.awaits_sample && now.uptime < patience) =>
            {
                self.fail(
                    &format!(
                        ", and a ForceOff is held by {}: {}",
                        hold.reason,
                        hold.message.trim_end_matches('.')
                    ),
                    now,
                );
            }
            Some(Err(_)) | None => {}
        }
    }

    /// The answer to [`Action::CutAgain`] when nobody wants a cut any more.
    pub fn remediation_is_gone(&mut self, purpose: Purpose, now: Moment) {
        self.last_off = LastOff::NotToBeRepeated;
        if purpose == Purpose::Escalate {
            self.fail(", and the remediation has been deleted", now);
        }
    }

    /// An `On` reading before any `Off`. It settles nothing while an Off may still land.
    pub(super) fn still_on(
        &mut self,
        evidence: &Evidence,
        read_after: Duration,
        now: Moment,
    ) -> Action {
        if evidence.rebooted {
            // The new boot knows of no shutdown. The BMC may still be working on a request, though.
            self.debt.pending_shutdown = false;
            if self.debt.holds_lock() {
                self.end(None, now);
            }
        }
        if !self.debt.holds_lock() {
            // A successor must know this too, and the API goes down with the host.
            self.debt.member_at = self.debt.member_at.max(evidence.member_at);
        } else if let Some(purpose) = self.reason_to_cut_again(now) {
            return Action::CutAgain(purpose);
        }
        let timeouts = self.debt.timeouts;
        let shutdown_due = self.timers.shutdown + timeouts.graceful_shutdown.0;
        let off_lapses = self.timers.cut + timeouts.power_off.0;
        let shutdown_lapses = self
            .debt
            .pending_shutdown
            .then(|| shutdown_due + timeouts.boot.0);
        let gives_up = match self.debt.cut {
            // Escalation is being asked for, and the answer ends this.
            Some(Cut::GracefulShutdown) if self.debt.shutdown_sent => {
                shutdown_lapses.unwrap_or(shutdown_due)
            }
            Some(Cut::GracefulShutdown) => shutdown_due,
            _ => off_lapses,
        };
        if self.debt.holds_lock() && now.uptime >= gives_up {
            self.fail("", now);
        }
        let lapses = shutdown_lapses.map_or(off_lapses, |lapses| lapses.max(off_lapses));
        if self.debt.holds_lock() || now.uptime < lapses {
            self.pause(now)
        } else if read_after < lapses {
            Action::Wait(BRISK)
        } else {
            self.settle()
        }
    }

    fn reason_to_cut_again(&self, now: Moment) -> Option<Purpose> {
        let (cut, timeouts) = (self.debt.cut?, self.debt.timeouts);
        if now.uptime < self.timers.next_request {
            return None;
        }
        let waited = now.uptime.saturating_sub(self.timers.cut);
        let in_time = waited
            < if cut == Cut::ForceOff {
                timeouts.power_off.0
            } else {
                timeouts.graceful_shutdown.0
            };
        let may_repeat = in_time && self.debt.records < MOST_RECORDS;
        let only_one_out = self.debt.pending_force_offs == 1 && self.debt.member_at.is_none();
        match (cut, self.last_off) {
            (_, LastOff::Refused) if may_repeat => Some(Purpose::Refused(cut)),
            (Cut::ForceOff, LastOff::WithoutEffect)
                if may_repeat && only_one_out && waited >= timeouts.power_off.0 / 2 =>
            {
                Some(Purpose::Ignored)
            }
            (Cut::GracefulShutdown, _)
                if !in_time && self.debt.shutdown_sent && self.debt.pending_shutdown =>
            {
                Some(Purpose::Escalate)
            }
            _ => None,
        }
    }

    fn fail(&mut self, cause: &str, now: Moment) {
        let (request, limit) = match self.debt.cut {
            Some(Cut::GracefulShutdown) => {
                ("GracefulShutdown", self.debt.timeouts.graceful_shutdown)
            }
            _ => ("ForceOff", self.debt.timeouts.power_off),
        };
        let problem = self
            .debt
            .problem
            .as_ref()
            .map(|problem| format!(" Last problem: {problem}"))
            .unwrap_or_default();
        self.end(
            Some(format!(
                "the host was not seen to go off within {limit} of {request}{cause}.{problem}"
            )),
            now,
        );
    }

    pub(super) fn went_off(&mut self, evidence: &Evidence, now: Moment) {
        // One Off explains one request. After an escalation the ForceOff may be the one still to land.
        if !std::mem::take(&mut self.debt.pending_shutdown) {
            self.debt.pending_force_offs = self.debt.pending_force_offs.saturating_sub(1);
        }
        if self.debt.cut.is_some() {
            self.log(now, "HostOff", "The host reads Off.".into());
        }
        self.debt.release_workloads &= self.debt.holds_lock();
        // The node may have joined since the record, and then Pacemaker reacts to this too.
        self.debt.member_at = self.debt.member_at.max(evidence.member_at);
        self.enter_stage(
            if self.debt.member_at.is_some() {
                Stage::HandedOff
            } else {
                Stage::PoweringOn
            },
            now,
        );
        self.read_off = true;
        self.ons_sent = 0;
        self.timers.off = now.uptime;
        self.timers.next_request = now.uptime;
        self.timers.brisk_until = now.uptime;
    }
}
