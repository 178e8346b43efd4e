//! Reads the fields of a PacemakerCluster's status, with errors that say which field is wrong.
//! The text of an error changes only when its cause does.

use anyhow::{Error, Result, anyhow, bail};
use jiff::Timestamp;
use serde_json::Value;

use super::view::clean;

/// The cluster, a node or a resource in the status, with its name for error messages.
pub(super) struct StatusPart<'a> {
    pub value: &'a Value,
    pub subject: String,
}

impl<'a> StatusPart<'a> {
    pub fn cluster(status: &'a Value) -> Self {
        Self {
            value: status,
            subject: "the cluster".to_owned(),
        }
    }

    /// The error for a field of this part that is missing or malformed.
    pub fn invalid(&self, field: &str) -> Error {
        anyhow!(
            "the PacemakerCluster has no valid {field} for {}; check its collector's log",
            self.subject
        )
    }

    /// Reads an array. A missing one is empty.
    pub fn list(&self, field: &str) -> &'a [Value] {
        self.value[field].as_array().map_or(&[], Vec::as_slice)
    }

    /// Reads a string that must not be empty.
    pub fn text(&self, field: &str) -> Result<&'a str> {
        let text = self.value[field].as_str().filter(|text| !text.is_empty());
        text.ok_or_else(|| self.invalid(field))
    }

    pub fn time(&self, field: &str) -> Result<Timestamp> {
        self.text(field)?.parse().map_err(|_| self.invalid(field))
    }

    /// Reads `nodes`, which must have exactly two entries, each named by its `name_field`.
    pub fn two_nodes(&self, name_field: &str) -> Result<Vec<Self>> {
        let nodes = self.list("nodes");
        if nodes.len() != 2 {
            return Err(not_two_nodes(nodes.len()));
        }
        let named = |value| {
            let subject = "a node".to_owned();
            let subject = clean(Self { value, subject }.text(name_field)?);
            Ok(Self { value, subject })
        };
        nodes.iter().map(named).collect()
    }

    pub fn resource(&self, name: &str) -> Result<Self> {
        let found = self.list("resources").iter().find(|r| r["name"] == name);
        Ok(Self {
            value: found.ok_or_else(|| self.invalid(name))?,
            subject: format!("{name} on {}", self.subject),
        })
    }

    /// Reads a condition that must be `True` or `False`.
    pub fn condition(&self, condition: &str) -> Result<bool> {
        let mut all = self.list("conditions").iter();
        let found = all.find(|entry| entry["type"] == condition);
        match found.and_then(|entry| entry["status"].as_str()) {
            Some("True") => Ok(true),
            Some("False") => Ok(false),
            _ => bail!(
                "the PacemakerCluster's condition {condition} for {} is missing or Unknown; \
                 check its collector's log",
                self.subject
            ),
        }
    }
}

pub(super) fn not_two_nodes(count: usize) -> Error {
    anyhow!(
        "the PacemakerCluster does not report exactly two nodes (it lists {count}); \
         tnr acts once Pacemaker is configured with two"
    )
}
