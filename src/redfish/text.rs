//! Parses and sanitizes text from a BMC, so that it is safe in a condition or a log line.

use serde_json::Value;

use super::json::{self, Shape};

const MAX_MESSAGE: usize = 240;

const TEXT: Shape = Shape::object(&[("value", Shape::SCALAR)]);
const ENTRY: Shape = Shape::object(&[
    ("Message", TEXT),
    ("Resolution", TEXT),
    ("MessageId", TEXT),
    ("MessageArgs", Shape::list(&Shape::SCALAR)),
    ("code", TEXT),
]);
/// A list of entries, or a single one.
const ENTRIES: Shape = Shape {
    items: Some(&ENTRY),
    ..ENTRY
};
const ERROR: Shape = Shape::object(&[
    ("@Message.ExtendedInfo", ENTRIES),
    ("Message", TEXT),
    ("Resolution", TEXT),
    ("MessageId", TEXT),
    ("code", TEXT),
]);
/// The error is under `error`, or else it is the body itself.
const ERROR_BODY: Shape = Shape::object(&[
    ("error", ERROR),
    ("@Message.ExtendedInfo", ENTRIES),
    ("Message", TEXT),
    ("code", TEXT),
]);

/// Extracts the reason from an error body in JSON or HTML, with `secrets` redacted. Empty if it
/// gives none.
pub(super) fn error_reason(body: &[u8], secrets: &[&str]) -> String {
    let text = match json::parse(body, ERROR_BODY) {
        Some(document) => redact(&json_reason(&document), secrets),
        None => strip_html(&redact(&decode(body), secrets)),
    };
    sanitize(&text, MAX_MESSAGE)
}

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

/// Replaces each of `secrets` with `***`.
pub(super) fn redact(text: &str, secrets: &[&str]) -> String {
    let secrets = secrets.iter().filter(|secret| !secret.is_empty());
    secrets.fold(text.into(), |text, secret| text.replace(secret, "***"))
}

/// Reduces text to one line of at most `limit` characters, with nothing that a terminal would act
/// on.
pub(super) fn sanitize(text: &str, limit: usize) -> String {
    let is_separator = |c: char| {
        let directs_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        c.is_whitespace() || c.is_control() || directs_text
    };
    let words = text.split(is_separator).filter(|word| !word.is_empty());
    let mut characters = words
        .flat_map(|word| " ".chars().chain(word.chars()))
        .skip(1);
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// Joins the first three entries of `@Message.ExtendedInfo`, or else describes the error itself.
fn json_reason(document: &Value) -> String {
    let error = document.get("error").unwrap_or(document);
    let entries = match &error["@Message.ExtendedInfo"] {
        Value::Array(entries) => entries,
        entry => std::slice::from_ref(entry),
    };
    let mut details: Vec<_> = entries.iter().filter_map(describe_entry).take(3).collect();
    details.dedup();
    if details.is_empty() {
        details.extend(describe_entry(error));
    }
    details.join(" ")
}

/// Formats a Redfish message with its resolution, or else its ID with its arguments.
fn describe_entry(entry: &Value) -> Option<String> {
    let first = |keys: &[&str]| keys.iter().find_map(|key| text_of(&entry[key]));
    let Some(message) = text_of(entry).or_else(|| first(&["Message"])) else {
        let id = first(&["MessageId", "code"])?;
        let arguments = entry["MessageArgs"].as_array().into_iter().flatten();
        let mut parts = vec![id];
        parts.extend(arguments.filter_map(text_of));
        return Some(parts.join(": "));
    };
    Some(match first(&["Resolution"]) {
        Some(advice) if !advice.starts_with("None") => format!("{message} {advice}"),
        _ => message.into(),
    })
}

/// Reads a string that is not blank, or the `{"lang": ..., "value": ...}` of early services.
fn text_of(value: &Value) -> Option<&str> {
    let text = value.as_str().or(value["value"].as_str());
    text.filter(|text| !text.trim().is_empty())
}

/// Keeps the visible text of an HTML page.
fn strip_html(page: &str) -> String {
    let mut pieces = page.split('<');
    let before = pieces.next();
    let between = pieces.filter_map(|piece| {
        let (tag, text) = piece.split_once('>')?;
        (!tag.starts_with("script") && !tag.starts_with("style")).then_some(text)
    });
    let texts: Vec<_> = before.into_iter().chain(between).take(500).collect();
    texts.join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn every_known_shape_gives_its_reason() {
        let info = |info| json!({"error": {"message": "General", "@Message.ExtendedInfo": info}});
        for (body, expected) in [
            (
                info(json!([{"Message": "Busy.", "Resolution": "Wait."}])),
                "Busy. Wait.",
            ),
            (
                info(json!({"Message": "Busy.", "Resolution": "None."})),
                "Busy.",
            ),
            (
                info(json!([{"MessageID": "i.0.No", "MessageArgs": ["Off"]}])),
                "i.0.No: Off",
            ),
            (info(json!([null, 7])), "General"),
            (json!({"error": {"Message": "Busy."}}), "Busy."),
            (
                json!({"error": {"message": {"lang": "en", "value": "Busy."}}}),
                "Busy.",
            ),
            (
                json!({"error": {"code": "Base.v1_4_0.Busy"}}),
                "Base.v1_4_0.Busy",
            ),
            (json!({"error": "Busy."}), "Busy."),
            (json!({"error": {}}), ""),
        ] {
            assert_eq!(error_reason(body.to_string().as_bytes(), &[]), expected);
        }
        let page = b"<html><style>h1 {}</style><h1>403</h1>\r\n<p>Go away</p></html>";
        assert_eq!(error_reason(page, &[]), "403 Go away");
        assert_eq!(error_reason(b"", &[]), "");
    }

    fn any_document() -> impl Strategy<Value = Value> {
        let key = "error|code|[Mm]essage|MessageId|MessageArgs|value|@Message\\.ExtendedInfo";
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i32>().prop_map(Value::from),
            "(?s:.){0,300}".prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 16, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((key, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::redfish::seeded())]

        #[test]
        fn any_body_gives_one_short_line(
            body in any_document().prop_map(|d| d.to_string().into_bytes()),
            noise: Vec<u8>,
        ) {
            for line in [error_reason(&body, &[]), error_reason(&noise, &[])] {
                prop_assert!(line.chars().count() <= MAX_MESSAGE);
                prop_assert!(!line.contains(|c: char| c.is_control() || c == '\u{202e}'), "{line:?}");
            }
        }

        #[test]
        fn an_echoed_secret_is_hidden_wherever_the_line_is_cut(
            padding in 0..2 * MAX_MESSAGE,
            secret in "Q[ -~]{1,12}Q",
        ) {
            let text = format!("{} {secret} is wrong", "x".repeat(padding));
            for body in [json!({"error": {"message": text}}).to_string(), format!("<p>{text}")] {
                let line = error_reason(body.as_bytes(), &[&secret]);
                prop_assert!(!line.contains('Q'), "{line}");
            }
        }
    }
}
