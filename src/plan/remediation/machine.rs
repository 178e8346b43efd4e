//! What a Cluster API Machine is told about its remediation.

use std::time::Duration;

use super::status::StatusUpdate;
use super::step::{Exhaustion, Step};
use crate::api::{GoDuration, PROCESSING, Phase};
use crate::plan::facts::{
    MachineCondition, MachineConditions, MachineFacts, Policy, Snapshot, TOLERATED_SKEW, after,
    health,
};

/// How long after creating a remediation the health checker may take to patch the Machine.
const CHECKER_HEAD_START: GoDuration = GoDuration::seconds(10);

/// A write to a Cluster API Machine.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum MachineChange {
    /// Nothing else removes `remediate-machine`, and with it the Machine would never be healthy.
    RemoveRemediateAnnotation,
    SetConditions(MachineConditions),
}

/// How much longer the Machine's conditions are left to the health checker, if they are.
///
/// The checker creates the remediation, and then sets `HealthCheckSucceeded` and
/// `ExternallyRemediated` in one patch. If we have written the latter meanwhile, that whole patch
/// fails, and it is not repeated while the remediation exists.
pub(crate) fn wait_for_checker(snapshot: &Snapshot) -> Option<Duration> {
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
pub(crate) fn change(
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
pub(crate) fn change_on_deletion(snapshot: &Snapshot, policy: &Policy) -> Option<MachineChange> {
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
