//! A Cluster API Machine's conditions and its `remediate-machine` annotation.

use serde_json::{Map, Value, json};

use super::Cluster;
use crate::clock;
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::plan::{MachineChange, MachineCondition, MachineConditions, MachineFacts, format_time};
use crate::platform::machine::{Machine, StoredCondition};

const REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";
const EXTERNALLY_REMEDIATED: &str = "ExternallyRemediated";
const OWNER_REMEDIATED: &str = "OwnerRemediated";
const HEALTH_CHECK_SUCCEEDED: &str = "HealthCheckSucceeded";

/// The facts of any Machine. One of OpenShift's says only whether it is being deleted.
pub fn machine_facts(machine: &Machine, cluster: Option<&Cluster>) -> MachineFacts {
    let cluster_api = super::owns(machine);
    let health_check = condition(machine, HEALTH_CHECK_SUCCEEDED);
    MachineFacts {
        cluster_api,
        deleting: machine.is_deleting(),
        paused: cluster.and_then(|cluster| cluster.pause_of(machine)),
        health_check_succeeded: health_check.is_some_and(|it| it.is_true),
        forced: cluster_api && machine.has_annotation(REMEDIATE),
        conditions: MachineConditions {
            externally_remediated: condition(machine, EXTERNALLY_REMEDIATED),
            owner_remediated: condition(machine, OWNER_REMEDIATED),
            failed_health_check: failed_health_check(machine),
        },
    }
}

/// Writes a change, unless the Machine has changed since it was read.
pub async fn change_machine(
    client: &KubeClient,
    machine: &Machine,
    change: &MachineChange,
) -> Result<Machine, Error> {
    let api = client.api_of(machine);
    let MachineChange::SetConditions(wanted) = change else {
        let patch = json!({"metadata": {"annotations": {REMEDIATE: null}}});
        return api.patch(machine, patch).await;
    };
    let mut conditions = machine.status.conditions.clone();
    for (type_, wanted) in [
        (EXTERNALLY_REMEDIATED, &wanted.externally_remediated),
        (OWNER_REMEDIATED, &wanted.owner_remediated),
    ] {
        match wanted {
            _ if *wanted == condition(machine, type_) => {}
            Some(wanted) => put(&mut conditions, stored(machine, type_, wanted)),
            None => conditions.retain(|it| it.type_ != type_),
        }
    }
    if let (Some(wanted), None) = (&wanted.failed_health_check, failed_health_check(machine)) {
        let failed = stored(machine, HEALTH_CHECK_SUCCEEDED, wanted);
        put(&mut conditions, failed);
    }
    let status = json!({"conditions": conditions});
    api.patch_status(machine, status).await
}

/// Replaces the condition of the same type, or else appends this one.
fn put(conditions: &mut Vec<StoredCondition>, condition: StoredCondition) {
    match conditions.iter_mut().find(|it| it.type_ == condition.type_) {
        Some(present) => *present = condition,
        None => conditions.push(condition),
    }
}

/// `HealthCheckSucceeded` if it is False. To the Machine's owner, Unknown is no failure.
fn failed_health_check(machine: &Machine) -> Option<MachineCondition> {
    if find(machine, HEALTH_CHECK_SUCCEEDED)?.status != "False" {
        return None;
    }
    condition(machine, HEALTH_CHECK_SUCCEEDED)
}

fn find<'a>(machine: &'a Machine, type_: &str) -> Option<&'a StoredCondition> {
    let mut conditions = machine.status.conditions.iter();
    conditions.find(|condition| condition.type_ == type_)
}

fn condition(machine: &Machine, type_: &str) -> Option<MachineCondition> {
    let found = find(machine, type_)?;
    let text = |key| found.rest.get(key).and_then(Value::as_str);
    Some(MachineCondition {
        is_true: found.status == "True",
        reason: text("reason").unwrap_or_default().into(),
        message: text("message").unwrap_or_default().into(),
    })
}

/// A condition in the form of the Machine's API version.
fn stored(machine: &Machine, type_: &str, condition: &MachineCondition) -> StoredCondition {
    let status = if condition.is_true { "True" } else { "False" };
    let unchanged = find(machine, type_).filter(|found| found.status == status);
    let since = unchanged.and_then(|found| found.rest.get("lastTransitionTime").cloned());
    let since = since.unwrap_or_else(|| json!(format_time(clock::wall())));
    let mut rest = Map::new();
    rest.insert("reason".into(), json!(condition.reason));
    rest.insert("message".into(), json!(condition.message));
    rest.insert("lastTransitionTime".into(), since);
    if !machine.api_version.ends_with("/v1beta1") {
        let generation = machine.metadata.generation;
        rest.insert("observedGeneration".into(), json!(generation));
    } else if !condition.is_true {
        rest.insert("severity".into(), json!("Warning"));
    }
    StoredCondition {
        type_: type_.into(),
        status: status.into(),
        rest,
    }
}
