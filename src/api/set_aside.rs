//! Reading stored JSON of which any part may be damaged, or come from a later version. Such a part is
//! set aside, the rest is read without it, and it is put back when the whole is written.

use std::fmt;

use serde_json::Value;
use serde_path_to_error::{Deserializer, Segment, Track};

/// After this many, a whole top-level field is set aside at once, which bounds the work.
const MAX_SMALL_PARTS: usize = 32;

/// A stored value that has no place in the types.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SetAside {
    /// The keys that lead to it, or to the array that it is in. Empty for the whole document.
    pub keys: Vec<String>,
    /// Its place in that array.
    index: Option<usize>,
    pub value: Value,
    /// What the types give in its place. While that is unchanged, the value is put back.
    substitute: Option<Value>,
}

/// A type that is read and written through this module.
pub(super) trait Lenient: Default {
    /// The derived `Deserialize`, which fails on the first unreadable value.
    fn read_strictly<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error>;
    /// The derived `Serialize`, which leaves out what was set aside.
    fn to_json(&self) -> Value;
}

/// Reads what can be read. A field that is set aside takes its default, and if it has none, the
/// object around it is set aside too.
pub(super) fn read<T: Lenient>(document: &mut Value) -> (T, Vec<SetAside>) {
    let mut parts: Vec<SetAside> = Vec::new();
    let read = loop {
        let mut track = Track::new();
        if let Ok(read) = T::read_strictly(Deserializer::new(&*document, &mut track)) {
            break read;
        }
        let mut path = Vec::from_iter(track.path().iter().cloned());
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
    if !parts.is_empty() {
        // Each part meets the document as the later ones have left it.
        let mut written = read.to_json();
        for part in parts.iter_mut().rev() {
            part.substitute = find(&written, &part.keys).cloned();
            put_back(&mut written, std::slice::from_ref(part), |_| true);
        }
    }
    (read, parts)
}

/// What was `stored` at these keys and would not be `written` back as it was, such as an unknown
/// field of a type that keeps none.
pub(super) fn differences(
    keys: &[String],
    stored: &Value,
    written: Option<&Value>,
) -> Vec<SetAside> {
    if let (Value::Object(stored), Some(Value::Object(written))) = (stored, written) {
        let differing = stored
            .iter()
            .filter(|(key, value)| written.get(*key) != Some(value));
        return differing
            .flat_map(|(key, value)| {
                differences(
                    &[keys, std::slice::from_ref(key)].concat(),
                    value,
                    written.get(key),
                )
            })
            .collect();
    }
    vec![SetAside {
        substitute: written.cloned(),
        ..SetAside::new(keys.to_vec(), stored.clone())
    }]
}

/// Puts each part back, unless a new value has been written in its place and `is_kept` allows that.
pub(super) fn put_back(
    document: &mut Value,
    parts: &[SetAside],
    is_kept: impl Fn(&SetAside) -> bool,
) {
    // An object that was set aside for want of a field comes after that field.
    for part in parts.iter().rev() {
        let is_unchanged = find(document, &part.keys) == part.substitute.as_ref();
        if !(is_unchanged || is_kept(part) || part.index.is_some()) {
            continue;
        }
        let value = part.value.clone();
        let Some((key, parent)) = part.keys.split_last() else {
            *document = value;
            continue;
        };
        let Some(Value::Object(parent)) = find_mut(document, parent) else {
            continue;
        };
        // An empty array may have been left out.
        let place = parent.entry(key).or_insert(Value::Array(Vec::new()));
        match (part.index, place) {
            (Some(index), Value::Array(items)) => items.insert(index.min(items.len()), value),
            (Some(_), _) => {}
            (None, place) => *place = value,
        }
    }
}

impl SetAside {
    fn new(keys: Vec<String>, value: Value) -> Self {
        Self {
            keys,
            index: None,
            value,
            substitute: None,
        }
    }

    /// Whether it is at one of these paths, whose keys are joined by dots.
    pub fn is_at(&self, paths: &[&str]) -> bool {
        paths.contains(&self.keys.join(".").as_str())
    }
}

/// Its path, to follow that of the document: `.owed.stage` or `.cuts[2]`.
impl fmt::Display for SetAside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.keys.iter().try_for_each(|key| write!(f, ".{key}"))?;
        self.index.map_or(Ok(()), |index| write!(f, "[{index}]"))
    }
}

/// Removes the value at a path, or the whole array item that it is in. `None` for the document itself.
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
