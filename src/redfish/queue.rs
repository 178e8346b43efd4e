//! Allows one request at a time to each BMC, because some fail under two. A `Retry-After` that one
//! client receives delays all of them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Notify, OwnedMutexGuard};
use tokio::time::sleep_until;

use crate::clock::{self, Instant};

/// What all clients of one BMC share.
#[derive(Default)]
pub(super) struct RequestQueue {
    /// Whoever holds this lock may talk to the BMC, once the time in it has come.
    not_before: Arc<Mutex<Option<Instant>>>,
    /// Notified of each HTTP response, whichever client it was for.
    pub answered: Notify,
}

/// The right to talk to a BMC. Its other clients wait until this is dropped.
pub(super) struct Turn(OwnedMutexGuard<Option<Instant>>);

impl RequestQueue {
    /// Waits until no other request is in flight.
    pub async fn turn(&self) -> Turn {
        Turn(self.not_before.clone().lock_owned().await)
    }
}

impl Turn {
    /// Sleeps for what is left of the latest `Retry-After`.
    pub async fn wait_for_backoff(&self) {
        if let Some(until) = *self.0
            && clock::instant() < until
        {
            sleep_until(until).await;
        }
    }

    /// Delays the BMC's next request.
    pub fn back_off(&mut self, delay: Duration) {
        *self.0 = Some(clock::instant() + delay);
    }
}
