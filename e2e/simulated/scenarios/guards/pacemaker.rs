//! Guards on what Pacemaker reports, which hold even a plain power-on.

use serde_json::{Value, json};

use crate::harness::api::{cluster_scoped_path, path_of};
use crate::harness::json::{seconds_ago, timestamp};
use crate::harness::remediation::by_machine_health_check;
use crate::harness::{Host, SamplePart, Shape, Site};
use crate::scenarios::case::*;

/// Holds while `hazard` overrides the samples, and returns the message.
#[track_caller]
fn held_by(reason: &str, changes: Value, hazard: &dyn Fn(&Site)) -> String {
    let site = site_where(Host::stay_off);
    hazard(&site);
    let case = Case::start(site, changes);
    let message = case.holds(reason);
    case.site.clear_overrides();
    case.site.publish_as(Some(Shape::V1));
    case.recovers_after(&["On"]);
    message
}

#[track_caller]
fn held_by_false(reason: &str, part: SamplePart, kind: &'static str) -> String {
    held_by(reason, json!({}), &|site| {
        site.set_condition(part, kind, false)
    })
}

#[track_caller]
fn unknown_with(edit: fn(&mut Value)) -> String {
    held_by("PacemakerUnknown", json!({}), &|site| {
        site.override_samples(edit)
    })
}

fn remove_the_object(site: &Site) {
    site.publish_as(None);
    site.api.delete(&cluster_scoped_path(
        Shape::V1.api_version(),
        "PacemakerCluster",
        "cluster",
    ));
}

#[test]
fn unknown_without_the_object() {
    let message = held_by("PacemakerUnknown", json!({}), &remove_the_object);
    assert_mentions(&message, &["PacemakerCluster"]);
}

#[test]
fn unknown_without_a_status() {
    let message = held_by("PacemakerUnknown", json!({}), &|site| {
        remove_the_object(site);
        site.api.create(&json!({
            "apiVersion": Shape::V1.api_version(),
            "kind": "PacemakerCluster",
            "metadata": {"name": "cluster"},
        }));
    });
    assert_mentions(&message, &["status"]);
}

#[test]
fn unknown_when_the_target_is_listed_under_another_name() {
    let message = unknown_with(|it| it["nodes"][1]["nodeName"] = "node-b.example.com".into());
    assert_mentions(&message, &["node-b"]);
}

#[test]
fn unknown_with_one_node() {
    let message = unknown_with(|it| it["nodes"] = json!([it["nodes"][1]]));
    assert_mentions(&message, &["node"]);
}

#[test]
fn unknown_when_a_needed_condition_says_nothing() {
    let message = unknown_with(|it| {
        let mut conditions = it["nodes"][1]["conditions"]
            .as_array_mut()
            .unwrap()
            .iter_mut();
        conditions.find(|it| it["type"] == "Clean").unwrap()["status"] = "Unknown".into();
    });
    assert_mentions(&message, &["Clean"]);
}

#[track_caller]
fn stale_at(age: i64, spec: Value) -> String {
    let time = timestamp(seconds_ago(age));
    held_by("PacemakerStale", spec, &|site| {
        let time = time.clone();
        site.override_samples(move |it| it["lastUpdated"] = time.clone().into());
    })
}

#[test]
fn stale_when_the_sample_is_old() {
    stale_at(120, json!({}));
}

#[test]
fn stale_when_the_sample_is_from_the_future() {
    assert_mentions(&stale_at(-600, json!({})), &["clock"]);
}

#[test]
fn stale_when_the_sample_is_from_before_the_failure() {
    let spec = json!({"timeouts": {"stale": "1h"}});
    assert_mentions(&stale_at(35 * 60, spec), &["before"]);
}

#[test]
fn stale_when_the_sample_is_from_before_our_last_request() {
    let site = site_where(Host::stay_off);
    site.b.hang_on_boot(1);
    site.publish_as(None);
    let timeouts = json!({"stale": "1h"});
    let case = Case::start(site, json!({"maxAttempts": 2, "timeouts": timeouts}));
    case.site.b.wait_for_resets(&["On"]);
    let message = case.remediation.wait_for_hold("PacemakerStale");
    assert_mentions(&message, &["before our last power request"]);
    case.sends_only(&["On"]);
    case.site.publish_as(Some(Shape::V1));
    case.recovers_after(&["On", "ForceOff", "On"]);
}

#[test]
fn maintenance_of_the_cluster() {
    held_by_false("InMaintenance", SamplePart::Cluster, "InService");
}

#[test]
fn maintenance_of_either_node() {
    for node in ["node-a", "node-b"] {
        let message = held_by_false("InMaintenance", SamplePart::Node(node), "InService");
        assert_mentions(&message, &[node]);
    }
}

#[test]
fn maintenance_of_the_bare_metal_host() {
    for (field, hazard) in [("online", false), ("disablePowerOff", true)] {
        let site = site_where(Host::hang);
        let machine = site.create_machine(&site.b);
        let host = path_of(&site.create_bare_metal_host(&site.b, &machine));
        site.api.patch(&host, &json!({"spec": {field: hazard}}));
        let case = Case::of(site, &by_machine_health_check(&machine, &json!({})));
        assert_mentions(&case.holds("InMaintenance"), &["BareMetalHost", field]);
        case.site
            .api
            .patch(&host, &json!({"spec": {field: !hazard}}));
        case.recovers_after(HARD_CYCLE);
    }
}

#[test]
fn standby_of_either_node() {
    for node in ["node-a", "node-b"] {
        assert_mentions(
            &held_by_false("InStandby", SamplePart::Node(node), "Active"),
            &[node],
        );
    }
}

#[test]
fn fencing_of_either_node() {
    for node in ["node-a", "node-b"] {
        assert_mentions(
            &held_by_false("PacemakerFencing", SamplePart::Node(node), "Clean"),
            &[node],
        );
    }
}
