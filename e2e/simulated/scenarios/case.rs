//! The usual start of a scenario: node-b has failed, `tnr` runs, and a remediation exists.

use std::time::Duration;

use serde_json::{Value, json};

pub use crate::harness::assert_mentions;
use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::json::{condition, seconds_ago};
use crate::harness::remediation::by_hand;
use crate::harness::{Cluster, Host, Remediation, Setup, Site, Tnr, stays, wait_until};

/// The resets of a forced power cycle.
pub const HARD_CYCLE: &[&str] = &["ForceOff", "On"];
/// The resets of a graceful power cycle.
pub const GRACEFUL_CYCLE: &[&str] = &["GracefulShutdown", "On"];
/// No resets.
pub const NOTHING: &[&str] = &[];

pub const PAUSED: &str = "remediation.twonode.io/paused";
pub const FINALIZER: &str = "remediation.twonode.io/finalizer";

/// How long to watch for something that time alone could bring about. It is over twice `stable`, and
/// two samples arrive in it.
pub const QUIET_PERIOD: Duration = Duration::from_secs(125);

/// The default of `timeouts.boot`.
pub const BOOT: Duration = Duration::from_mins(20);

/// A site on this cluster. Its node-b boots quickly, since each simulated minute costs CPU time.
pub fn site_on(setup: &Setup) -> Site {
    let site = Site::on(Cluster::pooled(setup));
    site.b.set_boot_time(Duration::from_secs(20));
    site
}

pub fn healthy_site() -> Site {
    site_on(&Setup::default())
}

/// A site whose node-b has already failed in that way.
pub fn site_where(fail: fn(&Host)) -> Site {
    let site = healthy_site();
    fail(&site.b);
    site
}

/// Asserts that something stays true through three new samples, each of which could permit an
/// attempt. They come ten seconds apart, which is longer than a hold goes without a reconcile.
#[track_caller]
pub fn stays_through_samples(site: &Site, what: &str, mut predicate: impl FnMut() -> bool) {
    stays(Duration::from_secs(2), what, &mut predicate);
    for _ in 0..3 {
        site.take_sample();
        stays(Duration::from_secs(10), what, &mut predicate);
    }
}

/// Hangs the host four minutes ago, so that most of `boot` is still to come.
pub fn hang_lately(host: &Host) {
    host.hang();
    host.set_last_transition(seconds_ago(240));
}

/// A site with all of the chart's optional rights. The tests that need any of them share this
/// setup, since each setup costs a run of Helm.
pub fn site_with_optional_rights() -> Site {
    let setup = Setup::default()
        .with_value("trigger.enabled=true")
        .with_value("openshift.bmcSecretNames={node-b-bmc-secret}");
    site_on(&setup)
}

/// Keeps a host off, and its attempt open, until the BMC's faults are cleared.
pub fn refuse_power_on(host: &Host) {
    host.bmc
        .inject(Fault::new(When::Reset("On"), Effect::refuse(409)));
}

pub fn cordon(site: &Site, is_cordoned: bool) {
    let patch = json!({"spec": {"unschedulable": is_cordoned}});
    site.api.patch(&site.b.node_path(), &patch);
}

/// A site, a running `tnr` and the remediation under test.
pub struct Case {
    pub remediation: Remediation,
    pub tnr: Tnr,
    pub site: Site,
}

impl Case {
    /// Remediates node-b by hand, with this spec.
    pub fn start(site: Site, spec: Value) -> Self {
        let object = by_hand(&site.b.name, &spec);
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
        stays_through_samples(
            &self.site,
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
