//! The record of each incident, which outlives its remediation and its Events. No decision reads it.

mod cause;
mod entries;
mod kinds;
mod rescue;
mod unaided;

use std::collections::BTreeSet;

use jiff::Timestamp;

pub use self::entries::events;
pub(crate) use self::rescue::{abandon_rescues, end_rescue, open_rescue, record_host_rescues};
pub(crate) use self::unaided::record_unaided_recovery;
use crate::api::{
    Incident, IncidentRemediation, Ledger, NamespacedName, RemediationRef, UnknownFields,
};
use crate::plan::facts::duplicate::RemediationSummary;
use crate::plan::facts::{
    NodeCondition, NodeFacts, Policy, Snapshot, before, health, whole_seconds,
};

/// Enters an operator's request to skip the wait for the boot.
pub(crate) fn record_waiver(snapshot: &mut Snapshot, policy: &Policy, request: &str) {
    open(snapshot, policy);
    if let Some(incident) = snapshot.ledger.incident_of(&snapshot.remediation.id.uid) {
        let message = format!("The wait for boot is waived for attempt {request}");
        incident.add(snapshot.now.wall, "BootWaived", &message);
    }
}

/// The node and remediation of each open incident whose remediation the watch does not show. One that
/// was only held has no finalizer, so no reconcile sees it go.
pub fn unattended(ledger: &Ledger, all: &[RemediationSummary]) -> Vec<(String, RemediationRef)> {
    let open = ledger.incidents.iter().filter(|it| it.is_open());
    let attended_by = |incident: &Incident| {
        let it = incident.remediation.as_ref()?;
        let object = NamespacedName::new(&it.namespace, &it.name);
        let uid = it.uid.clone();
        Some((incident.node.clone(), RemediationRef { object, uid }))
    };
    open.filter_map(attended_by)
        .filter(|(_, remediation)| all.iter().all(|it| it.name != remediation.object))
        .collect()
}

/// Ends the incident of a remediation that is gone. `node` is `None` if that is gone too.
pub fn end_unattended(ledger: &mut Ledger, uid: &str, node: Option<&NodeFacts>, now: Timestamp) {
    if let Some(incident) = ledger.incident_of(uid) {
        let is_unhealthy = |it: &NodeCondition| incident.conditions.contains(&spelled(it));
        let healthy = node.filter(|it| !incident.drill && !it.conditions.iter().any(is_unhealthy));
        incident.close_unattended(healthy, node.is_none(), now);
    }
}

/// Gives the remediation that is acted on for a failed Node an open incident, if it has none.
pub(crate) fn open(snapshot: &mut Snapshot, policy: &Policy) {
    let Ok(target) = &snapshot.target else { return };
    let is_active = snapshot
        .target_record()
        .is_some_and(|it| snapshot.is_active(it));
    let (Some(failed_at), true) = (health::failed_at(snapshot, policy), is_active) else {
        return;
    };
    let unhealthy = health::unhealthy_conditions(target, policy).filter(|it| it.type_ != "Ready");
    let conditions = BTreeSet::from_iter(unhealthy.map(spelled));
    let is_worker = snapshot.worker().is_some();
    let fences = snapshot.target_fences();
    let now = snapshot.now.wall;
    let requested_at = snapshot.requested_at();
    let remediation = &snapshot.remediation;
    let (ledger, by) = (&mut snapshot.ledger, &remediation.requested_by);
    match ledger.open_incident_mut(&target.name) {
        Some(open) if open.is_of(&remediation.id.uid) => {
            open.conditions = conditions;
            return;
        }
        Some(rescue) if rescue.remediation.is_none() => {
            rescue.remediation = Some(reference(&remediation.id));
            rescue.conditions = conditions;
            return rescue.add(requested_at, "Requested", &format!("By {by}."));
        }
        Some(other) => other.close_unattended(None, false, now),
        None => {}
    }
    if is_worker && !ledger.has_room_for_incident() {
        return;
    }
    // Pacemaker fences before the Node is seen to fail, since the API is down until it has.
    let earliest_fence = before(failed_at, policy.timeouts.boot);
    let earlier = ledger.incidents.iter().filter(|it| it.node == target.name);
    let ends = earlier.filter_map(|it| Some(it.outcome.as_ref()?.at));
    let fences_until = ends.fold(earliest_fence, Timestamp::max);
    let own_fences = fences
        .iter()
        .map(|it| it.at)
        .filter(|at| *at > fences_until);
    let noticed_at = own_fences.fold(failed_at, Timestamp::min);
    let baseline = ledger.baseline_before(&target.name, noticed_at, Some(target));
    ledger.add_incident(Incident {
        remediation: Some(reference(&remediation.id)),
        drill: remediation.drill,
        conditions,
        baseline: baseline.filter(|_| !remediation.drill).map(Box::new),
        fences_until: whole_seconds(fences_until),
        ..Incident::new(&target.name, failed_at, requested_at, by)
    });
}

fn spelled(condition: &NodeCondition) -> String {
    format!("{}={:?}", condition.type_, condition.status)
}

fn reference(remediation: &RemediationRef) -> IncidentRemediation {
    IncidentRemediation {
        namespace: remediation.object.namespace.clone(),
        name: remediation.object.name.clone(),
        uid: remediation.uid.clone(),
        unknown: UnknownFields::new(),
    }
}
