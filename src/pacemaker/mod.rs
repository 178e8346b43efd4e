//! What Pacemaker reports, in the forms in which it reaches Kubernetes.

pub mod cib;
pub mod crm_mon;
mod draft;
mod fence;
mod read;
mod view;
mod voters;

use crate::text::Name;
pub use fence::{FENCE_REASON, Fence, fence};
pub use read::{Unreadable, listed_nodes, read};
pub use view::{NodeView, ResourceView, View};
pub use voters::{LISTED_AT, NoVoters, VOTERS_NAME, Voters, voters};

/// The PacemakerCluster CRD for clusters that OpenShift does not give one.
pub const CRD: &str = include_str!("crd.yaml");

/// The namespace of the fence Events and of `etcd-endpoints`, on every distribution.
pub const NAMESPACE: &str = "openshift-etcd";

/// The name of the Node for a node of Pacemaker's or a member of etcd. Pacemaker takes a host's
/// name as it is, and the kubelet registers it in lower case.
pub fn kubernetes_name(name: &str) -> String {
    clean(name).to_ascii_lowercase()
}

/// A name or an ID from outside, cleaned and bounded.
fn clean(name: &str) -> String {
    Name::new(name).into()
}
