//! The steps and assertions that the tests of a fleet share.

use std::time::Duration;

use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::json::{condition, text};
use crate::harness::{ManagedHost, pass, stays, wait_within};

pub const HARD_CYCLE: &[&str] = &["ForceOff", "On"];
/// A held remediation's site is polled every 9 s at most, so this is time for two polls.
const TWO_POLLS: Duration = Duration::from_secs(20);
/// How long to watch for something that must not happen: two of the slowest polls.
pub const QUIET_PERIOD: Duration = Duration::from_secs(65);

impl ManagedHost {
    /// Keeps the host off, and its attempt open, until the BMC's faults are cleared.
    pub fn refuse_power_on(&self) {
        let refusal = Fault::new(When::Reset("On"), Effect::refuse(409));
        self.host.bmc.inject(refusal);
    }

    /// Asserts that a hold for that reason, whose message has these words, comes soon and leaves the
    /// host untouched.
    #[track_caller]
    pub fn holds(&self, reason: &str, words: &str) {
        let what = format!("a hold for {reason} that says {words:?}");
        wait_within(TWO_POLLS, &what, || {
            let remediation = self.remediation.get();
            let permitted = condition(&remediation, "Permitted");
            let is_held =
                permitted["reason"] == reason && text(&permitted["message"]).contains(words);
            is_held.then_some(())
        });
        pass(TWO_POLLS);
        assert_eq!(self.host.resets(), [""; 0]);
    }

    /// Asserts that `tnr` notices by its next polls that nothing holds, and cycles the host.
    #[track_caller]
    pub fn assert_cycled(&self) {
        wait_within(TWO_POLLS, "a power request", || self.host.resets().pop());
        self.host.wait_for_resets(HARD_CYCLE);
    }

    /// Asserts that `tnr` deletes the remediation, but only once the health checker agrees.
    #[track_caller]
    pub fn assert_ends_after(&self, resets: &[&str]) {
        self.host.wait_for_resets(resets);
        self.remediation.wait_for_phase("Recovered");
        self.wait_for_external_condition("True", "Recovered");
        stays(QUIET_PERIOD, "the remediation is kept", || {
            self.remediation.phase() == "Recovered"
                && self.remediation.get()["metadata"]["deletionTimestamp"].is_null()
        });
        self.set_health_check_succeeded(true);
        self.remediation.wait_until_gone();

        assert_eq!(self.host.resets(), resets);
        assert!(!self.host.is_out_of_service());
        let machine = self.machine();
        for kind in ["ExternallyRemediated", "HealthCheckSucceeded"] {
            assert_eq!(condition(&machine, kind)["status"], "True", "{kind}");
        }
    }
}
