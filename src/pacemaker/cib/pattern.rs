//! Matches the POSIX extended regular expressions of `target-pattern` and `rsc-pattern`.

use regex_automata::nfa::thompson::{self, pikevm::PikeVM};
use regex_automata::util::syntax;

const MAX_COMPILED_BYTES: usize = 64 << 10;

/// Whether `pattern` matches anywhere in `text`. `None` if it is invalid, in which case Pacemaker
/// ignores the element that has it.
pub(super) fn matches(pattern: &str, text: &str) -> Option<bool> {
    let config = thompson::Config::new().nfa_size_limit(Some(MAX_COMPILED_BYTES));
    let regex = PikeVM::builder()
        .syntax(syntax::Config::new().unicode(false).utf8(false))
        .thompson(config.utf8(false))
        .build(&translate(pattern)?)
        .ok()?;
    Some(regex.is_match(&mut regex.create_cache(), text))
}

/// Rewrites what the C library and Rust read differently. In C, `\d` is the letter d, a
/// backslash in brackets is a backslash, and `(?i)` is an error.
fn translate(pattern: &str) -> Option<String> {
    let mut translated = String::new();
    let mut characters = pattern.chars().peekable();
    // Where the members of the open bracket expression start.
    let mut bracket = None;
    while let Some(character) = characters.next() {
        match (character, bracket) {
            ('\\', None) => {
                let escaped = characters.next()?;
                if !escaped.is_alphabetic() || "bBsSwW".contains(escaped) {
                    translated.push('\\');
                }
                translated.push(escaped);
            }
            ('(', None) if characters.peek() == Some(&'?') => return None,
            ('[', None) => {
                translated.push('[');
                translated.extend(characters.next_if_eq(&'^'));
                bracket = Some(translated.len());
            }
            ('[', Some(_)) if characters.peek() == Some(&':') => {
                translated.push('[');
                translated.extend(characters.by_ref().take_while(|it| *it != ']'));
                translated.push(']');
            }
            (']', Some(start)) if translated.len() > start => {
                translated.push(']');
                bracket = None;
            }
            ('\\' | '[' | ']' | '&' | '~', Some(_)) => translated.extend(['\\', character]),
            _ => translated.push(character),
        }
    }
    Some(translated)
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_mean_what_they_mean_to_the_c_library() {
        for (pattern, expected) in [
            ("de-1", Some(true)),
            ("^(node|host)-[[:digit:]]+$", Some(true)),
            (r"^\w+\-[^]2]$", Some(true)),
            (r"no\de", Some(true)),
            (r"node-\d", Some(false)),
            (r"node-[\d]", Some(false)),
            ("NODE", Some(false)),
            ("(?i)NODE", None),
            ("*", None),
            ("node-[", None),
            ("((n{999}){999}){999}", None),
        ] {
            assert_eq!(super::matches(pattern, "node-1"), expected, "{pattern}");
        }
    }
}
