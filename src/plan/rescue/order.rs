//! Keeps the retries of two hosts apart. In a network split each host has quorum, wants to fence the
//! other, and cannot tell that the other is alive. If both power-offs leave together, nobody is left
//! to power anything on.
//!
//! The hosts cannot talk, so both work out two rules from the configuration that they share:
//!
//! 1. **The order.** The host that Pacemaker's delays would let lose goes second. Once its peer's BMC
//!    answers, it waits for as long as the peer could take to look, retry and fence it. This needs no
//!    common clock, and settles the case in which both BMCs recover together.
//! 2. **Turns.** The second host's wait may end just as the other BMC recovers. So it retries only in
//!    the first seconds of a period of the wall clock, and the first host avoids the moments at which
//!    its power-off would meet that one.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use super::ACT_WITHIN;
use super::cluster::Cluster;
use super::fence_times::FenceTimes;

/// The default of `--interval`, which the peer may have even if this host looks more often.
const USUAL_INTERVAL: Duration = Duration::from_secs(10);
/// What a fence that works is given, beyond its delay, until its target has lost power.
const POWER_OFF_WITHIN: Duration = Duration::from_secs(15);
const SECOND_HOSTS_TURN: Duration = Duration::from_secs(10);
const MIN_FIRST_HOSTS_TURN: Duration = Duration::from_secs(20);

/// Whether this host may start a retry now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    /// Yes, for this long.
    Lasts(Duration),
    /// Not for this long.
    BeginsIn(Duration),
}

/// What both hosts of a split agree on.
pub(super) struct Order {
    is_first: bool,
    /// The fence that the first host makes, and the one that the second makes.
    first_fence: FenceTimes,
    second_fence: FenceTimes,
    /// How long the first host may take from a change to its retry.
    look: Duration,
}

impl Order {
    /// The host whose own fence is delayed more goes first. With equal delays it is the first by
    /// name, which is also the one that OpenShift favours.
    pub fn new(cluster: &Cluster, interval: Duration) -> Self {
        let (own, peer) = (cluster.own_fence, cluster.peer_fence);
        let rank = |times: FenceTimes, name| (times.earliest, times.latest, Reverse(name));
        let is_first = rank(own, &cluster.own) > rank(peer, &cluster.peer);
        let (first_fence, second_fence) = if is_first { (peer, own) } else { (own, peer) };
        Self {
            is_first,
            first_fence,
            second_fence,
            look: interval.max(USUAL_INTERVAL) + ACT_WITHIN,
        }
    }

    /// How long the peer's BMC must have answered before this host retries.
    pub fn wait(&self) -> Duration {
        if self.is_first {
            return Duration::ZERO;
        }
        self.look + self.first_fence.latest + self.time_to_fence()
    }

    /// What the first host is given beyond its look and its delay: the fence's timeout, or else
    /// enough to wait for its turn.
    fn time_to_fence(&self) -> Duration {
        let after_turn = self.avoided() + POWER_OFF_WITHIN;
        self.first_fence.timeout.max(after_turn)
    }

    /// For how long in each period the first host must not start.
    fn avoided(&self) -> Duration {
        let spread = |it: FenceTimes| it.latest.saturating_sub(it.earliest) + POWER_OFF_WITHIN;
        spread(self.first_fence) + SECOND_HOSTS_TURN + spread(self.second_fence)
    }

    /// The time in which each host has one turn. It is whole minutes, and usually one.
    pub fn period(&self) -> Duration {
        let needed = self.avoided() + MIN_FIRST_HOSTS_TURN;
        Duration::from_mins(needed.as_secs().div_ceil(60))
    }

    /// This host's turn, when it has known the peer to be unclean since `unclean_since`.
    pub fn turn(&self, now: Timestamp, unclean_since: Option<Timestamp>) -> Turn {
        if !self.is_first {
            return self.turn_at(now, Duration::ZERO, SECOND_HOSTS_TURN);
        }
        // Early in an outage the second host cannot have finished its wait.
        let head_start = self.time_to_fence().saturating_sub(POWER_OFF_WITHIN);
        let age = unclean_since.and_then(|it| Duration::try_from(now.duration_since(it)).ok());
        let head_start_left = age.map(|age| head_start.saturating_sub(age));
        if let Some(left) = head_start_left.filter(|left| !left.is_zero()) {
            return Turn::Lasts(left);
        }
        // It may start once its power-off would come after the latest one of the second host's turn.
        let second_is_done = SECOND_HOSTS_TURN + self.second_fence.latest + POWER_OFF_WITHIN;
        let start = second_is_done.saturating_sub(self.first_fence.earliest);
        self.turn_at(now, start, self.period().saturating_sub(self.avoided()))
    }

    /// The turn that begins `start` into each period.
    fn turn_at(&self, now: Timestamp, start: Duration, length: Duration) -> Turn {
        let milliseconds = |it: Duration| i64::try_from(it.as_millis()).unwrap_or(i64::MAX);
        let since_start = now.as_millisecond().saturating_sub(milliseconds(start));
        let into_turn = since_start.rem_euclid(milliseconds(self.period()));
        let into_turn = Duration::from_millis(into_turn.unsigned_abs());
        if into_turn < length {
            Turn::Lasts(length.saturating_sub(into_turn))
        } else {
            Turn::BeginsIn(self.period().saturating_sub(into_turn))
        }
    }
}
