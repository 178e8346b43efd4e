//! What an administrator installs for `tnr collect`.

use serde_json::{Value, json};

use crate::harness::json::documents;
use crate::harness::{ControlPlane, ETCD_NAMESPACE, tools};

/// What `tnr crds --pacemaker` prints.
pub fn definition() -> Value {
    let mut tnr = tools::isolated(&tools::tnr_binary());
    documents(&tools::stdout_of(tnr.args(["crds", "--pacemaker"]))).remove(0)
}

/// Applies the shipped RBAC, and returns the token of its account.
pub fn rbac(plane: &ControlPlane) -> String {
    plane.api.create_namespace(ETCD_NAMESPACE);
    let manifest = tools::repository("deploy/collect/rbac.yaml");
    plane.kubectl(&["apply", "-f", &manifest.to_string_lossy()]);
    plane.api.token_of(ETCD_NAMESPACE, "tnr-collect")
}

pub fn node(name: &str) -> Value {
    let labels = json!({"node-role.kubernetes.io/control-plane": ""});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}})
}

pub const CLUSTER: &str = "/apis/etcd.openshift.io/v1/pacemakerclusters/cluster";
pub const EVENTS: &str = "/api/v1/namespaces/openshift-etcd/events";
