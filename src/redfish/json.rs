//! Parses a BMC's JSON: forgives flaws that cannot change its meaning, and keeps only the fields
//! that are needed, since a whole `Value` can take 80 times the size of its text.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::text::{decode, spells};

/// How many items of a list are kept.
pub(super) const MAX_ITEMS: usize = 256;

/// What to keep of a JSON value. A string, number, boolean or null is always kept.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// The fields to keep of an object. They get this spelling, whichever they came in.
    pub fields: &'static [(&'static str, Shape)],
    /// What to keep of each item of a list. With `None`, the list is emptied.
    pub items: Option<&'static Shape>,
}

impl Shape {
    pub const SCALAR: Self = Self::object(&[]);

    pub const fn object(fields: &'static [(&'static str, Shape)]) -> Self {
        Self {
            fields,
            items: None,
        }
    }

    pub const fn list(items: &'static Shape) -> Self {
        Self {
            fields: &[],
            items: Some(items),
        }
    }
}

/// Parses `body` down to `shape`. `None` if it is not one whole JSON value.
pub(super) fn parse(body: &[u8], shape: Shape) -> Option<Value> {
    let text = repair(&decode(body));
    let mut parser = serde_json::Deserializer::from_str(&text);
    let value = shape.deserialize(&mut parser).ok()?;
    parser.end().ok()?;
    Some(value)
}

/// Mends what hand-made JSON writers get wrong: a byte order mark, raw control characters, a
/// backslash that escapes nothing, and a comma before a closing bracket.
fn repair(text: &str) -> String {
    let mut repaired = String::with_capacity(text.len());
    let mut in_string = false;
    let mut rest = text.trim_start_matches('\u{feff}').chars();
    while let Some(character) = rest.next() {
        match character {
            '\0'..' ' => repaired.push(' '),
            '\\' if is_escape(rest.as_str()) => {
                repaired.push('\\');
                repaired.extend(rest.next());
            }
            '\\' => repaired.push_str(r"\\"),
            ',' if !in_string && rest.as_str().trim_start().starts_with(['}', ']']) => {}
            _ => {
                in_string ^= character == '"';
                repaired.push(character);
            }
        }
    }
    repaired
}

/// Whether the text after a backslash makes a valid escape of it.
fn is_escape(after: &str) -> bool {
    match after.as_bytes() {
        [b'u', a, b, c, d, ..] => [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit),
        [first, ..] => br#""\/bfnrt"#.contains(first),
        [] => false,
    }
}

impl<'de> DeserializeSeed<'de> for Shape {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Shape {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            // The exact spelling wins over any other.
            let exact = self.fields.iter().find(|(name, _)| key == *name);
            let mut missing = self
                .fields
                .iter()
                .filter(|(name, _)| !kept.contains_key(*name));
            match exact.or_else(|| missing.find(|(name, _)| spells(&key, name))) {
                Some(&(name, shape)) => drop(kept.insert(name.into(), map.next_value_seed(shape)?)),
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(kept.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut kept = Vec::new();
        while let Some(&shape) = self.items
            && kept.len() < MAX_ITEMS
            && let Some(item) = list.next_element_seed(shape)?
        {
            kept.push(item);
        }
        while list.next_element::<IgnoredAny>()?.is_some() {}
        Ok(kept.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const SHAPE: Shape = Shape::object(&[
        ("Name", Shape::SCALAR),
        ("List", Shape::list(&Shape::SCALAR)),
    ]);

    #[test]
    fn only_the_shape_is_kept_and_lists_are_bounded() {
        let body = json!({"Name": {"a": 1}, "List": vec![[1]; 1000], "Other": 1});
        let expected = json!({"Name": {}, "List": vec![json!([]); MAX_ITEMS]});
        assert_eq!(parse(body.to_string().as_bytes(), SHAPE), Some(expected));
    }

    #[test]
    fn a_flaw_with_one_meaning_is_forgiven() {
        let deep = format!(
            r#"{{"x": {}{}, "Name": "a b"}}"#,
            "[".repeat(999),
            "]".repeat(999)
        );
        for body in [
            &b"\xef\xbb\xbf{\"x\": \"\xe9\", \"Name\": \"a\rb\"}\0"[..],
            br#"{"x": "C:\dir\users\\", "Name": "a b"}"#,
            br#"{"x": ["\ud800", 1e999, ], "Name": "a b", }"#,
            br#"{"name": "a b"}"#,
            br#"{"name": "c", "Name": "a b", "NAME": "d"}"#,
            deep.as_bytes(),
        ] {
            let expected = Some(json!({"Name": "a b"}));
            assert_eq!(parse(body, SHAPE), expected, "{}", decode(body));
        }
    }

    #[test]
    fn a_part_or_two_documents_are_none() {
        for body in ["", r#"{"Name": "a""#, r#"{"Name": "a"}{"Name": "b"}"#] {
            assert_eq!(parse(body.as_bytes(), SHAPE), None, "{body}");
        }
    }

    proptest! {
        #![proptest_config(crate::redfish::seeded())]

        #[test]
        fn valid_json_keeps_its_meaning(text in r#"([\\",\]}u0 ]|(?s:.)){0,12}"#) {
            let document = json!({"Name": text, "List": [text]});
            prop_assert_eq!(parse(document.to_string().as_bytes(), SHAPE), Some(document));
        }
    }
}
