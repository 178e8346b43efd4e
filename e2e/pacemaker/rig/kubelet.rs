//! Simulates a host's kubelet and the node lifecycle controller.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::api_proxy::ApiProxy;
use super::host::RigHost;
use crate::harness::Api;
use crate::harness::api::cluster_scoped_path;
use crate::harness::json::{seconds_ago, timestamp};

pub fn node_path(host: &RigHost) -> String {
    cluster_scoped_path("v1", "Node", host.name)
}

/// Starts a thread that keeps the Node's status in step with the host, except while the API is
/// down.
pub fn start(api: &Api, host: &Arc<RigHost>, proxy: &Arc<ApiProxy>) {
    let api = api.clone();
    let host = host.clone();
    let proxy = proxy.clone();
    report(&api, &host, "True", seconds_ago(3600));
    thread::spawn(move || {
        let mut reported = true;
        loop {
            let ready = host.runs("kubelet");
            if host.state().kubelet_is_stuck {
                reported = false;
            } else if ready != reported && proxy.is_up() {
                report(
                    &api,
                    &host,
                    if ready { "True" } else { "Unknown" },
                    Timestamp::now(),
                );
                reported = ready;
            }
            thread::sleep(Duration::from_millis(200));
        }
    });
}

/// Writes the Node's Ready condition. The boot ID is written only with `True`, since only a running
/// kubelet reports one.
pub fn report(api: &Api, host: &RigHost, ready: &str, since: Timestamp) {
    let condition =
        json!({"type": "Ready", "status": ready, "lastTransitionTime": timestamp(since)});
    let mut status = json!({"conditions": [condition]});
    if ready == "True" {
        let boot = format!("boot-{}", host.boots());
        status["nodeInfo"] = json!({"bootID": boot, "systemUUID": host.bmc.host().uuid()});
    }
    api.patch_status(&node_path(host), &status);
}
