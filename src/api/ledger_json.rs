//! A ledger as JSON. Reading one never fails: a single odd value must not stop a whole site. What
//! follows from an unreadable value is decided in `plan/unreadable.rs`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::ledger::{Ledger, NodeRecord};
use super::set_aside::{self, Lenient, SetAside};

/// The parts of a node's record that are not overwritten while they are unreadable: whatever `tnr`
/// put there would hide that a debt, a cut, a wake or a restart is unknown.
const NEVER_OVERWRITTEN: [&str; 5] = ["", "owed", "cuts", "wakes", "seen"];

impl Lenient for Ledger {
    fn read_strictly<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::deserialize(from)
    }

    fn to_json(&self) -> Value {
        Self::serialize(self, serde_json::value::Serializer).unwrap_or_default()
    }
}

impl Lenient for NodeRecord {
    fn read_strictly<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::deserialize(from)
    }

    fn to_json(&self) -> Value {
        Self::serialize(self, serde_json::value::Serializer).unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Ledger {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut stored = Value::deserialize(from)?;
        // Each node is read by itself, so that the work grows only with the size.
        let nodes = stored.get_mut("nodes").and_then(Value::as_object_mut);
        let nodes = nodes.map(std::mem::take).unwrap_or_default();
        let (ledger, set_aside) = set_aside::read(&mut stored);
        let nodes = nodes.into_iter().map(|(name, it)| (name, read_node(it)));
        Ok(Self {
            nodes: nodes.collect(),
            set_aside,
            ..ledger
        })
    }
}

impl<'de> Deserialize<'de> for NodeRecord {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Value::deserialize(from).map(read_node)
    }
}

fn read_node(mut stored: Value) -> NodeRecord {
    let (mut record, mut parts): (NodeRecord, Vec<SetAside>) = set_aside::read(&mut stored);
    // These two hold types that keep no unknown fields.
    for (key, written) in [
        ("owed", json!(record.owed)),
        ("budget", json!(record.budget)),
    ] {
        if !written.is_null() {
            parts.extend(set_aside::differences(
                &[key.into()],
                &stored[key],
                Some(&written),
            ));
        }
    }
    record.set_aside = parts;
    record
}

impl Serialize for Ledger {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.set_aside.is_empty() {
            return Self::serialize(self, to);
        }
        let mut json = self.to_json();
        set_aside::put_back(&mut json, &self.set_aside, |it| it.is_at(&["", "nodes"]));
        json.serialize(to)
    }
}

impl Serialize for NodeRecord {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.set_aside.is_empty() {
            return Self::serialize(self, to);
        }
        let mut json = self.to_json();
        set_aside::put_back(&mut json, &self.set_aside, |it| {
            it.is_at(&NEVER_OVERWRITTEN)
        });
        json.serialize(to)
    }
}
