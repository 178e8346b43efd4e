//! What an administrator installs for `tnr collect`.

use serde_json::{Value, json};

use crate::harness::json::documents;
use crate::harness::{ControlPlane, ETCD_NAMESPACE, tools};

/// The PacemakerCluster CRD, as `tnr crds --pacemaker` prints it.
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

/// A control-plane Node, yet to be created.
pub fn node(name: &str) -> Value {
    let labels = json!({"node-role.kubernetes.io/control-plane": ""});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}})
}

/// The path of the PacemakerCluster.
pub const CLUSTER: &str = "/apis/etcd.openshift.io/v1/pacemakerclusters/cluster";
/// The path of the Events among which fences are published.
pub const EVENTS: &str = "/api/v1/namespaces/openshift-etcd/events";
