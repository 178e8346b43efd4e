//! One request at a time for each BMC in this process: some fail under two. A pause that
//! the BMC asks of one caller holds for all of them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

static QUEUES: Mutex<BTreeMap<String, Weak<Queue>>> = Mutex::new(BTreeMap::new());

pub(super) struct Queue {
    origin: String,
    turn: tokio::sync::Mutex<()>,
    quiet_until: Mutex<Instant>,
}

impl Queue {
    pub fn of(origin: &str) -> Arc<Self> {
        let mut queues = QUEUES.lock();
        let existing = queues.get(origin).and_then(Weak::upgrade);
        existing.unwrap_or_else(|| {
            let queue = Arc::new(Self {
                origin: origin.into(),
                turn: tokio::sync::Mutex::default(),
                quiet_until: Mutex::new(Instant::now()),
            });
            queues.insert(origin.into(), Arc::downgrade(&queue));
            queue
        })
    }

    pub async fn turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.turn.lock().await
    }

    /// Call it while holding the turn, as [`Queue::pause`] is.
    pub async fn pause_is_over(&self) {
        let until = *self.quiet_until.lock();
        if Instant::now() < until {
            tokio::time::sleep_until(until.into()).await;
        }
    }

    pub fn pause(&self, span: Duration) {
        *self.quiet_until.lock() = Instant::now() + span;
    }
}

impl Drop for Queue {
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
        let (first, second) = (Queue::of("shared"), Queue::of("shared"));
        assert!(Arc::ptr_eq(&first, &second));
        drop(first);
        assert!(QUEUES.lock().contains_key("shared"));
        drop(second);
        assert!(!QUEUES.lock().contains_key("shared"));
    }
}
