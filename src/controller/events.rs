//! Events on a remediation. They are made by hand because kube's `Recorder` merges two Events with
//! one reason, and loses the second note.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::Controller;
use crate::api::ledger::RemediationRef;
use crate::api::names::{API_VERSION, CONTROLLER, GROUP};
use crate::plan::EventNote;

// The API server's limits, and room for a suffix in the name.
const MAX_NOTE: usize = 1024;
const MAX_INSTANCE: usize = 128;
const MAX_NAME_PREFIX: usize = 40;

/// Writes an Event. A failure is only logged.
pub async fn publish(controller: &Controller, remediation: &RemediationRef, note: &EventNote) {
    let object = &remediation.object;
    let now = Timestamp::now();
    let mut event = Event {
        event_time: Some(MicroTime(now)),
        type_: Some(if note.is_warning { "Warning" } else { "Normal" }.into()),
        action: Some("Remediate".into()),
        reason: Some(note.reason.clone()),
        note: Some(truncate(&note.message, MAX_NOTE).into()),
        reporting_controller: Some(format!("{GROUP}/{CONTROLLER}")),
        reporting_instance: Some(truncate(&controller.observer.replica_id, MAX_INSTANCE).into()),
        regarding: Some(ObjectReference {
            api_version: Some(API_VERSION.into()),
            kind: Some("TwoNodeRemediation".into()),
            namespace: Some(object.namespace.clone()),
            name: Some(object.name.clone()),
            uid: Some(remediation.uid.clone()),
            ..ObjectReference::default()
        }),
        ..Event::default()
    };
    let prefix = truncate(&object.name, MAX_NAME_PREFIX).trim_end_matches(['.', '-']);
    let suffix = format!("{:x}{:04x}", now.as_microsecond(), fastrand::u16(..));
    event.metadata.name = Some(format!("{prefix}.{suffix}"));
    let events = controller.management().namespaced(&object.namespace);
    if let Err(error) = events.create(&event).await {
        controller.api_failed("write an Event", &error);
    }
}

fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
