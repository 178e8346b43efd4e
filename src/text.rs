//! Text that comes from outside `tnr`: from a BMC, Pacemaker, an annotation or a kubelet.
//!
//! It is cleaned and bounded once, by the code that first reads it. From there on it can be stored,
//! logged, printed and used as a metric's label with no further care.

use derive_more::{Deref, Display, Into};
use serde::{Deserialize, Serialize};

/// A name or an identifier. No name in Kubernetes is longer.
pub type Name = OutsideText<253>;
/// A sentence or two of explanation.
pub type Message = OutsideText<400>;

const ELLIPSIS: char = '…';

/// One line of at most `MAX_BYTES` bytes, with nothing in it that a terminal would act on or that a
/// reader could not see. Each run of such characters and of white space becomes one space, and text
/// that was too long ends in an ellipsis.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
// It reads and prints like a `str`.
#[derive(Deref, Display, Into)]
#[deref(forward)]
#[serde(from = "String")]
pub struct OutsideText<const MAX_BYTES: usize>(String);

impl<const MAX_BYTES: usize> OutsideText<MAX_BYTES> {
    pub fn new(text: impl AsRef<str>) -> Self {
        let words = text.as_ref().split(is_separator);
        let words = words.filter(|word| !word.is_empty());
        let characters = words.flat_map(|word| " ".chars().chain(word.chars()));
        let mut line = String::new();
        for character in characters.skip(1) {
            line.push(character);
            if line.len() > MAX_BYTES {
                let room = MAX_BYTES.saturating_sub(ELLIPSIS.len_utf8());
                line.truncate(line.floor_char_boundary(room));
                line.push(ELLIPSIS);
                break;
            }
        }
        Self(line)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// White space, control characters, and Unicode's characters that are invisible or that change the
/// direction of the text around them.
fn is_separator(character: char) -> bool {
    let is_invisible = matches!(
        character,
        '\u{ad}'
            | '\u{61c}'
            | '\u{180e}'
            | '\u{200b}'..='\u{200f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}'
            | '\u{feff}'
            | '\u{fff9}'..='\u{fffb}'
            | '\u{e0000}'..='\u{e007f}'
    );
    character.is_whitespace() || character.is_control() || is_invisible
}

impl<T: AsRef<str>, const MAX_BYTES: usize> From<T> for OutsideText<MAX_BYTES> {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_line_breaks_and_changes_of_direction_become_one_space() {
        let text = Message::new("\u{feff} node\u{1b}[2J\r\n\u{202e}b\u{200b} ");
        assert_eq!(text.as_str(), "node [2J b");
    }

    #[test]
    fn long_text_is_cut_between_characters_and_says_so() {
        assert_eq!(OutsideText::<8>::new("12345678").as_str(), "12345678");
        assert_eq!(OutsideText::<8>::new("123456789").as_str(), "12345…");
        assert_eq!(OutsideText::<8>::new("ééééé").as_str(), "éé…");
        assert_eq!(Name::new("x".repeat(700_000)).len(), 253);
    }

    #[test]
    fn text_that_was_cleaned_stays_the_same() {
        for text in ["a  b\tc", &"é ".repeat(300), &"word ".repeat(300)] {
            let once = Name::new(text);
            assert_eq!(Name::new(once.as_str()), once);
        }
    }

    #[test]
    fn deserializing_cleans_too() {
        let name: Name = serde_json::from_str(r#""node-b\n""#).unwrap();
        assert_eq!(name.as_str(), "node-b");
    }
}
