//! The record of each incident, which outlives its remediation and its Events. No decision reads it.

use jiff::Timestamp;

use super::duplicate::RemediationSummary;
use super::future_times::is_future;
use super::observations::is_active;
use super::status::{self, whole_seconds};
use super::step::Step;
use super::{
    EventNote, NodeFacts, Policy, Snapshot, format_duration, format_time, health, machine, truncate,
};
use crate::api::incident::{Incident, IncidentEntry, IncidentRemediation, Outcome};
use crate::api::ledger::{Ledger, NamespacedName, RemediationRef, UnknownFields};
use crate::api::status::Phase;
use crate::pacemaker::Fence;

const MAX_INCIDENTS: usize = 10;
/// While this many are open, a worker gets none. That leaves room for both control-plane nodes.
const MAX_OPEN: usize = 8;
const MAX_ENTRIES: usize = 36;
/// The entries that are kept from the start of a long incident. The rest are its latest.
const FIRST_ENTRIES: usize = 24;
const MAX_MESSAGE: usize = 256;
const RECOVERED: &str = "Recovered";

/// Enters what a reconcile has come to. The steps of an attempt come through [`Ledger::log`].
pub(super) fn record_step(step: &Step, snapshot: &mut Snapshot, policy: &Policy) {
    let now = snapshot.now.wall;
    let summary = status::to_report(step, snapshot, policy);
    if summary.is_none() && !matches!(step, Step::Start(_)) {
        return;
    }
    let is_final = summary.as_ref().is_some_and(|it| it.phase.is_final());
    if !is_final || is_final_at_first_look(snapshot) {
        open(snapshot, policy);
    }
    let mut fences = snapshot.target_fences();
    fences.retain(|it| !is_future(it.at, now));
    let before_cut = matches!(step, Step::Start(permit) if permit.cut().is_some());
    let report = before_cut.then(|| host_report(snapshot));
    let Some(incident) = snapshot.ledger.incident_of(&snapshot.remediation.id.uid) else {
        return;
    };
    fences.iter().for_each(|fence| incident.add_fence(fence));
    if let Some(report) = report {
        incident.end_wait(now);
        incident.add(now, "BmcReport", &report);
    }
    match summary {
        Some(it) if is_final => incident.close(now, &it.reason, &it.message),
        Some(it) if matches!(it.phase, Phase::Holding | Phase::Booting) => {
            incident.wait(now, &it.reason, &it.message);
        }
        _ => {}
    }
}

/// Enters somebody's word that the host is not booting.
pub(super) fn record_waiver(snapshot: &mut Snapshot, policy: &Policy, request: &str) {
    open(snapshot, policy);
    if let Some(incident) = snapshot.ledger.incident_of(&snapshot.remediation.id.uid) {
        let message = format!("The wait for boot is waived for attempt {request}");
        incident.add(snapshot.now.wall, "BootWaived", &message);
    }
}

/// Ends the incident of a remediation that is being deleted.
pub(super) fn record_deletion(ledger: &mut Ledger, snapshot: &Snapshot, policy: &Policy) {
    let Some(incident) = ledger.incident_of(&snapshot.remediation.id.uid) else {
        return;
    };
    let target = snapshot.target.as_ref().ok();
    let healthy = target.filter(|it| health::failed_at(snapshot, policy, it).is_none());
    let is_gone = snapshot.node_is_gone || machine::is_going(snapshot);
    incident.close_unattended(healthy, is_gone, snapshot.now.wall);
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
        let healthy = node.filter(|_| !incident.drill);
        incident.close_unattended(healthy, node.is_none(), now);
    }
}

/// Opens an incident for a host of a dark site, unless it has one.
pub(super) fn open_rescue(ledger: &mut Ledger, node: &str, dark_since: Timestamp, now: Timestamp) {
    if ledger.open_incident(node).is_none() {
        let by = "the rescue of a dark site";
        ledger.add_incident(Incident::new(node, dark_since, now, by));
    }
}

/// Ends the incident of a rescue, once the Node is Ready. `node` is `None` if that is gone.
pub(super) fn end_rescue(
    ledger: &mut Ledger,
    name: &str,
    node: Option<&NodeFacts>,
    now: Timestamp,
) {
    let rescue = ledger
        .open_incident_mut(name)
        .filter(|it| it.remediation.is_none());
    match (rescue, node) {
        (Some(rescue), None) => rescue.close_unattended(None, true, now),
        (Some(rescue), Some(node)) if node.is_ready() => {
            rescue.close(
                now,
                RECOVERED,
                "The site's API answers, and the Node is Ready.",
            );
        }
        _ => {}
    }
}

/// The Events for the Nodes whose incidents a write starts or ends.
pub fn events(before: &[Incident], after: &Ledger) -> Vec<(String, EventNote)> {
    let mut events = Vec::new();
    for incident in &after.incidents {
        let is_same =
            |it: &&Incident| it.node == incident.node && it.failed_at == incident.failed_at;
        let mut earlier = before.iter().filter(is_same);
        let was_open = earlier.clone().any(Incident::is_open);
        let was_known = earlier.any(|it| it.outcome == incident.outcome);
        if !was_known && !was_open {
            events.push((incident.node.clone(), incident.start_note()));
        }
        if let (Some(outcome), false) = (&incident.outcome, was_known) {
            events.push((incident.node.clone(), incident.end_note(outcome)));
        }
    }
    events
}

/// Whether a remediation that ends now has had no incident, as when it only observes.
fn is_final_at_first_look(snapshot: &Snapshot) -> bool {
    let remediation = &snapshot.remediation;
    let mut incidents = snapshot.ledger.incidents.iter();
    !remediation.status.phase.is_some_and(Phase::is_final)
        && !incidents.any(|it| it.is_of(&remediation.id.uid))
}

/// Gives the remediation that is acted on for a failed Node an open incident, if it has none.
fn open(snapshot: &mut Snapshot, policy: &Policy) {
    let Ok(target) = &snapshot.target else { return };
    let record = snapshot.node_record(&target.name);
    let failed_at = health::failed_at(snapshot, policy, target);
    let (Some(failed_at), true) = (failed_at, record.is_some_and(|it| is_active(snapshot, it)))
    else {
        return;
    };
    let is_worker = !target.control_plane && !record.is_some_and(|it| it.is_pacemakers());
    let now = snapshot.now.wall;
    let requested_at = snapshot.requested_at();
    let remediation = &snapshot.remediation;
    let ledger = &mut snapshot.ledger;
    match ledger.open_incident_mut(&target.name) {
        Some(open) if open.is_of(&remediation.id.uid) => return,
        Some(rescue) if rescue.remediation.is_none() => {
            rescue.remediation = Some(reference(&remediation.id));
            let message = format!("By {}.", remediation.requested_by);
            return rescue.add(requested_at, "Requested", &message);
        }
        Some(other) => other.close_unattended(None, false, now),
        None => {}
    }
    if is_worker && !ledger.has_room_for_incident() {
        return;
    }
    // Pacemaker fences before the Node is seen to fail, since the API is down until it has.
    let earliest_fence = failed_at.saturating_sub(policy.timeouts.boot.0);
    let earlier = ledger.incidents.iter().filter(|it| it.node == target.name);
    let ends = earlier.filter_map(|it| Some(it.outcome.as_ref()?.at));
    let fences_until = ends.fold(earliest_fence.unwrap_or(failed_at), Timestamp::max);
    ledger.add_incident(Incident {
        remediation: Some(reference(&remediation.id)),
        drill: remediation.drill,
        fences_until: whole_seconds(fences_until),
        ..Incident::new(
            &target.name,
            failed_at,
            requested_at,
            &remediation.requested_by,
        )
    });
}

fn reference(remediation: &RemediationRef) -> IncidentRemediation {
    IncidentRemediation {
        namespace: remediation.object.namespace.clone(),
        name: remediation.object.name.clone(),
        uid: remediation.uid.clone(),
        unknown: UnknownFields::new(),
    }
}

fn host_report(snapshot: &Snapshot) -> String {
    let report = snapshot
        .bmc
        .as_ref()
        .map(|it| it.report.clone())
        .unwrap_or_default();
    let [health, progress] =
        [report.health, report.boot_progress].map(|it| it.unwrap_or("not given".into()));
    format!("Before the cut, Status.Health is {health}, and BootProgress is {progress}.")
}

impl Ledger {
    pub(super) fn open_incident(&self, node: &str) -> Option<&Incident> {
        self.incidents
            .iter()
            .find(|it| it.is_open() && it.node == node)
    }

    pub(super) fn open_incident_mut(&mut self, node: &str) -> Option<&mut Incident> {
        let mut all = self.incidents.iter_mut();
        all.find(|it| it.is_open() && it.node == node)
    }

    /// The open incident of the remediation with this UID.
    fn incident_of(&mut self, uid: &str) -> Option<&mut Incident> {
        let mut all = self.incidents.iter_mut();
        all.find(|it| it.is_open() && it.is_of(uid))
    }

    /// Whether a worker may be given an incident.
    pub(super) fn has_room_for_incident(&self) -> bool {
        self.incidents.iter().filter(|it| it.is_open()).count() < MAX_OPEN
    }

    /// Adds an incident, and makes room by dropping the oldest that have ended.
    pub(super) fn add_incident(&mut self, incident: Incident) {
        while self.incidents.len() >= MAX_INCIDENTS {
            let ended = self.incidents.iter().position(|it| !it.is_open());
            self.incidents.remove(ended.unwrap_or(0));
        }
        self.incidents.push(incident);
    }
}

impl Incident {
    fn new(node: &str, failed_at: Timestamp, requested_at: Timestamp, by: &str) -> Self {
        Self {
            node: node.into(),
            failed_at: whole_seconds(failed_at),
            requested_at: whole_seconds(requested_at),
            requested_by: truncate(by, MAX_MESSAGE).into(),
            remediation: None,
            drill: false,
            entries: Vec::new(),
            omitted: None,
            fences_until: whole_seconds(failed_at),
            outcome: None,
            unknown: UnknownFields::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.outcome.is_none()
    }

    fn is_of(&self, uid: &str) -> bool {
        self.remediation.as_ref().is_some_and(|it| it.uid == uid)
    }

    /// Adds an entry, and ends no wait.
    pub(super) fn add(&mut self, at: Timestamp, reason: &str, message: &str) {
        while self.entries.len() >= MAX_ENTRIES {
            self.entries.remove(FIRST_ENTRIES);
            self.omitted = Some(self.omitted.unwrap_or(0).saturating_add(1));
        }
        self.entries.push(IncidentEntry {
            at: whole_seconds(at),
            reason: reason.into(),
            message: truncate(message, MAX_MESSAGE).into(),
            wait: false,
            ended_at: None,
            unknown: UnknownFields::new(),
        });
    }

    fn add_fence(&mut self, fence: &Fence) {
        if whole_seconds(fence.at) <= self.fences_until {
            return;
        }
        self.fences_until = whole_seconds(fence.at);
        if fence.succeeded {
            self.add(fence.at, "Fenced", "Pacemaker fenced the node.");
        } else {
            self.add(
                fence.at,
                "FenceFailed",
                "Pacemaker failed to fence the node.",
            );
        }
    }

    fn current_wait(&mut self) -> Option<&mut IncidentEntry> {
        let mut entries = self.entries.iter_mut();
        entries.rfind(|it| it.wait && it.ended_at.is_none())
    }

    /// Begins a wait, unless one for this reason is under way.
    fn wait(&mut self, now: Timestamp, reason: &str, message: &str) {
        if self.current_wait().is_some_and(|it| it.reason == reason) {
            return;
        }
        self.end_wait(now);
        self.add(now, reason, message);
        if let Some(added) = self.entries.last_mut() {
            added.wait = true;
        }
    }

    pub(super) fn end_wait(&mut self, at: Timestamp) {
        if let Some(wait) = self.current_wait() {
            wait.ended_at = Some(whole_seconds(at).max(wait.at));
        }
    }

    fn close(&mut self, at: Timestamp, reason: &str, message: &str) {
        self.end_wait(at);
        self.outcome = Some(Outcome {
            at: whole_seconds(at),
            reason: reason.into(),
            message: truncate(message, MAX_MESSAGE).into(),
            unknown: UnknownFields::new(),
        });
    }

    /// Ends it because its remediation is going or gone. `healthy` is the Node, unless it is known
    /// to have failed still.
    fn close_unattended(&mut self, healthy: Option<&NodeFacts>, is_gone: bool, now: Timestamp) {
        let (reason, message) = if is_gone {
            ("NodeDeleted", "The Node or its Machine was deleted.")
        } else if healthy.is_some_and(NodeFacts::is_ready) {
            (
                RECOVERED,
                "The Node is Ready, and the remediation was deleted.",
            )
        } else {
            (
                "Withdrawn",
                "The remediation was deleted before the node recovered.",
            )
        };
        self.close(now, reason, message);
    }

    fn start_note(&self) -> EventNote {
        let by = &self.requested_by;
        let message = if self.drill {
            format!("A drill was requested by {by}.")
        } else {
            let failed_at = format_time(self.failed_at);
            format!("The Node failed at {failed_at}. Remediation was requested by {by}.")
        };
        EventNote {
            is_warning: !self.drill,
            reason: "IncidentStarted".into(),
            message,
        }
    }

    fn end_note(&self, outcome: &Outcome) -> EventNote {
        EventNote {
            is_warning: outcome.reason != RECOVERED,
            reason: "IncidentEnded".into(),
            message: format!(
                "{} after {}. {} The timeline: tnr history {}",
                outcome.reason,
                format_duration(self.failed_at, outcome.at),
                outcome.message,
                self.node
            ),
        }
    }
}
