//! One sample of Pacemaker's state, whichever schema it was published in.

use std::net::IpAddr;

use jiff::Timestamp;

use crate::text::Name;

/// Pacemaker's state at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// When the sample was taken, on the collector's clock.
    pub sampled_at: Timestamp,
    pub in_maintenance: bool,
    pub nodes: Vec<NodeView>,
}

/// Pacemaker's state of one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeView {
    /// The name of the Node, which is in lower case however Pacemaker spells it.
    pub name: String,
    /// The node's addresses, with the etcd peer address first.
    pub addresses: Vec<IpAddr>,
    pub online: bool,
    /// False while Pacemaker wants the node fenced.
    pub clean: bool,
    /// The node is joining.
    pub pending: bool,
    /// Never true while `pending`: a joining node reports standby without being in it.
    pub standby: bool,
    pub in_maintenance: bool,
    pub kubelet: ResourceView,
    pub etcd: ResourceView,
    /// Whether Pacemaker could fence this node; `None` in the draft schema, which does not say.
    pub fencing_available: Option<bool>,
    /// The latest successful fence of this node. Only the draft schema has a history.
    pub last_fence: Option<Timestamp>,
}

/// The state of the kubelet or etcd resource on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ResourceView {
    pub started: bool,
    /// The resource has not failed. A failed resource can still be `started`.
    pub operational: bool,
}

impl View {
    pub fn node(&self, name: &str) -> Option<&NodeView> {
        self.nodes.iter().find(|node| node.name == name)
    }
}

impl NodeView {
    /// Whether the node is online or joining. Pacemaker would fence such a node if it vanished.
    pub fn is_member(&self) -> bool {
        self.online || self.pending
    }
}

impl ResourceView {
    /// Whether the resource is started and has not failed.
    pub fn is_running(self) -> bool {
        self.started && self.operational
    }
}

/// The name of the Node that belongs to a Pacemaker node or an etcd member. Pacemaker keeps the
/// letter case of a host's name, but the kubelet registers it in lower case.
pub fn kubernetes_name(name: &str) -> String {
    clean(name).to_ascii_lowercase()
}

/// Cleans and shortens a name or an ID from outside.
pub(super) fn clean(name: &str) -> String {
    Name::new(name).into()
}
