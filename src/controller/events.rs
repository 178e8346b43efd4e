//! Events on a remediation or a Node. They are made by hand because kube's `Recorder` merges two
//! Events with one reason, and loses the second note. A failure to write one is only logged.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, ObjectReference};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Resource;
use tokio::task::spawn_local;
use tracing::Instrument;

use super::context::Context;
use crate::api::RemediationRef;
use crate::api::names::{API_VERSION, CONTROLLER, GROUP};
use crate::clock;
use crate::kubernetes::KubeClient;
use crate::plan::{EventNote, truncate};
use crate::platform::node;
use crate::text::OutsideText;

// The API server's limits, and room for a suffix in the name.
type Note = OutsideText<1024>;
const MAX_INSTANCE: usize = 128;
const MAX_NAME_PREFIX: usize = 40;

/// Writes an Event on a remediation.
pub async fn publish(context: &Context, remediation: &RemediationRef, note: &EventNote) {
    let object = &remediation.object;
    let regarding = ObjectReference {
        api_version: Some(API_VERSION.into()),
        kind: Some("TwoNodeRemediation".into()),
        namespace: Some(object.namespace.clone()),
        name: Some(object.name.clone()),
        uid: Some(remediation.uid.clone()),
        ..ObjectReference::default()
    };
    write(context, context.management(), regarding, note).await;
}

/// Writes Events on the named Nodes of a site, in the background, since the site may be slow.
pub fn publish_on_nodes(
    context: &Arc<Context>,
    site: &Result<KubeClient, String>,
    notes: Vec<(String, EventNote)>,
) {
    let (Ok(site), false) = (site.clone(), notes.is_empty()) else {
        return;
    };
    let context = context.clone();
    let publish = async move {
        for (name, note) in notes {
            match site.all::<Node>().get(&name).await {
                Ok(Some(node)) => write(&context, &site, node.object_ref(&()), &note).await,
                Ok(None) => {}
                Err(error) => context.metrics.api_failed("write an Event", &error),
            }
        }
    };
    spawn_local(publish.in_current_span());
}

async fn write(
    context: &Context,
    client: &KubeClient,
    regarding: ObjectReference,
    note: &EventNote,
) {
    let now = clock::wall();
    let name = regarding.name.as_deref().unwrap_or_default();
    let prefix = truncate(name, MAX_NAME_PREFIX).trim_end_matches(['.', '-']);
    let (time, random) = (now.as_microsecond(), fastrand::u16(..));
    let name = format!("{prefix}.{time:x}{random:04x}");
    let namespace = regarding.namespace.as_deref();
    let events = client.namespaced(namespace.unwrap_or(node::EVENT_NAMESPACE));
    let mut event = Event {
        event_time: Some(MicroTime(now)),
        type_: Some(if note.is_warning { "Warning" } else { "Normal" }.into()),
        action: Some("Remediate".into()),
        reason: Some(note.reason.clone()),
        note: Some(Note::new(&note.message).into()),
        reporting_controller: Some(format!("{GROUP}/{CONTROLLER}")),
        reporting_instance: Some(truncate(&context.observer.replica_id, MAX_INSTANCE).into()),
        regarding: Some(regarding),
        ..Event::default()
    };
    event.metadata.name = Some(name);
    let written = events.create(&event).await;
    context.metrics.check("write an Event", written);
}
