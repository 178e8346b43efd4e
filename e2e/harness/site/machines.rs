//! The objects by which OpenShift's Machine API knows a host.

use serde_json::{Value, json};

use super::{Host, Site};
use crate::harness::api::path_of;
use crate::harness::json::{merged, text};
use crate::harness::{MACHINE_NAMESPACE, bmc};

impl Site {
    /// An OpenShift Machine, whose name differs from its Node's.
    pub fn create_machine(&self, host: &Host) -> Value {
        let name = format!("edge-x7k2p-master-{}", host.index);
        let reference = format!("{MACHINE_NAMESPACE}/{name}");
        let key = "machine.openshift.io/machine";
        self.api.annotate(&host.node_path(), key, Some(&reference));
        self.api.create(&json!({
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "Machine",
            "metadata": {"name": name, "namespace": MACHINE_NAMESPACE},
            "spec": {},
            "status": {"phase": "Running", "nodeRef": {"kind": "Node", "name": host.name}},
        }))
    }

    /// The detached BareMetalHost of a Machine, with its own Secret `<node>-bmc-secret`.
    pub fn create_bare_metal_host(&self, host: &Host, machine: &Value) -> Value {
        let secret = format!("{}-bmc-secret", host.name);
        let namespace = text(&machine["metadata"]["namespace"]);
        let metadata = |name: &str| json!({"name": name, "namespace": namespace});
        self.api.create(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata(&secret),
            "stringData": {"username": bmc::USERNAME, "password": bmc::PASSWORD},
        }));
        let reference = format!("{namespace}/{}", host.name);
        self.api.annotate(
            &path_of(machine),
            "metal3.io/BareMetalHost",
            Some(&reference),
        );
        let detached = json!({"annotations": {"baremetalhost.metal3.io/detached": ""}});
        self.api.create(&json!({
            "apiVersion": "metal3.io/v1alpha1",
            "kind": "BareMetalHost",
            "metadata": merged(metadata(&host.name), &detached),
            "spec": {
                "online": true,
                "bmc": {
                    "address": host.bmc.address(),
                    "credentialsName": secret,
                    "disableCertificateVerification": true,
                },
            },
        }))
    }
}
