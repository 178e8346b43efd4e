//! A failed worker Node with a namespace, and so a ledger, of its own. All share one API server.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::harness::api::{cluster_scoped_path, collection_path, path};
use crate::harness::json::{merged, seconds_ago, timestamp};
use crate::harness::remediation::by_hand;
use crate::harness::{API_VERSION, Api, Cluster, Launcher, Remediation, Setup};

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::fresh(&Setup::default()));

/// A worker's Node, namespace and fencing Secret. The Node is deleted when this is dropped.
pub struct Worker {
    /// The name of both the Node and the namespace.
    pub name: String,
    pub api: &'static Api,
}

impl Worker {
    /// Creates a worker that has not been Ready for ten minutes, with this system UUID and these
    /// keys in its Secret.
    pub fn failed(uuid: &str, secret: &BTreeMap<String, String>) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("worker-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let api = &CLUSTER.api;
        api.create_namespace(&name);
        let ready = json!({
            "type": "Ready",
            "status": "Unknown",
            "lastTransitionTime": timestamp(seconds_ago(600)),
        });
        api.create(&json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name},
            "status": {"conditions": [ready], "nodeInfo": {"systemUUID": uuid, "bootID": "first"}},
        }));
        api.create(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": format!("fencing-credentials-{name}"), "namespace": name},
            "stringData": secret,
        }));
        Self { name, api }
    }

    /// Prepares a `tnr` process for this namespace. It runs as the administrator, because the chart
    /// grants no rights here.
    pub fn tnr(&self) -> Launcher {
        let namespaces = ["--namespace", &self.name, "--watch-namespace", &self.name];
        CLUSTER.tnr().admin().args(&namespaces)
    }

    /// Creates a remediation that allows one attempt, with time to spare on a slow machine.
    pub fn remediate(&self, changes: &Value) -> Remediation {
        let spec = json!({
            "pacemaker": "OptionalForWorkers",
            "maxAttempts": 1,
            "timeouts": {"boot": "5m", "stable": "1s"},
        });
        let mut object = by_hand(&self.name, &merged(spec, changes));
        object["metadata"]["namespace"] = self.name.as_str().into();
        Remediation::create(self.api, &object)
    }

    /// Sets a key of the fencing Secret.
    pub fn set_key(&self, key: &str, value: &str) {
        let name = format!("fencing-credentials-{}", self.name);
        let secret = path("v1", "Secret", &self.name, &name);
        self.api
            .patch(&secret, &json!({"stringData": {key: value}}));
    }

    /// Reports the Node as Ready, with a new boot ID.
    pub fn recover(&self) {
        let now = timestamp(seconds_ago(0));
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": now});
        let status = json!({"conditions": [ready], "nodeInfo": {"bootID": "second"}});
        self.api.patch_status(&self.node_path(), &status);
    }

    pub fn is_tainted(&self) -> bool {
        let taints = self.api.get(&self.node_path())["spec"]["taints"].to_string();
        taints.contains("node.kubernetes.io/out-of-service")
    }

    /// Every object of this kind in the namespace.
    pub fn list(&self, api_version: &str, kind: &str) -> Vec<Value> {
        self.api
            .list(&collection_path(api_version, kind, Some(&self.name)))
    }

    /// The ledger's status, or null.
    pub fn ledger(&self) -> Value {
        let ledger = path(API_VERSION, "PowerLedger", &self.name, "cluster");
        self.api.get(&ledger)["status"].take()
    }

    fn node_path(&self) -> String {
        cluster_scoped_path("v1", "Node", &self.name)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let remediations = self.list(API_VERSION, "TwoNodeRemediation");
            let status = remediations.first().map(|it| it["status"].to_string());
            eprintln!("--- status\n{}", status.unwrap_or_default());
            eprintln!("--- ledger\n{}", self.ledger());
        }
        self.api.delete(&self.node_path());
    }
}
