//! Releasing workloads with the out-of-service taint.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::bmc::{Effect, Fault, Power, When};
use crate::harness::json::{items, seconds_ago};
use crate::harness::{Host, Site, stays, wait_until};
use crate::scenarios::case::*;

const APPLIED_BY: &str = "node.kubernetes.io/out-of-service-applied-by";
const TAINTED_AT: &str = "remediation.twonode.io/tainted-at";

fn out_of_service() -> Value {
    json!({"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"})
}

/// node-b's taints, without the times at which they were added.
fn taints(site: &Site) -> Vec<Value> {
    let node = site.b.node();
    let plain =
        |it: &Value| json!({"key": it["key"], "value": it["value"], "effect": it["effect"]});
    items(&node["spec"]["taints"]).iter().map(plain).collect()
}

/// Runs up to the point where node-b is powered on again and hangs.
fn booting(site: Site, changes: Value) -> Case {
    site.b.hang_on_boot(1);
    let case = Case::start(site, changes);
    case.remediation.wait_for_phase("Booting");
    case
}

#[test]
fn ours_is_marked_and_removed_and_other_taints_stay() {
    let site = site_where(Host::hang);
    let other = json!({"key": "example.com/dedicated", "value": "edge", "effect": "NoSchedule"});
    site.api
        .patch(&site.b.node_path(), &json!({"spec": {"taints": [other]}}));
    let case = booting(site, json!({}));
    wait_until("our taint", || case.site.b.is_out_of_service());
    assert_eq!(taints(&case.site), [other.clone(), out_of_service()]);
    let annotations = || case.site.b.node()["metadata"]["annotations"].take();
    assert_eq!(annotations()[APPLIED_BY], "two-node-remediation");
    assert!(annotations()[TAINTED_AT].is_string());

    case.site.b.recover();
    case.recovers_after(HARD_CYCLE);
    assert_eq!(taints(&case.site), [other]);
    assert!(annotations()[APPLIED_BY].is_null() && annotations()[TAINTED_AT].is_null());
}

/// node-b failed ten minutes ago, and Pacemaker fenced it so many minutes ago.
fn fenced(minutes_ago: i64) -> Case {
    let site = site_where(Host::hang);
    site.b.set_last_transition(seconds_ago(600));
    site.publish_fence(&site.b, seconds_ago(60 * minutes_ago));
    let case = Case::start(site, json!({}));
    case.holds_the_attempt("StillBooting");
    case
}

#[test]
fn it_follows_pacemakers_fence_and_goes_when_the_host_boots_by_itself() {
    let case = fenced(5);
    wait_until("our taint", || case.site.b.is_out_of_service());
    case.site.b.recover();
    case.recovers_after(&[]);
    assert!(taints(&case.site).is_empty());
}

#[test]
fn it_does_not_follow_a_fence_from_before_the_last_sign_of_life() {
    let case = fenced(15);
    stays(QUIET_PERIOD, "there is no taint", || {
        !case.site.b.is_out_of_service()
    });
}

fn apply_as(site: &Site, who: Option<&str>) {
    let patch = json!({"metadata": {"annotations": {APPLIED_BY: who}}, "spec": {"taints": [out_of_service()]}});
    site.api.patch(&site.b.node_path(), &patch);
}

fn assert_taint_is_kept(case: &Case, who: Option<&str>) {
    case.site.b.recover();
    case.recovers_after(HARD_CYCLE);
    assert_eq!(taints(&case.site), [out_of_service()]);
    assert_eq!(
        case.site.b.node()["metadata"]["annotations"][APPLIED_BY].as_str(),
        who
    );
}

#[test]
fn a_persons_is_left_alone() {
    let site = site_where(Host::hang);
    apply_as(&site, None);
    assert_taint_is_kept(&booting(site, json!({})), None);
}

#[test]
fn one_that_pacemaker_took_over_is_left_alone() {
    let case = booting(site_where(Host::hang), json!({}));
    wait_until("our taint", || case.site.b.is_out_of_service());
    apply_as(&case.site, Some("pacemaker"));
    assert_taint_is_kept(&case, Some("pacemaker"));
}

#[test]
fn release_workloads_none_adds_none() {
    let case = booting(site_where(Host::hang), json!({"releaseWorkloads": "None"}));
    stays(QUIET_PERIOD, "there is no taint", || {
        !case.site.b.is_out_of_service()
    });
}

#[test]
fn it_comes_after_the_bmc_has_read_off_and_never_before() {
    let site = site_where(Host::hang);
    site.b.hang_on_boot(u32::MAX);
    site.b
        .bmc
        .inject(Fault::new(When::Reset("ForceOff"), Effect::Ignore));
    let case = Case::start(site, json!({}));
    case.site.b.wait_for_resets(&["ForceOff"]);
    let most_of_power_off = Duration::from_secs(100);
    stays(most_of_power_off, "there is no taint", || {
        !case.site.b.is_out_of_service()
    });
    case.site.b.bmc.host().set_power(Power::Off);
    wait_until("our taint", || case.site.b.is_out_of_service());
}
