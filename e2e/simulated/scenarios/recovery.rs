//! What counts as recovered.

use serde_json::json;

use crate::harness::json::condition;
use crate::harness::{Host, SamplePart, Shape, stays, wait_until};
use crate::scenarios::case::*;

/// Asserts that the Node is Ready again, and that this is not enough.
fn assert_ready_but_not_recovered(case: &Case) {
    wait_until("node-b to be Ready", || {
        condition(&case.site.b.node(), "Ready")["status"] == "True"
    });
    stays(QUIET_PERIOD, "the remediation is open", || {
        let open = case.remediation.get();
        condition(&open, "Processing")["status"] == "True"
            && condition(&open, "Succeeded")["status"] == "Unknown"
    });
}

#[test]
fn the_node_must_stay_healthy_for_stable() {
    let case = Case::start(
        site_where(Host::hang),
        json!({"timeouts": {"stable": "1h"}}),
    );
    assert_ready_but_not_recovered(&case);
    case.remediation
        .patch_spec(&json!({"timeouts": {"stable": "1s"}}));
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn pacemaker_must_have_started_etcd() {
    let site = site_where(Host::hang);
    site.set_condition(SamplePart::Etcd("node-b"), "Started", false);
    let case = Case::start(site, json!({}));
    assert_ready_but_not_recovered(&case);
    case.site.clear_overrides();
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn a_healthy_node_that_pacemaker_never_confirms_gets_its_workloads_back_after_boot() {
    let site = site_where(Host::hang);
    site.set_condition(SamplePart::Etcd("node-b"), "Started", false);
    let case = Case::start(site, json!({}));
    assert_ready_but_not_recovered(&case);
    wait_until("our taint", || case.site.b.is_out_of_service());
    assert_mentions(
        &case.remediation.wait_for_hold("NodeLooksHealthy"),
        &["Pacemaker", "Etcd"],
    );
    wait_until("our taint to go", || !case.site.b.is_out_of_service());
    case.sends_only(HARD_CYCLE);
}

#[test]
fn pacemaker_must_have_published_a_newer_sample() {
    let site = site_where(Host::stay_off);
    site.publish_as(None);
    let case = Case::start(site, json!({"timeouts": {"stale": "1h"}}));
    assert_ready_but_not_recovered(&case);
    case.site.publish_as(Some(Shape::V1));
    case.recovers_after(&["On"]);
}

#[test]
fn a_node_that_returns_during_a_hold_is_not_cycled() {
    let case = Case::start(site_where(hang_lately), json!({}));
    case.remediation.wait_for_hold("StillBooting");
    case.site.b.recover();
    case.recovers_after(NOTHING);
}
