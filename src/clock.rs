//! The two clocks, in the form in which `plan` takes them.

use std::sync::LazyLock;
use std::time::Instant;

use jiff::Timestamp;

use crate::plan::{Moment, Uptime};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now() -> Moment {
    Moment {
        wall: Timestamp::now(),
        uptime: uptime(),
    }
}

pub fn uptime() -> Uptime {
    START.elapsed()
}

/// A deadline from `plan`, for a timer.
pub fn instant(uptime: Uptime) -> Instant {
    *START + uptime
}
