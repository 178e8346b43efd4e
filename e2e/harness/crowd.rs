//! Workers by the hundred. They are only Nodes, with no simulated host and no BMC.

use serde_json::{Value, json};

use super::api::collection_path;
use super::json::{seconds_ago, timestamp};
use super::remediation::by_hand;
use super::{Api, Tnr, wait_until};

/// Creates Nodes named `worker-N`, whose Ready condition has had this status for a day.
pub fn add_workers(api: &Api, count: usize, ready: &str) -> Vec<String> {
    let since = timestamp(seconds_ago(86_400));
    let names: Vec<String> = (0..count).map(|it| format!("worker-{it}")).collect();
    for (index, name) in names.iter().enumerate() {
        let uuid = format!("4c4c4544-0000-4000-8000-{index:012}");
        let status = json!({
            "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": since}],
            "nodeInfo": {"bootID": uuid, "systemUUID": uuid},
        });
        let node = json!({"metadata": {"name": name}, "status": status});
        let created = api.try_post(&collection_path("v1", "Node", None), &node);
        created.expect("a Node");
    }
    names
}

/// Creates a remediation for each of these Nodes.
pub fn remediate_all(api: &Api, nodes: &[String], spec: &Value) {
    for node in nodes {
        api.create(&by_hand(node, spec));
    }
}

/// Waits until so many remediations hold for that reason. It asks the metrics, and so adds nothing
/// to the API server's counts.
#[track_caller]
pub fn wait_for_holds(tnr: &Tnr, count: usize, reason: &str) {
    wait_until(&format!("{count} holds for {reason}"), || {
        tnr.metric("tnr_holds", &[("reason", reason)]) >= Some(count as f64)
    });
}
