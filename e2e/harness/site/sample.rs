//! What OpenShift's collector would publish: PacemakerCluster in each shape, and fence Events.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::host_state::{HostState, Membership, Role};
use crate::harness::json::timestamp;
use crate::harness::{ETCD_NAMESPACE, Shape, time};

/// A part of a Pacemaker sample that has conditions, with the name of its node.
#[derive(Clone, Copy, Debug)]
pub enum SamplePart {
    Cluster,
    Node(&'static str),
    Kubelet(&'static str),
    Etcd(&'static str),
}

/// Replaces the condition of type `kind` on that part of a sample.
pub fn set_condition(status: &mut Value, part: SamplePart, kind: &str, is_true: bool) {
    let owner = match part {
        SamplePart::Cluster => status,
        SamplePart::Node(name) => node_in(status, name),
        SamplePart::Kubelet(name) => {
            find(&mut node_in(status, name)["resources"], "name", "Kubelet")
        }
        SamplePart::Etcd(name) => find(&mut node_in(status, name)["resources"], "name", "Etcd"),
    };
    *find(&mut owner["conditions"], "type", kind) = condition(kind, is_true);
}

fn node_in<'a>(status: &'a mut Value, name: &str) -> &'a mut Value {
    find(&mut status["nodes"], "nodeName", name)
}

fn find<'a>(list: &'a mut Value, key: &str, value: &str) -> &'a mut Value {
    let mut entries = list.as_array_mut().into_iter().flatten();
    let found = entries.find(|entry| entry[key] == value);
    found.unwrap_or_else(|| panic!("the sample has no {key} {value}"))
}

/// The `status` of a PacemakerCluster in that shape that describes these hosts.
pub fn status(shape: Shape, hosts: &[HostState], now: Timestamp) -> Value {
    let members: Vec<_> = hosts
        .iter()
        .filter(|host| host.role == Role::Member)
        .collect();
    let mut status = match shape {
        Shape::V1 | Shape::V1Alpha1 => released(&members),
        Shape::Draft => draft(&members, now),
    };
    status["lastUpdated"] = timestamp(now).into();
    status
}

fn is_online(host: &HostState) -> bool {
    host.membership == Membership::Online
}

fn is_unclean(host: &HostState) -> bool {
    matches!(host.membership, Membership::Unclean { .. })
}

/// The status in the `v1` and `v1alpha1` shapes.
fn released(members: &[&HostState]) -> Value {
    let healthy = members.iter().all(|host| is_online(host));
    json!({
        "conditions": conditions(&[(healthy, "Healthy"), (true, "InService NodeCountAsExpected")]),
        "nodes": members.iter().map(|host| node(host)).collect::<Value>(),
    })
}

fn node(host: &HostState) -> Value {
    // An instance that runs nowhere also shows as disabled, unmanaged, failed and unschedulable.
    let resource = |runs| {
        let running = "Healthy Managed Enabled Operational Active Started Schedulable";
        conditions(&[(runs, running), (true, "InService")])
    };
    json!({
        "nodeName": host.name,
        "addresses": [{"type": "InternalIP", "address": host.address}],
        "conditions": conditions(&[
            (is_online(host), "Healthy Online"),
            (!is_unclean(host), "Clean"),
            (true, "InService Active Ready Member FencingAvailable FencingHealthy"),
        ]),
        "resources": [
            {"name": "Kubelet", "conditions": resource(is_online(host))},
            {"name": "Etcd", "conditions": resource(is_online(host))},
        ],
        "fencingAgents": [
            {"name": format!("{}_redfish", host.name), "method": "Redfish", "conditions": resource(true)},
        ],
    })
}

/// Builds conditions from groups, each a status and a space-separated list of types.
fn conditions(groups: &[(bool, &str)]) -> Value {
    let mut all = Vec::new();
    for (is_true, kinds) in groups {
        all.extend(kinds.split(' ').map(|kind| condition(kind, *is_true)));
    }
    all.into()
}

fn condition(kind: &str, is_true: bool) -> Value {
    let (status, prefix) = if is_true {
        ("True", "")
    } else {
        ("False", "Not")
    };
    json!({
        "type": kind, "status": status, "reason": format!("{prefix}{kind}"), "message": "",
        // The collector resets this on every run, so it dates nothing.
        "lastTransitionTime": timestamp(time::now()),
    })
}

fn draft(members: &[&HostState], now: Timestamp) -> Value {
    let mut nodes = Vec::new();
    let mut resources = Vec::new();
    let mut history = Vec::new();
    for host in members {
        let name = &host.name;
        let online = is_online(host);
        let state = if online { "Online" } else { "Offline" };
        nodes.push(json!({"name": name, "ipAddress": host.address, "onlineStatus": state, "mode": "Active"}));
        resources.extend(["kubelet", "etcd"].map(|id| {
            if online {
                json!({"name": id, "role": "Started", "activeStatus": "Active", "node": name})
            } else {
                json!({"name": id, "role": "Stopped", "activeStatus": "Inactive"})
            }
        }));
        let done = host.fences.iter().map(|at| ("success", *at));
        let fences = done.chain(is_unclean(host).then_some(("pending", now)));
        history.extend(fences.map(|(status, at)| {
            json!({"target": name, "action": "reboot", "status": status, "completed": timestamp(at)})
        }));
    }
    let mut status = json!({
        "summary": {"pacemakerDaemonState": "Running", "quorumStatus": "Quorate", "nodesTotal": 2},
        "nodes": nodes,
        "resources": resources,
    });
    if !history.is_empty() {
        status["fencingHistory"] = history.into();
    }
    status
}

/// An Event for each completed fence of the host.
pub fn fence_events(host: &HostState) -> Vec<Value> {
    let event = |at: &Timestamp| {
        let name = format!(
            "pacemaker-pacemakerfencingevent-{:012x}",
            at.as_microsecond() % (1 << 48)
        );
        let target = &host.name;
        let completed = at.strftime("%Y-%m-%d %H:%M:%S%.6fZ");
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": ETCD_NAMESPACE},
            "involvedObject": {
                "apiVersion": "batch/v1", "kind": "CronJob",
                "namespace": ETCD_NAMESPACE, "name": "pacemaker-status-collector",
            },
            "source": {"component": "pacemaker-status-collector"},
            "type": "Normal",
            "reason": "PacemakerFencingEvent",
            "message": format!("Fencing event: reboot of {target} completed with status success at {completed}"),
            // Old fences are announced again, so this says nothing about their age.
            "lastTimestamp": timestamp(time::now()),
        })
    };
    host.fences.iter().map(event).collect()
}
