//! A drill is one graceful cycle of a healthy node.

use std::time::Duration;

use serde_json::json;

use crate::harness::json::{condition, merged};
use crate::harness::remediation::{by_hand, by_machine_health_check};
use crate::harness::{Remediation, Site, pass, stays, wait_until};
use crate::scenarios::case::*;

fn drill(site: Site) -> Case {
    let mark = json!({"metadata": {"annotations": {"remediation.twonode.io/drill": ""}}});
    Case::of(site, &merged(by_hand("node-b", &json!({})), &mark))
}

#[test]
fn it_cycles_the_node_once_and_is_kept() {
    let case = drill(healthy_site());
    let recovered = case.remediation.wait_for_phase("Recovered");
    assert_eq!(condition(&recovered, "Succeeded")["status"], "True");
    assert!(!case.site.b.is_out_of_service());

    case.tnr.kill();
    let _successor = case.site.tnr().start();
    case.sends_only(GRACEFUL_CYCLE);
    assert_eq!(case.remediation.phase(), "Recovered");
}

#[test]
fn it_never_forces_a_node_that_ignores_the_shutdown() {
    let site = healthy_site();
    site.b.ignore_shutdown();
    let case = drill(site);
    case.site.b.wait_for_resets(&["GracefulShutdown"]);
    case.wait_for_free_lock();
    case.sends_only(&["GracefulShutdown"]);
}

#[test]
fn once_kept_it_neither_holds_a_real_remediation_nor_removes_its_taint() {
    let case = drill(healthy_site());
    case.remediation.wait_for_phase("Recovered");
    let site = &case.site;
    site.b.stay_off();
    site.b.hang_on_boot(1);
    let real = by_machine_health_check(&site.create_machine(&site.b), &json!({}));
    let real = Remediation::create(&site.api, &real);
    real.wait_for_phase("Booting");
    wait_until("our taint", || site.b.is_out_of_service());
    stays(QUIET_PERIOD, "the taint stays", || {
        site.b.is_out_of_service()
    });
    site.b.recover();
    real.wait_until_gone();
    assert_eq!(site.b.resets(), ["GracefulShutdown", "On", "On"]);
}

#[test]
fn one_that_failed_stays_failed_when_a_real_remediation_brings_the_node_back() {
    let site = healthy_site();
    site.b.hang_on_boot(1);
    let case = drill(site);
    case.remediation.wait_for_phase("Exhausted");
    let site = &case.site;
    site.b.stay_off();
    let real = by_machine_health_check(&site.create_machine(&site.b), &json!({}));
    Remediation::create(&site.api, &real).wait_until_gone();
    stays(QUIET_PERIOD, "the drill has failed", || {
        case.remediation.phase() == "Exhausted"
    });
    assert_eq!(site.b.resets(), ["GracefulShutdown", "On", "On"]);
}

#[test]
fn one_whose_shutdown_was_ignored_does_not_pass_because_a_later_remediation_comes_and_goes() {
    let site = healthy_site();
    site.b.ignore_shutdown();
    let case = drill(site);
    case.remediation.wait_for_phase("Exhausted");
    let site = &case.site;
    cordon(site, true);
    site.b.lose_kubelet();
    let real = by_machine_health_check(&site.create_machine(&site.b), &json!({}));
    let real = Remediation::create(&site.api, &real);
    real.wait_for_hold("NodeCordoned");
    site.b.restart_kubelet();
    real.wait_until_gone();
    stays(QUIET_PERIOD, "the drill has failed", || {
        case.remediation.phase() == "Exhausted"
    });
    assert_eq!(site.b.resets(), ["GracefulShutdown"]);
}

#[test]
fn its_wait_for_a_sample_does_not_speak_of_a_failure() {
    let site = healthy_site();
    pass(Duration::from_secs(5));
    let message = drill(site).remediation.wait_for_hold("PacemakerStale");
    assert_mentions(&message, &["before the drill was requested"]);
}
