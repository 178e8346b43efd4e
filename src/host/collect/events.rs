//! Writes completed fences as the Events that OpenShift's collector would write.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::host::event::warning;
use crate::pacemaker::crm_mon::{CompletedFence, CrmStatus};
use crate::pacemaker::{FENCE_REASON, NAMESPACE};

/// Older fences get no Event.
const MAX_FENCE_AGE: SignedDuration = SignedDuration::from_hours(24);

/// The limit on Events for each target and outcome. Successes and failures are counted separately, so
/// that a run of failures never hides the last success.
const MAX_EVENTS_PER_OUTCOME: usize = 10;

/// Builds the Events for the report's recent fences, newest first.
pub fn events(report: &CrmStatus, now: Timestamp) -> Vec<Event> {
    let mut fences: Vec<_> = report.fences.iter().collect();
    fences.sort_by_key(|fence| Reverse(fence.at));
    let mut counts = BTreeMap::new();
    fences.retain(|fence| {
        let count = counts.entry((&fence.target, fence.succeeded)).or_insert(0);
        *count += 1;
        let age = report.generated_at.unwrap_or(now).duration_since(fence.at);
        *count <= MAX_EVENTS_PER_OUTCOME && age <= MAX_FENCE_AGE
    });
    fences.into_iter().map(|fence| event(fence, now)).collect()
}

fn event(fence: &CompletedFence, now: Timestamp) -> Event {
    let (status, severity) = if fence.succeeded {
        ("success", "Normal")
    } else {
        ("failed", "Warning")
    };
    let reason = match fence.exit_reason.as_deref() {
        None | Some("") => String::new(),
        Some(reason) => format!(" ({reason})"),
    };
    let message = format!(
        "Fencing event: {} of {} completed with status {status}{reason} at {}",
        fence.action,
        fence.target,
        fence.at.strftime("%Y-%m-%d %H:%M:%S%.6fZ"),
    );
    // The name comes from the message, so that every round on either node writes the same Event.
    let hash = hex::encode(digest(&SHA256, message.as_bytes()));
    let name = format!("pacemaker-{}-{hash:.12}", FENCE_REASON.to_lowercase());
    Event {
        involved_object: ObjectReference {
            api_version: Some("etcd.openshift.io/v1".into()),
            kind: Some("PacemakerCluster".into()),
            name: Some("cluster".into()),
            // The API server wants the Event's own namespace here, even for a kind that has none.
            namespace: Some(NAMESPACE.into()),
            ..ObjectReference::default()
        },
        type_: Some(severity.into()),
        last_timestamp: Some(Time(now)),
        ..warning("tnr-collect", name, FENCE_REASON, &message, fence.at)
    }
}
