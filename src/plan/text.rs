//! Parts of messages.

use jiff::Timestamp;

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
