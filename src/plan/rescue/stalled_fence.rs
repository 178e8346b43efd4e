//! When Pacemaker is asked to try a fence again.

use std::time::Duration;

use super::order::{Order, Turn};
use super::{ACT_WITHIN, Action, ReadingSpan, RescuePlan, Step, Verdict};
use crate::plan::facts::{Power, Uptime, doubled};

/// Pacemaker begins a fence within moments of calling a node unclean, if it is going to.
const STALLED_AFTER: Duration = Duration::from_secs(15);
/// The wait after the first retry of a fence. It doubles with each further one.
const FIRST_RETRY_SPACING: Duration = Duration::from_mins(1);
/// After these, only Pacemaker's own recheck tries again. A fence that cycles the host and still
/// fails would otherwise be a loop.
const MAX_FENCE_RETRIES: u32 = 5;
/// A turn with less left than this would end before `crm_attribute` had started.
const MIN_TIME_TO_ACT: Duration = Duration::from_secs(1);

/// The waits of one stall. They start afresh with a pending fence, a hold, or a change of devices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Stall {
    since: Option<Uptime>,
    /// The rounds in which the peer's BMC has answered.
    answering: Option<ReadingSpan>,
    /// The retry waits only for this host's turn. The BMC is not asked again before this time, because
    /// a slow answer would make the host miss that turn.
    ready_until: Option<Uptime>,
}

impl Stall {
    /// `retried_at` is the time of the latest retry.
    pub fn decide(&mut self, step: &mut Step, retried_at: Uptime) -> RescuePlan {
        let now = step.snapshot.now;
        let since = *self.since.get_or_insert(now.uptime);
        if !step.cluster.has_last_fence_failed && now.uptime < since + STALLED_AFTER {
            let plan = RescuePlan::wait(Verdict::WatchingPacemaker(STALLED_AFTER));
            return plan.until(since + STALLED_AFTER);
        }
        let retries = step.record.fence_retries;
        if retries >= MAX_FENCE_RETRIES {
            return RescuePlan::wait(Verdict::RetriesSpent(retries));
        }
        if retries > 0 {
            let spacing = doubled(FIRST_RETRY_SPACING, retries - 1, Duration::MAX);
            if now.uptime < retried_at + spacing {
                return RescuePlan::wait(Verdict::RetrySpaced { retries, spacing });
            }
        }
        let order = Order::new(step.cluster, step.policy.interval);
        if self.ready_until.is_none_or(|until| now.uptime > until) {
            // Pacemaker would power that wrong system off, and believe that it had fenced the peer.
            if step.has_met_wrong_system {
                self.answering = None;
                return RescuePlan::wait(Verdict::NeedsBmc);
            }
            let Some(reading) = &step.contact.reading else {
                let plan = step.ask_peer(step.contact.of_peer());
                if plan.action == Action::Wait {
                    self.answering = None;
                }
                return plan;
            };
            // A peer that is off cannot retry a fence of this host.
            if reading.system.power == Power::Off {
                return self.retry(step, ACT_WITHIN);
            }
            let answering = ReadingSpan::extend(self.answering, now, step.policy.interval);
            self.answering = Some(answering);
            let (since, wait) = (answering.first, order.wait());
            if now.uptime < since.uptime + wait {
                let since = since.wall;
                return RescuePlan::wait(Verdict::PeerGoesFirst { since, wait });
            }
            self.ready_until = Some(now.uptime + order.period() + ACT_WITHIN);
        }
        match order.turn(now.wall, step.record.unclean_since) {
            Turn::Lasts(left) if left >= MIN_TIME_TO_ACT => self.retry(step, left.min(ACT_WITHIN)),
            Turn::Lasts(pause) | Turn::BeginsIn(pause) => {
                RescuePlan::wait(Verdict::AwaitingTurn).until(now.uptime + pause)
            }
        }
    }

    fn retry(&mut self, step: &mut Step, within: Duration) -> RescuePlan {
        self.ready_until = None;
        step.record.fence_retries += 1;
        let start_by = step.snapshot.now.uptime + within;
        RescuePlan::act(Action::RetryFence { start_by }, Verdict::Retrying)
    }
}
