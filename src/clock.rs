//! The only reader of time. Its monotonic clock is tokio's, so that a test can pause and advance it.

use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
pub use tokio::time::Instant;

use crate::plan::facts::{Moment, Uptime};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

tokio::task_local! {
    /// Takes the place of `START` and of the system's wall clock.
    static OWN_CLOCKS: Clocks;
}

/// The clocks of a replica that shares its process with others.
#[derive(Clone)]
pub struct Clocks {
    start: Instant,
    wall: Rc<dyn Fn() -> Timestamp>,
}

impl Clocks {
    /// The clocks of a replica that starts now.
    pub fn new(wall: impl Fn() -> Timestamp + 'static) -> Self {
        Self {
            start: Instant::now(),
            wall: Rc::new(wall),
        }
    }

    /// Calls `work`, during which this module reads these clocks.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        OWN_CLOCKS.sync_scope(self.clone(), work)
    }
}

/// Both clocks, in the form in which `plan` takes them.
pub fn now() -> Moment {
    Moment {
        wall: wall(),
        uptime: uptime(),
    }
}

/// The wall clock, which may be wrong and may jump.
pub fn wall() -> Timestamp {
    let own = OWN_CLOCKS.try_with(|clocks| (clocks.wall)());
    own.unwrap_or_else(|_| Timestamp::now())
}

/// The monotonic clock, as the time since this process started.
pub fn uptime() -> Uptime {
    since(start())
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
    start() + uptime
}

fn start() -> Instant {
    let own = OWN_CLOCKS.try_with(|clocks| clocks.start);
    own.unwrap_or_else(|_| *START)
}
