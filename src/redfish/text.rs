//! Reads the text of a BMC's answer, which may be in any encoding and spelling.

/// Reads bytes as UTF-8, with `?` for what is in another encoding. The usual replacement character
/// could triple the size.
pub(super) fn decode(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        if !chunk.invalid().is_empty() {
            text.push('?');
        }
    }
    text
}

/// Whether `text` is the schema's `name`, but for letter case, separators and a `#`.
pub(super) fn spells(text: &str, name: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        let counts = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-' | '#' | '\0');
        text.chars().filter(counts).map(|c| c.to_ascii_lowercase())
    }
    letters(text).eq(letters(name))
}
