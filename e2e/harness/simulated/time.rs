//! Simulated time. `harness/time.rs` has the same names for real time.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
pub use tokio::time::Instant;

use super::{Pace, world};

/// When every test begins: 2030-01-15T02:00:00Z. It is far from the real time, so that code which
/// reads the system's clock fails its test.
const BEGINNING: Timestamp = Timestamp::constant(1_894_672_800, 0);

/// A real site's pace, at which a remediation has the default timeouts.
pub const PACE: Pace = Pace {
    boot: Duration::from_mins(5),
    failed_for: Duration::from_mins(30),
    fence_delay: Duration::from_secs(20),
    sample_seconds: 60,
    samples_each_change: false,
    spec: Value::clone,
};

/// The true time of day.
pub fn now() -> Timestamp {
    BEGINNING + world::elapsed()
}

/// Lets a task of the harness call an [`Api`](super::Api), whose methods take no time here.
pub(super) async fn unblock<T>(work: impl FnOnce() -> T) -> T {
    work()
}
