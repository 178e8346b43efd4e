//! Recognises the schema's words, however a BMC spells them.

/// Whether `text` is the schema's `word`, apart from letter case and separators.
pub(super) fn spells(text: &str, word: &str) -> bool {
    letters(text).eq(letters(word))
}

pub(super) fn spells_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| spells(text, word))
}

/// The word in `known` that `text` spells. Anything else is not quoted.
pub(super) fn known_word(known: &[&'static str], text: &str) -> &'static str {
    let word = known.iter().find(|word| spells(text, word));
    word.unwrap_or(&"unrecognised")
}

fn letters(text: &str) -> impl Iterator<Item = u8> {
    let is_separator = |c: char| c.is_whitespace() || matches!(c, '_' | '-' | '\0');
    let bytes = text.split(is_separator).flat_map(str::bytes);
    bytes.map(|byte| byte.to_ascii_lowercase())
}
