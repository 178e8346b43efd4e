//! Real time. `simulated/time.rs` has the same names for simulated time.

use std::time::Duration;
pub use std::time::Instant;

use jiff::Timestamp;

use super::Pace;
use super::remediation::quick_spec;

pub const PACE: Pace = Pace {
    boot: Duration::from_millis(500),
    failed_for: Duration::from_mins(10),
    fence_delay: Duration::from_secs(1),
    sample_seconds: 1,
    samples_each_change: true,
    spec: quick_spec,
};

/// The true time of day.
pub fn now() -> Timestamp {
    Timestamp::now()
}

/// Lets a task of the harness call an [`Api`](super::Api), whose methods block.
pub(super) async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let result = tokio::task::spawn_blocking(work).await;
    result.expect("the work ran to its end")
}
