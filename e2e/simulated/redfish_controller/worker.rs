//! A failed worker Node in a cluster of its own. No host is simulated behind it, so any BMC can be
//! its BMC, and the test says when it has recovered.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::api::{cluster_scoped_path, collection_path, path};
use crate::harness::json::{merged, seconds_ago, timestamp};
use crate::harness::remediation::by_hand;
use crate::harness::time::{self, PACE};
use crate::harness::{API_VERSION, Cluster, Launcher, NAMESPACE, Remediation, Setup};

const NODE: &str = "worker";
const SECRET: &str = "fencing-credentials-worker";

/// A worker's Node and fencing Secret. A failing test prints its remediation and the ledger.
pub struct Worker {
    cluster: Cluster,
}

impl Worker {
    /// Creates a worker that has been down for longer than `boot`, with this system UUID and these
    /// keys in its Secret.
    pub fn failed(uuid: &str, secret: &BTreeMap<String, String>) -> Self {
        let cluster = Cluster::pooled(&Setup::default());
        let ready = json!({
            "type": "Ready",
            "status": "Unknown",
            "lastTransitionTime": timestamp(time::now() - PACE.failed_for),
        });
        cluster.api.create(&json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": NODE},
            "status": {"conditions": [ready], "nodeInfo": {"systemUUID": uuid, "bootID": "first"}},
        }));
        cluster.api.create(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": SECRET, "namespace": NAMESPACE},
            "stringData": secret,
        }));
        Self { cluster }
    }

    pub fn tnr(&self) -> Launcher {
        self.cluster.tnr()
    }

    /// Creates a remediation that allows one attempt.
    pub fn remediate(&self, changes: &Value) -> Remediation {
        let spec = json!({"pacemaker": "OptionalForWorkers", "maxAttempts": 1});
        Remediation::create(&self.cluster.api, &by_hand(NODE, &merged(spec, changes)))
    }

    /// Sets a key of the fencing Secret.
    pub fn set_key(&self, key: &str, value: &str) {
        let secret = path("v1", "Secret", NAMESPACE, SECRET);
        let change = json!({"stringData": {key: value}});
        self.cluster.api.patch(&secret, &change);
    }

    /// Reports the Node as Ready, with a new boot ID.
    pub fn recover(&self) {
        let now = timestamp(seconds_ago(0));
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": now});
        let status = json!({"conditions": [ready], "nodeInfo": {"bootID": "second"}});
        self.cluster.api.patch_status(&node_path(), &status);
    }

    pub fn is_tainted(&self) -> bool {
        let taints = self.cluster.api.get(&node_path())["spec"]["taints"].to_string();
        taints.contains("node.kubernetes.io/out-of-service")
    }

    /// The ledger's status, or null.
    pub fn ledger(&self) -> Value {
        let ledger = path(API_VERSION, "PowerLedger", NAMESPACE, "cluster");
        self.cluster.api.get(&ledger)["status"].take()
    }

    /// The worker's record in the ledger, or null.
    pub fn record(&self) -> Value {
        self.ledger()["nodes"][NODE].take()
    }
}

fn node_path() -> String {
    cluster_scoped_path("v1", "Node", NODE)
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let all = collection_path(API_VERSION, "TwoNodeRemediation", None);
            for remediation in self.cluster.api.list(&all) {
                eprintln!("--- status\n{}", remediation["status"]);
            }
            eprintln!("--- ledger\n{}", self.ledger());
        }
    }
}
