//! Reads a BMC's JSON into the types of `documents`, so that neither its size nor one odd property
//! costs the rest. A whole `serde_json::Value` can take 80 times the size of its text.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_json::Error;
use serde_json::value::RawValue;

/// How many items of a list are kept.
pub(super) const MAX_ITEMS: usize = 256;
/// How many bytes of a string are kept. A link that is cut to this is still too long to be followed.
const MAX_STRING: usize = 4096;

/// Makes text of a body. Control characters become spaces, because some BMCs leave them unescaped
/// in strings or end the body with a zero byte.
pub(super) fn text(mut body: Vec<u8>) -> String {
    for byte in &mut body {
        *byte = (*byte).max(b' ');
    }
    String::from_utf8(body).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into())
}

/// Parses a document. `None` if `text` is not one whole JSON object.
pub(super) fn parse<D: DeserializeOwned>(text: &str) -> Option<D> {
    let whole: &RawValue = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    if !whole.get().starts_with('{') {
        return None;
    }
    D::deserialize(Forgiving(whole)).ok()
}

/// A value that is kept as it came, to be read later.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub(super) struct Raw(Box<RawValue>);

impl Raw {
    pub fn read<D: DeserializeOwned>(&self) -> Option<D> {
        D::deserialize(Forgiving(&self.0)).ok()
    }

    /// The value at a path of keys such as `Hpe/PostState`, unless it is missing or `null`.
    pub fn find<D: DeserializeOwned>(&self, path: &'static str) -> Option<D> {
        let mut value = &*self.0;
        for key in path.split('/') {
            value = value.deserialize_map(Fields(&[key])).ok()?.remove(key)?;
        }
        Option::deserialize(Forgiving(value)).ok()?
    }
}

/// A string, a number or a boolean as text. iDRAC 8 gives a list of one `{"Member": value}` for some.
#[derive(Deserialize)]
#[serde(from = "Raw")]
pub(super) struct Scalar(pub String);

impl From<Raw> for Scalar {
    fn from(raw: Raw) -> Self {
        #[derive(Deserialize)]
        struct Wrapped {
            member: String,
        }
        let first_of_list = || Some(raw.read::<Vec<Wrapped>>()?.into_iter().next()?.member);
        let text = match raw.0.get() {
            json if json.starts_with('[') => first_of_list(),
            json if json.starts_with(['"', '{', 'n']) => raw.read(),
            number_or_boolean => Some(number_or_boolean.into()),
        };
        Self(text.unwrap_or_default())
    }
}

/// Deserializes valid JSON as whichever type is asked for. A value of another type is read as an
/// empty one, and a missing property as `null`.
struct Forgiving<'de>(&'de RawValue);

impl<'de> Deserializer<'de> for Forgiving<'de> {
    type Error = Error;

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text: String = or_default(self.0);
        visitor.visit_str(&text[..text.floor_char_boundary(MAX_STRING)])
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(or_default(self.0))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0.get() {
            "null" => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // iDRAC gives a single object where the schema has a list of them.
        let items = if self.0.get().starts_with('{') {
            vec![self]
        } else {
            self.0.deserialize_seq(FirstItems).unwrap_or_default()
        };
        visitor.visit_seq(SeqDeserializer::new(items.into_iter()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let found = self.0.deserialize_map(Fields(fields)).unwrap_or_default();
        let value_of = |name| Forgiving(found.get(name).unwrap_or(&RawValue::NULL));
        let values = fields.iter().map(|name| (*name, value_of(name)));
        visitor.visit_map(MapDeserializer::new(values))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        // This is how a `RawValue` asks for its text.
        self.0.deserialize_newtype_struct(name, visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 f32 f64 char str bytes byte_buf unit unit_struct
        tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for Forgiving<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn or_default<T: DeserializeOwned + Default>(value: &RawValue) -> T {
    T::deserialize(value).unwrap_or_default()
}

/// Picks the properties with these names out of an object, in any letter case.
struct Fields<'a>(&'a [&'static str]);

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = BTreeMap<&'static str, &'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut found = BTreeMap::new();
        while let Some((key, value)) = object.next_entry()? {
            let key: String = or_default(key);
            // The exact spelling wins over any other.
            if let Some(&name) = self.0.iter().find(|name| name.eq_ignore_ascii_case(&key))
                && (key == name || !found.contains_key(name))
            {
                found.insert(name, value);
            }
        }
        Ok(found)
    }
}

/// Picks the first `MAX_ITEMS` items out of a list.
struct FirstItems;

impl<'de> Visitor<'de> for FirstItems {
    type Value = Vec<Forgiving<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            if items.len() < MAX_ITEMS {
                items.push(Forgiving(item));
            }
        }
        Ok(items)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Default, Deserialize, PartialEq)]
    #[serde(rename_all = "PascalCase")]
    struct Document {
        name: String,
        count: u64,
        list: Vec<String>,
        part: Part,
        optional: Option<String>,
    }

    #[derive(Debug, Default, Deserialize, PartialEq)]
    struct Part {
        name: String,
    }

    fn read(body: impl Into<Vec<u8>>) -> Option<Document> {
        parse(&text(body.into()))
    }

    fn named(name: &str) -> Document {
        Document {
            name: name.into(),
            ..Document::default()
        }
    }

    #[test]
    fn lists_and_strings_are_bounded() {
        let body = json!({"List": vec!["a"; 1000], "Name": "€".repeat(MAX_STRING)});
        let document = read(body.to_string()).unwrap();
        assert_eq!(document.list.len(), MAX_ITEMS);
        assert_eq!(document.name, "€".repeat(MAX_STRING / 3));
    }

    #[test]
    fn a_property_of_the_wrong_type_is_empty_and_spares_the_others() {
        for odd in ["null", "true", "-1.5", "1e999", r#""\ud800""#, "[]"] {
            let body = format!(r#"{{"Count": {odd}, "List": {odd}, "Part": {odd}, "Name": "a"}}"#);
            assert_eq!(read(body), Some(named("a")), "{odd}");
        }
        let document = read(r#"{"Name": {"a": 1}, "List": [1, "a"], "Optional": 1}"#).unwrap();
        assert_eq!(document.name, "");
        assert_eq!(document.list, ["", "a"]);
        assert_eq!(document.optional.as_deref(), Some(""));
    }

    #[test]
    fn a_flaw_with_one_meaning_is_forgiven() {
        let (opening, closing) = ("[".repeat(999), "]".repeat(999));
        let deep = format!(r#"{{"x": {opening}{closing}, "Name": "a b"}}"#);
        for body in [
            &b"\xef\xbb\xbf{\"x\": \"\xe9\", \"Name\": \"a\rb\"}\0"[..],
            br#"{"\ud800": 1, "Optional": null, "N\u0061me": "a b"}"#,
            br#"{"name": "a b"}"#,
            br#"{"name": "c", "Name": "a b", "NAME": "d"}"#,
            br#"{"Name": "a b", "Name": "a b"}"#,
            deep.as_bytes(),
        ] {
            assert_eq!(read(body), Some(named("a b")), "{}", text(body.into()));
        }
    }

    #[test]
    fn anything_but_one_whole_object_is_no_document() {
        for body in ["", "[]", r#"{"Name": "a""#, r#"{"Name": "a"}{"Name": "b"}"#] {
            assert_eq!(read(body), None, "{body}");
        }
    }

    proptest! {
        #![proptest_config(crate::redfish::seeded())]

        #[test]
        fn valid_json_keeps_its_meaning(name in r#"([\\",\]}u0 ]|(?s:.)){0,12}"#) {
            prop_assert_eq!(read(json!({"Name": name}).to_string()), Some(named(&name)));
        }
    }
}
