//! What kube's `ResourceExt` lacks.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};

use super::GroupKind;
use crate::api::ledger::NamespacedName;

/// Short ways to read any object's metadata.
pub trait MetadataExt: Resource + Sized {
    fn namespaced_name(&self) -> NamespacedName {
        NamespacedName::new(self.namespace().unwrap_or_default(), self.name_any())
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    /// Whether a flag is set. Flags go by presence, as Cluster API's do.
    fn has_annotation(&self, key: &str) -> bool {
        self.annotations().contains_key(key)
    }

    fn created_at(&self) -> Timestamp {
        self.creation_timestamp().map(|it| it.0).unwrap_or_default()
    }

    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    /// The owner of a kind, at any version: the reference's is only the one that its writer used.
    fn owner(&self, kind: GroupKind) -> Option<&OwnerReference> {
        self.owner_references().iter().find(|owner| {
            let (group, _) = owner.api_version.split_once('/').unwrap_or_default();
            GroupKind::new(group, &owner.kind) == kind
        })
    }
}

impl<K: Resource> MetadataExt for K {}
