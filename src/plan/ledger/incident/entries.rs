//! Changing an incident within its bounds, and the Events that tell a Node's readers of that.

use jiff::Timestamp;

use crate::api::{
    CauseKind, GoDuration, Incident, IncidentEntry, Inquiry, Ledger, Outcome, RECOVERED,
    UnknownFields,
};
use crate::pacemaker::Fence;
use crate::plan::facts::{
    EventNote, NodeFacts, after, format_duration, format_time, sentence, truncate, whole_seconds,
};

/// How many incidents of Pacemaker's nodes are kept.
const MAX_INCIDENTS: usize = 10;
/// Workers have places of their own, so that they push out none of those. While all are taken by open
/// incidents, a further worker gets none.
const MAX_WORKER_INCIDENTS: usize = 8;
const MAX_ENTRIES: usize = 36;
/// The entries that are kept from the start of a long incident. The rest are its latest.
const FIRST_ENTRIES: usize = 24;
const MAX_MESSAGE: usize = 256;

impl Ledger {
    pub(crate) fn open_incident_mut(&mut self, node: &str) -> Option<&mut Incident> {
        let mut all = self.incidents.iter_mut();
        all.find(|it| it.is_open() && it.node == node)
    }

    /// The open incident of the remediation with this UID.
    pub(crate) fn incident_of(&mut self, uid: &str) -> Option<&mut Incident> {
        let mut all = self.incidents.iter_mut();
        all.find(|it| it.is_open() && it.is_of(uid))
    }

    /// Whether a worker may be given an incident.
    pub(crate) fn has_room_for_incident(&self) -> bool {
        let open = self.incidents.iter().filter(|it| it.is_open());
        open.filter(|it| !self.is_pacemaker_node(&it.node)).count() < MAX_WORKER_INCIDENTS
    }

    /// Adds an incident, and makes room by dropping the oldest of its kind that have ended.
    pub(crate) fn add_incident(&mut self, incident: Incident) {
        let is_of_pair = self.is_pacemaker_node(&incident.node);
        let limit = if is_of_pair {
            MAX_INCIDENTS
        } else {
            MAX_WORKER_INCIDENTS
        };
        loop {
            let all = self.incidents.iter().enumerate();
            let alike = all.filter(|(_, it)| self.is_pacemaker_node(&it.node) == is_of_pair);
            let oldest = alike.clone().min_by_key(|(_, it)| it.is_open());
            let Some((oldest, _)) = oldest.filter(|_| alike.count() >= limit) else {
                break;
            };
            let dropped = self.incidents.remove(oldest);
            // Its fences may still be published, and must not be taken for another failure.
            if let Some(record) = self
                .nodes
                .get_mut(&dropped.node)
                .filter(|it| it.is_pacemaker_node())
            {
                record.fences_until = record.fences_until.max(dropped.outcome.map(|it| it.at));
            }
        }
        self.incidents.push(incident);
    }
}

impl Incident {
    pub(crate) fn new(node: &str, failed_at: Timestamp, requested_at: Timestamp, by: &str) -> Self {
        Self {
            node: node.into(),
            failed_at: whole_seconds(failed_at),
            requested_at: whole_seconds(requested_at),
            requested_by: truncate(by, MAX_MESSAGE).into(),
            fences_until: whole_seconds(failed_at),
            ..Self::default()
        }
    }

    pub fn is_open(&self) -> bool {
        self.outcome.is_none()
    }

    /// Whether it is a failure of the last week. Three of those show a host that needs a technician.
    pub fn is_recent_failure(&self, now: Timestamp) -> bool {
        !self.drill && now < after(self.failed_at, GoDuration::minutes(7 * 24 * 60))
    }

    pub(crate) fn is_of(&self, uid: &str) -> bool {
        self.remediation.as_ref().is_some_and(|it| it.uid == uid)
    }

    /// Adds an entry, and ends no wait.
    pub(crate) fn add(&mut self, at: Timestamp, reason: &str, message: &str) {
        while self.entries.len() >= MAX_ENTRIES {
            self.entries.remove(FIRST_ENTRIES);
            self.omitted = Some(self.omitted.unwrap_or(0).saturating_add(1));
        }
        self.entries.push(IncidentEntry {
            at: whole_seconds(at),
            reason: reason.into(),
            message: truncate(message, MAX_MESSAGE).into(),
            ..IncidentEntry::default()
        });
    }

    /// Adds a wait that was over before anybody could enter it.
    pub(crate) fn add_past_wait(
        &mut self,
        at: Timestamp,
        end: Timestamp,
        reason: &str,
        message: &str,
    ) {
        self.add(at, reason, message);
        if let Some(added) = self.entries.last_mut() {
            added.wait = true;
            added.ended_at = Some(whole_seconds(end));
        }
    }

    pub(crate) fn add_fence(&mut self, fence: &Fence) {
        if whole_seconds(fence.at) <= self.fences_until {
            return;
        }
        self.fences_until = whole_seconds(fence.at);
        let (reason, message) = if fence.succeeded {
            ("Fenced", "Pacemaker fenced the node.")
        } else {
            ("FenceFailed", "Pacemaker failed to fence the node.")
        };
        self.add(fence.at, reason, message);
    }

    fn current_wait(&mut self) -> Option<&mut IncidentEntry> {
        let mut entries = self.entries.iter_mut();
        entries.rfind(|it| it.is_current_wait())
    }

    /// Begins a wait, unless one for this reason is under way. The hardware log is to be read from `read_at`,
    /// if there is a BMC to read it from.
    pub(crate) fn wait(
        &mut self,
        now: Timestamp,
        reason: &str,
        message: &str,
        read_at: Option<Timestamp>,
    ) {
        if self.current_wait().is_some_and(|it| it.reason == reason) {
            return;
        }
        self.end_wait(now);
        self.add(now, reason, message);
        if let Some(added) = self.entries.last_mut() {
            added.wait = true;
        }
        if let Some(read_at) = read_at
            && self.inquiry.as_ref().is_none_or(|it| it.tries == 0)
        {
            self.ask_for_cause(read_at);
        }
    }

    /// Asks for a reading of the hardware log. A drill has no cause.
    pub(super) fn ask_for_cause(&mut self, due_at: Timestamp) {
        self.inquiry = (!self.drill).then(|| Inquiry {
            due_at: whole_seconds(due_at),
            ..Inquiry::default()
        });
    }

    pub(crate) fn end_inquiry(&mut self) {
        self.inquiry = None;
        if !self.is_open() {
            self.baseline = None;
        }
    }

    pub(crate) fn end_wait(&mut self, at: Timestamp) {
        if let Some(wait) = self.current_wait() {
            wait.ended_at = Some(whole_seconds(at).max(wait.at));
        }
    }

    pub(crate) fn close(&mut self, at: Timestamp, reason: &str, message: &str) {
        self.end_wait(at);
        self.ask_for_cause(at);
        self.outcome = Some(Outcome {
            at: whole_seconds(at),
            reason: reason.into(),
            message: truncate(message, MAX_MESSAGE).into(),
            unknown: UnknownFields::new(),
        });
    }

    /// Ends it because its remediation is going or gone. `healthy` is the Node, unless it is known
    /// to have failed still.
    pub(crate) fn close_unattended(
        &mut self,
        healthy: Option<&NodeFacts>,
        is_gone: bool,
        now: Timestamp,
    ) {
        if is_gone {
            self.close(now, "NodeDeleted", "The Node or its Machine was deleted.");
        } else if healthy.is_some_and(NodeFacts::is_ready) {
            let message = "The Node is Ready, and the remediation was deleted.";
            self.close(now, RECOVERED, message);
        } else {
            let message = "The remediation was deleted before the node recovered.";
            self.close(now, "Withdrawn", message);
        }
    }
}

impl IncidentEntry {
    pub fn is_current_wait(&self) -> bool {
        self.wait && self.ended_at.is_none()
    }
}

/// The Events for the Nodes whose incidents a write starts or ends, or finds the cause of.
pub fn events(before: &[Incident], after: &Ledger) -> Vec<(String, EventNote)> {
    let mut events = Vec::new();
    for incident in &after.incidents {
        let is_same =
            |it: &&Incident| it.node == incident.node && it.failed_at == incident.failed_at;
        let earlier = before.iter().filter(is_same);
        let was_open = earlier.clone().any(Incident::is_open);
        let was_known = earlier.clone().any(|it| it.outcome == incident.outcome);
        if !was_known && !was_open {
            events.push((incident.node.clone(), incident.start_note()));
        }
        if let (Some(outcome), false) = (&incident.outcome, was_known) {
            events.push((incident.node.clone(), incident.end_note(outcome)));
        } else if let Some(note) = incident.cause_note()
            && earlier
                .clone()
                .all(|it| it.cause_note().as_ref() != Some(&note))
        {
            events.push((incident.node.clone(), note));
        }
    }
    events
}

impl Incident {
    fn start_note(&self) -> EventNote {
        let by = &self.requested_by;
        let message = if self.drill {
            format!("A drill was requested by {by}.")
        } else if self.recovered_by_itself {
            format!(
                "Pacemaker fenced the node at {}.",
                format_time(self.failed_at)
            )
        } else {
            let failed_at = format_time(self.failed_at);
            match self.remediation {
                Some(_) => {
                    format!("The Node failed at {failed_at}. Remediation was requested by {by}.")
                }
                None => format!(
                    "The site stopped answering at {failed_at}. The Node was helped by {by}."
                ),
            }
        };
        EventNote {
            is_warning: !self.drill,
            reason: "IncidentStarted".into(),
            message,
        }
    }

    /// The cause and the host in a sentence or two, each after a space. Empty until the BMC was asked.
    pub(crate) fn cause_in_words(&self) -> String {
        let host = self.host.as_ref().and_then(|it| it.describe());
        let host = host.filter(|_| self.cause.is_some());
        let parts = [
            self.cause.as_ref().map(|it| it.to_string()),
            host.map(|it| format!("Host: {it}")),
        ];
        let sentences = parts
            .iter()
            .flatten()
            .map(|it| format!(" {}", sentence(it)));
        sentences.collect()
    }

    /// That the cause is unknown is worth an Event only after the last reading.
    fn cause_note(&self) -> Option<EventNote> {
        let is_unknown = self.cause.as_ref()?.kind == CauseKind::Unknown;
        let has_last_word = !self.is_open() && self.inquiry.is_none();
        (!is_unknown || has_last_word).then(|| EventNote {
            is_warning: !is_unknown,
            reason: "IncidentCause".into(),
            message: self.cause_in_words().trim_start().into(),
        })
    }

    fn end_note(&self, outcome: &Outcome) -> EventNote {
        EventNote {
            is_warning: outcome.reason != RECOVERED,
            reason: "IncidentEnded".into(),
            message: format!(
                "{} after {}. {}{} The timeline: tnr history {}",
                outcome.reason,
                format_duration(self.failed_at, outcome.at),
                outcome.message,
                self.cause_in_words(),
                self.node
            ),
        }
    }
}
