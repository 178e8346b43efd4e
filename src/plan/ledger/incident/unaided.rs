//! A host that Pacemaker fenced, and that came back before any health checker asked for a remediation. It
//! gets an incident too, or a host that crashes every night would go unnoticed.

use jiff::Timestamp;

use crate::api::{Incident, Ledger, Phase, RECOVERED, Timeouts};
use crate::pacemaker::Fence;
use crate::plan::facts::{NodeFacts, Snapshot, after, before, is_future, whole_seconds};

/// Enters the incident of the snapshot's target, if it has come back from a fence that none covers.
pub(crate) fn record_unaided_recovery(ledger: &mut Ledger, snapshot: &Snapshot) {
    let Some(node) = snapshot.node() else { return };
    let fences = unexplained_fences(ledger, snapshot, &node.name);
    let (Some(first), Some(last)) = (fences.first(), fences.last()) else {
        return;
    };
    let remediation = snapshot.active_remediation();
    // A fence after the last attempt is somebody's repair of a failure that has its incident.
    if !remediation.is_some_and(|it| it.phase == Some(Phase::Exhausted)) {
        let is_attended = remediation.is_some() || ledger.open_incident_mut(&node.name).is_some();
        let recovered_at = recovered_at(ledger, snapshot, node, last);
        let (Some(recovered_at), false) = (recovered_at, is_attended) else {
            return;
        };
        let mut incident = Incident {
            recovered_by_itself: true,
            baseline: ledger
                .baseline_before(&node.name, first.at, None)
                .map(Box::new),
            fences_until: Timestamp::MIN,
            ..Incident::new(&node.name, first.at, first.at, "Pacemaker")
        };
        fences.iter().for_each(|fence| incident.add_fence(fence));
        let message = "The host came back after Pacemaker's fence, with no remediation.";
        incident.close(recovered_at, RECOVERED, message);
        ledger.add_incident(incident);
    }
    ledger.node_mut(&node.name).fences_until = Some(whole_seconds(last.at));
}

/// The fences of the node's latest failure, unless an incident has them or a power request followed them.
/// That request may be another installation's, or be from before the ledger was lost.
fn unexplained_fences(ledger: &Ledger, snapshot: &Snapshot, node: &str) -> Vec<Fence> {
    let incidents = ledger.incidents.iter().filter(|it| it.node == node);
    let mut explained = Vec::from_iter(incidents.filter_map(|it| Some(it.outcome.as_ref()?.at)));
    let boot = Timeouts::default().boot;
    if let Some(record) = ledger.nodes.get(node) {
        explained.extend(record.fences_until.iter().chain(&record.last_power_request));
    }
    let explained_until = explained.into_iter().max();
    let mut fences = snapshot.fences_of(node);
    fences.retain(|it| {
        Some(whole_seconds(it.at)) > explained_until && !is_future(it.at, snapshot.now.wall)
    });
    let latest_success = fences.iter().rfind(|it| it.succeeded).map(|it| it.at);
    fences.retain(|it| latest_success.is_some_and(|at| (before(at, boot)..=at).contains(&it.at)));
    fences
}

/// When the node was back, if it is. A Node still shows Ready for a while after its host has gone, so a
/// sample from after the fence must agree.
fn recovered_at(
    ledger: &Ledger,
    snapshot: &Snapshot,
    node: &NodeFacts,
    fence: &Fence,
) -> Option<Timestamp> {
    let (ready, sampled_at) = (node.ready()?, snapshot.sample()?.sampled_at);
    let in_sample = snapshot.target_in_sample()?;
    if sampled_at <= fence.at || !in_sample.online || !in_sample.kubelet.started {
        return None;
    }
    let rebooted_at = (ledger.nodes.get(&node.name)).and_then(|it| it.seen.rebooted_at);
    // A host that comes back while the API is down never shows as NotReady.
    let is_prompt = sampled_at < after(fence.at, Timeouts::default().boot);
    let mut signs = [ready.since, rebooted_at, is_prompt.then_some(sampled_at)].into_iter();
    let back_at = signs.find(|at| *at > Some(fence.at))??;
    Some(back_at.min(snapshot.now.wall))
}
