//! Time as an input.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::GoDuration;

/// How far ahead of ours another machine's clock may be.
pub(super) const TOLERATED_SKEW: GoDuration = GoDuration::seconds(30);

/// One instant on both clocks: `wall` is written down, `uptime` times the steps of an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Moment {
    pub wall: Timestamp,
    pub uptime: Duration,
}

/// Saturates, because times come from outside.
pub(super) fn after(time: Timestamp, span: GoDuration) -> Timestamp {
    time.checked_add(span.0).unwrap_or(Timestamp::MAX)
}

/// Messages give times and never ages, so that they stay the same while the verdict does.
pub fn clock(time: Timestamp) -> String {
    format!("{time:.0}")
}
