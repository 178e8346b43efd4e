//! The Events that tell a Node's readers of an incident's start and end.

use super::RECOVERED;
use crate::api::incident::{Incident, Outcome};
use crate::api::ledger::Ledger;
use crate::plan::facts::{EventNote, format_duration, format_time};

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

impl Incident {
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
