//! Waiting for conditions, during which simulated time passes.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::world::{self, block_on};

/// The default deadline of a wait: enough for several attempts with the default timeouts.
pub const WAIT_TIMEOUT: Duration = Duration::from_hours(3);

/// A condition is tested after each write to an API server, request to a BMC and line of a log. For
/// one that none of these announces, it is also tested at intervals that grow between these two.
const MIN_POLL: Duration = Duration::from_millis(100);
const MAX_POLL: Duration = Duration::from_secs(10);

/// Lets this much time pass.
pub fn pass(span: Duration) {
    block_on(async { sleep(span).await });
}

/// Waits until `probe` returns something.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    wait_within(WAIT_TIMEOUT, what, probe)
}

/// [`wait_for`] with another deadline.
#[track_caller]
pub fn wait_within<T>(limit: Duration, what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(limit, probe) {
        Some(found) => found,
        None => panic!("waited {limit:?} for {what}"),
    }
}

/// Waits until `predicate` is true.
#[track_caller]
pub fn wait_until(what: &str, mut predicate: impl FnMut() -> bool) {
    wait_for(what, || predicate().then_some(()));
}

/// Asserts that something stays true, for the cases in which nothing is meant to happen.
#[track_caller]
pub fn stays(period: Duration, what: &str, mut predicate: impl FnMut() -> bool) {
    let has_ended = poll(period, || (!predicate()).then_some(())).is_some();
    assert!(!has_ended, "no longer true: {what}");
}

fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let network = world::network();
    let start = Instant::now();
    loop {
        let found = probe();
        let waited = start.elapsed();
        if found.is_some() || waited >= limit {
            return found;
        }
        let pause = (waited / 4).clamp(MIN_POLL, MAX_POLL).min(limit - waited);
        let _ = block_on(timeout(pause, network.activity.notified()));
    }
}
