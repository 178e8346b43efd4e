//! Waiting for conditions. What a failed test needs to see is printed as its site and its
//! processes are dropped.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// The default deadline of a wait. It is long enough for a heavily loaded machine, and only a
/// failing test waits this long.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

const POLL: Duration = Duration::from_millis(100);

/// Polls until `probe` returns something.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    wait_within(WAIT_TIMEOUT, what, probe)
}

/// [`wait_for`] with another deadline.
#[track_caller]
pub fn wait_within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} for {what}");
        sleep(POLL);
    }
}

/// Polls until `predicate` is true.
#[track_caller]
pub fn wait_until(what: &str, mut predicate: impl FnMut() -> bool) {
    wait_for(what, || predicate().then_some(()));
}

/// Asserts that something stays true, for the cases in which nothing is meant to happen.
#[track_caller]
pub fn stays(period: Duration, what: &str, mut predicate: impl FnMut() -> bool) {
    let start = Instant::now();
    loop {
        let over = start.elapsed() >= period;
        assert!(predicate(), "no longer true: {what}");
        if over {
            return;
        }
        sleep(POLL);
    }
}
