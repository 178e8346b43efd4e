//! Works out the likely cause of an incident from what has changed since the node was healthy: the new
//! entries of the hardware log, or else the parts whose health is worse. Most logs are full of old
//! critical entries, and many healthy hosts read `Warning`, so what has not changed is never blamed.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::kinds::{kind_of_part, meaning};
use crate::api::{
    Cause, CauseKind, FailingPart, GoDuration, Health, Incident, LogEntry, UnknownFields,
};
use crate::plan::facts::log::is_plausible;
use crate::plan::facts::{Findings, Hardware, LogProblem, after, before, format_time};
use crate::text::Message;

const MAX_ENTRIES: usize = 4;
/// Where no probe has seen the log's end, entries count from this long before the failure was noticed.
const LEAD_TIME: GoDuration = GoDuration::minutes(5);
const CLOCK_SLACK: GoDuration = GoDuration::seconds(60);

impl Incident {
    /// Enters what the system's own document says.
    pub(crate) fn note_hardware(&mut self, hardware: &Hardware) {
        if hardware.nameplate.describe().is_some() {
            self.host = Some(Box::new(hardware.nameplate.clone()));
        }
        let is_unknown = |it: &Cause| it.kind == CauseKind::Unknown;
        if !self.drill
            && self.cause.as_deref().is_none_or(is_unknown)
            && let Some(cause) = self.cause_in_health(hardware, &[])
        {
            self.offer(cause);
        }
    }

    /// Enters what an inquiry has read. `was_cut` says that `tnr` has told the host to go off, which some
    /// BMCs log as a press of the power button.
    pub(crate) fn note_findings(
        &mut self,
        hardware: &Hardware,
        findings: &Findings,
        was_cut: bool,
        now: Timestamp,
    ) {
        self.note_hardware(hardware);
        let (mut entries, nothing_found) = self.new_entries(findings, now);
        let is_ours = |it: &LogEntry| meaning(it).is_some_and(|it| it.kind == CauseKind::Button);
        entries.retain(|it| !(was_cut && is_ours(it)));
        let earlier = self.cause.iter().flat_map(|it| &it.entries);
        let in_log = cause_in_entries(earlier.chain(entries));
        let in_health = self.cause_in_health(hardware, &findings.parts);

        let doubtful = self.part_of_unknown_age(hardware, &findings.parts);
        let doubtful = doubtful.map(|it| format!(" {} It may have been so before.", report(it)));
        self.note_unknown(&(nothing_found + &doubtful.unwrap_or_default()));
        for cause in in_health.into_iter().chain(in_log) {
            self.offer(cause);
        }
    }

    /// Says why the cause is unknown, unless it is known.
    pub(crate) fn note_unknown(&mut self, why: &str) {
        self.offer(cause(CauseKind::Unknown, why));
    }

    /// Takes a cause unless the one that it has says more. A part may read OK again after a power cycle,
    /// and a log may be cleared.
    fn offer(&mut self, cause: Cause) {
        let rank = |it: &Cause| {
            let is_known = it.kind != CauseKind::Unknown;
            (it.kind < CauseKind::Other, is_known, !it.entries.is_empty())
        };
        if self.cause.as_deref().map(rank) <= Some(rank(&cause)) {
            self.cause = Some(Box::new(cause));
        }
    }

    /// The entries since the node was last healthy, and what to say if none of them explains a failure.
    fn new_entries<'a>(
        &self,
        findings: &'a Findings,
        now: Timestamp,
    ) -> (Vec<&'a LogEntry>, String) {
        let log = match &findings.log {
            Ok(log) => log,
            Err(LogProblem::Lasting(why) | LogProblem::Passing(why)) => {
                return (Vec::new(), why.clone());
            }
        };
        let end = self.baseline.as_ref().and_then(|it| it.log.as_ref());
        let (entries, since) = match (end, findings.clock.filter(is_plausible)) {
            (Some(end), _) => (end.entries_since(log), "the node was last healthy".into()),
            (None, Some(bmc_clock)) => {
                let since = before(self.failed_at, LEAD_TIME);
                let age = now.duration_since(since).try_into().unwrap_or_default();
                let recently = before(bmc_clock, GoDuration(age))..after(bmc_clock, CLOCK_SLACK);
                let is_recent = |it: &&LogEntry| it.date().is_some_and(|it| recently.contains(&it));
                (log.iter().filter(is_recent).collect(), format_time(since))
            }
            (None, None) => {
                let why = "No probe read the hardware log while the node was healthy, and the BMC's clock is not set, so new entries cannot be told from old ones.";
                return (Vec::new(), why.into());
            }
        };
        let nothing_found = match entries.len() {
            0 => format!("The hardware log has nothing new since {since}."),
            _ => format!("The hardware log has nothing new since {since} that names a fault."),
        };
        (entries, nothing_found)
    }

    /// `single_parts` come from other documents than the system's, which probes do not read. Such a part
    /// is new only if the system's own document shows the change too.
    fn cause_in_health(&self, hardware: &Hardware, single_parts: &[FailingPart]) -> Option<Cause> {
        let baseline = self.baseline.as_ref()?;
        let is_worse = |part: &&FailingPart| {
            let mut earlier = baseline.failing_parts.iter();
            !earlier.any(|it| it.name == part.name && it.health >= part.health)
        };
        let groups = Vec::from_iter(hardware.failing_parts.iter().filter(is_worse));
        let change = baseline.health.zip(hardware.health);
        let decline = change.filter(|(earlier, now)| now > earlier);
        let is_new = |part: &&FailingPart| {
            let kind = kind_of_part(&part.name);
            groups.iter().any(|it| kind_of_part(&it.name) == kind)
                || decline.is_some_and(|(earlier, _)| part.health > earlier)
        };
        let parts = single_parts.iter().filter(is_new);
        let worst = parts.chain(groups.iter().copied()).min_by_key(|it| {
            let kind = kind_of_part(&it.name);
            (kind == CauseKind::Other, Reverse(it.health), kind)
        });
        match (worst, decline) {
            (Some(part), _) => Some(cause(kind_of_part(&part.name), &report(part))),
            (None, Some((earlier, now))) => {
                let message = format!("The system's health has gone from {earlier} to {now}.");
                Some(cause(CauseKind::Other, &message))
            }
            (None, None) => None,
        }
    }

    /// A failing part that is not known to have failed while the node was healthy, nor since.
    fn part_of_unknown_age<'a>(
        &self,
        hardware: &'a Hardware,
        single_parts: &'a [FailingPart],
    ) -> Option<&'a FailingPart> {
        match &self.baseline {
            Some(baseline) if baseline.health > Some(Health::Ok) => None,
            Some(_) => single_parts.first(),
            None => single_parts.first().or(hardware.failing_parts.first()),
        }
    }
}

/// Of entries that weigh the same and are of one kind, the first is the cause.
fn cause_in_entries<'a>(entries: impl Iterator<Item = &'a LogEntry>) -> Option<Cause> {
    let mut telling = Vec::from_iter(entries.filter_map(|it| Some((meaning(it)?, it))));
    telling.sort_by_key(|(meaning, _)| (Reverse(meaning.weight), meaning.kind));
    let mut entries = Vec::<LogEntry>::new();
    for (_, entry) in &telling {
        if entries.len() < MAX_ENTRIES && entries.iter().all(|it| it.message != entry.message) {
            entries.push((*entry).clone());
        }
    }
    let (meaning, entry) = telling.first()?;
    Some(Cause {
        entries,
        ..cause(meaning.kind, &entry.message)
    })
}

fn report(part: &FailingPart) -> String {
    format!("The BMC reports {}: {}.", part.health, part.name)
}

fn cause(kind: CauseKind, message: &str) -> Cause {
    Cause {
        kind,
        message: Message::new(message).into(),
        entries: Vec::new(),
        unknown: UnknownFields::new(),
    }
}
