//! Which power-on request comes next, and when. Attempts and both rescues follow this one rule.
//!
//! A host can read `Off` for most of a minute after it has begun to start, and on some BMCs a
//! further request cancels that start. Other BMCs accept a request and do nothing, so it has to be
//! repeated all the same. Therefore:
//!
//! - The request is `On`. `ForceOn` is tried only after `On` was refused, or ignored for all of
//!   `powerOn`, and the request after a `ForceOn` is `On` again.
//! - A refusal does not count while an earlier `On` may be at work, since a BMC may refuse to start
//!   a host that is starting.
//! - A request whose reply was lost counts as accepted.
//! - The pause doubles after each accepted request, until it is long enough for a slow host to start
//!   undisturbed.

use std::time::Duration;

pub use super::facts::PowerOn;
use super::facts::{Reply, Uptime, doubled};

const FIRST_PAUSE: Duration = Duration::from_secs(2);
/// The slowest start that has been reported takes 50 s.
const MAX_PAUSE_FOR_A_START: Duration = Duration::from_mins(1);
const MAX_PAUSE_AFTER_A_FAILURE: Duration = Duration::from_secs(10);

/// The power-on requests that one host has been sent since it went off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PowerOnRequests {
    /// The next request waits until this time.
    pub due_at: Uptime,
    /// How many requests the BMC has accepted, or may have.
    pub(super) accepted: u32,
    /// How many in a row were refused or did not leave.
    failed: u32,
    latest: PowerOn,
    pub(super) latest_was_refused: bool,
    /// When the first `On` was accepted, of those since the latest accepted `ForceOn`.
    on_accepted_at: Option<Uptime>,
}

impl PowerOnRequests {
    pub fn is_due(&self, now: Uptime) -> bool {
        now >= self.due_at
    }

    /// Chooses the request that is about to be sent. `timeout` is `powerOn`, and `may_force` says
    /// that the BMC lists `ForceOn`.
    pub fn choose(&mut self, now: Uptime, timeout: Duration, may_force: bool) -> PowerOn {
        let on_has_failed = match self.on_accepted_at {
            Some(accepted_at) => now >= accepted_at + timeout,
            None => self.latest_was_refused,
        };
        self.latest = match self.latest {
            PowerOn::On if may_force && on_has_failed => PowerOn::ForceOn,
            _ => PowerOn::On,
        };
        self.latest
    }

    /// Takes the reply to the request that was chosen last, and sets when the next is due.
    pub fn replied(&mut self, reply: &Reply, now: Uptime, timeout: Duration) {
        self.latest_was_refused = matches!(reply, Reply::Refused { .. });
        let pause = if reply.may_take_effect() {
            self.on_accepted_at = match self.latest {
                PowerOn::On => self.on_accepted_at.or(Some(now)),
                PowerOn::ForceOn => None,
            };
            self.failed = 0;
            self.accepted = self.accepted.saturating_add(1);
            doubled(FIRST_PAUSE, self.accepted - 1, MAX_PAUSE_FOR_A_START)
        } else {
            self.failed = self.failed.saturating_add(1);
            doubled(FIRST_PAUSE, self.failed - 1, MAX_PAUSE_AFTER_A_FAILURE)
        };
        self.due_at = now + pause.min(timeout).max(FIRST_PAUSE).max(reply.retry_after());
    }

    /// Whether any request has had its reply.
    pub fn has_begun(&self) -> bool {
        self.accepted > 0 || self.failed > 0
    }
}
