//! Everything that is known when a decision is made. An `Err` says why something could not be read.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;

use crate::api::ledger::{Debt, Ledger, NodeRecord, Progress, RemediationRef};
use crate::api::spec::ConditionStatus;
use crate::api::status::Phase;
use crate::pacemaker::View;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub now: Timestamp,
    pub request: Request,
    /// Where a pause is set, such as "annotation X on the ledger". A Node's own is in its facts.
    pub paused: Option<String>,
    /// An older open remediation of the same Node.
    pub duplicate_of: Option<String>,
    /// This replica runs on the target.
    pub on_target: bool,
    pub dry_run: bool,
    pub ledger: Ledger,
    pub target: Result<NodeFacts, String>,
    pub peer: Result<NodeFacts, String>,
    pub machine: Option<MachineFacts>,
    /// Why the BareMetalHost is not to be touched.
    pub host_maintenance: Option<String>,
    pub pacemaker: Result<View, String>,
    /// It is certain that no PacemakerCluster lists the target.
    pub unlisted: bool,
    /// This replica read an older sample this long ago, so the present one is no older than that,
    /// whatever the clocks say.
    pub sample_appeared_within: Option<Duration>,
    /// Pacemaker's last fence of each node, from its Events.
    pub fences: Result<BTreeMap<String, Timestamp>, String>,
    pub voters: Result<Vec<IpAddr>, String>,
    pub bmc: Bmc,
}

/// The remediation's metadata, and what its status said last.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub id: RemediationRef,
    pub created_at: Timestamp,
    pub from_checker: bool,
    pub drill: bool,
    pub told_to_stop: bool,
    pub healthy_delay: bool,
    pub phase: Option<Phase>,
    pub attempts: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeFacts {
    pub name: String,
    pub system_uuid: String,
    pub boot_id: String,
    pub control_plane: bool,
    pub paused: bool,
    pub cordoned: bool,
    /// A machine-config update is under way or pending.
    pub updating: bool,
    /// What it updates to, which tells one update from the next.
    pub update_target: String,
    pub taint: Taint,
    pub conditions: Vec<NodeCondition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeCondition {
    pub type_: String,
    pub status: ConditionStatus,
    pub since: Option<Timestamp>,
}

/// The Node's out-of-service taint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Taint {
    #[default]
    Absent,
    Ours,
    /// Pacemaker or a person put it there.
    Foreign,
    /// Somebody removed or replaced ours, and only our marks are left.
    Overruled,
}

#[derive(Clone, Debug, Default)]
pub struct MachineFacts {
    pub cluster_api: bool,
    pub deleting: bool,
    pub health_check_succeeded: bool,
    /// The `remediate-machine` annotation asks for a cycle even of a healthy node.
    pub forced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bmc {
    /// A BMC is asked only when its answer matters.
    NotRead,
    /// Another replica or a probe is trying the credentials just now.
    Busy,
    Unavailable(String),
    Read {
        power: Power,
        offers_graceful: bool,
        /// The BMC's UUID, if it is known to differ from the Node's.
        other_uuid: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Power {
    On,
    Off,
}

impl Snapshot {
    /// This remediation's progress. It is found by UID, so it is known while the Node is not.
    pub fn progress(&self) -> Option<&Progress> {
        let mut all = self
            .ledger
            .nodes
            .values()
            .filter_map(|record| record.remediation.as_ref());
        all.find(|progress| progress.uid == self.request.id.uid)
    }

    pub fn attempts(&self) -> u32 {
        self.request
            .attempts
            .max(self.progress().map_or(0, |progress| progress.attempts))
    }

    /// The power-on that this remediation owes.
    pub fn debt(&self) -> Option<&Debt> {
        let mut debts = self.ledger.debts().map(|(_, debt)| debt);
        debts.find(|debt| debt.remediation.uid == self.request.id.uid)
    }

    pub(super) fn record(&self, node: &str) -> Option<&NodeRecord> {
        self.ledger.nodes.get(node)
    }

    pub(super) fn power(&self) -> Option<Power> {
        match self.bmc {
            Bmc::Read { power, .. } => Some(power),
            _ => None,
        }
    }
}

impl NodeFacts {
    pub fn is_ready(&self) -> bool {
        self.ready().is_some()
    }

    pub(super) fn mismatch(&self, bmc_uuid: &str) -> String {
        format!(
            "The BMC controls system {bmc_uuid}, but {} is system {}. Correct the address in its Secret, or set identityCheck: Disabled there if the BMC misreports its UUID.",
            self.name, self.system_uuid
        )
    }

    pub(super) fn ready(&self) -> Option<&NodeCondition> {
        self.conditions.iter().find(|condition| {
            condition.type_ == "Ready" && condition.status == ConditionStatus::True
        })
    }
}

impl Request {
    /// A finished drill is kept only as a record, and takes no further part.
    pub fn is_finished_drill(&self) -> bool {
        self.drill && self.phase.is_some_and(Phase::is_final)
    }
}
