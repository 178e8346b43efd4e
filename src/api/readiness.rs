//! Whether a site is ready, as the ledger keeps it. This is a stored format: see `ledger.rs`.

use std::collections::BTreeMap;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::set_aside::UnknownFields;
use crate::text::Name;

/// What the latest probe found out about a site.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Readiness {
    /// Every failure that the template allows is covered, and nothing is paused.
    pub ready: bool,
    pub reason: String,
    pub message: String,
    /// Since when no probe has been able to use the site's API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreachable_since: Option<Timestamp>,
    /// The latest request for a probe that has been answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe_request: Option<String>,
    pub nodes: BTreeMap<String, NodeCoverage>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What would follow each kind of failure of one node. A worker has only the first three.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeCoverage {
    /// A pause is set on the node, its site or its health checker.
    #[serde(default)]
    pub paused: bool,
    pub host_off: Coverage,
    pub host_hung: Coverage,
    pub kubelet_dead: Coverage,
    /// This node's fence of its peer stalls.
    pub stalled_fence: Option<Box<Coverage>>,
    /// This node boots while its peer stays off.
    pub lone_boot: Option<Box<Coverage>>,
    pub both_off: Option<Box<Coverage>>,
    /// The services on its host, by name.
    #[serde(default)]
    pub services: BTreeMap<String, ServiceState>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What a Lease shows of a service on a host.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceState {
    /// It renews its Lease.
    pub up: bool,
    pub version: Option<String>,
    /// Why it is not up, or could do nothing.
    pub problem: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// What would follow one kind of failure.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Coverage {
    pub state: CoverageState,
    /// If it is covered, or only a dry run is in the way: about how long after the failure the first power request would leave.
    pub minutes: Option<u64>,
    /// If it is not covered: the obstacle, as one word.
    pub reason: Option<String>,
    /// The evidence for the obstacle, and how to remove it.
    pub message: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Whether a failure would be remediated.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum CoverageState {
    Covered,
    #[default]
    NotCovered,
    /// The template forbids it. This does not count against readiness.
    NotAllowed,
    /// The site has never had the rescue that it needs. Nor does this count.
    NotInstalled,
    /// The Leases of the hosts' services cannot be listed. Nor does this.
    Unknown,
}

impl Coverage {
    /// Whether it is covered, or would be without a dry run.
    pub fn has_no_obstacle(&self) -> bool {
        self.minutes.is_some()
    }

    /// Whether only a dry run is in the way.
    pub fn is_dry_run(&self) -> bool {
        self.has_no_obstacle() && self.state != CoverageState::Covered
    }
}

impl CoverageState {
    /// Whether the outage needs a rescue that the site is not known to have.
    pub fn lacks_rescue(self) -> bool {
        matches!(self, Self::NotInstalled | Self::Unknown)
    }
}

/// The six outages that `tnr` can end. They are displayed as in the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "snake_case")]
pub enum Failure {
    HostOff,
    HostHung,
    KubeletDead,
    StalledFence,
    LoneBoot,
    BothOff,
}

impl Failure {
    /// Those that the controller remediates.
    pub const OF_A_NODE: [Self; 3] = [Self::HostOff, Self::HostHung, Self::KubeletDead];
    /// Those that take the API down, and so need a rescue.
    pub const OF_THE_API: [Self; 3] = [Self::StalledFence, Self::LoneBoot, Self::BothOff];

    /// Its name in a table or a message.
    pub fn words(self) -> String {
        self.to_string().replace('_', " ")
    }
}

impl NodeCoverage {
    /// The coverage of one failure, unless the node cannot have it.
    pub fn of(&self, failure: Failure) -> Option<&Coverage> {
        match failure {
            Failure::HostOff => Some(&self.host_off),
            Failure::HostHung => Some(&self.host_hung),
            Failure::KubeletDead => Some(&self.kubelet_dead),
            Failure::StalledFence => self.stalled_fence.as_deref(),
            Failure::LoneBoot => self.lone_boot.as_deref(),
            Failure::BothOff => self.both_off.as_deref(),
        }
    }

    pub fn of_mut(&mut self, failure: Failure) -> Option<&mut Coverage> {
        match failure {
            Failure::HostOff => Some(&mut self.host_off),
            Failure::HostHung => Some(&mut self.host_hung),
            Failure::KubeletDead => Some(&mut self.kubelet_dead),
            Failure::StalledFence => self.stalled_fence.as_deref_mut(),
            Failure::LoneBoot => self.lone_boot.as_deref_mut(),
            Failure::BothOff => self.both_off.as_deref_mut(),
        }
    }

    pub fn by_failure(&self) -> impl Iterator<Item = (Failure, &Coverage)> {
        let all = Failure::OF_A_NODE.into_iter().chain(Failure::OF_THE_API);
        all.filter_map(|failure| Some((failure, self.of(failure)?)))
    }
}

/// What the last probe that reached a site saw of one of its nodes.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LastSeen {
    /// The pause, cordon, standby or maintenance that keeps the host off if the site becomes unreachable.
    pub hold: Option<String>,
    /// When that hold ends, if it ends by itself.
    pub until: Option<Timestamp>,
    pub system: Option<SeenSystem>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The system that a node's BMC address led to when a probe last found the node running.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SeenSystem {
    pub address: Name,
    pub uuid: Option<Name>,
    /// Since when the system has read `Off` although the node was running. Once that has lasted long
    /// enough, this is unset and `is_another` is set.
    pub off_since: Option<Timestamp>,
    /// The system is certainly not the node's machine.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_another: bool,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
