//! Other projects' objects. Each module owns its project's names, typed objects, reads and writes,
//! and turns them into the facts that `plan` takes.

pub mod cluster_api;
pub mod health_check;
pub mod kubeconfig;
pub mod lease;
pub mod ledger;
pub mod machine;
pub mod metal3;
pub mod node;
pub mod node_health_check;
pub mod openshift;
pub mod pause;
pub mod taint;

use serde::Deserialize;

use crate::kubernetes::{Error, Fields, ForeignObject, GroupKind, KubeClient};
use crate::text::Name;

/// A reference to another object, in any of the forms that these projects use.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reference {
    api_group: Option<Name>,
    api_version: Option<Name>,
    pub kind: Name,
    pub namespace: Name,
    pub name: Name,
}

impl Reference {
    /// Cluster API's v1beta2 gives `apiGroup`, and the others `apiVersion`.
    fn group_kind(&self) -> Option<GroupKind<'_>> {
        let of_version = || Some(self.api_version.as_ref()?.split_once('/')?.0);
        let group = self.api_group.as_deref().or_else(of_version)?;
        Some(GroupKind::new(group, &self.kind))
    }
}

/// Reads an object of a project that may not be installed. `None` if it certainly does not exist.
pub async fn read_if_present<Spec: Fields, Status: Fields>(
    client: &KubeClient,
    kind: GroupKind<'_>,
    namespace: &str,
    name: &str,
) -> Result<Option<ForeignObject<Spec, Status>>, String> {
    match client.get_foreign(kind, Some(namespace), name).await {
        Err(Error::NotServed) => Ok(None),
        found => found.map_err(|error| {
            let [namespace, name] = [namespace, name].map(Name::new);
            format!("Cannot read {} {namespace}/{name}: {error}.", kind.kind)
        }),
    }
}
