//! The incidents of the rescues: from a management cluster, and by `tnr rescue` on the other host.

use jiff::Timestamp;

use crate::api::{ApiOutage, GoDuration, Incident, Ledger, RECOVERED, Service};
use crate::plan::facts::{HostService, Snapshot, after, format_duration, is_future, whole_seconds};

/// How long a host that a rescue has woken is left alone, before its log is read.
const TIME_TO_POWER_ON: GoDuration = GoDuration::minutes(2);

/// A controller that runs hears of a rescue within this long of the API's return.
const REPORTED_WITHIN: GoDuration = GoDuration::minutes(30);

/// Opens an incident for a host of an unreachable site, unless it has one.
pub(crate) fn open_rescue(ledger: &mut Ledger, node: &str, dark_since: Timestamp, now: Timestamp) {
    if ledger.open_incident_mut(node).is_none() {
        open(ledger, node, dark_since, now, "the hub's rescue");
    }
}

fn open(ledger: &mut Ledger, node: &str, failed_at: Timestamp, acted_at: Timestamp, by: &str) {
    let mut incident = Incident::new(node, failed_at, acted_at, by);
    incident.baseline = ledger.baseline_before(node, failed_at, None).map(Box::new);
    incident.ask_for_cause(after(acted_at, TIME_TO_POWER_ON));
    ledger.add_incident(incident);
}

/// Enters what the other host's service has done for the snapshot's target, unless the ledger has it.
pub(crate) fn record_host_rescues(
    ledger: &mut Ledger,
    snapshot: &Snapshot,
    services: &[HostService],
) {
    let (Ok(target), Ok(peer)) = (&snapshot.target, &snapshot.peer) else {
        return;
    };
    let is_rescuer = |it: &&HostService| it.service == Service::Rescue && it.node == peer.name;
    let reports = services.iter().filter(is_rescuer).flat_map(|it| &it.report);
    let known_until = ledger
        .nodes
        .get(&target.name)
        .and_then(|it| it.rescues_until);
    let is_unknown =
        |it: &&ApiOutage| Some(it.until) > known_until && !is_future(it.until, snapshot.now.wall);
    for outage in reports.flat_map(|it| &it.outages).filter(is_unknown) {
        let (Some(first), Some(last)) = (outage.actions.first(), outage.actions.last()) else {
            continue;
        };
        let down = (outage.since).and_then(|_| api_outage(services, first.at, last.at));
        // A host's clock may be wrong just after a power loss.
        let acted_at = first.at.min(outage.until);
        let (failed_at, ended_at) = down.unwrap_or((acted_at, acted_at));
        // A remediation, a fence or a management cluster may have given this failure an incident first.
        let is_of_this_failure = |it: &Incident| {
            it.node == target.name
                && it.failed_at <= after(ended_at, TIME_TO_POWER_ON)
                && it
                    .outcome
                    .as_ref()
                    .is_none_or(|end| end.at >= whole_seconds(acted_at))
        };
        let is_new = !ledger.incidents.iter().any(is_of_this_failure);
        // Whether the Node is back now says nothing about a failure of long ago, or about one before its latest.
        let is_past = snapshot.now.wall > after(ended_at, REPORTED_WITHIN)
            || ledger.open_incident_mut(&target.name).is_some();
        if is_new {
            let by = format!("tnr rescue on {}", peer.name);
            open(ledger, &target.name, failed_at, acted_at, &by);
        }
        let mut incidents = ledger.incidents.iter_mut();
        if let Some(incident) = incidents.rfind(|it| is_of_this_failure(it)) {
            if let Some((since, until)) = down {
                let length = format_duration(whole_seconds(since), whole_seconds(until));
                let message = format!("The API was down for about {length}.");
                incident.add_past_wait(since, until, "ApiDown", &message);
            }
            for action in &outage.actions {
                incident.add(action.at.min(outage.until), &action.reason, &action.message);
            }
            if is_new && is_past {
                let message = "The rescue was reported too late to tell when the Node was back.";
                incident.close(ended_at, RECOVERED, message);
                incident.end_inquiry();
            }
        }
        let record = ledger.node_mut(&target.name);
        record.rescues_until = record.rescues_until.max(Some(outage.until));
    }
}

/// The last renewal of any Lease before these actions, and the first after them. One host's own would not
/// do, since that host may have been off for days before the API went down.
fn api_outage(
    services: &[HostService],
    first_action: Timestamp,
    last_action: Timestamp,
) -> Option<(Timestamp, Timestamp)> {
    let mut renewals = Vec::from_iter(services.iter().filter_map(|it| it.renewed_at));
    let reports = services.iter().flat_map(|it| &it.report);
    for outage in reports.flat_map(|it| &it.outages) {
        renewals.extend(outage.since.into_iter().chain([outage.until]));
    }
    let since = renewals.iter().filter(|at| **at <= first_action).max()?;
    let until = renewals.iter().filter(|at| **at >= last_action).min()?;
    Some((*since, *until))
}

/// Ends the incident of a rescue, once the snapshot's target is back. A Node still shows Ready for a
/// while after the API has returned, so Pacemaker must agree in a sample from after the rescue.
pub(crate) fn end_rescue(ledger: &mut Ledger, snapshot: &Snapshot) {
    let Some(node) = snapshot.node() else { return };
    let open = ledger.open_incident_mut(&node.name);
    let Some(rescue) = open.filter(|it| it.remediation.is_none()) else {
        return;
    };
    for fence in &snapshot.fences_of(&node.name) {
        rescue.add_fence(fence);
    }
    let in_pacemaker = snapshot.sample().zip(snapshot.target_in_sample());
    let has_joined = in_pacemaker.is_none_or(|(sample, it)| {
        sample.sampled_at > rescue.requested_at && it.online && it.kubelet.started
    });
    if node.is_ready() && has_joined {
        let message = "The site's API answers, and the Node is Ready.";
        rescue.close(snapshot.now.wall, RECOVERED, message);
    }
}

/// Ends the incidents of the rescues whose nodes the site no longer has.
pub(crate) fn abandon_rescues(
    ledger: &mut Ledger,
    has_node: impl Fn(&str) -> bool,
    now: Timestamp,
) {
    for incident in &mut ledger.incidents {
        if incident.is_open() && incident.remediation.is_none() && !has_node(&incident.node) {
            incident.close_unattended(None, true, now);
        }
    }
}
