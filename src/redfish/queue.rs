//! Allows one request at a time to each BMC in this process, because some fail under two.
//! A `Retry-After` that one caller receives delays all of them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

static QUEUES: Mutex<BTreeMap<String, Weak<RequestQueue>>> = Mutex::new(BTreeMap::new());

/// The lock and the back-off that all clients of one BMC share.
pub(super) struct RequestQueue {
    origin: String,
    in_flight: Arc<tokio::sync::Mutex<()>>,
    backoff_until: Mutex<Instant>,
    /// Notified of each HTTP response, whichever client it was for.
    pub answered: Notify,
}

impl RequestQueue {
    /// Returns the queue for `origin`, and creates it if no client holds one.
    pub fn of(origin: &str) -> Arc<Self> {
        let mut queues = QUEUES.lock();
        if let Some(existing) = queues.get(origin).and_then(Weak::upgrade) {
            return existing;
        }
        let queue = Arc::new(Self {
            origin: origin.into(),
            in_flight: Arc::default(),
            backoff_until: Mutex::new(Instant::now()),
            answered: Notify::new(),
        });
        queues.insert(origin.into(), Arc::downgrade(&queue));
        queue
    }

    /// Waits until no other request is in flight. Hold the guard until the response is read.
    pub async fn acquire(&self) -> tokio::sync::OwnedMutexGuard<()> {
        self.in_flight.clone().lock_owned().await
    }

    /// Sleeps until the back-off ends. Call it while holding the guard, so that nobody extends the
    /// back-off meanwhile.
    pub async fn wait_for_backoff(&self) {
        let until = *self.backoff_until.lock();
        if Instant::now() < until {
            tokio::time::sleep_until(until.into()).await;
        }
    }

    /// Delays the next request. Call it while holding the guard.
    pub fn back_off(&self, delay: Duration) {
        *self.backoff_until.lock() = Instant::now() + delay;
    }
}

impl Drop for RequestQueue {
    fn drop(&mut self) {
        let mut queues = QUEUES.lock();
        // Another thread may have put a successor there already.
        if queues.get(&self.origin).map(Weak::strong_count) == Some(0) {
            queues.remove(&self.origin);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_shared_and_goes_with_its_last_user() {
        let (first, second) = (RequestQueue::of("shared"), RequestQueue::of("shared"));
        assert!(Arc::ptr_eq(&first, &second));
        drop(first);
        assert!(QUEUES.lock().contains_key("shared"));
        drop(second);
        assert!(!QUEUES.lock().contains_key("shared"));
    }
}
