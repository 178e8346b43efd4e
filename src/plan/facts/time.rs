//! Time as an input.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::GoDuration;

/// How far ahead of ours another machine's clock may be.
pub(crate) const TOLERATED_SKEW: GoDuration = GoDuration::seconds(30);

/// A point on this process's monotonic clock, as the time since the process started.
pub type Uptime = Duration;

/// One instant on both clocks. `wall` is what gets stored; deadlines run on `uptime`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Moment {
    pub wall: Timestamp,
    pub uptime: Uptime,
}

/// Adds a span to a time. It saturates, because times come from outside.
pub(crate) fn after(time: Timestamp, span: GoDuration) -> Timestamp {
    time.checked_add(span.0).unwrap_or(Timestamp::MAX)
}

pub(crate) fn before(time: Timestamp, span: GoDuration) -> Timestamp {
    time.checked_sub(span.0).unwrap_or(Timestamp::MIN)
}

/// An exponential back-off: `first`, doubled `times`, up to `max`.
pub(crate) fn doubled(first: Duration, times: u32, max: Duration) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(times)).min(max)
}

/// The most that a sample is behind its writer's clock while the collector works.
const USUAL_SAMPLE_AGE: GoDuration = GoDuration::seconds(90);

/// Our clock, checked against Pacemaker's. Ours may be the one that is behind, and correcting times
/// by it would then cut every wait short.
#[derive(Clone, Copy)]
pub(crate) struct Present {
    /// The time to store: ours, or the latest that Pacemaker's can be if that is far ahead.
    pub time: Timestamp,
    /// A sample shows that our clock is not behind.
    pub is_confirmed: bool,
}

impl Present {
    pub fn new(wall: Timestamp, sampled_at: Option<Timestamp>) -> Self {
        let ahead = sampled_at.filter(|it| is_future(*it, wall));
        Self {
            time: ahead.map_or(wall, |it| after(it, USUAL_SAMPLE_AGE)),
            is_confirmed: sampled_at.is_some() && ahead.is_none(),
        }
    }
}

pub(crate) fn is_future(time: Timestamp, now: Timestamp) -> bool {
    time > after(now, TOLERATED_SKEW)
}

pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Sets each of the times that is in the future to `now`.
pub(crate) fn correct_future<'a>(
    times: impl IntoIterator<Item = &'a mut Timestamp>,
    now: Timestamp,
) {
    for time in times.into_iter().filter(|time| is_future(**time, now)) {
        *time = now;
    }
}
