use serde_json::{Value, json};

use super::{listed_nodes, read};
use crate::pacemaker::{NodeView, View};

const CLUSTER: &str = "/status";
const NODE: &str = "/status/nodes/1";
const ETCD: &str = "/status/nodes/1/resources/1";

fn all_true(types: &str) -> Value {
    let condition = |name| json!({"type": name, "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    types.split(' ').map(condition).collect()
}

fn healthy() -> Value {
    let resource = |name| {
        let types = "Healthy InService Managed Enabled Operational Active Started Schedulable";
        json!({"name": name, "conditions": all_true(types)})
    };
    let node = |name, address| {
        let types = "Healthy Online InService Active Ready Clean Member FencingAvailable";
        json!({
            "nodeName": name,
            "addresses": [{"type": "InternalIP", "address": address}],
            "conditions": all_true(types),
            "resources": [resource("Kubelet"), resource("Etcd")],
        })
    };
    json!({"apiVersion": "etcd.openshift.io/v1", "status": {
        "lastUpdated": "2026-03-01T12:00:00Z",
        "conditions": all_true("Healthy InService NodeCountAsExpected"),
        "nodes": [node("a.example.com", "192.0.2.1"), node("b.example.com", "2001:db8::2")],
    }})
}

fn with(path: &str, types: &[&str], status: &str) -> anyhow::Result<View> {
    let mut object = healthy();
    let conditions = &mut object.pointer_mut(path).unwrap()["conditions"];
    for condition in conditions.as_array_mut().unwrap() {
        if types.contains(&condition["type"].as_str().unwrap()) {
            condition["status"] = status.into();
        }
    }
    read(&object)
}

fn node_with_false(path: &str, types: &[&str]) -> NodeView {
    with(path, types, "False").unwrap().nodes.remove(1)
}

#[test]
fn both_merged_versions_read_alike_and_are_dated_by_last_updated_alone() {
    let mut object = healthy();
    let view = read(&object).unwrap();
    assert_eq!(view.sampled_at.to_string(), "2026-03-01T12:00:00Z");
    let node = view.node("b.example.com").unwrap();
    assert!(node.online && node.clean && node.etcd.is_running() && node.kubelet.is_running());
    assert!(!(node.pending || node.standby || node.in_maintenance || view.in_maintenance));
    assert_eq!(node.addresses[0].to_string(), "2001:db8::2");
    assert_eq!(view.node("b"), None, "a short name is not its FQDN");

    object["apiVersion"] = "etcd.openshift.io/v1alpha1".into();
    assert_eq!(read(&object).unwrap(), view);
}

#[test]
fn a_name_is_read_as_the_kubelet_registers_it_and_stays_one_bounded_line() {
    let mut object = healthy();
    object["status"]["nodes"][0]["nodeName"] = "NODE-A".into();
    object["status"]["nodes"][1]["nodeName"] = "b\n\u{202e}".repeat(50_000).into();
    let names = Vec::from_iter(read(&object).unwrap().nodes.into_iter().map(|it| it.name));
    assert_eq!(names[0], "node-a");
    assert!(names[1].starts_with("b b b") && names[1].len() <= 253);
    assert_eq!(listed_nodes(&object["status"]), names);
}

#[test]
fn leaf_conditions_count_whatever_healthy_says() {
    let etcd = node_with_false(ETCD, &["Operational"]).etcd;
    assert!(etcd.started && !etcd.is_running());
    assert!(!node_with_false(NODE, &["Clean"]).clean);
    assert!(!node_with_false(NODE, &["Online"]).online);
    assert!(node_with_false(NODE, &["InService"]).in_maintenance);
    assert!(
        with(CLUSTER, &["InService"], "False")
            .unwrap()
            .in_maintenance
    );
    let unfenceable = node_with_false(NODE, &["FencingAvailable"]);
    assert_eq!(unfenceable.fencing_available, Some(false));
    assert_eq!(
        with(NODE, &["Healthy"], "False").unwrap(),
        read(&healthy()).unwrap()
    );
}

#[test]
fn a_resource_that_runs_nowhere_is_not_in_maintenance() {
    let nowhere = [
        "Managed",
        "Enabled",
        "Operational",
        "Active",
        "Started",
        "Schedulable",
    ];
    let node = node_with_false(ETCD, &nowhere);
    assert!(!node.etcd.started && !node.in_maintenance);
}

#[test]
fn a_resource_that_pacemaker_must_leave_alone_is_maintenance() {
    assert!(node_with_false(ETCD, &["InService"]).in_maintenance);
    assert!(node_with_false(ETCD, &["Managed"]).in_maintenance);
}

#[test]
fn a_joining_node_is_not_in_standby() {
    let joining = node_with_false(NODE, &["Active", "Ready"]);
    assert!(joining.pending && !joining.standby);
    assert!(node_with_false(NODE, &["Active"]).standby);
}

#[test]
fn a_node_that_pacemaker_does_not_list_is_not_taken_for_fenced() {
    let error = with(NODE, &["Online", "Member"], "False").unwrap_err();
    let expected = "lists b.example.com, but Pacemaker does not know it as a member";
    assert!(error.to_string().contains(expected), "{error}");
}

#[test]
fn each_needed_condition_must_be_known() {
    for (path, types) in [
        (CLUSTER, "InService NodeCountAsExpected"),
        (
            NODE,
            "Online InService Active Ready Clean Member FencingAvailable",
        ),
        (ETCD, "Started Operational"),
    ] {
        for name in types.split(' ') {
            let error = with(path, &[name], "Unknown").unwrap_err().to_string();
            assert!(error.contains(&format!("condition {name} ")), "{error}");
        }
    }
}

#[test]
fn missing_parts_are_named() {
    for (path, value, expected) in [
        ("/status", json!(null), "no status"),
        ("/status", json!({}), "no status"),
        ("/status/lastUpdated", json!("noon"), "lastUpdated"),
        ("/status/nodes", json!([]), "lists 0"),
        ("/status/nodes", json!([{}, {}, {}]), "lists 3"),
        ("/status/nodes/1/nodeName", json!(7), "nodeName"),
        (
            "/status/nodes/1/nodeName",
            json!("a.example.com"),
            "lists 1",
        ),
        ("/status/nodes/1/conditions", json!([]), "for b.example.com"),
        ("/status/nodes/1/resources/1", json!(null), "Etcd for b."),
        ("/status/conditions/2/status", json!("False"), "exactly two"),
    ] {
        let mut object = healthy();
        *object.pointer_mut(path).unwrap() = value;
        let error = read(&object).unwrap_err().to_string();
        assert!(error.contains(expected), "{path}: {error}");
    }
}
