//! What the other tests take for granted about the harness itself.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::api::path_of;
use crate::harness::process::Process;
use crate::harness::{Cluster, Setup, wait_until};

#[test]
fn a_pooled_cluster_keeps_nothing_from_the_test_before() {
    let cluster = Cluster::pooled(&Setup::default());
    let metadata =
        json!({"name": "left", "namespace": "default", "finalizers": ["example.com/held"]});
    let left = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    cluster.api.create(&left);
    let bindings = "/apis/rbac.authorization.k8s.io/v1/rolebindings";
    let count = cluster.api.list(bindings).len();
    cluster.kubectl(&["delete", "rolebindings", "--all", "-n", "openshift-etcd"]);
    assert!(cluster.api.list(bindings).len() < count);

    cluster.wipe();
    assert!(cluster.api.get(&path_of(&left)).is_null());
    assert_eq!(cluster.api.list(bindings).len(), count);
}

#[test]
fn a_dropped_process_takes_its_children_with_it() {
    let script = "sleep 600 & echo $!; wait";
    let process = Process::spawn(Command::new("sh").args(["-c", script]));
    wait_until("the child's ID", || process.log().ends_with('\n'));
    let child = Path::new("/proc").join(process.log().trim()).join("cwd");
    assert!(child.is_symlink() && child.read_link().is_ok());
    drop(process);
    wait_until("the child to end", || child.read_link().is_err());
}
