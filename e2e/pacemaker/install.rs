//! What an administrator installs for the hosts' services.

use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};

use crate::harness::api::path;
use crate::harness::json::documents;
use crate::harness::{Api, ControlPlane, ETCD_NAMESPACE, NAMESPACE, NODE_A, tools};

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

/// The first block of code in that language after a heading of the manual.
pub fn manual(page: &str, heading: &str, language: &str) -> String {
    let text = fs::read_to_string(tools::repository("docs").join(page)).unwrap();
    let (_, rest) = text.split_once(&format!("## {heading}\n")).expect(heading);
    let (_, rest) = rest
        .split_once(&format!("```{language}\n"))
        .expect(language);
    rest.split("```").next().unwrap().into()
}

/// Runs commands in the repository, as an administrator who has kubectl and Helm.
pub fn administer(plane: &ControlPlane, script: &str) -> String {
    let folders = ["kubectl", "helm"].map(|name| tools::tool(name).parent().unwrap().to_owned());
    let path = env::join_paths(
        folders
            .into_iter()
            .chain(["/usr/bin".into(), "/bin".into()]),
    );
    let mut shell = tools::isolated(Path::new("/bin/sh"));
    shell
        .current_dir(tools::repository(""))
        .args(["-euc", script]);
    shell
        .env("PATH", path.unwrap())
        .env("KUBECONFIG", plane.kubeconfig());
    tools::stdout_of(shell.env("IMAGE", "localhost/two-node-remediation"))
}

/// The report in the Lease of a service on node-a, and when that was renewed. Both are null without one.
pub fn lease_of(api: &Api, service: &str) -> (Value, Value) {
    let name = format!("tnr-{service}-{NODE_A}");
    let mut lease = api.get(&path("coordination.k8s.io/v1", "Lease", NAMESPACE, &name));
    let report = lease["metadata"]["annotations"]["remediation.twonode.io/report"].as_str();
    let report = report.map_or(Value::Null, |it| it.parse().unwrap());
    (report, lease["spec"]["renewTime"].take())
}
