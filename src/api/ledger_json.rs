//! Reads and writes a ledger as JSON.
//!
//! Reading never fails, because one odd value must not stop a whole site. Such a value is set aside,
//! and `plan/ledger/unreadable.rs` decides what it holds up.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::ledger::{Ledger, NodeRecord};
use super::set_aside;

/// While one of these parts of a node's record is unreadable, `tnr` does not overwrite it. A new value
/// would hide that an owed power-on, the budget or the latest restart is unknown.
const NEVER_OVERWRITTEN: [&str; 5] = ["", "owed", "cuts", "wakes", "seen"];

/// A ledger with serde's derived code, which fails on an odd value and leaves out what was set aside.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
struct Strict(#[serde(with = "Ledger")] Ledger);

impl<'de> Deserialize<'de> for Ledger {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut stored = Value::deserialize(from)?;
        // Each odd value costs another pass, so each node's record is read by itself.
        let nodes = stored.get_mut("nodes").and_then(Value::as_object_mut);
        let nodes = nodes.map(std::mem::take).unwrap_or_default();
        let (Strict(ledger), set_aside) = set_aside::read(&mut stored);
        let nodes = nodes.into_iter().map(|(name, it)| (name, read_node(it)));
        Ok(Self {
            nodes: nodes.collect(),
            set_aside,
            ..ledger
        })
    }
}

fn read_node(mut stored: Value) -> NodeRecord {
    let (mut record, mut parts) = set_aside::read::<NodeRecord>(&mut stored);
    // These contain types that have no place for a later version's fields, such as `Timeouts`.
    let access = record.hardware.as_ref().map(|it| &it.access);
    for (keys, written) in [
        (&["owed"][..], json!(record.owed)),
        (&["budget"], json!(record.budget)),
        (&["hardware", "access"], json!(access)),
    ] {
        let stored = keys.iter().fold(&stored, |value, key| &value[key]);
        if !written.is_null() && !stored.is_null() {
            let keys = keys.iter().map(|key| key.to_string()).collect();
            parts.extend(set_aside::differences(keys, stored, Some(&written)));
        }
    }
    record.set_aside = parts;
    record
}

impl Serialize for Ledger {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.set_aside.is_empty() && self.nodes.values().all(|it| it.set_aside.is_empty()) {
            // This is the derived function, which `remote = "Self"` makes an inherent one.
            return Self::serialize(self, to);
        }
        let mut json = json!(Strict(self.clone()));
        for (name, record) in &self.nodes {
            let written = &mut json["nodes"][name];
            set_aside::put_back(written, &record.set_aside, &NEVER_OVERWRITTEN);
        }
        set_aside::put_back(&mut json, &self.set_aside, &["", "nodes"]);
        json.serialize(to)
    }
}
