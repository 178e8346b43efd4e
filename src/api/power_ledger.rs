//! The PowerLedger kind, and the site that each ledger belongs to.

use k8s_openapi::NamespaceResourceScope;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::names::{API_VERSION, GROUP, LOCAL_LEDGER, PROBE_REQUEST, VERSION};
use super::{Ledger, NamespacedName};
use crate::text::Name;

/// A site's [`Ledger`] as an object. It has no spec, which kube's `CustomResource` would demand.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PowerLedger {
    pub api_version: String,
    pub kind: String,
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub status: Ledger,
}

impl PowerLedger {
    /// The name of the latest request for a probe, unless its readiness answers that.
    pub fn unanswered_probe_request(&self) -> Option<String> {
        let request = self.metadata.annotations.as_ref()?.get(PROBE_REQUEST)?;
        let request = String::from(Name::new(request));
        let mut readiness = self.status.readiness.iter();
        (!readiness.any(|it| it.probe_request.as_ref() == Some(&request))).then_some(request)
    }
}

impl k8s_openapi::Resource for PowerLedger {
    const API_VERSION: &str = API_VERSION;
    const GROUP: &str = GROUP;
    const KIND: &str = "PowerLedger";
    const VERSION: &str = VERSION;
    const URL_PATH_SEGMENT: &str = "powerledgers";
    type Scope = NamespaceResourceScope;
}

impl k8s_openapi::Metadata for PowerLedger {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// A cluster whose nodes are remediated: the controller's own, or a remote one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SiteId {
    /// The site's ledger. For a remote site this is also the site's namespace and name.
    pub ledger: NamespacedName,
    pub remote: bool,
}

impl SiteId {
    /// The cluster that the controller runs in, given the controller's namespace.
    pub fn local(namespace: &str) -> Self {
        Self {
            ledger: NamespacedName::new(namespace, LOCAL_LEDGER),
            remote: false,
        }
    }

    /// The site of a Cluster API Cluster, or of a labelled Secret.
    pub fn remote(namespace: &str, cluster: &str) -> Self {
        Self {
            ledger: NamespacedName::new(namespace, cluster),
            remote: true,
        }
    }

    pub fn node(&self, name: &str) -> NodeId {
        NodeId {
            site: self.clone(),
            name: name.into(),
        }
    }
}

/// One node of one site. Sites reuse node names, so a name alone does not identify a host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    pub site: SiteId,
    pub name: String,
}
