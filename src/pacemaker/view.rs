//! One sample of Pacemaker's state, whatever shape it was published in.

use std::net::IpAddr;

use jiff::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// On the collector's clock.
    pub sampled_at: Timestamp,
    pub in_maintenance: bool,
    pub nodes: Vec<NodeView>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeView {
    pub name: String,
    /// The first is the etcd peer address.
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
    /// Whether Pacemaker could fence this node; `None` where the shape does not say.
    pub fencing_available: Option<bool>,
    /// The latest fence of this node, where the shape carries a history.
    pub last_fence: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ResourceView {
    pub started: bool,
    /// A failed resource can still be started.
    pub operational: bool,
}

impl View {
    pub fn node(&self, name: &str) -> Option<&NodeView> {
        self.nodes.iter().find(|node| node.name == name)
    }
}

impl NodeView {
    /// Pacemaker would fence this node if it vanished. That holds for one that is joining too.
    pub fn is_member(&self) -> bool {
        self.online || self.pending
    }
}

impl ResourceView {
    pub fn is_running(self) -> bool {
        self.started && self.operational
    }
}
