//! Objects as they come over the wire, with only the parts that we read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Kind;
use crate::api::ledger::{Ledger, ObjectRef, RemediationRef};
use crate::api::names::API_VERSION;
use crate::api::spec::{self, Spec, TemplateSpec};
use crate::api::status::Status;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: Option<i64>,
    pub creation_timestamp: Timestamp,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
}

impl Meta {
    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(&self.namespace, &self.name)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// Flags go by presence, as Cluster API's do.
    pub fn has(&self, annotation: &str) -> bool {
        self.annotations.contains_key(annotation)
    }

    /// By group and kind: the reference's version is only the one that its writer used.
    pub fn owner(&self, kind: Kind) -> Option<&OwnerReference> {
        let in_group = |owner: &OwnerReference| {
            owner
                .api_version
                .split_once('/')
                .is_some_and(|(group, _)| group == kind.group)
        };
        self.owner_references
            .iter()
            .find(|owner| owner.kind == kind.kind && in_group(owner))
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Remediation {
    pub metadata: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

impl Remediation {
    pub fn id(&self) -> RemediationRef {
        RemediationRef {
            object: self.metadata.reference(),
            uid: self.metadata.uid.clone(),
        }
    }

    /// A new one, made as a health checker makes it.
    pub fn from_template(template: &spec::Template, name: &str) -> Value {
        let mut metadata = json!(template.metadata.clone().unwrap_or_default());
        metadata["name"] = json!(name);
        json!({"apiVersion": API_VERSION, "kind": "TwoNodeRemediation", "metadata": metadata, "spec": template.spec})
    }
}

#[derive(Debug, Deserialize)]
pub struct Template {
    pub metadata: Meta,
    #[serde(default)]
    pub spec: TemplateSpec,
}

/// Keeps all of its metadata, since it is written back whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LedgerObject {
    pub api_version: String,
    pub kind: String,
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub status: Ledger,
}

/// Another project's object, whose shape depends on its version.
#[derive(Clone, Debug, Deserialize)]
pub struct Foreign {
    pub metadata: Meta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    pub status: Value,
}
