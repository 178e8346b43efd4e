//! Metal3's BareMetalHost: the BMC that it names, its holds, and the pause that keeps its operator
//! from undoing a power-off.

use kube::ResourceExt;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::machine::Machine;
use super::read_if_present;
use crate::api::NamespacedName;
use crate::api::names::{CONTROLLER, SITE};
use crate::kubernetes::{Error, ForeignObject, GroupKind, KubeClient, MetadataExt};
use crate::plan::HostFacts;
use crate::text::Name;

const KIND: GroupKind = GroupKind::new("metal3.io", "BareMetalHost");
const HOST_OF_MACHINE: &str = "metal3.io/BareMetalHost";
/// The name that ACM's assisted installer gives the host's Node.
const HOSTNAME: &str = "bmac.agent-install.openshift.io/hostname";
const DETACHED: &str = "baremetalhost.metal3.io/detached";
const PAUSED: &str = "baremetalhost.metal3.io/paused";
/// An annotation by itself, and the prefix of those that keep a host off until they are removed.
const REBOOT: &str = "reboot.metal3.io";

/// The provisioning states in which Metal3 boots its own image, writes to the host or shuts it down.
/// `registering` is none: a running host stays in it for as long as Metal3 cannot log in.
const BUSY_STATES: [&str; 6] = [
    "inspecting",
    "preparing",
    "provisioning",
    "deprovisioning",
    "powering off before delete",
    "deleting",
];

/// Metal3's record of one physical host.
pub type BareMetalHost = ForeignObject<HostSpec, HostStatus>;

/// The parts of a BareMetalHost's spec that `tnr` reads.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HostSpec {
    online: Option<bool>,
    disable_power_off: bool,
    pub bmc: BmcDetails,
    consumer_ref: Option<IgnoredAny>,
}

/// What it takes to find a node's BareMetalHost without a Machine.
#[derive(Clone, Debug)]
pub struct HostSummary {
    pub name: String,
    /// The name that its Node is expected to have.
    pub node: String,
    /// The site that its label names.
    pub site: Option<String>,
    /// A Machine of some cluster runs on it.
    pub has_machine: bool,
}

/// How Metal3 reaches the BMC. The Secret has only the user name and password.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BmcDetails {
    pub address: String,
    pub credentials_name: Name,
    pub disable_certificate_verification: bool,
}

/// The parts of a BareMetalHost's status that `tnr` reads.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HostStatus {
    operational_status: String,
    error_type: String,
    provisioning: ProvisioningStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ProvisioningStatus {
    state: String,
}

impl BareMetalHost {
    /// `None` if it certainly does not exist.
    pub async fn read(client: &KubeClient, name: &NamespacedName) -> Result<Option<Self>, String> {
        read_if_present(client, KIND, &name.namespace, &name.name).await
    }

    /// The host behind a Machine. References are followed only within the Machine's namespace.
    pub async fn of(client: &KubeClient, machine: &Machine) -> Result<Option<Self>, String> {
        let namespace = &machine.namespace().unwrap_or_default();
        // OpenShift annotates the Machine itself, and Cluster API its infrastructure machine.
        let mut annotated = machine.metadata.clone();
        if let Some(reference) = &machine.spec.infrastructure_ref
            && let Some(kind) = reference.group_kind()
            && let Some(found) =
                read_if_present::<IgnoredAny, IgnoredAny>(client, kind, namespace, &reference.name)
                    .await?
        {
            annotated = found.metadata;
        }
        let annotations = annotated.annotations.unwrap_or_default();
        let Some(reference) = annotations.get(HOST_OF_MACHINE) else {
            return Ok(None);
        };
        let (named_namespace, name) = reference.split_once('/').unwrap_or((namespace, reference));
        if named_namespace != namespace {
            return Err(format!(
                "{} names BareMetalHost {}, and tnr follows no reference out of namespace {namespace}.",
                annotated.name.unwrap_or_default(),
                Name::new(reference)
            ));
        }
        Self::read(client, &NamespacedName::new(namespace, name)).await
    }

    /// Why the host could not be paused for a power-off, if it needs that and could not. The API server is
    /// asked with a dry run, which Metal3's webhook must pass.
    pub async fn pause_obstacle(&self, client: &KubeClient) -> Option<String> {
        if self.has_annotation(PAUSED) || self.has_annotation(DETACHED) {
            return None;
        }
        let patch = json!({"metadata": {"annotations": {PAUSED: CONTROLLER}}});
        let api = client.api_of(self);
        let error = api.dry_run_patch(&self.name_any(), patch).await.err()?;
        Some(format!(
            "BareMetalHost {} cannot be paused, so Metal3 would undo a power-off: {error}. Check Metal3's webhook and the rights of tnr.",
            self.namespaced_name()
        ))
    }

    pub fn facts(&self) -> HostFacts {
        let status = &self.status;
        let state = status.provisioning.state.as_str();
        let mut annotations = self.annotations().keys();
        let reboot_annotation = annotations.find(|key| key.split('/').next() == Some(REBOOT));
        HostFacts {
            name: self.namespaced_name(),
            kept_off: self.spec.online == Some(false),
            disable_power_off: self.spec.disable_power_off,
            detached: self.has_annotation(DETACHED),
            detach_is_complete: status.operational_status == "detached",
            deleting: self.is_deleting(),
            reboot_annotation: reboot_annotation.cloned(),
            servicing: status.operational_status == "servicing",
            servicing_failed: status.error_type == "servicing error",
            busy_state: BUSY_STATES.contains(&state).then(|| state.into()),
        }
    }
}

/// The hosts of a namespace. There are none without Metal3, or without the right to list them.
pub async fn list(client: &KubeClient, namespace: &str) -> Result<Vec<HostSummary>, Error> {
    let summarise = |host: BareMetalHost| {
        Some(HostSummary {
            name: host.name_any(),
            node: Name::new(host.annotation(HOSTNAME).unwrap_or(&host.name_any())).to_lowercase(),
            site: host.labels().get(SITE).cloned(),
            has_machine: host.spec.consumer_ref.is_some(),
        })
    };
    match client.list_foreign(KIND, Some(namespace), summarise).await {
        Err(Error::NotServed) => Ok(Vec::new()),
        Err(error) if error.is_forbidden() => Ok(Vec::new()),
        listed => listed,
    }
}

/// Pauses a host. Somebody else's pause serves as well, and stays theirs.
pub async fn pause(client: &KubeClient, host: &NamespacedName) -> Result<(), Error> {
    replace_pause(client, host, None, Some(CONTROLLER)).await
}

/// Ends our own pause, and no other.
pub async fn unpause(client: &KubeClient, host: &NamespacedName) -> Result<(), Error> {
    replace_pause(client, host, Some(CONTROLLER), None).await
}

async fn replace_pause(
    client: &KubeClient,
    host: &NamespacedName,
    from: Option<&str>,
    to: Option<&str>,
) -> Result<(), Error> {
    let found = client.get_foreign(KIND, Some(&host.namespace), &host.name);
    let host: BareMetalHost = match found.await {
        Ok(Some(host)) => host,
        Ok(None) | Err(Error::NotServed) => return Ok(()),
        Err(error) => return Err(error),
    };
    if host.annotation(PAUSED) == from {
        let patch = json!({"metadata": {"annotations": {PAUSED: to}}});
        client.api_of(&host).patch(&host, patch).await?;
    }
    Ok(())
}
