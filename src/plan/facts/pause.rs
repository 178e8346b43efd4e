//! Pauses: what one says, where it is set, and whether it still holds.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use super::{after, format_time, whole_seconds};
use crate::api::names::{PAUSED, PAUSED_UNTIL, POWER_RECORD};
use crate::api::{GoDuration, NamespacedName, PauseReason, PausedLedger};
use crate::text::OutsideText;

/// The values with which people try to switch a flag off.
const NEGATIONS: [&str; 4] = ["false", "no", "off", "0"];
/// Stands between the reasons of a pause that several people have asked for.
const REASON_SEPARATOR: &str = "; ";

/// A request to leave a node or a site alone. It may have ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pause {
    pub reason: PauseReason,
    /// `None` if it lasts until somebody removes it.
    pub until: Option<Timestamp>,
    /// The value that was given as its end, if that is no time.
    pub unreadable_end: Option<OutsideText<64>>,
}

impl Pause {
    /// A pause without an end.
    pub fn because(reason: impl AsRef<str>) -> Self {
        Self {
            reason: PauseReason::new(reason),
            ..Self::default()
        }
    }

    /// A pause that begins now. Its end is in whole seconds, as the annotation has it.
    pub fn lasting(reason: String, length: Option<Duration>, now: Timestamp) -> Self {
        Self {
            until: length.map(|it| whole_seconds(after(now, GoDuration(it)))),
            ..Self::because(reason)
        }
    }

    /// Reads the values of the annotations `paused`, `paused-until` and `paused-as`. Either of the first
    /// two pauses, so that no mistake leaves a host unprotected.
    pub fn read(reason: Option<&str>, end: Option<&str>, written_as: Option<&str>) -> Option<Self> {
        reason.or(end)?;
        // A script that sets only `paused` must not inherit the end of the pause that it overwrites.
        let is_of_another_pause = |end: &&str| {
            let written = written_as.and_then(|it| it.split_once(' '));
            let both = written.zip(reason);
            both.is_some_and(|((its_end, its_reason), reason)| {
                its_end == *end && its_reason != reason
            })
        };
        let end = end.filter(|it| !is_of_another_pause(it));
        let end = end.map(OutsideText::<64>::new).filter(|it| !it.is_empty());
        let until = end.as_ref().and_then(|it| it.parse().ok());
        Some(Self {
            until,
            unreadable_end: end.filter(|_| until.is_none()),
            ..Self::because(reason.unwrap_or_default())
        })
    }

    /// The value of the annotation `paused-as`, which says what reason an end belongs to.
    pub fn written_as(&self) -> Option<String> {
        Some(format!("{} {}", format_time(self.until?), self.reason))
    }

    /// This pause, set where another may hold already. An object has room for only one, so that gets the
    /// reasons of both and the later end.
    pub fn added_to(&self, present: Option<&Self>, now: Timestamp) -> Self {
        let Some(present) = present.filter(|it| it.holds_at(now)) else {
            return self.clone();
        };
        let mut reasons = present.reasons();
        reasons.extend(
            self.reasons()
                .iter()
                .filter(|it| !present.reasons().contains(it)),
        );
        Self {
            until: self
                .until
                .zip(present.until)
                .map(|(one, other)| one.max(other)),
            ..Self::because(reasons.join(REASON_SEPARATOR))
        }
    }

    /// What is left when the person who gave this reason has finished. `None` if nobody else needs it.
    pub fn without(&self, reason: &str) -> Option<Self> {
        let (mut left, ended) = (self.reasons(), Self::because(reason));
        left.retain(|it| !ended.reasons().contains(it));
        if left == self.reasons() {
            return Some(self.clone());
        }
        (!left.is_empty()).then(|| Self {
            until: self.until,
            ..Self::because(left.join(REASON_SEPARATOR))
        })
    }

    fn reasons(&self) -> Vec<&str> {
        match self.reason.as_str() {
            "" => vec!["no reason given"],
            reason => reason.split(REASON_SEPARATOR).collect(),
        }
    }

    /// When it ends. For one that has no end, that is the last time there is.
    pub fn end(&self) -> Timestamp {
        self.until.unwrap_or(Timestamp::MAX)
    }

    pub fn holds_at(&self, now: Timestamp) -> bool {
        now < self.end()
    }

    /// Whether its annotations may be removed. Pacemaker's clock must agree, or a replica whose clock is
    /// ahead would end the pause early for everybody.
    pub fn may_be_removed(&self, now: Timestamp, sampled_at: Option<Timestamp>) -> bool {
        !self.holds_at(sampled_at.map_or(now, |at| at.min(now)))
    }

    /// What its author has probably got wrong, as a sentence.
    pub fn mistake(&self) -> Option<String> {
        if let Some(end) = &self.unreadable_end {
            return Some(format!(
                "Its annotation {PAUSED_UNTIL} is \"{end}\", which is not a time such as 2027-01-15T06:00:00Z, so the pause has no end."
            ));
        }
        let reason = &self.reason;
        let is_negation = NEGATIONS.iter().any(|it| reason.eq_ignore_ascii_case(it));
        is_negation.then(|| format!("The value \"{reason}\" pauses like any other."))
    }
}

impl From<&PausedLedger> for Pause {
    fn from(recorded: &PausedLedger) -> Self {
        Self {
            until: recorded.until,
            ..Self::because(recorded.reason.as_str())
        }
    }
}

/// Where a pause is set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PausePlace {
    /// The controller's `--paused`.
    Flag,
    Remediation(NamespacedName),
    Ledger(NamespacedName),
    Node(String),
    /// The ledger of another installation, by its namespace and name.
    OtherLedger(String),
    /// Our own ledger, as it was before it was deleted.
    DeletedLedger(String),
}

/// A pause that holds, with its place. It is displayed as the message of the hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ActivePause {
    pub place: PausePlace,
    pub pause: Pause,
}

impl ActivePause {
    /// `None` unless there is a pause and it still holds.
    pub fn at(place: PausePlace, pause: Option<&Pause>, now: Timestamp) -> Option<Self> {
        let pause = pause.filter(|it| it.holds_at(now))?.clone();
        Some(Self { place, pause })
    }

    /// The one that ends last, or the first of those.
    pub fn longest(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        all.into_iter()
            .min_by_key(|it| std::cmp::Reverse(it.pause.end()))
    }
}

impl fmt::Display for ActivePause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on = |object: String| format!("annotation {PAUSED} on {object}");
        let (place, cure) = match &self.place {
            PausePlace::Flag => (
                "the controller's flag --paused".into(),
                "To go on, set the chart's paused=false.".into(),
            ),
            PausePlace::Remediation(name) => (
                on(format!("remediation {name}")),
                "Remove it to go on.".into(),
            ),
            PausePlace::Ledger(name) => (
                on(format!("PowerLedger {name}")),
                "To go on: tnr resume".into(),
            ),
            PausePlace::Node(name) => (
                on(format!("Node {name}")),
                format!("To go on: tnr resume {name}"),
            ),
            PausePlace::OtherLedger(name) => (
                format!("PowerLedger {name} of another installation"),
                format!(
                    "Resume there to go on. If that installation is gone, remove annotation {POWER_RECORD} from the Nodes."
                ),
            ),
            PausePlace::DeletedLedger(name) => (
                format!("PowerLedger {name}, which was deleted"),
                "The new ledger gets that pause too. To go on: tnr resume".into(),
            ),
        };
        write!(f, "Paused by {place}")?;
        if let Some(until) = self.pause.until {
            write!(f, " until {}", format_time(until))?;
        }
        match self.pause.mistake() {
            Some(mistake) => write!(f, ". {mistake} {cure}"),
            None if self.pause.reason.is_empty() => write!(f, ". {cure}"),
            None => write!(f, ": {}. {cure}", self.pause.reason.trim_end_matches('.')),
        }
    }
}
