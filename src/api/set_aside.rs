//! Reads stored JSON of which any part may be damaged, or may come from a later version.
//!
//! Such a part is set aside, and the rest is read without it. The part is put back when the whole is
//! written again.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use serde_path_to_error::Segment;

/// Each part costs another pass over the document. After this many, whole top-level fields are set
/// aside at once.
const MAX_SMALL_PARTS: usize = 32;

/// The fields that a later version added to a struct. They are kept so that they can be written back.
pub type UnknownFields = BTreeMap<String, Value>;

/// A stored value that does not fit the types.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SetAside {
    /// The keys that lead to the value, or to the array that it is in. Empty for the whole document.
    pub keys: Vec<String>,
    /// The value's position in that array.
    index: Option<usize>,
    pub value: Value,
    /// What the types write in place of the value. As long as they still write this, nobody has set
    /// the field, and the value is put back.
    substitute: Option<Value>,
}

/// Reads as much as it can, and removes the rest from `document`.
///
/// A field that is set aside takes its default. If it has none, the object around it is set aside too.
pub(super) fn read<T>(document: &mut Value) -> (T, Vec<SetAside>)
where
    T: Default + Serialize + DeserializeOwned,
{
    let mut parts = Vec::new();
    // Nearly every document is sound, and tracking the path would make its reading much slower.
    if let Ok(read) = T::deserialize(&*document) {
        return (read, parts);
    }
    let read = loop {
        let mut path = match serde_path_to_error::deserialize(&*document) {
            Ok(read) => break read,
            Err(error) => Vec::from_iter(error.path().iter().cloned()),
        };
        if parts.len() >= MAX_SMALL_PARTS {
            path.truncate(1);
        }
        match take(document, &path) {
            Some(part) => parts.push(part),
            None => {
                parts.push(SetAside::new(Vec::new(), document.take()));
                break T::default();
            }
        }
    };
    // Work backwards, as `put_back` does, so that each part sees the document that it will see there.
    let mut written = json!(read);
    for part in parts.iter_mut().rev() {
        part.substitute = find(&written, &part.keys).cloned();
        part.insert_into(&mut written);
    }
    (read, parts)
}

/// Finds what was `stored` at these keys and would be `written` differently or not at all, such as an
/// unknown field of a type that keeps none.
pub(super) fn differences(
    keys: Vec<String>,
    stored: &Value,
    written: Option<&Value>,
) -> Vec<SetAside> {
    let (Value::Object(stored), Some(Value::Object(written))) = (stored, written) else {
        return vec![SetAside {
            substitute: written.cloned(),
            ..SetAside::new(keys, stored.clone())
        }];
    };
    let mut parts = Vec::new();
    for (key, value) in stored {
        if written.get(key) != Some(value) {
            let keys = [keys.clone(), vec![key.clone()]].concat();
            parts.extend(differences(keys, value, written.get(key)));
        }
    }
    parts
}

/// Puts each part back, unless its field has been given a new value. An item of an array, and a part
/// at one of the paths in `never_overwritten`, is put back even then.
pub(super) fn put_back(document: &mut Value, parts: &[SetAside], never_overwritten: &[&str]) {
    // An object that was set aside because it lacked a field comes after that field in the list.
    for part in parts.iter().rev() {
        let is_unchanged = find(document, &part.keys) == part.substitute.as_ref();
        if is_unchanged || part.index.is_some() || part.is_at(never_overwritten) {
            part.insert_into(document);
        }
    }
}

impl SetAside {
    fn new(keys: Vec<String>, value: Value) -> Self {
        Self {
            keys,
            value,
            ..Self::default()
        }
    }

    /// Writes the value where it came from, unless the object around it has gone.
    fn insert_into(&self, document: &mut Value) {
        let value = self.value.clone();
        let Some((key, parent)) = self.keys.split_last() else {
            *document = value;
            return;
        };
        let Some(Value::Object(parent)) = find_mut(document, parent) else {
            return;
        };
        // An array is left out when it is empty.
        let place = parent.entry(key).or_insert(json!([]));
        match (self.index, place) {
            (Some(index), Value::Array(items)) => items.insert(index.min(items.len()), value),
            (Some(_), _) => {}
            (None, place) => *place = value,
        }
    }

    /// Whether the value is at one of these paths, whose keys are joined by dots.
    pub fn is_at(&self, paths: &[&str]) -> bool {
        paths.contains(&self.keys.join(".").as_str())
    }
}

/// Prints the value's path within its document, such as `.owed.stage` or `.cuts[2]`.
impl fmt::Display for SetAside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.keys.iter().try_for_each(|key| write!(f, ".{key}"))?;
        self.index.map_or(Ok(()), |index| write!(f, "[{index}]"))
    }
}

/// Removes the value at a path, or the whole array item that it is in. Gives `None` if the path is that
/// of the document itself.
fn take(document: &mut Value, path: &[Segment]) -> Option<SetAside> {
    let mut keys = Vec::new();
    for segment in path {
        match segment {
            Segment::Map { key } => keys.push(key.clone()),
            Segment::Seq { index } if !keys.is_empty() => {
                let items = find_mut(document, &keys)?.as_array_mut()?;
                let value = (*index < items.len()).then(|| items.remove(*index))?;
                let index = Some(*index);
                return Some(SetAside {
                    index,
                    ..SetAside::new(keys, value)
                });
            }
            _ => break,
        }
    }
    let (key, parent) = keys.split_last()?;
    let value = find_mut(document, parent)?.as_object_mut()?.remove(key)?;
    Some(SetAside::new(keys, value))
}

fn find<'a>(document: &'a Value, keys: &[String]) -> Option<&'a Value> {
    keys.iter().try_fold(document, |value, key| value.get(key))
}

fn find_mut<'a>(document: &'a mut Value, keys: &[String]) -> Option<&'a mut Value> {
    keys.iter()
        .try_fold(document, |value, key| value.get_mut(key))
}
