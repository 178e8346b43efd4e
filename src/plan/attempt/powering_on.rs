//! From `Off` until the host reads `On`.

use std::time::Duration;

use super::{AttemptMachine, Command, FAST_POLL, FAST_POLL_DURATION, TaintProgress, read_after};
use crate::api::ledger::{Cut, Stage};
use crate::plan::facts::{LEASE_DURATION, Moment, Reply, Uptime, doubled};
use crate::plan::power_on::PowerOnRequests;

const RETRY_WHEN_OVERDUE: Duration = Duration::from_secs(30);
const MAX_WINDOW: Duration = Duration::from_mins(5);
/// The taint is best in place before the host starts, but the power-on does not depend on it.
const TAINT_TIMEOUT: Duration = Duration::from_millis(500);

/// The power-on requests since the host last went off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Ons {
    pub tried: u32,
    /// How many of the latest ones did not leave.
    unsent: u32,
    /// The latest was sent without an `Off` reading.
    is_blind: bool,
    requests: PowerOnRequests,
    /// The BMC accepted one that was sent without an `Off` reading.
    pub was_accepted_blindly: bool,
    /// The BMC has listed `ForceOn`.
    pub may_force: bool,
}

impl Ons {
    pub fn start_afresh(&mut self) {
        *self = Self {
            may_force: self.may_force,
            ..Self::default()
        };
    }

    /// Chooses the next request. A BMC that cannot be read cannot list `ForceOn` either.
    fn choose_force(&mut self, now: Uptime, power_on: Duration) -> bool {
        let may_force = self.may_force || (self.is_blind && self.requests.was_refused());
        self.requests.choose_force(now, power_on, may_force)
    }
}

impl AttemptMachine {
    /// Handles an `Off` reading: leaves the host to Pacemaker for a while, or powers it on.
    pub(super) fn reads_off(&mut self, now: Moment) -> Command {
        if matches!(self.record.stage, Stage::GoingDown | Stage::Watching) {
            self.went_off(now);
        } else if self.has_rejoined_unseen() {
            self.record.member_at = self.evidence.member_at;
            self.is_new_boot_off = self.evidence.rebooted;
            self.enter_stage(Stage::HandedOff, now);
            self.timers.off = now.uptime;
        }
        self.read_off = true;
        if self.record.stage == Stage::HandedOff {
            // An On in the midst of Pacemaker's fence would hang its agent, with the API down.
            if !self.is_hand_off_over(now) {
                return self.poll(now);
            }
            self.enter_stage(Stage::PoweringOn, now);
        }
        if now.uptime < self.timers.next_request {
            return self.poll(now);
        }
        self.send_on(false, now)
    }

    /// The command for a power-on that is due.
    pub(super) fn send_on(&mut self, is_blind: bool, now: Moment) -> Command {
        // After a freeze or a restart another replica may long have settled the attempt, and the
        // host may be off for a reason. So the ledger is asked first, and the host is read again.
        if self.lease.may_have_lapsed(now.uptime) {
            return Command::RenewLease;
        }
        self.ons.is_blind = is_blind;
        // The deadline only guards against a freeze, so it must never be what keeps a slow BMC from
        // being asked. A login and a redirect may each need a handshake before the request does.
        let window = doubled(
            LEASE_DURATION,
            self.ons.unsent.saturating_sub(2),
            MAX_WINDOW,
        );
        let power_on = self.record.timeouts.power_on.0;
        Command::SendOn {
            force: self.ons.choose_force(now.uptime, power_on),
            taint_by: now.uptime + TAINT_TIMEOUT,
            send_by: now.uptime + window + 3 * self.latency,
        }
    }

    /// Whether the host came on, joined the cluster and went off again while it could not be read.
    /// Pacemaker then fences it anew. This counts once, or a fence that keeps failing would put the
    /// power-on off for ever.
    fn has_rejoined_unseen(&self) -> bool {
        let is_new_boot = self.evidence.rebooted && !self.is_new_boot_off;
        self.evidence.member_at > self.record.member_at
            && (self.record.member_at.is_none() || is_new_boot)
    }

    fn is_hand_off_over(&self, now: Moment) -> bool {
        // Only a sample that is newer than the one which showed a member says that it has left.
        let has_left_since = self.evidence.gone_at > self.record.member_at;
        self.must_exit()
            || has_left_since
            || now.uptime >= self.timers.off + self.record.timeouts.handoff.0
    }

    /// Logs the first `On`, and sets when the next may follow.
    pub(super) fn on_replied(&mut self, reply: Reply, now: Moment) -> Command {
        self.last_request = Some(now.wall);
        self.taint = self.taint.max(TaintProgress::Tried);
        let ons = &mut self.ons;
        ons.tried = ons.tried.saturating_add(1);
        ons.unsent = match reply {
            Reply::NotSent(_) => ons.unsent.saturating_add(1),
            _ => 0,
        };
        let power_on = self.record.timeouts.power_on.0;
        let mut pause = ons.requests.replied(&reply, now.uptime, power_on);
        ons.was_accepted_blindly |= ons.is_blind && reply == Reply::Accepted;
        self.login.has_failed |= reply != Reply::Accepted;
        let is_first = ons.tried == 1;
        let is_blind = ons.is_blind;
        let (problem, retry_after) = match reply {
            Reply::Accepted if is_blind => (self.record.problem.clone(), None),
            Reply::Accepted if is_first => (None, None),
            Reply::Accepted => {
                let problem = "the BMC accepts On, but the host still reads Off";
                (Some(problem.into()), None)
            }
            Reply::Unknown(why) | Reply::NotSent(why) => (Some(why), None),
            Reply::Refused {
                why, retry_after, ..
            } => (Some(why), retry_after),
        };
        if is_first {
            match &problem {
                Some(why) if self.ons.was_accepted_blindly => {
                    let message = format!("Sent On although the host has not read Off: {why}");
                    self.log(now, "PowerOnSent", message);
                }
                None => self.log(now, "PowerOnSent", "Sent On.".into()),
                Some(why) => {
                    let message = format!("On failed, and is repeated until the host is on: {why}");
                    self.log(now, "PowerRequestFailed", message);
                }
            }
            self.timers.fast_poll_until = now.uptime + FAST_POLL_DURATION;
        }
        self.record.problem = problem;
        if self.record.overdue {
            pause = pause.max(RETRY_WHEN_OVERDUE.min(power_on * 2));
        }
        self.timers.next_request = now.uptime + pause;
        read_after(FAST_POLL.max(retry_after.unwrap_or_default()))
    }

    /// Handles an `On` reading after an `Off`. That settles it, unless a second Off may still land.
    pub(super) fn on_again(&mut self, taken_after: Uptime, now: Moment) -> Command {
        self.end(None, now);
        if self.record.pending_force_offs > 0 && taken_after < self.force_off_lapses_at() {
            self.timers.fast_poll_until = now.uptime;
            return self.poll(now);
        }
        self.settle()
    }

    /// Raises the alarm once the host should have been on for `powerOn`.
    pub(super) fn check_overdue(&mut self, now: Moment) {
        let timeouts = self.record.timeouts;
        let expected = match (self.record.stage, self.record.cut) {
            (Stage::Watching, _) => return,
            (Stage::PoweringOn, _) => Duration::ZERO,
            (Stage::HandedOff, _) => timeouts.handoff.0,
            // Only a host that does not read On gets past this: it may well be off.
            (Stage::GoingDown, _) if self.record.problem.is_none() => return,
            (Stage::GoingDown, Some(Cut::GracefulShutdown)) => {
                timeouts.graceful_shutdown.0 + timeouts.stale.0
            }
            (Stage::GoingDown, _) => timeouts.power_off.0,
        };
        let since = self.timers.stage.max(self.timers.cut);
        if !self.record.overdue && now.uptime >= since + expected + timeouts.power_on.0 {
            self.record.overdue = true;
            let problem = self.record.problem.as_deref();
            let problem = problem.map_or("it still reads Off", |it| it.trim_end_matches('.'));
            let message = format!("The host may be left off, and tnr goes on trying: {problem}.");
            self.log(now, "PowerOnFailing", message);
        }
    }
}
