//! How long a remediation can take, which a health checker's timeout must allow for.

use crate::api::GoDuration;
use crate::plan::facts::Policy;

/// The time from a remediation's creation to its exhaustion if every step takes its whole timeout,
/// and no guard but `StillBooting` holds.
pub fn time_for_all_attempts(policy: &Policy) -> GoDuration {
    let timeouts = &policy.timeouts;
    let attempt = timeouts.graceful_shutdown.0
        + timeouts.power_off.0
        + timeouts.handoff.0
        + timeouts.power_on.0
        + timeouts.boot.0;
    let attempts = attempt.saturating_mul(policy.max_attempts);
    GoDuration(attempts.saturating_add(timeouts.boot.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_take_one_boot_and_three_attempts_of_forty_minutes() {
        let time = time_for_all_attempts(&Policy::default());
        assert_eq!(time, GoDuration::minutes(140));
    }
}
