//! Parts of messages.

use jiff::Timestamp;

use crate::api::HistoryEntry;

/// A time in whole seconds. Messages give times and never ages, so that they stay the same while
/// the verdict does.
pub fn format_time(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Makes a sentence of an error's text: a capital first letter and one full stop.
pub fn sentence(text: &str) -> String {
    let mut chars = text.trim_end_matches('.').chars();
    let first = chars.next().into_iter().flat_map(char::to_uppercase);
    first.chain(chars).chain(['.']).collect()
}

/// The time between two moments, in its two largest units: `45s`, `20m5s` or `3h12m`.
pub fn format_duration(from: Timestamp, to: Timestamp) -> String {
    match to.as_second().saturating_sub(from.as_second()).max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// The start of a text, up to so many bytes.
pub fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// What an Event says.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct EventNote {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl From<HistoryEntry> for EventNote {
    fn from(entry: HistoryEntry) -> Self {
        Self {
            is_warning: entry.reason.ends_with("Failed") || entry.reason.ends_with("Failing"),
            reason: entry.reason,
            message: entry.message,
        }
    }
}
