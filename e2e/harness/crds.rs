//! Our CRDs, and those of the kinds that other projects own.

use std::fs;

use serde_json::{Value, json};

use super::api::{Api, collection_path, path_of};
use super::json::{documents, items, text};
use super::{tools, wait_until};

/// The forms in which PacemakerCluster exists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    V1,
    V1Alpha1,
    Draft,
}

impl Shape {
    pub fn api_version(self) -> &'static str {
        match self {
            Self::V1 => "etcd.openshift.io/v1",
            Self::V1Alpha1 | Self::Draft => "etcd.openshift.io/v1alpha1",
        }
    }
}

/// A CRD that another project owns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExternalCrd {
    PacemakerCluster(Shape),
    OpenShiftMachine,
    OpenShiftMachineHealthCheck,
    NodeHealthCheck,
    BareMetalHost,
    CapiCluster,
    CapiMachine,
    CapiMachineHealthCheck,
    Metal3Machine,
}

impl ExternalCrd {
    /// The CRDs of an OpenShift cluster, apart from PacemakerCluster.
    pub const OPENSHIFT: [Self; 4] = [
        Self::OpenShiftMachine,
        Self::OpenShiftMachineHealthCheck,
        Self::NodeHealthCheck,
        Self::BareMetalHost,
    ];
    /// The CRDs of a Cluster API management cluster with Metal3.
    pub const CLUSTER_API: [Self; 5] = [
        Self::CapiCluster,
        Self::CapiMachine,
        Self::CapiMachineHealthCheck,
        Self::Metal3Machine,
        Self::BareMetalHost,
    ];

    /// The real CRD if `TNR_SHARED` is set and one was ever published, else the stand-in.
    pub fn definition(self) -> Value {
        match (tools::shared(), self.upstream_name()) {
            (Some(shared), Some(name)) => {
                let file = shared.join(format!("upstream-crds/{name}.yaml"));
                let yaml = fs::read_to_string(&file);
                let yaml = yaml.unwrap_or_else(|error| panic!("{}: {error}", file.display()));
                documents(&yaml).remove(0)
            }
            _ => self.stand_in(),
        }
    }

    fn upstream_name(self) -> Option<&'static str> {
        Some(match self {
            Self::PacemakerCluster(Shape::V1) => "pacemakercluster-v1",
            Self::PacemakerCluster(Shape::V1Alpha1) => "pacemakercluster-v1alpha1",
            Self::PacemakerCluster(Shape::Draft) => return None,
            Self::OpenShiftMachine => "openshift-machine",
            Self::OpenShiftMachineHealthCheck => "openshift-machinehealthcheck",
            Self::NodeHealthCheck => "nodehealthcheck",
            Self::BareMetalHost => "metal3-baremetalhost",
            Self::CapiCluster => "capi-cluster",
            Self::CapiMachine => "capi-machine",
            Self::CapiMachineHealthCheck => "capi-machinehealthcheck",
            Self::Metal3Machine => "metal3-machine",
        })
    }

    /// A CRD with the real names, scope and versions, a status subresource and no validation.
    pub fn stand_in(self) -> Value {
        let (api_version, kind) = match self {
            Self::PacemakerCluster(shape) => (shape.api_version(), "PacemakerCluster"),
            Self::OpenShiftMachine => ("machine.openshift.io/v1beta1", "Machine"),
            Self::OpenShiftMachineHealthCheck => {
                ("machine.openshift.io/v1beta1", "MachineHealthCheck")
            }
            Self::NodeHealthCheck => ("remediation.medik8s.io/v1alpha1", "NodeHealthCheck"),
            Self::BareMetalHost => ("metal3.io/v1alpha1", "BareMetalHost"),
            Self::CapiCluster => ("cluster.x-k8s.io/v1beta2", "Cluster"),
            Self::CapiMachine => ("cluster.x-k8s.io/v1beta2", "Machine"),
            Self::CapiMachineHealthCheck => ("cluster.x-k8s.io/v1beta2", "MachineHealthCheck"),
            Self::Metal3Machine => ("infrastructure.cluster.x-k8s.io/v1beta2", "Metal3Machine"),
        };
        let (group, stored) = api_version.split_once('/').expect("a group");
        let older = (stored == "v1beta2").then_some("v1beta1");
        let version = |name| {
            let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            json!({
                "name": name, "served": true, "storage": name == stored,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": anything},
            })
        };
        let scope = match self {
            Self::PacemakerCluster(_) | Self::NodeHealthCheck => "Cluster",
            _ => "Namespaced",
        };
        let plural = kind.to_lowercase() + "s";
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": scope,
                "names": {"kind": kind, "plural": plural},
                "versions": older.into_iter().chain([stored]).map(version).collect::<Value>(),
            },
        })
    }
}

/// This project's CRDs, as `tnr crds` prints them.
pub fn ours() -> Vec<Value> {
    documents(&tools::stdout_of(
        tools::isolated(&tools::tnr_binary()).arg("crds"),
    ))
}

/// Creates CRDs and waits until discovery lists them.
pub fn install(api: &Api, definitions: &[Value]) {
    for definition in definitions {
        api.try_create(definition).expect("a valid CRD");
    }
    for spec in definitions.iter().map(|definition| &definition["spec"]) {
        let group = text(&spec["group"]);
        let kind = text(&spec["names"]["kind"]);
        let stored = items(&spec["versions"])
            .iter()
            .find(|it| it["storage"] == true);
        let version = format!(
            "{group}/{}",
            text(&stored.expect("a stored version")["name"])
        );
        wait_until(&format!("{kind} to be served"), || {
            let served = api.get(&format!("/apis/{version}"));
            items(&served["resources"])
                .iter()
                .any(|it| it["kind"] == kind)
                && api.try_get(&collection_path(&version, kind, None)).is_ok()
        });
    }
}

/// Deletes a CRD with its objects.
pub fn uninstall(api: &Api, definition: &Value) {
    let path = path_of(definition);
    api.delete(&path);
    wait_until("the CRD to go", || api.get(&path).is_null());
}

/// Deletes every CRD, and waits until discovery no longer lists their groups.
pub fn uninstall_all(api: &Api) {
    let all = collection_path("apiextensions.k8s.io/v1", "CustomResourceDefinition", None);
    let definitions = api.list(&all);
    api.delete(&all);
    wait_until("the CRDs to go", || {
        let served = api.get("/apis");
        let is_listed = |definition: &Value| {
            let mut groups = items(&served["groups"]).iter();
            groups.any(|group| group["name"] == definition["spec"]["group"])
        };
        api.list(&all).is_empty() && !definitions.iter().any(is_listed)
    });
}
