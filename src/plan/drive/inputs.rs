//! What a driver tells its [`Drive`](super::Drive).

use std::time::Duration;

use jiff::Timestamp;

use crate::api::ledger::Debt;
use crate::pacemaker::View;
use crate::plan::NodeFacts;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    On,
    Off,
    /// Any other state, or none. It proves nothing.
    Other(String),
    Failed {
        why: String,
        retry_after: Option<Duration>,
    },
}

/// What came of a power request. Only a later reading proves that it acted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Accepted,
    /// It may or may not have reached the BMC.
    Unknown(String),
    /// The BMC said that it did nothing.
    Refused {
        why: String,
        retry_after: Option<Duration>,
        for_good: bool,
    },
    NotSent(String),
}

/// The latest word from Kubernetes, which may be long ago: the API is often down during an attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Evidence {
    pub(super) rebooted: bool,
    pub(super) ready: bool,
    pub(super) node_deleted: bool,
    /// A sample that shows the target in the cluster, or unclean: either way Pacemaker fences it.
    pub(super) member_at: Option<Timestamp>,
    /// A sample that shows it offline and clean, so that Pacemaker has finished with it.
    pub(super) gone_at: Option<Timestamp>,
}

impl Evidence {
    /// `node` is `None` only when it is certain that there is none.
    pub fn new(debt: &Debt, name: &str, node: Option<&NodeFacts>, view: Option<&View>) -> Self {
        let sample = view.and_then(|view| Some((view.sampled_at, view.node(name)?)));
        Self {
            rebooted: node
                .is_some_and(|node| !node.boot_id.is_empty() && node.boot_id != debt.boot_id),
            node_deleted: node.is_none(),
            ready: node.is_some_and(NodeFacts::is_ready),
            member_at: sample
                .filter(|(_, node)| node.is_member() || !node.clean)
                .map(|(at, _)| at),
            gone_at: sample
                .filter(|(_, node)| !node.is_member() && node.clean)
                .map(|(at, _)| at),
        }
    }
}
