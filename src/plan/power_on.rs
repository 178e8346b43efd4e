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
//! - The pause doubles after each request that may have landed, until it is long enough for a slow
//!   host to start undisturbed.

use std::time::Duration;

use super::facts::{Reply, Uptime, doubled};

const FIRST_PAUSE: Duration = Duration::from_secs(2);
/// The slowest start that has been reported takes 50 s.
const MAX_PAUSE_FOR_A_START: Duration = Duration::from_mins(1);
const MAX_PAUSE_AFTER_A_FAILURE: Duration = Duration::from_secs(10);

/// The power-on requests that one host has been sent since it went off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PowerOnRequests {
    /// How many may have landed.
    landed: u32,
    /// How many in a row were refused or did not leave.
    failed: u32,
    latest_is_force: bool,
    latest_was_refused: bool,
    /// When the first `On` may have landed, of those since the latest `ForceOn` that may have.
    on_landed_at: Option<Uptime>,
}

impl PowerOnRequests {
    /// Chooses the request that is about to be sent, and returns whether it is `ForceOn`.
    /// `power_on` is the timeout of that name, and `may_force` says that the BMC lists `ForceOn`.
    pub fn choose_force(&mut self, now: Uptime, power_on: Duration, may_force: bool) -> bool {
        let on_has_failed = match self.on_landed_at {
            Some(landed_at) => now >= landed_at + power_on,
            None => self.latest_was_refused,
        };
        self.latest_is_force = may_force && on_has_failed && !self.latest_is_force;
        self.latest_is_force
    }

    /// Takes the reply to the request that was chosen last, and returns the pause before the next.
    pub fn replied(&mut self, reply: &Reply, now: Uptime, power_on: Duration) -> Duration {
        self.latest_was_refused = matches!(reply, Reply::Refused { .. });
        let pause = if reply.may_have_landed() {
            self.on_landed_at = if self.latest_is_force {
                None
            } else {
                self.on_landed_at.or(Some(now))
            };
            self.failed = 0;
            self.landed = self.landed.saturating_add(1);
            doubled(FIRST_PAUSE, self.landed - 1, MAX_PAUSE_FOR_A_START)
        } else {
            self.failed = self.failed.saturating_add(1);
            doubled(FIRST_PAUSE, self.failed - 1, MAX_PAUSE_AFTER_A_FAILURE)
        };
        let retry_after = match reply {
            Reply::Refused { retry_after, .. } => retry_after.unwrap_or_default(),
            _ => Duration::ZERO,
        };
        pause.min(power_on).max(FIRST_PAUSE).max(retry_after)
    }

    /// Whether the BMC refused the latest request.
    pub fn was_refused(&self) -> bool {
        self.latest_was_refused
    }
}
