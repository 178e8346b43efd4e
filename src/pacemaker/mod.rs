//! What Pacemaker reports, in the forms in which it reaches Kubernetes.

pub mod cib;
pub mod crm_mon;
mod draft;
mod fence;
mod read;
mod view;
mod voters;

pub use fence::{FENCE_REASON, Fence, fence};
pub use read::{Unreadable, read};
pub use view::{NodeView, ResourceView, View};
pub use voters::{LISTED_AT, NoVoters, VOTERS_NAME, Voters, voters};

/// The PacemakerCluster CRD for clusters that OpenShift does not give one.
pub const CRD: &str = include_str!("crd.yaml");

/// The namespace of the fence Events and of `etcd-endpoints`, on every distribution.
pub const NAMESPACE: &str = "openshift-etcd";

/// Shortens untrusted text to one line of 253 characters, for a condition or a log line.
pub(crate) fn excerpt(text: &str) -> String {
    text.trim()
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .take(253)
        .collect()
}
