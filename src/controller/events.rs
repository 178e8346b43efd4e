//! Events on a remediation, each with its log line. One that cannot be written is only logged.

use std::sync::Arc;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tracing::Instrument;

use super::Controller;
use crate::api::ledger::{Entry, RemediationRef};
use crate::api::names::{API_VERSION, CONTROLLER, GROUP};
use crate::api::status::{PROCESSING, Phase, Status};
use crate::kubernetes::{Remediation, resources};

const LONGEST_NOTE: usize = 1024;

/// Only the replica whose write changed the status calls this, so each transition is told once.
pub async fn transition(controller: &Controller, remediation: &Remediation, before: &Status) {
    let status = &remediation.status;
    let Some(now) = status.condition(PROCESSING) else {
        return;
    };
    if before
        .condition(PROCESSING)
        .is_some_and(|before| before.reason == now.reason)
        && before.attempts == status.attempts
    {
        return;
    }
    let warning =
        matches!(status.phase, Some(Phase::Holding | Phase::Exhausted)) || is_failure(&now.reason);
    tracing::info!(
        node = status.node_name,
        phase = status.phase.map(|phase| phase.to_string()),
        reason = now.reason,
        "{}",
        now.message
    );
    publish(
        controller,
        &remediation.id(),
        warning,
        &now.reason,
        &now.message,
    )
    .await;
}

/// Tells what a driver did, without making it wait.
pub fn history(controller: &Arc<Controller>, remediation: RemediationRef, entries: Vec<Entry>) {
    let controller = controller.clone();
    let task = async move {
        for entry in entries {
            publish(
                &controller,
                &remediation,
                is_failure(&entry.reason),
                &entry.reason,
                &entry.message,
            )
            .await;
        }
    };
    tokio::spawn(task.in_current_span());
}

fn is_failure(reason: &str) -> bool {
    reason.ends_with("Failed") || reason.ends_with("Failing")
}

// kube's Recorder would merge two Events with one reason, and lose the second note.
async fn publish(
    controller: &Controller,
    remediation: &RemediationRef,
    warning: bool,
    reason: &str,
    note: &str,
) {
    let object = &remediation.object;
    let prefix = object.name[..object.name.floor_char_boundary(40)].trim_end_matches(['.', '-']);
    let event = json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": format!("{prefix}.{:x}{:04x}", Timestamp::now().as_microsecond(), fastrand::u16(..))},
        "eventTime": format!("{:.6}", Timestamp::now()),
        "type": if warning { "Warning" } else { "Normal" },
        "action": "Remediate",
        "reason": reason,
        "note": &note[..note.floor_char_boundary(LONGEST_NOTE)],
        "reportingController": format!("{GROUP}/{CONTROLLER}"),
        "reportingInstance": &controller.replica[..controller.replica.floor_char_boundary(128)],
        "regarding": {"apiVersion": API_VERSION, "kind": "TwoNodeRemediation", "namespace": object.namespace, "name": object.name, "uid": remediation.uid},
    });
    if let Err(error) = controller
        .home()
        .create::<IgnoredAny>(&resources::EVENTS, &object.namespace, &event)
        .await
    {
        controller.api_failed("write an Event", &error);
    }
}
