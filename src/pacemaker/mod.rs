//! What Pacemaker reports, in the forms in which it reaches Kubernetes.

pub mod cib;
pub mod crm_mon;
mod draft;
mod fence;
mod read;
mod status_part;
mod view;
mod voters;
mod xml;

pub use fence::{FENCE_REASON, Fence, fence};
pub use read::{listed_nodes, read};
pub use view::kubernetes_name;
pub use view::{NodeView, ResourceView, View};
pub use voters::{LISTED_AT, VOTERS_NAME, Voters, voters};

/// The PacemakerCluster CRD, for clusters that do not get it from OpenShift.
pub const CRD: &str = include_str!("crd.yaml");

/// The namespace of the fence Events and of `etcd-endpoints`, on every distribution.
pub const NAMESPACE: &str = "openshift-etcd";
