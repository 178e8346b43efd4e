//! A connection that is opened ahead of its request, so that a slow handshake does not use up the
//! time in which a power request may leave.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep_until;

use super::network::{Connection, Turn};
use crate::clock::{self, Instant};

/// How long a spare connection is kept.
pub(super) const SPARE_LIFETIME: Duration = Duration::from_secs(20);

/// A connection on which nothing has been sent. Other requests to the BMC wait while it exists.
pub(super) struct Opened {
    pub connection: Box<dyn Connection>,
    pub turn: Turn,
    pub at: Instant,
}

/// Holds at most one connection for the next request.
#[derive(Default)]
pub(super) struct Spare(Arc<Mutex<Option<Opened>>>);

impl Spare {
    /// Keeps a connection until it is `SPARE_LIFETIME` old. A timer then closes it, since it holds
    /// up the BMC's other clients.
    pub fn keep(&self, opened: Opened) {
        let opened_at = opened.at;
        *self.0.lock() = Some(opened);
        let slot = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            sleep_until(opened_at + SPARE_LIFETIME).await;
            if let Some(slot) = slot.upgrade() {
                slot.lock().take_if(|kept| kept.at == opened_at);
            }
        });
    }

    /// Takes the connection out. One that is older than `max_age`, or not idle, is closed instead.
    pub async fn take(&self, max_age: Duration) -> Option<Opened> {
        let mut opened = self.0.lock().take()?;
        // Lets the runtime learn of what has arrived on the connection.
        tokio::task::yield_now().await;
        let is_usable = clock::instant() < opened.at + max_age && opened.connection.is_idle();
        is_usable.then_some(opened)
    }
}
