//! A real etcd, whose contents can be put back to how they once were.

use std::collections::BTreeMap;
use std::process::Command;

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::json::{base64, items};
use super::process::{Port, Process, scratch_dir};
use super::{http, tools, wait_until};

/// The prefixes of the keys that the API server writes for itself, which snapshots leave out.
const SERVER_OWNED: [&str; 6] = [
    "/registry/apiregistration.k8s.io/",
    "/registry/leases/kube-system/",
    "/registry/ranges/",
    "/registry/ipaddresses/",
    "/registry/servicecidrs/",
    "/registry/configmaps/kube-system/",
];
const DEFINITIONS: &str = "/registry/apiextensions.k8s.io/";

/// The contents of etcd at one time: its record of each key.
pub type Snapshot = BTreeMap<String, Value>;

/// How much of each record a read returns. Both kinds include the revision.
#[derive(PartialEq)]
enum Contents {
    KeysOnly,
    KeysAndValues,
}

/// A running etcd with one member. It stops when dropped.
pub struct Etcd {
    pub url: String,
    client: reqwest::Client,
    _process: Process,
    _ports: [Port; 2],
    _data: TempDir,
}

impl Etcd {
    pub fn start() -> Self {
        let ports = [Port::reserve(), Port::reserve()];
        let [url, peer] = [0, 1].map(|i| format!("http://127.0.0.1:{}", ports[i].number));
        let data = scratch_dir();
        let mut command = tools::isolated(&tools::tool("etcd"));
        command
            .current_dir(&data)
            .args(["--data-dir=data", "--unsafe-no-fsync"])
            .args([
                "--listen-client-urls",
                &url,
                "--advertise-client-urls",
                &url,
            ])
            .args([
                "--listen-peer-urls",
                &peer,
                "--initial-advertise-peer-urls",
                &peer,
            ])
            .arg(format!("--initial-cluster=default={peer}"));
        Self {
            _process: spawn(&command, &url),
            url,
            client: http::client(None),
            _ports: ports,
            _data: data,
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        self.read(Contents::KeysAndValues)
    }

    /// Whether no CRD has been created, changed or deleted since the snapshot.
    pub fn has_same_definitions(&self, snapshot: &Snapshot) -> bool {
        let changed = changed_keys(snapshot, &self.read(Contents::KeysOnly));
        !changed.iter().any(|key| key.starts_with(DEFINITIONS))
    }

    /// Undoes every write since the snapshot, whatever its kind and finalizers. CRDs are left alone,
    /// because the API server takes an unknown time to follow such a change in etcd.
    pub fn restore(&self, snapshot: &Snapshot) {
        let current = self.read(Contents::KeysOnly);
        let mut changed = changed_keys(snapshot, &current);
        changed.retain(|key| !key.starts_with(DEFINITIONS));
        let undo = |key: &String| match snapshot.get(key) {
            Some(old) => json!({"request_put": {"key": old["key"], "value": old["value"]}}),
            None => json!({"request_delete_range": {"key": current[key]["key"]}}),
        };
        for batch in changed.chunks(100) {
            let operations: Value = batch.iter().map(undo).collect();
            self.call("txn", &json!({"success": operations}));
        }
    }

    fn read(&self, contents: Contents) -> Snapshot {
        let keys_only = contents == Contents::KeysOnly;
        let start = base64(b"/registry/");
        let end = base64(b"/registry0");
        let range = json!({"key": start, "range_end": end, "keys_only": keys_only});
        let mut snapshot = Snapshot::new();
        for record in items(&self.call("range", &range)["kvs"]) {
            let key: ByteString = serde_json::from_value(record["key"].clone()).expect("base64");
            let key = String::from_utf8_lossy(&key.0);
            if !SERVER_OWNED.iter().any(|prefix| key.starts_with(prefix)) {
                snapshot.insert(key.into(), record.clone());
            }
        }
        snapshot
    }

    fn call(&self, method: &str, body: &Value) -> Value {
        let request = self.client.post(format!("{}/v3/kv/{method}", self.url));
        let reply = http::send(request.body(body.to_string())).expect("etcd answers");
        serde_json::from_str(&reply).expect("JSON from etcd")
    }
}

/// The keys that were created, written or deleted between two snapshots.
fn changed_keys(old: &Snapshot, new: &Snapshot) -> Vec<String> {
    let revision = |of: &Snapshot, key: &str| of.get(key).map(|it| it["mod_revision"].clone());
    let added = new.keys().filter(|key| !old.contains_key(*key));
    let keys = old.keys().chain(added);
    let changed = keys.filter(|key| revision(old, key) != revision(new, key));
    changed.cloned().collect()
}

fn spawn(command: &Command, url: &str) -> Process {
    let process = Process::spawn(command);
    wait_until("etcd to be healthy", || {
        process.assert_running();
        http::get(&format!("{url}/health")).is_ok()
    });
    process.quiet()
}
