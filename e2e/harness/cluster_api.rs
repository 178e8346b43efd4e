//! The objects, yet to be created, by which a Cluster API management cluster knows a site.

use serde_json::{Value, json};

use super::bmc::{self, Bmc};
use super::json::{items, merged, owner_reference, text};
use super::remediation::by_hand;
use super::{API_VERSION, ControlPlane, ExternalCrd, Setup};

/// A management cluster whose Clusters are in these namespaces.
pub fn management(namespaces: &[String]) -> Setup {
    Setup {
        external_crds: ExternalCrd::CLUSTER_API.into(),
        chart_values: vec![format!(
            "clusterAPI.namespaces={{{}}}",
            namespaces.join(",")
        )],
    }
}

/// The CRDs of a management cluster that serves only v1beta1.
pub fn definitions_before_v1beta2() -> [Value; 5] {
    ExternalCrd::CLUSTER_API.map(|kind| {
        let mut definition = kind.definition();
        let mut versions = items(&definition["spec"]["versions"]).to_vec();
        versions.retain(|version| version["name"] != "v1beta2");
        versions[0]["storage"] = true.into();
        definition["spec"]["versions"] = Value::Array(versions);
        definition
    })
}

/// Builds the objects of one Cluster API Cluster. A host's objects are named after the Cluster and
/// the Node.
#[derive(Clone)]
pub struct Manifests {
    /// `v1beta2` or `v1beta1`.
    pub version: &'static str,
    pub namespace: String,
    pub cluster: String,
}

impl Manifests {
    pub fn cluster(&self) -> Value {
        let body = json!({"spec": {"paused": false}});
        self.versioned("cluster.x-k8s.io", "Cluster", &self.cluster, body)
    }

    /// The Cluster's kubeconfig Secret, with every right at that site.
    pub fn kubeconfig_of(&self, site: &ControlPlane) -> Value {
        self.kubeconfig(&site.kubeconfig_for(&site.api.url, &site.api.token, "default"))
    }

    /// The Cluster's kubeconfig Secret, with these contents.
    pub fn kubeconfig(&self, contents: &Value) -> Value {
        let name = format!("{}-kubeconfig", self.cluster);
        self.secret(&name, json!({"value": contents.to_string()}))
    }

    /// The Secret `<cluster>-fencing-credentials-<node>`, which reaches that BMC.
    pub fn fencing_credentials(&self, node: &str, bmc: &Bmc) -> Value {
        let name = format!("{}-fencing-credentials-{node}", self.cluster);
        self.secret(&name, json!(bmc.secret()))
    }

    pub fn machine(&self, node: &str) -> Value {
        let name = self.name_for(node);
        let group = "infrastructure.cluster.x-k8s.io";
        let reference = match self.version {
            "v1beta1" => json!({"apiVersion": format!("{group}/v1beta1")}),
            _ => json!({"apiGroup": group}),
        };
        let body = json!({
            "spec": {
                "clusterName": self.cluster,
                "bootstrap": {"dataSecretName": "bootstrap"},
                "infrastructureRef": merged(reference, &json!({"kind": "Metal3Machine", "name": name})),
            },
            "status": {"nodeRef": {"name": node}},
        });
        self.versioned("cluster.x-k8s.io", "Machine", &name, body)
    }

    pub fn metal3_machine(&self, node: &str) -> Value {
        let name = self.name_for(node);
        let host = format!("{}/{name}", self.namespace);
        let body = json!({"metadata": {"annotations": {"metal3.io/BareMetalHost": host}}});
        let group = "infrastructure.cluster.x-k8s.io";
        self.versioned(group, "Metal3Machine", &name, body)
    }

    /// A BareMetalHost whose power Metal3 manages.
    pub fn bare_metal_host(&self, node: &str, bmc: &Bmc) -> Value {
        let name = self.name_for(node);
        let access = json!({"address": bmc.address(), "credentialsName": format!("{name}-bmc")});
        let body = json!({"spec": {"online": true, "bmc": access}});
        self.object("metal3.io/v1alpha1", "BareMetalHost", &name, body)
    }

    /// The Secret that a BareMetalHost names.
    pub fn bmc_secret(&self, node: &str, bmc: &Bmc) -> Value {
        let data =
            json!({"username": bmc::USERNAME, "password": bmc::PASSWORD, "ca.crt": bmc.ca_pem()});
        self.secret(&format!("{}-bmc", self.name_for(node)), data)
    }

    /// The namespace's template `power-cycle`, with this spec.
    pub fn template(&self, spec: &Value) -> Value {
        let body = json!({"spec": {"template": {"spec": spec}}});
        self.object(
            API_VERSION,
            "TwoNodeRemediationTemplate",
            "power-cycle",
            body,
        )
    }

    /// A v1beta2 MachineHealthCheck of all the Cluster's Machines, with that template and the status
    /// that its controller would give it.
    pub fn health_check(&self) -> Value {
        let template = json!({"apiVersion": API_VERSION, "kind": "TwoNodeRemediationTemplate", "name": "power-cycle"});
        let silent = json!({"type": "Ready", "status": "Unknown", "timeoutSeconds": 300});
        let body = json!({
            "spec": {
                "clusterName": self.cluster,
                "selector": {},
                "checks": {"unhealthyNodeConditions": [silent]},
                "remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": 1}, "templateRef": template},
            },
            "status": {"expectedMachines": 2, "currentHealthy": 2},
        });
        self.versioned(
            "cluster.x-k8s.io",
            "MachineHealthCheck",
            &self.cluster,
            body,
        )
    }

    /// What a MachineHealthCheck creates for a Machine that exists.
    pub fn remediation(&self, machine: &Value, spec: &Value) -> Value {
        let metadata = json!({
            "namespace": self.namespace,
            "ownerReferences": [owner_reference(machine)],
            "labels": {"cluster.x-k8s.io/cluster-name": self.cluster},
        });
        let name = text(&machine["metadata"]["name"]);
        merged(by_hand(name, spec), &json!({"metadata": metadata}))
    }

    fn name_for(&self, node: &str) -> String {
        format!("{}-{node}", self.cluster)
    }

    fn secret(&self, name: &str, data: Value) -> Value {
        self.object("v1", "Secret", name, json!({"stringData": data}))
    }

    fn versioned(&self, group: &str, kind: &str, name: &str, body: Value) -> Value {
        self.object(&format!("{group}/{}", self.version), kind, name, body)
    }

    fn object(&self, api_version: &str, kind: &str, name: &str, body: Value) -> Value {
        let metadata = json!({"name": name, "namespace": self.namespace});
        let head = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        merged(head, &body)
    }
}
