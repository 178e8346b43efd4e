//! Accessors for an object's metadata that kube's `ResourceExt` does not have.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};

use super::GroupKind;
use crate::api::NamespacedName;

/// Short ways to read any object's metadata.
pub trait MetadataExt: Resource + Sized {
    fn namespaced_name(&self) -> NamespacedName {
        NamespacedName::new(self.namespace().unwrap_or_default(), self.name_any())
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    /// Whether the annotation is present. As in Cluster API, the value of a flag does not matter.
    fn has_annotation(&self, key: &str) -> bool {
        self.annotations().contains_key(key)
    }

    fn created_at(&self) -> Timestamp {
        self.creation_timestamp().map(|it| it.0).unwrap_or_default()
    }

    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    /// The owner of this kind. The reference's API version is ignored, since it only says which version
    /// its writer happened to use.
    fn owner(&self, kind: GroupKind) -> Option<&OwnerReference> {
        self.owner_references().iter().find(|owner| {
            let (group, _) = owner.api_version.split_once('/').unwrap_or_default();
            GroupKind::new(group, &owner.kind) == kind
        })
    }
}

impl<K: Resource> MetadataExt for K {}
