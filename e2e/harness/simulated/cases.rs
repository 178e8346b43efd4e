//! One test with many cases.

use std::fmt::Debug;
use std::num::NonZero;
use std::sync::Mutex;
use std::thread;

use super::lock;

/// No more cases are started once this many have failed.
const MAX_FAILURES: usize = 5;

/// Runs each case once, in a simulation of its own, on all cores. Fails with the names of the cases
/// that failed.
#[track_caller]
pub fn each_case<T: Debug + Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    let queue = Mutex::new(Vec::from_iter(cases).into_iter());
    let failed = Mutex::new(Vec::new());
    let next = || {
        if lock(&failed).len() >= MAX_FAILURES {
            return None;
        }
        lock(&queue).next()
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while let Some(case) = next() {
                    let name = format!("{case:?}");
                    let thread = thread::Builder::new().name(name.clone());
                    let running = thread.spawn_scoped(scope, || test(case));
                    if running.expect("a thread").join().is_err() {
                        lock(&failed).push(name);
                    }
                }
            });
        }
    });
    let failed = lock(&failed);
    assert!(failed.is_empty(), "these cases failed: {failed:#?}");
}
