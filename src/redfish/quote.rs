//! What may be repeated of a BMC's answer.
//!
//! A BMC has seen the password, and can repeat it in more spellings than a search could find. An
//! error page is where it would, so of a failed request only message IDs and paths are quoted, in forms
//! that leave no room for an escape. The names of parts and tasks and the messages of the hardware log
//! have to be shown. Those are withheld if a search finds a credential in them.

use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};

use super::documents::ErrorBody;
use super::json;

use crate::text::OutsideText;

const MAX_TEXT_LENGTH: usize = 200;
const MAX_ID_LENGTH: usize = 100;
/// A shorter credential is part of many innocent words, so it counts only as a whole word.
const MIN_SEARCHED_LENGTH: usize = 4;

/// Decides what may be quoted from a BMC that has been sent these credentials.
#[derive(Clone, Default)]
pub(super) struct Quoter(Vec<SecretString>);

impl Quoter {
    /// Adds a credential that the BMC has been sent.
    pub fn withholding(mut self, credential: &str) -> Self {
        if !credential.is_empty() {
            self.0.push(credential.into());
        }
        self
    }

    /// The value of a property as it may be stored and shown. `None` if it is blank.
    pub fn text(&self, text: &str) -> Option<String> {
        let line = Some(OutsideText::<MAX_TEXT_LENGTH>::new(text)).filter(|it| !it.is_empty())?;
        let withheld = || "(a text with a credential in it)".into();
        Some(if self.may_quote(text) {
            line.into()
        } else {
            withheld()
        })
    }

    pub fn may_quote(&self, text: &str) -> bool {
        let decoded = percent_decode_str(text).decode_utf8_lossy();
        !self.is_repeated_in(text) && (decoded == text || !self.is_repeated_in(&decoded))
    }

    /// The most specific message ID in an error's body, such as `Base.1.8.ResourceInUse`.
    pub fn message_id(&self, body: &str) -> Option<String> {
        let wrapped = json::parse::<ErrorBody>(body)?.error;
        let error = wrapped.or_else(|| json::parse(body))?;
        let details = error.details.into_iter().map(|it| it.message_id);
        let mut ids = details.chain([error.message_id, error.code]);
        ids.find(|id| is_message_id(id) && !self.is_repeated_in(id))
    }

    /// A link without its origin and query, and with `…` for each segment that is not a plain name.
    pub fn path(&self, link: &str) -> OutsideText<120> {
        let link = link.split(['?', '#']).next().unwrap_or_default();
        let path = match link.split_once("//") {
            Some((scheme, rest)) if !scheme.contains('/') => {
                rest.find('/').map_or("/", |start| &rest[start..])
            }
            _ => link,
        };
        if self.is_repeated_in(&percent_decode_str(path).decode_utf8_lossy()) {
            return "(a path with a credential in it)".into();
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:".contains(c);
        let shown = path.split('/').map(|segment| {
            if segment.chars().all(is_plain) {
                segment
            } else {
                "…"
            }
        });
        Vec::from_iter(shown).join("/").into()
    }

    /// Whether the text has a credential in it, whatever its letter case and punctuation.
    fn is_repeated_in(&self, text: &str) -> bool {
        let is_punctuation = |c: char| !c.is_alphanumeric();
        let letters = |text: &str| text.replace(is_punctuation, "").to_lowercase();
        let text_letters = letters(text);
        self.0.iter().any(|credential| {
            let credential = credential.expose_secret();
            match letters(credential) {
                wanted if wanted.is_empty() => text.contains(credential),
                wanted if wanted.len() < MIN_SEARCHED_LENGTH => text
                    .split(['/', '.', ' ', '='])
                    .any(|word| letters(word) == wanted),
                wanted => text_letters.contains(&wanted),
            }
        })
    }
}

/// Whether the text is a registry's name, a version and a key, joined by dots.
fn is_message_id(text: &str) -> bool {
    let is_word = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let is_version = |part: &&str| {
        let digits = part.trim_start_matches('v');
        (1..=8).contains(&digits.len()) && digits.chars().all(|c| c.is_ascii_digit() || c == '_')
    };
    if text.len() > MAX_ID_LENGTH {
        return false;
    }
    match &Vec::from_iter(text.split('.'))[..] {
        [registry, version @ .., key] => {
            is_word(registry)
                && (1..=3).contains(&version.len())
                && version.iter().all(is_version)
                && is_word(key)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn every_known_shape_of_error_gives_its_message_id_and_nothing_else() {
        let info =
            |info| json!({"error": {"code": "Base.1.0.General", "@Message.ExtendedInfo": info}});
        for (body, expected) in [
            (
                info(json!([{"MessageId": "Base.1.8.1.Busy", "Message": "Wait."}])),
                Some("Base.1.8.1.Busy"),
            ),
            (
                info(json!({"MessageID": "iLO.0.10.No", "MessageArgs": ["Off"]})),
                Some("iLO.0.10.No"),
            ),
            (info(json!([null, 7])), Some("Base.1.0.General")),
            (
                json!({"code": "Base.v1_4_0.Busy"}),
                Some("Base.v1_4_0.Busy"),
            ),
            (json!({"error": {"code": "Base.1.0.Try again"}}), None),
            (json!({"error": {"code": "Busy", "message": "Busy."}}), None),
            (json!({"error": "Busy."}), None),
        ] {
            let id = Quoter::default().message_id(&body.to_string());
            assert_eq!(id.as_deref(), expected, "{body}");
        }
        assert_eq!(Quoter::default().message_id("<h1>Go away</h1>"), None);
    }

    #[test]
    fn a_path_keeps_only_its_plain_segments() {
        let quoter = Quoter::default().withholding("sys");
        for (link, expected) in [
            ("/Systems/System.Embedded.1/", "/Systems/System.Embedded.1/"),
            ("https://user:word@bmc/Systems/1?token=word", "/Systems/1"),
            ("/Systems/a%20b/\u{1b}[2J", "/Systems/…/…"),
            ("/Systems/SYS", "(a path with a credential in it)"),
        ] {
            assert_eq!(quoter.path(link).as_str(), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::redfish::seeded())]

        #[test]
        fn no_spelling_of_a_password_is_quoted(password in "QQ[ -\"$-.0->@-~]{0,8}QQ") {
            let escaped = |escape: fn(char) -> String| -> String {
                let keep = |c: char| if c.is_alphanumeric() { c.into() } else { escape(c) };
                password.chars().map(keep).collect()
            };
            let quoter = Quoter::default().withholding(&password);
            for spelling in [
                password.clone(),
                password.to_lowercase(),
                escaped(|c| format!("&#{};", c as u32)),
                escaped(|c| format!("%{:02X}", c as u32)),
                escaped(|c| format!("%25{:02X}", c as u32)),
                escaped(|c| format!("\\u{:04x}", c as u32)),
                escaped(|_| "_".into()),
            ] {
                let error = json!({"code": format!("Base.1.0.{spelling}"), "message": spelling});
                let id = quoter.message_id(&json!({"error": error}).to_string());
                prop_assert_eq!(id, None);
                let path = quoter.path(&format!("/Systems/{}", spelling.replace('#', "")));
                prop_assert!(!path.contains(['Q', 'q']), "{path}");
            }
        }
    }
}
