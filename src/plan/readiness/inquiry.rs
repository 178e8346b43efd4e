//! When the hardware log is read for an incident, and what becomes of the result.
//!
//! An incident asks for a reading whenever it begins to wait, and when it ends. Some faults are logged only
//! by the next boot, so the last reading may find what the first did not. A reading is made apart from
//! the remediation, and only while no power request is near.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::{
    BmcAccess, CauseKind, GoDuration, Incident, IncidentEntry, Inquiry, Ledger, LogEnd, RECOVERED,
};
use crate::plan::facts::{Findings, LogProblem, SystemReading, after, doubled};
use crate::plan::guards::Reason;
use crate::plan::ledger::hardware::MAX_RECORDS;

/// How long a reading may take. The claim on it lasts a minute longer.
pub const TIME_TO_READ: Duration = Duration::from_mins(3);
const CLAIM: GoDuration = GoDuration::minutes(4);
const MAX_TRIES: u32 = 4;
const FIRST_RETRY: Duration = Duration::from_secs(15);
/// These waits usually end in a power request within a minute or two.
const SHORT_WAITS: [Reason; 3] = [
    Reason::PacemakerStale,
    Reason::PacemakerFencing,
    Reason::LiveMember,
];
const LONGEST_SHORT_WAIT: GoDuration = GoDuration::minutes(5);
/// How long after the end of an incident its log is still read. Later it has entries from a healthy node.
const AFTER_RECOVERY: GoDuration = GoDuration::minutes(15);
const AFTER_ANOTHER_END: GoDuration = GoDuration::minutes(60);

/// A reading that this replica has claimed.
#[derive(Clone, Debug)]
pub struct Claim {
    node: String,
    requested_at: Timestamp,
    inquiry: Inquiry,
    pub access: BmcAccess,
    /// Where the log ended while the node was healthy.
    pub log_end: Option<LogEnd>,
}

/// The nodes that have a reading due.
pub fn due(ledger: &Ledger, now: Timestamp) -> impl Iterator<Item = &str> {
    let incidents = ledger.incidents.iter().filter(move |it| is_due(it, now));
    let nodes = incidents.map(|it| it.node.as_str());
    nodes.filter(move |node| !is_power_request_near(ledger, node, now))
}

fn is_due(incident: &Incident, now: Timestamp) -> bool {
    // A time that is further ahead than any claim comes from a wrong clock.
    let waits_for = |it: &Inquiry| now < it.due_at && it.due_at <= after(after(now, CLAIM), CLAIM);
    incident.inquiry.as_ref().is_some_and(|it| !waits_for(it))
}

fn is_power_request_near(ledger: &Ledger, node: &str, now: Timestamp) -> bool {
    let is_calm = |wait: &IncidentEntry| {
        let is_short = (wait.reason.parse()).is_ok_and(|it| SHORT_WAITS.contains(&it));
        wait.is_current_wait() && (!is_short || now >= after(wait.at, LONGEST_SHORT_WAIT))
    };
    let mut remediated = (ledger.incidents.iter())
        .filter(|it| it.node == node && it.is_open() && it.remediation.is_some());
    ledger.nodes.get(node).is_some_and(|it| it.owed.is_some())
        || remediated.any(|it| !it.entries.iter().any(is_calm))
}

/// Claims the reading that is due for this node. One that cannot be made is ended instead.
pub fn claim(ledger: &mut Ledger, node: &str, now: Timestamp) -> Option<Claim> {
    due(ledger, now).find(|it| *it == node)?;
    let incidents = &ledger.incidents;
    let place = (incidents.iter()).position(|it| it.node == node && is_due(it, now))?;
    let access = way_to_read(ledger, place, now);
    let incident = &mut ledger.incidents[place];
    let access = match access {
        Ok(access) => access,
        Err(why) => {
            if incident.cause.is_none() {
                incident.note_unknown(&why);
            }
            incident.end_inquiry();
            return None;
        }
    };
    let inquiry = incident.inquiry.as_mut()?;
    inquiry.due_at = after(now, CLAIM);
    inquiry.tries = inquiry.tries.saturating_add(1);
    Some(Claim {
        node: node.into(),
        requested_at: incident.requested_at,
        inquiry: inquiry.clone(),
        access,
        log_end: incident.baseline.as_ref().and_then(|it| it.log.clone()),
    })
}

/// How to reach the BMC for the incident at this place in the list, or why its log is not read.
fn way_to_read(ledger: &Ledger, place: usize, now: Timestamp) -> Result<BmcAccess, String> {
    let incident = &ledger.incidents[place];
    let is_late = incident.outcome.as_ref().is_some_and(|end| {
        let is_recovery = end.reason == RECOVERED;
        now > after(
            end.at,
            if is_recovery {
                AFTER_RECOVERY
            } else {
                AFTER_ANOTHER_END
            },
        )
    });
    let mut later = ledger.incidents.iter().skip(place + 1);
    if is_late || later.any(|it| it.node == incident.node) {
        return Err(
            "The hardware log was not read in time to tell this failure's entries from later ones."
                .into(),
        );
    }
    let record = ledger.nodes.get(&incident.node);
    if let Some(refusal) = record.and_then(|it| it.login.as_ref()?.refusal.as_ref()) {
        return Err(refusal.clone());
    }
    let records = ledger.nodes.values().filter(|it| it.hardware.is_some());
    match record.and_then(|it| it.hardware.as_ref()) {
        Some(hardware) => Ok(hardware.access.clone()),
        None if records.count() >= MAX_RECORDS => Err(format!(
            "The ledger has room for the hardware of only {MAX_RECORDS} nodes."
        )),
        None => Err("The host's BMC has not been read. `tnr check` says why.".into()),
    }
}

/// Enters what a claimed reading has found, or why the BMC was not read.
pub fn record(
    ledger: &mut Ledger,
    claim: &Claim,
    result: Result<(&SystemReading, &Findings), &str>,
    now: Timestamp,
) {
    let node = &claim.node;
    let latest_cut = (ledger.nodes.get(node)).and_then(|it| it.cuts.last().copied());
    let mut of_node = ledger.incidents.iter_mut().filter(|it| it.node == *node);
    let latest = of_node.next_back();
    let Some(incident) = latest.filter(|it| it.requested_at == claim.requested_at) else {
        return;
    };
    let may_pass = match result {
        Ok((system, findings)) => {
            let was_cut = latest_cut >= Some(incident.failed_at);
            incident.note_findings(&system.hardware, findings, was_cut, now);
            matches!(findings.log, Err(LogProblem::Passing(_)))
        }
        Err(why) => {
            incident.note_unknown(why);
            true
        }
    };
    // The end of the incident may have asked for another reading meanwhile.
    let Some(inquiry) = incident.inquiry.as_mut().filter(|it| **it == claim.inquiry) else {
        return;
    };
    if may_pass && inquiry.tries < MAX_TRIES {
        let delay = doubled(FIRST_RETRY, inquiry.tries - 1, CLAIM.0);
        inquiry.due_at = after(now, GoDuration(delay));
        return;
    }
    incident.end_inquiry();

    // What has been read for this incident must not be blamed for the next.
    let has_recovered = (incident.outcome.as_ref()).is_some_and(|it| it.reason == RECOVERED);
    if let (Ok((system, findings)), true) = (result, has_recovered) {
        let log_end = findings.log.as_ref().ok().map(|log| {
            let recent_page = findings
                .links
                .log
                .iter()
                .find_map(|it| it.recent_page.clone());
            LogEnd::of(log, recent_page)
        });
        ledger.record_baseline(node, system, log_end, now);
    }
}

/// The causes of the incidents whose last reading a write ends. Each incident is among these once.
pub fn concluded(before: &[Incident], after: &Ledger) -> Vec<CauseKind> {
    let was_wanted = |incident: &Incident| {
        let is_same = |it: &Incident| it.node == incident.node && it.outcome == incident.outcome;
        before.iter().any(|it| is_same(it) && it.inquiry.is_some())
    };
    let ended = (after.incidents.iter()).filter(|it| !it.is_open() && it.inquiry.is_none());
    let causes = ended.filter(|it| was_wanted(it)).flat_map(|it| &it.cause);
    causes.map(|it| it.kind).collect()
}
