//! What a Cluster API Machine is told about its remediation.

use super::step::{Exhaustion, Step};
use super::{Policy, Snapshot, StatusUpdate, health};
use crate::api::status::{PROCESSING, Phase};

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

/// The two conditions of a Machine that `tnr` writes.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct MachineConditions {
    /// How the remediation stands.
    pub externally_remediated: Option<MachineCondition>,
    /// False asks the Machine's owner to replace it.
    pub owner_remediated: Option<MachineCondition>,
}

/// A Machine's condition, without the fields that depend on the clock or the API version.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct MachineCondition {
    pub is_true: bool,
    pub reason: String,
    pub message: String,
}

/// A write to a Cluster API Machine.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum MachineChange {
    /// Nothing else removes `remediate-machine`, and with it the Machine would never be healthy.
    RemoveRemediateAnnotation,
    SetConditions(MachineConditions),
}

/// Whether the Machine is gone or being deleted, so that its node is not coming back.
pub(super) fn is_going(snapshot: &Snapshot) -> bool {
    let machine = snapshot.machine.as_ref();
    snapshot.machine_is_gone || machine.is_some_and(|machine| machine.deleting)
}

/// Mirrors the remediation's status on the Machine, and hands it to its owner when that is due.
pub(super) fn change(
    step: &Step,
    snapshot: &Snapshot,
    update: Option<&StatusUpdate>,
) -> Option<MachineChange> {
    let machine = snapshot.cluster_api_machine()?;
    let status = update.map_or(&snapshot.remediation.status, |update| &update.status);
    let processing = status.condition(PROCESSING)?;
    let may_write_annotations = machine.paused.is_none() && !machine.deleting;
    if matches!(step, Step::Recovered { .. }) && machine.forced && may_write_annotations {
        return Some(MachineChange::RemoveRemediateAnnotation);
    }
    let mut conditions = machine.conditions.clone();
    conditions.externally_remediated = Some(match status.phase {
        Some(Phase::Recovered) => recovered(),
        Some(Phase::Holding | Phase::Exhausted) => not_yet(&processing.reason, &processing.message),
        // One reason for all the phases of an attempt spares a fleet's Machines many writes.
        _ => not_yet(
            "Remediating",
            "The host is being power-cycled. Its TwoNodeRemediation has the details.",
        ),
    });
    // While the condition is not True it is the owner's to keep.
    let owner = &mut conditions.owner_remediated;
    if *step == Step::Exhausted(Exhaustion::ReplaceMachine)
        && owner.as_ref().is_none_or(|owner| owner.is_true)
    {
        let message = "Power-cycling did not bring the node back.";
        *owner = Some(not_yet("WaitingForRemediation", message));
    }
    set(machine, conditions)
}

/// The remediation is going, so its condition must say that the node recovered, or go too.
pub(super) fn change_on_deletion(snapshot: &Snapshot, policy: &Policy) -> Option<MachineChange> {
    let machine = snapshot.cluster_api_machine()?;
    let mut conditions = machine.conditions.clone();
    conditions.externally_remediated = health::looks_recovered(snapshot, policy).then(recovered);
    set(machine, conditions)
}

fn set(machine: &MachineFacts, conditions: MachineConditions) -> Option<MachineChange> {
    let is_needed = !machine.deleting && conditions != machine.conditions;
    is_needed.then_some(MachineChange::SetConditions(conditions))
}

fn recovered() -> MachineCondition {
    MachineCondition {
        is_true: true,
        reason: "Recovered".into(),
        message: "The node has recovered.".into(),
    }
}

fn not_yet(reason: &str, message: &str) -> MachineCondition {
    MachineCondition {
        is_true: false,
        reason: reason.into(),
        message: message.into(),
    }
}
