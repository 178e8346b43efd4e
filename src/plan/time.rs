//! Time as an input.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::GoDuration;

/// How far ahead of ours another machine's clock may be.
pub(super) const TOLERATED_SKEW: GoDuration = GoDuration::seconds(30);

/// A point on this process's monotonic clock, as the time since the process started.
pub type Uptime = Duration;

/// One instant on both clocks. `wall` is what gets stored; deadlines run on `uptime`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Moment {
    pub wall: Timestamp,
    pub uptime: Uptime,
}

/// Adds a span to a time. It saturates, because times come from outside.
pub(super) fn after(time: Timestamp, span: GoDuration) -> Timestamp {
    time.checked_add(span.0).unwrap_or(Timestamp::MAX)
}

/// An exponential back-off: `first`, doubled `times`, up to `max`.
pub(super) fn doubled(first: Duration, times: u32, max: Duration) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(times)).min(max)
}
