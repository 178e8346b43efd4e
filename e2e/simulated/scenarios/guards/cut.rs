//! Guards that apply only when power would be taken away.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::harness::api::path;
use crate::harness::json::seconds_ago;
use crate::harness::{ETCD_NAMESPACE, Host, SamplePart, Shape, Site, time};
use crate::scenarios::case::*;

#[test]
fn peer_unhealthy_until_its_node_is_ready() {
    let site = site_where(Host::hang);
    site.a.lose_kubelet();
    let case = Case::start(site, json!({}));
    assert_mentions(&case.holds("PeerUnhealthy"), &["node-a", "Ready"]);
    case.site.a.recover();
    case.recovers_after(HARD_CYCLE);
}

fn peer_unhealthy_without(part: SamplePart, kind: &'static str) {
    let site = site_where(Host::hang);
    site.set_condition(part, kind, false);
    let case = Case::start(site, json!({}));
    assert_mentions(&case.holds("PeerUnhealthy"), &["node-a"]);
    case.site.clear_overrides();
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn peer_unhealthy_until_it_is_online() {
    peer_unhealthy_without(SamplePart::Node("node-a"), "Online");
}

#[test]
fn peer_unhealthy_until_its_etcd_is_started() {
    peer_unhealthy_without(SamplePart::Etcd("node-a"), "Started");
}

#[test]
fn peer_unhealthy_while_its_kubelet_is_started_but_failed() {
    peer_unhealthy_without(SamplePart::Kubelet("node-a"), "Operational");
}

fn peer_not_voter_by_the_list(hazard: &dyn Fn(&Site)) {
    let site = site_where(Host::lose_kubelet);
    hazard(&site);
    let case = Case::start(site, json!({}));
    assert_mentions(&case.holds("PeerNotVoter"), &["etcd-endpoints"]);
    case.site.set_voters(&[&case.site.a, &case.site.b]);
    case.recovers_after(GRACEFUL_CYCLE);
}

#[test]
fn peer_not_voter_without_the_list() {
    let list = path("v1", "ConfigMap", ETCD_NAMESPACE, "etcd-endpoints");
    peer_not_voter_by_the_list(&|site| site.api.delete(&list));
}

#[test]
fn peer_not_voter_when_the_list_is_keyed_by_node_name() {
    peer_not_voter_by_the_list(&|site| {
        site.set_etcd_endpoints(json!({"node-a": site.a.address, "node-b": site.b.address}));
    });
}

#[test]
fn peer_not_voter_when_the_list_lacks_it() {
    peer_not_voter_by_the_list(&|site| site.set_voters(&[&site.b]));
}

/// Asserts a hold that ends when `boot` goes from its default to three minutes, and returns its message.
/// The hazard must be four minutes old.
#[track_caller]
fn held_for_boot(reason: &str, site: Site, cycle: &[&str]) -> String {
    let case = Case::start(site, json!({}));
    let message = case.holds_the_attempt(reason);
    case.remediation
        .patch_spec(&json!({"timeouts": {"boot": "3m"}}));
    case.recovers_after(cycle);
    message
}

fn four_minutes_ago() -> Timestamp {
    seconds_ago(240)
}

#[test]
fn peer_not_voter_soon_after_it_became_ready() {
    let site = site_where(Host::lose_kubelet);
    site.a.set_last_transition(four_minutes_ago());
    assert_mentions(
        &held_for_boot("PeerNotVoter", site, GRACEFUL_CYCLE),
        &["node-a"],
    );
}

#[test]
fn peer_not_voter_soon_after_it_was_fenced() {
    let site = site_where(Host::lose_kubelet);
    site.publish_fence(&site.a, four_minutes_ago());
    assert_mentions(
        &held_for_boot("PeerNotVoter", site, GRACEFUL_CYCLE),
        &["node-a"],
    );
}

#[test]
fn fencing_unavailable_until_pacemaker_could_fence_the_target() {
    let site = site_where(Host::lose_kubelet);
    site.set_condition(SamplePart::Node("node-b"), "FencingAvailable", false);
    let case = Case::start(site, json!({}));
    assert_mentions(&case.holds("FencingUnavailable"), &["node-b"]);
    case.site.clear_overrides();
    case.recovers_after(GRACEFUL_CYCLE);
}

#[test]
fn live_member_while_the_policy_forbids_it() {
    let case = Case::start(
        site_where(Host::lose_kubelet),
        json!({"liveMember": "Never"}),
    );
    assert_mentions(&case.holds("LiveMember"), &["liveMember"]);
    case.remediation
        .patch_spec(&json!({"liveMember": "GracefulOnly"}));
    case.recovers_after(GRACEFUL_CYCLE);
}

#[test]
fn live_member_until_a_second_sample_agrees() {
    let site = site_where(Host::lose_kubelet);
    site.publish_as(None);
    let case = Case::start(site, json!({"timeouts": {"stale": "1h"}}));
    assert_mentions(&case.holds("LiveMember"), &["sample"]);
    case.site.publish_as(Some(Shape::V1));
    case.recovers_after(GRACEFUL_CYCLE);
}

#[test]
fn still_booting_after_a_fence() {
    let site = site_where(Host::hang);
    site.publish_fence(&site.b, four_minutes_ago());
    assert_mentions(&held_for_boot("StillBooting", site, HARD_CYCLE), &["boot"]);
}

#[test]
fn still_booting_after_the_failure_of_an_offline_node() {
    held_for_boot("StillBooting", site_where(hang_lately), HARD_CYCLE);
}

#[test]
fn still_booting_and_not_in_standby_while_joining() {
    let site = site_where(Host::lose_kubelet);
    site.b.set_last_transition(four_minutes_ago());
    site.set_condition(SamplePart::Node("node-b"), "Active", false);
    site.set_condition(SamplePart::Node("node-b"), "Ready", false);
    let case = Case::start(site, json!({}));
    case.holds("StillBooting");
    case.site.clear_overrides();
    case.recovers_after(GRACEFUL_CYCLE);
}

#[test]
fn still_booting_after_tnr_saw_the_node_rejoin() {
    let site = site_where(Host::lose_kubelet);
    site.b.set_last_transition(seconds_ago(15 * 60));
    site.set_condition(SamplePart::Node("node-b"), "Online", false);
    let case = Case::start(site, json!({}));
    case.holds("StillBooting");
    case.site.clear_overrides();
    let rejoined_at = time::Instant::now();
    // After this the failure is older than `boot`, so only the rejoin can hold the attempt.
    case.site.wait_for_samples(6);
    case.holds("StillBooting");
    case.site.b.wait_for_resets(&["GracefulShutdown"]);
    assert!(rejoined_at.elapsed() >= BOOT - Duration::from_secs(1));
    case.recovers_after(GRACEFUL_CYCLE);
}

#[test]
fn budget_spent_until_it_is_raised() {
    let site = site_where(Host::hang);
    site.b.hang_on_boot(1);
    let spec = json!({"maxAttempts": 2, "budget": {"cycles": 1}});
    let case = Case::start(site, spec);
    assert_mentions(&case.remediation.wait_for_hold("BudgetSpent"), &["budget"]);
    case.sends_only(HARD_CYCLE);
    case.remediation
        .patch_spec(&json!({"budget": {"cycles": 2}}));
    case.recovers_after(&HARD_CYCLE.repeat(2));
}

#[test]
fn none_of_them_holds_a_plain_power_on() {
    let site = site_where(Host::stay_off);
    site.b.set_last_transition(four_minutes_ago());
    site.a.lose_kubelet();
    site.set_voters(&[]);
    site.set_condition(SamplePart::Node("node-b"), "FencingAvailable", false);
    let spec = json!({"liveMember": "Never"});
    Case::start(site, spec).recovers_after(&["On"]);
}
