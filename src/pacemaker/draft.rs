//! Reads the schema that PacemakerCluster had during its API review. It also calls itself
//! `v1alpha1`, so it is told apart by its fields.

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::Value;

use super::status_part::StatusPart;
use super::view::{NodeView, ResourceView, View, kubernetes_name};
use crate::text::Message;

/// Whether a status has the draft's fields and no conditions.
pub(super) fn is_draft(status: &Value) -> bool {
    let has = |field| status.get(field).is_some();
    let own_fields = ["summary", "collectionError", "rawXML"];
    !has("conditions")
        && (own_fields.into_iter().any(has) || status["nodes"][0]["name"].is_string())
}

/// Reads a status in the draft schema.
pub(super) fn read(status: &Value) -> Result<View> {
    let cluster = StatusPart::cluster(status);
    if let Some(cause) = collection_problem(&cluster) {
        bail!("the collector could not read Pacemaker ({cause}); check `crm_mon -1` on the nodes");
    }
    let sampled_at = cluster.time("lastUpdated")?;
    let nodes = cluster.two_nodes("name")?;
    let nodes = nodes.iter().map(|part| node(&cluster, part));
    Ok(View {
        sampled_at,
        in_maintenance: false,
        nodes: nodes.collect::<Result<_>>()?,
    })
}

/// Why the collector has no view of Pacemaker that counts, if it has none.
fn collection_problem(cluster: &StatusPart) -> Option<Message> {
    let summary = &cluster.value["summary"];
    if let Ok(error) = cluster.text("collectionError") {
        Some(error.into())
    } else if summary["pacemakerDaemonState"] == "KnownNotRunning" {
        Some("it is not running".into())
    } else if summary["quorumStatus"] == "NoQuorum" {
        Some("it has no quorum".into())
    } else {
        None
    }
}

fn node(cluster: &StatusPart, node: &StatusPart) -> Result<NodeView> {
    let either = |field, yes, no| match node.text(field)? {
        word if word == yes => Ok(true),
        word if word == no => Ok(false),
        _ => Err(node.invalid(field)),
    };
    let name = &kubernetes_name(node.text("name")?);
    let online = either("onlineStatus", "Online", "Offline")?;
    let fences = || {
        let history = cluster.list("fencingHistory").iter();
        history.filter(|entry| is_node(&entry["target"], name) && entry["action"] != "on")
    };
    let succeeded = |entry: &Value| entry["status"] == "success";
    // When in doubt, the node counts as unclean: an entry without a date is taken for the latest, and
    // a failure wins over a success at the same time.
    let latest = fences().max_by_key(|entry| {
        let at = completed_at(entry).unwrap_or(Timestamp::MAX);
        (at, !succeeded(entry))
    });
    let being_fenced = fences().any(|entry| entry["status"] == "pending");
    Ok(NodeView {
        name: name.to_owned(),
        addresses: ["ipAddress", "ipv4Address", "ipv6Address"]
            .into_iter()
            .filter_map(|field| node.value[field].as_str()?.parse().ok())
            .collect(),
        online,
        clean: !being_fenced && (online || latest.is_some_and(succeeded)),
        pending: false,
        standby: either("mode", "Standby", "Active")?,
        in_maintenance: false,
        kubelet: resource(cluster, name, "kubelet"),
        etcd: resource(cluster, name, "etcd"),
        fencing_available: None,
        last_fence: fences()
            .filter(|e| succeeded(e))
            .filter_map(completed_at)
            .max(),
    })
}

fn is_node(value: &Value, node: &str) -> bool {
    value.as_str().is_some_and(|it| kubernetes_name(it) == node)
}

fn completed_at(entry: &Value) -> Option<Timestamp> {
    entry["completed"].as_str()?.parse().ok()
}

/// Reads the state of resource `name` on `node`. An instance may be called `etcd`, `etcd:0` or
/// `etcd-clone-0`.
fn resource(cluster: &StatusPart, node: &str, name: &str) -> ResourceView {
    let is_instance = |id: &str| {
        id.strip_prefix(name).is_some_and(|rest| {
            let rest = rest.strip_prefix("-clone").unwrap_or(rest);
            rest.chars().all(|c| matches!(c, '-' | ':' | '0'..='9'))
        })
    };
    let mut all = cluster.list("resources").iter();
    let found =
        all.find(|r| is_node(&r["node"], node) && r["name"].as_str().is_some_and(is_instance));
    ResourceView {
        started: found.is_some_and(|r| r["role"] == "Started"),
        operational: found.is_some_and(|r| r["activeStatus"] == "Active"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::pacemaker::read;

    fn draft(fences: &[(&str, &str, &str)]) -> Value {
        let history = fences.iter().map(|(action, status, minute)| {
            let completed = format!("2026-03-01T11:{minute}:00Z");
            json!({"target": "b", "action": action, "status": status, "completed": completed})
        });
        json!({"apiVersion": "etcd.openshift.io/v1alpha1", "status": {
            "lastUpdated": "2026-03-01T12:00:00Z",
            "summary": {"pacemakerDaemonState": "Running", "quorumStatus": "Quorate"},
            "nodes": [
                {"name": "a", "ipAddress": "192.0.2.1", "onlineStatus": "Online", "mode": "Active"},
                {"name": "b", "ipv6Address": "2001:db8::2", "onlineStatus": "Offline", "mode": "Standby"},
            ],
            "resources": [
                {"name": "etcd-backup", "node": "a", "role": "Stopped", "activeStatus": "Inactive"},
                {"name": "kubelet", "node": "a", "role": "Started", "activeStatus": "Active"},
                {"name": "etcd-clone-0", "node": "a", "role": "Started", "activeStatus": "Active"},
                {"name": "etcd", "role": "Stopped", "activeStatus": "Inactive"},
            ],
            "fencingHistory": history.collect::<Value>(),
        }})
    }

    #[test]
    fn the_draft_is_read_and_never_vouches_for_fencing() {
        let nodes = read(&draft(&[])).unwrap().nodes;
        let (a, b) = (&nodes[0], &nodes[1]);
        assert!(a.online && a.clean && !a.standby && a.kubelet.is_running() && a.etcd.is_running());
        assert!(!b.online && b.standby && !b.etcd.started);
        assert_eq!(b.addresses[0].to_string(), "2001:db8::2");
        assert_eq!((a.fencing_available, b.fencing_available), (None, None));
    }

    #[test]
    fn an_offline_node_is_clean_only_if_its_latest_fence_succeeded() {
        let fenced = ("reboot", "success", "30");
        for (history, clean) in [
            (vec![], false),
            (vec![fenced], true),
            (vec![fenced, ("reboot", "failed", "20")], true),
            (vec![("reboot", "failed", "40"), fenced], false),
            (vec![("reboot", "failed", "30"), fenced], false),
            (vec![("off", "pending", "00"), fenced], false),
            (vec![("off", "failed", "undated"), fenced], false),
            (vec![("on", "success", "40")], false),
        ] {
            let node = read(&draft(&history)).unwrap().nodes.remove(1);
            assert_eq!(node.clean, clean, "{history:?}");
            let at = history.contains(&fenced).then_some("2026-03-01T11:30:00Z");
            assert_eq!(node.last_fence.map(|at| at.to_string()).as_deref(), at);
        }
    }

    #[test]
    fn a_collector_in_trouble_gives_no_evidence() {
        for (path, value, expected) in [
            ("/status/summary/quorumStatus", "NoQuorum", "no quorum"),
            (
                "/status/summary/pacemakerDaemonState",
                "KnownNotRunning",
                "not running",
            ),
            ("/status/nodes/1/onlineStatus", "", "onlineStatus for b"),
            ("/status/nodes/1/mode", "Asleep", "mode for b"),
        ] {
            let mut object = draft(&[]);
            *object.pointer_mut(path).unwrap() = value.into();
            let error = read(&object).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
        let mut object = draft(&[]);
        object["status"]["collectionError"] = "pcs failed\n".repeat(500).into();
        let error = read(&object).unwrap_err().to_string();
        assert!(error.contains("pcs failed") && error.len() < 500 && !error.contains('\n'));
    }
}
