//! What a Cluster API Machine is told about its remediation.

use std::time::Duration;

use super::step::{Exhaustion, Step};
use super::time::{TOLERATED_SKEW, after};
use super::{Policy, Snapshot, StatusUpdate, health};
use crate::api::GoDuration;
use crate::api::status::{PROCESSING, Phase};

/// How long after creating a remediation the health checker may take to patch the Machine.
const CHECKER_HEAD_START: GoDuration = GoDuration::seconds(10);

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

/// How much longer the Machine's conditions are left to the health checker, if they are.
///
/// The checker creates the remediation, and then sets `HealthCheckSucceeded` and
/// `ExternallyRemediated` in one patch. If we have written the latter meanwhile, that whole patch
/// fails, and it is not repeated while the remediation exists.
pub(super) fn wait_for_checker(snapshot: &Snapshot) -> Option<Duration> {
    let machine = snapshot.cluster_api_machine()?;
    let now = snapshot.now.wall;
    let created_at = snapshot.remediation.created_at;
    let is_clock_wrong = created_at > after(now, TOLERATED_SKEW);
    if machine.conditions.failed_health_check.is_some() || is_clock_wrong {
        return None;
    }
    let left = after(created_at, CHECKER_HEAD_START).duration_since(now);
    left.is_positive().then(|| left.unsigned_abs())
}

/// Mirrors the remediation's status on the Machine, and hands it to its owner when that is due.
pub(super) fn change(
    step: &Step,
    snapshot: &Snapshot,
    update: Option<&StatusUpdate>,
) -> Option<MachineChange> {
    let machine = reported_on(snapshot)?;
    let status = update.map_or(&snapshot.remediation.status, |update| &update.status);
    let processing = status.condition(PROCESSING)?;
    let may_write_annotations = machine.paused.is_none() && !machine.deleting;
    if matches!(step, Step::Recovered { .. }) && machine.forced && may_write_annotations {
        return Some(MachineChange::RemoveRemediateAnnotation);
    }
    if wait_for_checker(snapshot).is_some() {
        return None;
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
    if *step == Step::Exhausted(Exhaustion::ReplaceMachine) {
        hand_over(&mut conditions);
    }
    set(machine, conditions)
}

/// The Machine whose conditions follow this remediation. A drill has none: it is kept for good, and
/// would talk over every later remediation.
fn reported_on(snapshot: &Snapshot) -> Option<&MachineFacts> {
    let machine = snapshot.cluster_api_machine();
    machine.filter(|_| !snapshot.remediation.drill)
}

/// Asks for a replacement. The owner makes one only while both conditions are False, and the
/// checker's own patch may have been lost.
fn hand_over(conditions: &mut MachineConditions) {
    let message = "Power-cycling did not bring the node back.";
    // While the condition is not True it is the owner's to keep.
    let owner = &mut conditions.owner_remediated;
    if owner.as_ref().is_none_or(|owner| owner.is_true) {
        *owner = Some(not_yet("WaitingForRemediation", message));
    }
    let health_check = &mut conditions.failed_health_check;
    health_check.get_or_insert_with(|| not_yet("UnhealthyNode", message));
}

/// The remediation is going, so its condition must say that the node recovered, or go too. The
/// change must be put off during [`wait_for_checker`].
pub(super) fn change_on_deletion(snapshot: &Snapshot, policy: &Policy) -> Option<MachineChange> {
    let machine = reported_on(snapshot)?;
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
