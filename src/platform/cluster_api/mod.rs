//! Cluster API: Clusters, and what their Machines say and are told.

mod machine;

use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use self::machine::{change_machine, machine_facts};
use super::machine::Machine;
use crate::api::NamespacedName;
use crate::kubernetes::{Error, ForeignObject, GroupKind, KubeClient, MetadataExt};
use crate::text::Name;

const GROUP: &str = "cluster.x-k8s.io";
pub const CLUSTER: GroupKind = GroupKind::new(GROUP, "Cluster");
pub const MACHINE: GroupKind = GroupKind::new(GROUP, "Machine");
pub const HEALTH_CHECK: GroupKind = GroupKind::new(GROUP, "MachineHealthCheck");

/// The label of a control-plane Machine.
pub const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";

const MACHINE_OF_NODE: &str = "cluster.x-k8s.io/machine";
pub(super) const PAUSED: &str = "cluster.x-k8s.io/paused";
const SKIP: &str = "cluster.x-k8s.io/skip-remediation";

/// A Cluster, which is one remote site.
pub type Cluster = ForeignObject<ClusterSpec, IgnoredAny>;

/// The part of a Cluster's spec that `tnr` reads.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ClusterSpec {
    paused: Option<bool>,
}

impl Cluster {
    pub async fn read(client: &KubeClient, name: &NamespacedName) -> Result<Option<Self>, Error> {
        let namespace = Some(name.namespace.as_str());
        client.get_foreign(CLUSTER, namespace, &name.name).await
    }

    /// Where a pause is set for one of its Machines, if anywhere.
    fn pause_of(&self, machine: &Machine) -> Option<String> {
        let cluster = self.namespaced_name();
        if self.spec.paused == Some(true) {
            return Some(format!("spec.paused of Cluster {cluster}"));
        }
        if self.has_annotation(PAUSED) {
            return Some(format!("annotation {PAUSED} on Cluster {cluster}"));
        }
        let mut keys = [PAUSED, SKIP].into_iter();
        let key = keys.find(|key| machine.has_annotation(key))?;
        Some(format!(
            "annotation {key} on Machine {}",
            machine.name_any()
        ))
    }
}

/// The name of the Secret in which Cluster API keeps a Cluster's kubeconfig.
pub fn kubeconfig_secret(cluster: &str) -> String {
    format!("{cluster}-kubeconfig")
}

/// The Machine that a Node names, in its Cluster's namespace. A kubelet can write that annotation, so
/// the Machine must agree.
pub async fn machine_of(
    client: &KubeClient,
    namespace: &str,
    node: &Node,
) -> Result<Option<Machine>, String> {
    let Some(name) = node.annotation(MACHINE_OF_NODE) else {
        return Ok(None);
    };
    let machine: Option<Machine> = super::read_if_present(client, MACHINE, namespace, name).await?;
    Ok(machine.filter(|machine| machine.node_name() == Some(&node.name_any())))
}

/// Whether a Machine is Cluster API's, and not OpenShift's.
pub fn owns(machine: &Machine) -> bool {
    machine.api_version.split('/').next() == Some(GROUP)
}

/// A label, an annotation or an owner from Cluster API or one of its providers, in words.
pub fn sign_of_site(object: &impl Resource) -> Option<String> {
    let is_theirs = |key: &&String| {
        let group = key.split('/').next().unwrap_or_default();
        let prefix = group.strip_suffix(GROUP);
        prefix.is_some_and(|it| it.is_empty() || it.ends_with('.'))
    };
    if let Some(key) = object.labels().keys().find(is_theirs) {
        return Some(format!("the label {key}"));
    }
    if let Some(key) = object.annotations().keys().find(is_theirs) {
        return Some(format!("the annotation {key}"));
    }
    let mut owners = object.owner_references().iter();
    let owner = owners.find(|it| is_theirs(&&it.api_version))?;
    let [kind, name] = [&owner.kind, &owner.name].map(Name::new);
    Some(format!("the owner {kind} {name}"))
}
