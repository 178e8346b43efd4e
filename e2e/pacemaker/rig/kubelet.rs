//! Simulates a host's kubelet and the node lifecycle controller.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::API_TIMEOUT;
use super::host::RigHost;
use crate::harness::Api;
use crate::harness::api::cluster_scoped_path;
use crate::harness::json::{seconds_ago, timestamp};

pub fn node_path(host: &RigHost) -> String {
    cluster_scoped_path("v1", "Node", host.name)
}

/// Starts a thread that keeps the Node's status in step with the host, whenever the API takes a
/// write.
pub fn start(api: &Api, host: &Arc<RigHost>) {
    let host = host.clone();
    api.patch_status(&node_path(&host), &status(&host, "True", seconds_ago(3600)));
    let api = api.with_timeout(API_TIMEOUT);
    let path = node_path(&host) + "/status";
    let mut reported_boot = Some(host.boots());
    thread::spawn(move || {
        loop {
            let boot = host.runs_kubelet().then(|| host.boots());
            if boot != reported_boot && !host.state().kubelet_is_stuck {
                let ready = if boot.is_some() { "True" } else { "Unknown" };
                let patch = json!({"status": status(&host, ready, Timestamp::now())});
                if api.try_patch(&path, &patch).is_ok() {
                    reported_boot = boot;
                }
            }
            thread::sleep(Duration::from_millis(200));
        }
    });
}

/// A Node's status with this Ready condition. The boot ID comes only with `True`, since only a
/// running kubelet reports one.
pub fn status(host: &RigHost, ready: &str, since: Timestamp) -> Value {
    let condition =
        json!({"type": "Ready", "status": ready, "lastTransitionTime": timestamp(since)});
    let mut status = json!({"conditions": [condition]});
    if ready == "True" {
        let boot = format!("boot-{}", host.boots());
        status["nodeInfo"] = json!({"bootID": boot, "systemUUID": host.bmc.host().uuid()});
    }
    status
}
