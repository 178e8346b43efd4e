//! Writes completed fences as the Events that OpenShift's collector would write.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};

use super::COLLECTOR;
use crate::pacemaker::crm_mon::{CompletedFence, Report};
use crate::pacemaker::{FENCE_REASON, NAMESPACE};

const ANNOUNCED_FOR: SignedDuration = SignedDuration::from_hours(24);

/// Counted per target and outcome, so that a run of failures never hides the last success.
const MOST_OF_A_KIND: usize = 10;

pub fn events(report: &Report, now: Timestamp) -> Vec<Event> {
    let mut fences: Vec<_> = report.fences.iter().collect();
    fences.sort_by_key(|fence| Reverse(fence.at));
    let mut counts = BTreeMap::new();
    fences.retain(|fence| {
        let count = counts.entry((&fence.target, fence.succeeded)).or_insert(0);
        *count += 1;
        let age = report.made_at.unwrap_or(now).duration_since(fence.at);
        *count <= MOST_OF_A_KIND && age <= ANNOUNCED_FOR
    });
    fences.into_iter().map(|fence| event(fence, now)).collect()
}

fn event(fence: &CompletedFence, now: Timestamp) -> Event {
    let (status, severity) = if fence.succeeded {
        ("success", "Normal")
    } else {
        ("failed", "Warning")
    };
    let reason = fence
        .exit_reason
        .as_ref()
        .filter(|reason| !reason.is_empty());
    let message = format!(
        "Fencing event: {} of {} completed with status {status}{} at {}",
        fence.action,
        fence.target,
        reason
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default(),
        fence.at.strftime("%Y-%m-%d %H:%M:%S%.6fZ"),
    );
    // Named by content, so that each round and each node arrive at the same Event.
    let hash = digest(&SHA256, message.as_bytes());
    let hash: String = hash.as_ref()[..6]
        .iter()
        .map(|b| format!("{b:02x}"))
        .collect();
    Event {
        metadata: ObjectMeta {
            name: Some(format!("pacemaker-{}-{hash}", FENCE_REASON.to_lowercase())),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some("etcd.openshift.io/v1".into()),
            kind: Some("PacemakerCluster".into()),
            name: Some("cluster".into()),
            // The API server wants the Event's own namespace here, even for a kind that has none.
            namespace: Some(NAMESPACE.into()),
            ..ObjectReference::default()
        },
        source: Some(EventSource {
            component: Some(COLLECTOR.into()),
            host: None,
        }),
        reason: Some(FENCE_REASON.into()),
        type_: Some(severity.into()),
        message: Some(message),
        first_timestamp: Some(Time(fence.at)),
        last_timestamp: Some(Time(now)),
        ..Event::default()
    }
}
