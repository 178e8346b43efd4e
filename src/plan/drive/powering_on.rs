//! From `Off` until the host reads `On`.

use std::time::Duration;

use super::{Action, BRISK, BRISK_FOR, Drive, Evidence, Reply, STEADY, doubled};
use crate::api::ledger::{Cut, Stage};
use crate::plan::Moment;

const LONGEST_RETRY: Duration = Duration::from_secs(10);
const RETRY_WHEN_OVERDUE: Duration = Duration::from_secs(30);

impl Drive {
    pub(super) fn reads_off(&mut self, evidence: &Evidence, now: Moment) -> Action {
        if matches!(self.debt.stage, Stage::GoingDown | Stage::Watching) {
            self.went_off(evidence, now);
        } else if self.debt.member_at.is_none() && evidence.member_at.is_some() {
            // It came on, joined and went off again while we could not read it.
            self.debt.member_at = evidence.member_at;
            self.enter_stage(Stage::HandedOff, now);
            self.timers.off = now.uptime;
        }
        self.read_off = true;
        if self.debt.stage == Stage::HandedOff {
            // An On in the midst of Pacemaker's fence would hang its agent, with the API down.
            let finished = self.in_a_hurry || evidence.gone_at > self.debt.member_at;
            if !finished && now.uptime < self.timers.off + self.debt.timeouts.handoff.0 {
                return self.pause(now);
            }
            self.enter_stage(Stage::PoweringOn, now);
        }
        if now.uptime >= self.timers.next_request {
            return Action::PowerOn;
        }
        self.pause(now)
    }

    /// Says how long to pause before the next read.
    pub fn on_replied(&mut self, reply: Reply, now: Moment) -> Duration {
        self.last_request = Some(now.wall);
        self.ons_sent = self.ons_sent.saturating_add(1);
        let first = self.ons_sent == 1;
        let (problem, retry_after) = match reply {
            Reply::Accepted => (
                (!first).then(|| "the BMC accepts On, but the host still reads Off".into()),
                None,
            ),
            Reply::Unknown(why) | Reply::NotSent(why) => (Some(why), None),
            Reply::Refused {
                why, retry_after, ..
            } => (Some(why), retry_after),
        };
        if first {
            match &problem {
                None => self.log(now, "PowerOnSent", "Sent On.".into()),
                Some(why) => self.log(
                    now,
                    "PowerRequestFailed",
                    format!("On failed, and is repeated until the host is on: {why}"),
                ),
            }
            self.timers.brisk_until = now.uptime + BRISK_FOR;
        }
        self.debt.problem = problem;
        let pause = if self.debt.overdue {
            RETRY_WHEN_OVERDUE.min(self.debt.timeouts.power_on.0 * 2)
        } else {
            doubled(STEADY, self.ons_sent, LONGEST_RETRY)
        };
        self.timers.next_request = now.uptime + pause.max(retry_after.unwrap_or_default());
        BRISK.max(retry_after.unwrap_or_default())
    }

    /// For a replica that must exit and cannot hand over: a clash with Pacemaker passes, whereas a
    /// host left off does not.
    pub fn stop_waiting_for_pacemaker(&mut self, now: Moment) {
        self.in_a_hurry = true;
        self.timers.next_request = now.uptime;
    }

    /// The host is about to go off or is off, so a replica that is stopping should stay a while.
    pub fn is_urgent(&self) -> bool {
        match self.debt.stage {
            Stage::GoingDown => self.debt.cut == Some(Cut::ForceOff),
            Stage::HandedOff | Stage::PoweringOn => true,
            Stage::Watching => false,
        }
    }

    pub(super) fn on_again(&mut self, read_after: Duration, now: Moment) -> Action {
        self.end(None, now);
        if self.debt.pending_force_offs > 0
            && read_after < self.timers.cut + self.debt.timeouts.power_off.0
        {
            self.timers.brisk_until = now.uptime;
            return self.pause(now);
        }
        self.settle()
    }

    pub(super) fn check_overdue(&mut self, now: Moment) {
        let timeouts = self.debt.timeouts;
        let expected = match (self.debt.stage, self.debt.cut) {
            (Stage::Watching, _) => return,
            (Stage::PoweringOn, _) => Duration::ZERO,
            (Stage::HandedOff, _) => timeouts.handoff.0,
            // Only a host that does not read On gets this far: it may well be off.
            (Stage::GoingDown, _) if self.debt.problem.is_none() => return,
            (Stage::GoingDown, Some(Cut::GracefulShutdown)) => {
                timeouts.graceful_shutdown.0 + timeouts.stale.0
            }
            (Stage::GoingDown, _) => timeouts.power_off.0,
        };
        let since = self.timers.stage.max(self.timers.cut);
        if !self.debt.overdue && now.uptime >= since + expected + timeouts.power_on.0 {
            self.debt.overdue = true;
            let problem = self.debt.problem.as_deref().unwrap_or("it still reads Off");
            self.log(
                now,
                "PowerOnFailing",
                format!(
                    "The host may be left off, and tnr goes on trying: {}.",
                    problem.trim_end_matches('.')
                ),
            );
        }
    }
}
