//! The only reader of time. Its monotonic clock is tokio's, so that a test can pause and advance it.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
pub use tokio::time::Instant;

use crate::plan::facts::{Moment, Uptime};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Both clocks, in the form in which `plan` takes them.
pub fn now() -> Moment {
    Moment {
        wall: wall(),
        uptime: uptime(),
    }
}

/// The wall clock, which may be wrong and may jump.
pub fn wall() -> Timestamp {
    Timestamp::now()
}

/// The monotonic clock, as the time since this process started.
pub fn uptime() -> Uptime {
    since(*START)
}

/// The monotonic clock, for timers and for timing a call.
pub fn instant() -> Instant {
    Instant::now()
}

/// How long ago an earlier [`instant`] was.
pub fn since(earlier: Instant) -> Duration {
    earlier.elapsed()
}

/// A deadline from `plan`, for a timer.
pub fn deadline(uptime: Uptime) -> Instant {
    *START + uptime
}
