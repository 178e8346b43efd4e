//! Each kind of attempt, by the exact requests that the BMC received.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::bmc::{Effect, Fault, Power, When};
use crate::harness::json::{condition, text};
use crate::harness::site::PACEMAKER_ACCOUNT;
use crate::harness::time::Instant;
use crate::harness::{Host, SamplePart, stays};
use crate::scenarios::case::*;

/// When the BMC first received that reset.
fn time_of(host: &Host, reset: &str) -> Instant {
    let mut requests = host.bmc.requests().into_iter();
    requests
        .find(|it| it.reset_type.as_deref() == Some(reset))
        .unwrap()
        .at
}

#[test]
fn a_host_that_is_off_is_only_powered_on() {
    let case = Case::start(site_where(Host::stay_off), json!({}));
    case.recovers_after(&["On"]);
}

#[test]
fn a_hung_host_is_powered_on_only_after_it_has_read_off() {
    let site = site_where(Host::hang);
    let host = site.b.bmc.host().clone();
    host.set_delays(Duration::from_secs(1), Duration::ZERO);
    let case = Case::start(site, json!({}));
    case.recovers_after(HARD_CYCLE);
    assert_eq!(host.history(), [Power::Off, Power::On]);
    let off_at = host.transitions()[0].0;
    let on_at = time_of(&case.site.b, "On");
    let requests = case.site.b.bmc.requests();
    let reads = || {
        requests
            .iter()
            .filter(|it| it.method == "GET" && it.path == host.path())
    };
    assert!(reads().any(|read| read.at < on_at && read.at + Duration::from_secs(1) > off_at));
    assert!(reads().any(|read| read.at > on_at));
    assert_eq!(case.site.b.bmc.max_concurrent(), 1);
}

#[test]
fn an_ignored_force_off_is_repeated_for_an_offline_node() {
    let site = site_where(Host::hang);
    site.b
        .bmc
        .inject(Fault::new(When::Reset("ForceOff"), Effect::Ignore).times(1));
    let case = Case::start(site, json!({}));
    case.recovers_after(&["ForceOff", "ForceOff", "On"]);
}

#[test]
fn a_host_that_will_not_go_off_fails_the_attempt_in_the_words_of_its_bmc() {
    let site = site_where(Host::hang);
    site.b
        .bmc
        .inject(Fault::new(When::Reset("ForceOff"), Effect::refuse(400)));
    let case = Case::start(site, json!({"maxAttempts": 1}));
    let exhausted = case.remediation.wait_for_phase("Exhausted");
    let message = text(&condition(&exhausted, "Succeeded")["message"]);
    assert_mentions(message, &["Base.1.8.GeneralError"]);
    assert!(case.site.b.resets().iter().all(|reset| reset == "ForceOff"));
    assert!(!case.site.b.is_out_of_service());
}

#[test]
fn a_member_is_shut_down_gracefully_and_powered_on() {
    let site = site_where(Host::lose_kubelet);
    site.let_pacemaker_fence(true);
    Case::start(site, json!({})).recovers_after(GRACEFUL_CYCLE);
}

/// Starts a case, and waits until node-b has received a `GracefulShutdown`, which it ignores.
fn member_ignoring_shutdown(changes: Value) -> Case {
    let site = site_where(Host::lose_kubelet);
    site.b.ignore_shutdown();
    site.let_pacemaker_fence(true);
    let case = Case::start(site, changes);
    case.site.b.wait_for_resets(&["GracefulShutdown"]);
    case
}

#[test]
fn an_ignored_shutdown_escalates_within_the_same_attempt_and_budget() {
    let case = member_ignoring_shutdown(json!({"maxAttempts": 1, "budget": {"cycles": 1}}));
    case.recovers_after(&["GracefulShutdown", "ForceOff", "pacemaker On"]);
    let waited = time_of(&case.site.b, "ForceOff") - time_of(&case.site.b, "GracefulShutdown");
    // The deadline counts from the record, which comes a little before the request.
    assert!(waited > Duration::from_secs(598), "{waited:?}");
}

/// Asserts that the attempt ended for that cause, and that the power was not forced off.
fn assert_failed_without_force(case: &Case, cause: &str) {
    case.remediation
        .wait_until("the cause of the failure", &|it| {
            text(&condition(it, "Succeeded")["message"]).contains(cause)
        });
    case.wait_for_free_lock();
    case.sends_only(&["GracefulShutdown"]);
}

#[test]
fn a_hazard_that_appears_during_the_shutdown_stops_the_escalation() {
    let case = member_ignoring_shutdown(json!({}));
    case.site
        .set_condition(SamplePart::Etcd("node-a"), "Started", false);
    assert_failed_without_force(&case, "node-a");
}

#[test]
fn graceful_only_never_escalates_but_powers_on_after_a_late_shutdown() {
    let spec = json!({"liveMember": "GracefulOnly", "maxAttempts": 1});
    let case = member_ignoring_shutdown(spec);
    assert_failed_without_force(&case, "GracefulOnly");
    case.site.b.shut_down();
    case.recovers_after(GRACEFUL_CYCLE);
}

#[test]
fn after_a_forced_power_off_of_a_member_pacemaker_powers_it_on() {
    let case = Case::start(
        site_where(Host::lose_kubelet),
        json!({"liveMember": "Force"}),
    );
    case.remediation.wait_for_phase("HandedOff");
    case.sends_only(&["ForceOff"]);
    case.site.let_pacemaker_fence(true);
    case.recovers_after(&["ForceOff", "pacemaker On"]);
}

#[test]
fn tnr_powers_a_member_on_once_pacemaker_has_finished_without_doing_so() {
    let site = site_where(Host::lose_kubelet);
    site.b
        .bmc
        .inject(Fault::new(When::Reset("On"), Effect::Ignore).for_user(PACEMAKER_ACCOUNT));
    site.let_pacemaker_fence(true);
    let case = Case::start(site, json!({"liveMember": "Force"}));
    case.recovers_after(&["ForceOff", "pacemaker On", "On"]);
}

#[test]
fn tnr_powers_a_member_on_once_the_handoff_has_run_out() {
    let spec = json!({"liveMember": "Force"});
    let case = Case::start(site_where(Host::lose_kubelet), spec);
    case.recovers_after(HARD_CYCLE);
    let waited = time_of(&case.site.b, "On") - time_of(&case.site.b, "ForceOff");
    assert!(waited >= Duration::from_mins(3), "{waited:?}");
}

#[test]
fn a_member_that_is_found_off_is_left_to_pacemaker() {
    let site = site_where(Host::lose_kubelet);
    // The last sample still shows it online.
    site.publish_as(None);
    site.b.bmc.host().set_power(Power::Off);
    site.b.hang_on_boot(1);
    let case = Case::start(site, json!({"timeouts": {"stale": "1h"}}));
    case.remediation.wait_for_phase("HandedOff");
    case.sends_only(NOTHING);
    case.site.let_pacemaker_fence(true);
    case.remediation.wait_for_phase("Booting");
    assert_eq!(case.site.b.resets(), ["pacemaker On"]);
}

#[test]
fn a_worker_is_cycled_at_once_but_only_where_pacemaker_is_optional() {
    let site = healthy_site();
    let worker = site.add_worker("worker-0");
    worker.set_boot_time(Duration::from_secs(30));
    worker.crash();
    site.set_condition(SamplePart::Cluster, "InService", false);
    let _tnr = site.tnr().start();
    let remediation = site.remediate(&worker, json!({}));
    remediation.wait_for_hold("PacemakerUnknown");
    stays(QUIET_PERIOD, "no reset", || worker.resets().is_empty());
    remediation.patch_spec(&json!({"pacemaker": "OptionalForWorkers"}));
    remediation.wait_until_gone();
    assert_eq!(worker.resets(), HARD_CYCLE);
}

#[test]
fn optional_for_workers_exempts_no_control_plane_node() {
    let site = site_where(Host::hang);
    site.override_samples(|it| it["nodes"][1]["nodeName"] = "node-c".into());
    Case::start(site, json!({"pacemaker": "OptionalForWorkers"})).holds("PacemakerUnknown");
}
