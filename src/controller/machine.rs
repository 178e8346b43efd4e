//! What a Cluster API Machine is told about its remediation.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Controller;
use crate::api::names::CAPI_REMEDIATE;
use crate::api::status::{PROCESSING, Phase, Status};
use crate::kubernetes::Error;
use crate::observe::Observed;
use crate::observe::machine::Machine;
use crate::plan::{Exhaustion, Step, clock};

const EXTERNALLY_REMEDIATED: &str = "ExternallyRemediated";
const OWNER_REMEDIATED: &str = "OwnerRemediated";

struct Condition<'a> {
    type_: &'a str,
    holds: bool,
    reason: &'a str,
    message: &'a str,
}

const RECOVERED: Condition = Condition {
    type_: EXTERNALLY_REMEDIATED,
    holds: true,
    reason: "Recovered",
    message: "The node has recovered.",
};

pub async fn reflect(
    controller: &Controller,
    observed: &Observed,
    status: &Status,
    step: &Step,
) -> Result<(), Error> {
    let (Some(machine), Some(processing)) =
        (cluster_api_machine(observed), status.condition(PROCESSING))
    else {
        return Ok(());
    };
    let mut conditions = machine.conditions().to_vec();
    let not_yet = |reason, message| Condition {
        type_: EXTERNALLY_REMEDIATED,
        holds: false,
        reason,
        message,
    };
    let external = match status.phase {
        Some(Phase::Recovered) => RECOVERED,
        Some(Phase::Holding | Phase::Exhausted) => not_yet(&processing.reason, &processing.message),
        // One reason for all the phases of an attempt spares a fleet's Machines many writes.
        _ => not_yet(
            "Remediating",
            "The host is being power-cycled. Its TwoNodeRemediation has the details.",
        ),
    };
    set(&mut conditions, machine, &external);
    // Once the condition exists it is the owner's to keep.
    if *step == Step::Exhausted(Exhaustion::ReplaceMachine)
        && conditions
            .iter()
            .all(|found| found["type"] != OWNER_REMEDIATED || found["status"] == "True")
    {
        let message = "Power-cycling did not bring the node back.";
        set(
            &mut conditions,
            machine,
            &Condition {
                type_: OWNER_REMEDIATED,
                holds: false,
                reason: "WaitingForRemediation",
                message,
            },
        );
    }
    if matches!(step, Step::Recovered { .. })
        && machine.meta().has(CAPI_REMEDIATE)
        && observed.target.paused.is_none()
    {
        // Nothing else removes it, and the Machine would never be healthy. The next pass does the rest.
        return patch(
            controller,
            machine,
            json!({"metadata": {"annotations": {CAPI_REMEDIATE: null}}}),
        )
        .await;
    }
    write(controller, machine, conditions).await
}

/// The remediation is going, so the condition must say how it ended, or go too.
pub async fn conclude(
    controller: &Controller,
    observed: &Observed,
    recovered: bool,
) -> Result<(), Error> {
    let Some(machine) = cluster_api_machine(observed) else {
        return Ok(());
    };
    let mut conditions = machine.conditions().to_vec();
    if recovered {
        set(&mut conditions, machine, &RECOVERED);
    } else {
        conditions.retain(|found| found["type"] != EXTERNALLY_REMEDIATED);
    }
    write(controller, machine, conditions).await
}

fn cluster_api_machine(observed: &Observed) -> Option<&Machine> {
    observed
        .target
        .machine
        .as_ref()
        .filter(|machine| machine.cluster_api && machine.meta().deletion_timestamp.is_none())
}

fn set(conditions: &mut Vec<Value>, machine: &Machine, condition: &Condition) {
    let status = if condition.holds { "True" } else { "False" };
    let index = conditions
        .iter()
        .position(|found| found["type"] == condition.type_);
    let present = index
        .map(|index| &conditions[index])
        .filter(|found| found["status"] == status);
    if present.is_some_and(|found| {
        found["reason"] == condition.reason && found["message"] == condition.message
    }) {
        return;
    }
    let since = present.map_or(json!(clock(Timestamp::now())), |found| {
        found["lastTransitionTime"].clone()
    });
    let mut new = json!({"type": condition.type_, "status": status, "reason": condition.reason, "message": condition.message, "lastTransitionTime": since});
    if !machine.served.resource.api_version.ends_with("/v1beta1") {
        new["observedGeneration"] = json!(machine.meta().generation);
    } else if !condition.holds {
        new["severity"] = json!("Warning");
    }
    match index {
        Some(index) => conditions[index] = new,
        None => conditions.push(new),
    }
}

async fn write(
    controller: &Controller,
    machine: &Machine,
    conditions: Vec<Value>,
) -> Result<(), Error> {
    if conditions == machine.conditions() {
        return Ok(());
    }
    patch(
        controller,
        machine,
        json!({"status": {"conditions": conditions}}),
    )
    .await
}

async fn patch(controller: &Controller, machine: &Machine, patch: Value) -> Result<(), Error> {
    controller
        .home()
        .patch(&machine.served.resource, machine.meta(), patch)
        .await
        .map(|IgnoredAny| ())
}
