//! What is known of a Node, and of the Machine and the BareMetalHost behind it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{ActivePause, Pause, PausePlace};
use crate::api::{ConditionStatus, HubNote, LedgerRef, NamespacedName, PowerRecord};

/// What the guards need to know of a Node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeFacts {
    pub name: String,
    pub system_uuid: String,
    pub boot_id: String,
    pub control_plane: bool,
    pub pause: Option<Pause>,
    /// The notes of the hubs that may power its host on, by the UIDs of their ledgers.
    pub hubs: BTreeMap<String, HubNote>,
    /// It has NodeHealthCheck's label that excludes it from remediation.
    pub excluded: bool,
    pub cordoned: bool,
    /// The machine-config daemon has asked for a drain, and not yet for the uncordon.
    pub updater_drains: bool,
    /// A machine-config update is under way or pending.
    pub updating: bool,
    /// What it updates to, which tells one update from the next.
    pub update_target: String,
    pub taint: TaintState,
    pub conditions: Vec<NodeCondition>,
    /// When its kubelet last reported. Only known while it is not Ready.
    pub last_heartbeat: Option<Timestamp>,
    /// Its kubelet says that the host is shutting down. Kubernetes overwrites that within a minute.
    pub shutting_down: bool,
    pub record: PowerRecord,
}

/// A Node's condition, without the heartbeat.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeCondition {
    pub type_: String,
    pub status: ConditionStatus,
    pub since: Option<Timestamp>,
}

/// Whether a Node has the out-of-service taint, and whose it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum TaintState {
    #[default]
    Absent,
    Ours,
    /// Pacemaker or a person put it there.
    Foreign,
    /// Somebody removed or replaced ours, and only our annotations are left.
    Overruled,
}

/// What the guards need to know of a BareMetalHost.
#[derive(Clone, Debug, Default)]
pub struct HostFacts {
    pub name: NamespacedName,
    /// `online: false`.
    pub kept_off: bool,
    pub disable_power_off: bool,
    /// Metal3 is told to leave it alone. Any other host it would power on again in the midst of a
    /// cut.
    pub detached: bool,
    /// Metal3 reports it as detached. Until then it finishes the operation that it has begun.
    pub detach_is_complete: bool,
    pub deleting: bool,
    /// The key of an annotation that asks Metal3 to reboot the host, or to keep it off.
    pub reboot_annotation: Option<String>,
    /// Metal3 is changing the firmware, or its settings, of a provisioned host.
    pub servicing: bool,
    /// That has failed, and Metal3 tries it again.
    pub servicing_failed: bool,
    /// The provisioning state, if it is one in which Metal3 switches the power itself.
    pub busy_state: Option<String>,
}

impl NodeFacts {
    pub fn is_ready(&self) -> bool {
        self.ready().is_some()
    }

    /// The pause that is set on this Node itself.
    pub fn active_pause(&self, now: Timestamp) -> Option<ActivePause> {
        ActivePause::at(
            PausePlace::Node(self.name.clone()),
            self.pause.as_ref(),
            now,
        )
    }

    /// The pauses that this Node records for other ledgers than `own`.
    pub fn recorded_pauses(&self, own: &LedgerRef, now: Timestamp) -> Vec<ActivePause> {
        let others = self.record.pauses.iter().filter(|it| it.ledger != *own);
        let active = others.filter_map(|it| {
            let name = it.ledger.name.to_string();
            let place = match it.ledger.name == own.name {
                true => PausePlace::DeletedLedger(name),
                false => PausePlace::OtherLedger(name),
            };
            ActivePause::at(place, Some(&it.into()), now)
        });
        active.collect()
    }

    /// Whether somebody other than the updater has cordoned it, and so may be working on it.
    pub(crate) fn is_cordoned_for_work(&self) -> bool {
        self.cordoned && !(self.updating && self.updater_drains)
    }

    /// Whether our taint, or at least the annotations that came with it, are on the Node.
    pub fn has_our_marks(&self) -> bool {
        matches!(self.taint, TaintState::Ours | TaintState::Overruled)
    }

    /// Whether the Node still shows `off_boot_id`, the boot during which the BMC read `Off`, and has no
    /// taint. After a new boot its pods are running again, and taking their volumes would corrupt data.
    pub(crate) fn may_be_tainted(&self, off_boot_id: Option<&str>) -> bool {
        self.taint == TaintState::Absent && off_boot_id == Some(&self.boot_id)
    }

    /// The message for a BMC that controls another system than this Node's.
    pub(crate) fn wrong_machine_message(&self, bmc_uuid: &str) -> String {
        format!(
            "The BMC controls system {bmc_uuid}, but {} is system {}. Correct the address in its Secret, or set identityCheck: Disabled there if the BMC misreports its UUID.",
            self.name, self.system_uuid
        )
    }

    /// When it stopped being Ready, if it is not.
    pub(crate) fn unready_since(&self) -> Option<Timestamp> {
        let mut conditions = self.conditions.iter();
        let ready = conditions.find(|it| it.type_ == "Ready")?;
        ready
            .since
            .filter(|_| ready.status != ConditionStatus::True)
    }

    /// The Ready condition, if it is True.
    pub(crate) fn ready(&self) -> Option<&NodeCondition> {
        let mut conditions = self.conditions.iter();
        conditions.find(|it| it.type_ == "Ready" && it.status == ConditionStatus::True)
    }
}

/// What the guards need to know of an OpenShift or Cluster API Machine.
#[derive(Clone, Debug, Default)]
pub struct MachineFacts {
    pub cluster_api: bool,
    pub deleting: bool,
    /// Where a Cluster API pause is set, on the Machine or its Cluster.
    pub paused: Option<String>,
    pub health_check_succeeded: bool,
    /// The `remediate-machine` annotation asks for a cycle even of a healthy node.
    pub forced: bool,
    pub conditions: MachineConditions,
}

/// The conditions of a Machine that `tnr` writes.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct MachineConditions {
    /// How the remediation stands.
    pub externally_remediated: Option<MachineCondition>,
    /// False asks the Machine's owner to replace it.
    pub owner_remediated: Option<MachineCondition>,
    /// `HealthCheckSucceeded`, if it is False. It is the checker's, so `None` leaves it as it is.
    pub failed_health_check: Option<MachineCondition>,
}

/// A Machine's condition, without the fields that depend on the clock or the API version.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct MachineCondition {
    pub is_true: bool,
    pub reason: String,
    pub message: String,
}
