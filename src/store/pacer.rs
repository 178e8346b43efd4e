//! Spacing out the writes to a ledger that can wait, so that a driver's get through between them.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::clock;

/// A write is followed by a rest this many times as long as it took.
const REST_FACTOR: u32 = 3;
const MAX_REST: Duration = Duration::from_secs(2);

/// Runs writes one at a time, in the order in which they came.
#[derive(Default)]
pub struct WritePacer {
    rests_until: Mutex<Option<Instant>>,
}

impl WritePacer {
    pub async fn run<T>(&self, write: impl Future<Output = T>) -> T {
        let mut rests_until = self.rests_until.lock().await;
        if let Some(until) = rests_until.filter(|until| clock::instant() < *until) {
            sleep_until(until).await;
        }
        let began = clock::instant();
        let result = write.await;
        *rests_until = Some(clock::instant() + MAX_REST.min(REST_FACTOR * clock::since(began)));
        result
    }
}
