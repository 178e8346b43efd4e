//! A host that `tnr` told to go off is powered on again, whatever happens to the remediation.

use serde_json::json;

use crate::harness::api::path_of;
use crate::harness::bmc::Power;
use crate::harness::json::{condition, text};
use crate::harness::remediation::by_machine_health_check;
use crate::harness::{Host, Site, wait_until};
use crate::scenarios::case::*;

/// Starts a case, and waits until node-b has been asked to shut down. It stays on until the test
/// shuts it down.
fn shutting_down() -> Case {
    let site = site_where(Host::lose_kubelet);
    site.b.ignore_shutdown();
    let case = Case::start(site, json!({}));
    case.site.b.wait_for_resets(&["GracefulShutdown"]);
    case
}

fn site_that_stays_off() -> Site {
    let site = site_where(Host::hang);
    refuse_power_on(&site.b);
    site
}

fn assert_eventually_powered_on(site: &Site) {
    site.b.bmc.clear_faults();
    wait_until("node-b to be on", || site.b.power() == Power::On);
    wait_until("the power-on to be owed no more", || {
        site.ledger()["nodes"]["node-b"]["owed"].is_null()
    });
    assert_eq!(site.b.bmc.host().history(), [Power::Off, Power::On]);
}

#[test]
fn after_a_deletion_during_the_shutdown() {
    let case = shutting_down();
    case.remediation.delete();
    case.sends_only(&["GracefulShutdown"]);
    case.site.b.shut_down();
    assert_eventually_powered_on(&case.site);
    case.remediation.wait_until_gone();
    assert_eq!(case.site.b.resets(), GRACEFUL_CYCLE);
}

#[test]
fn after_a_pause_during_the_shutdown() {
    let case = shutting_down();
    case.remediation.annotate(PAUSED, Some(""));
    case.site
        .api
        .annotate(&case.site.ledger_path(), PAUSED, Some(""));
    case.site.b.shut_down();
    assert_eventually_powered_on(&case.site);
    assert_eq!(case.site.b.resets(), GRACEFUL_CYCLE);
}

#[test]
fn the_finalizer_holds_a_deletion_while_the_host_is_off() {
    let case = Case::start(site_that_stays_off(), json!({}));
    case.site.b.hang_on_boot(1);
    case.site.b.wait_for_resets(HARD_CYCLE);
    case.remediation.delete();
    case.site.wait_for_samples(2);
    assert_eq!(
        case.remediation.get()["metadata"]["finalizers"],
        json!([FINALIZER])
    );
    assert_eventually_powered_on(&case.site);
    case.remediation.wait_until_gone();
    assert!(!case.site.b.is_out_of_service());
}

/// Deletes that object and the remediation while the host is off, and asserts that the power-on is
/// still owed and sent.
fn outlives_the_remediation(case: &Case, also_deleted: &str) {
    case.site.b.wait_for_resets(HARD_CYCLE);
    case.site.api.delete(also_deleted);
    case.remediation.delete();
    case.remediation.wait_until_gone();
    assert_eq!(case.site.b.power(), Power::Off);
    assert_eventually_powered_on(&case.site);
}

#[test]
fn the_finalizer_lets_go_when_the_node_is_gone() {
    let case = Case::start(site_that_stays_off(), json!({}));
    outlives_the_remediation(&case, &case.site.b.node_path());
}

#[test]
fn the_finalizer_lets_go_when_the_machine_is_gone() {
    let site = site_that_stays_off();
    let machine = site.create_machine(&site.b);
    let case = Case::of(site, &by_machine_health_check(&machine, &json!({})));
    outlives_the_remediation(&case, &path_of(&machine));
}

#[test]
fn a_failing_power_on_is_reported_and_tried_on() {
    let case = Case::start(site_that_stays_off(), json!({}));
    case.remediation.wait_until("the BMC's words", &|it| {
        text(&condition(it, "Processing")["message"]).contains("Base.1.8.GeneralError")
    });
    let overdue = || {
        case.tnr
            .metric("tnr_power_on_overdue", &[("node", "node-b")])
    };
    wait_until("the power-on to be overdue", || overdue() == Some(1.0));
    assert_eq!(case.site.ledger()["attempt"]["node"], "node-b");
    assert_eventually_powered_on(&case.site);
    wait_until("the alarm to end", || overdue() != Some(1.0));
}

#[test]
fn a_later_off_is_somebody_elses_doing() {
    let site = site_where(Host::hang);
    site.b.hang_on_boot(1);
    let case = Case::start(site, json!({"maxAttempts": 1}));
    case.remediation.wait_for_phase("Booting");
    assert_eventually_powered_on(&case.site);
    case.site.b.bmc.host().set_power(Power::Off);
    case.sends_only(HARD_CYCLE);
}
