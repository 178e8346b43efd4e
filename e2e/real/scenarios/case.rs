//! The usual start of a scenario: node-b has failed, `tnr` runs, and a remediation exists.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::json::{condition, merged};
use crate::harness::remediation::{by_hand, quick_spec};
use crate::harness::{Cluster, Host, Remediation, Setup, Site, Tnr, stays, wait_until};

/// The resets of a forced power cycle.
pub const HARD_CYCLE: &[&str] = &["ForceOff", "On"];
/// The resets of a graceful power cycle.
pub const GRACEFUL_CYCLE: &[&str] = &["GracefulShutdown", "On"];
/// No resets.
pub const NOTHING: &[&str] = &[];

pub const PAUSED: &str = "remediation.twonode.io/paused";
pub const FINALIZER: &str = "remediation.twonode.io/finalizer";

/// How long to watch for something that must not happen. A sample arrives, and wakes the
/// controller, every second.
pub const QUIET_PERIOD: Duration = Duration::from_secs(2);

/// A spec in which no deadline passes, however slow the machine, except those in `changes`.
pub fn long_timeout_spec(changes: Value) -> Value {
    let timeouts = json!({
        "boot": "5m", "gracefulShutdown": "5m", "powerOff": "5m", "powerOn": "5m", "handoff": "5m",
    });
    merged(quick_spec(&json!({"timeouts": timeouts})), &changes)
}

/// A site whose node-b has already failed in that way.
pub fn site_where(fail: fn(&Host)) -> Site {
    let site = Site::start();
    fail(&site.b);
    site
}

/// A site with all of the chart's optional rights. The tests that need any of them share this
/// setup, since each setup costs a server.
pub fn site_with_optional_rights() -> Site {
    let setup = Setup::default()
        .with_value("trigger.enabled=true")
        .with_value("openshift.bmcSecretNames={node-b-bmc-secret}");
    Site::on(Cluster::pooled(&setup))
}

/// Keeps a host off, and its attempt open, until the BMC's faults are cleared.
pub fn refuse_power_on(host: &Host) {
    host.bmc
        .inject(Fault::new(When::Reset("On"), Effect::refuse(409)));
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in {text:?}");
    }
}

/// A site, a running `tnr` and the remediation under test.
pub struct Case {
    pub remediation: Remediation,
    pub tnr: Tnr,
    pub site: Site,
}

impl Case {
    /// Remediates node-b by hand, with `changes` merged into the [`long_timeout_spec`] spec.
    pub fn start(site: Site, changes: Value) -> Self {
        let object = by_hand(&site.b.name, &long_timeout_spec(changes));
        Self::of(site, &object)
    }

    /// Starts `tnr` at the site, and then creates this remediation.
    pub fn of(site: Site, remediation: &Value) -> Self {
        Self {
            tnr: site.tnr().start(),
            remediation: Remediation::create(&site.api, remediation),
            site,
        }
    }

    /// Asserts a hold for that reason during which nothing is touched, and returns its message.
    #[track_caller]
    pub fn holds(&self, reason: &str) -> String {
        let message = self.holds_the_attempt(reason);
        assert!(!self.site.b.is_out_of_service());
        message
    }

    /// Asserts a hold for that reason during which no attempt starts, and returns its message.
    #[track_caller]
    pub fn holds_the_attempt(&self, reason: &str) -> String {
        let message = self.remediation.wait_for_hold(reason);
        assert!(!message.is_empty());
        self.sends_only(NOTHING);
        let held = self.remediation.get();
        assert_eq!(condition(&held, "Permitted")["reason"], reason);
        assert_eq!(held["status"]["phase"], "Holding");
        assert_eq!(held["status"]["attempts"].as_u64().unwrap_or(0), 0);
        message
    }

    /// Asserts that node-b's BMC receives these resets and then no more, and node-a's none.
    #[track_caller]
    pub fn sends_only(&self, resets: &[&str]) {
        self.site.b.wait_for_resets(resets);
        stays(
            QUIET_PERIOD,
            &format!("the only resets are {resets:?}"),
            || self.site.b.resets() == resets && self.site.a.resets().is_empty(),
        );
    }

    /// Asserts that exactly these resets bring node-b back and end the remediation.
    #[track_caller]
    pub fn recovers_after(&self, resets: &[&str]) {
        self.site.b.wait_for_resets(resets);
        self.remediation.wait_until_gone();
        assert_eq!(self.site.b.resets(), resets);
        assert_eq!(self.site.a.resets(), NOTHING);
        assert_eq!(condition(&self.site.b.node(), "Ready")["status"], "True");
    }

    /// Waits until the ledger shows no attempt in progress.
    pub fn wait_for_free_lock(&self) {
        wait_until("the lock to be free", || {
            self.site.ledger()["attempt"].is_null()
        });
    }
}
