//! Reads the fields of a PacemakerCluster's status, with errors that say which field is wrong.

use jiff::Timestamp;
use serde_json::Value;

use super::names::clean;

/// Why a PacemakerCluster cannot be used. The text changes only when the cause does.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Unreadable {
    #[error(
        "the PacemakerCluster has no status yet; check that its collector runs \
         (CronJob openshift-etcd/pacemaker-status-collector, or `tnr collect`)"
    )]
    NoStatus,
    #[error("the PacemakerCluster has no valid {field} for {subject}; check its collector's log")]
    Field {
        subject: String,
        field: &'static str,
    },
    #[error(
        "the PacemakerCluster's condition {condition} for {subject} is missing or Unknown; \
         check its collector's log"
    )]
    Condition {
        subject: String,
        condition: &'static str,
    },
    #[error(
        "the PacemakerCluster does not report exactly two nodes (it lists {0}); \
         tnr acts once Pacemaker is configured with two"
    )]
    NotTwoNodes(usize),
    #[error(
        "the PacemakerCluster lists {0}, but Pacemaker does not know it as a member; \
         finish adding the node (see `crm_mon -1`)"
    )]
    NotMember(String),
    #[error("the collector could not read Pacemaker ({0}); check `crm_mon -1` on the nodes")]
    Collection(String),
}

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
    pub fn invalid(&self, field: &'static str) -> Unreadable {
        let subject = self.subject.clone();
        Unreadable::Field { subject, field }
    }

    /// Reads an array. A missing one is empty.
    pub fn list(&self, field: &str) -> &'a [Value] {
        self.value[field].as_array().map_or(&[], Vec::as_slice)
    }

    /// Reads a string that must not be empty.
    pub fn text(&self, field: &'static str) -> Result<&'a str, Unreadable> {
        let text = self.value[field].as_str().filter(|text| !text.is_empty());
        text.ok_or_else(|| self.invalid(field))
    }

    pub fn time(&self, field: &'static str) -> Result<Timestamp, Unreadable> {
        self.text(field)?.parse().map_err(|_| self.invalid(field))
    }

    /// Reads `nodes`, which must have exactly two entries, each named by its `name_field`.
    pub fn two_nodes(&self, name_field: &'static str) -> Result<Vec<Self>, Unreadable> {
        let nodes = self.list("nodes");
        if nodes.len() != 2 {
            return Err(Unreadable::NotTwoNodes(nodes.len()));
        }
        let named = |value| {
            let subject = "a node".to_owned();
            let subject = clean(Self { value, subject }.text(name_field)?);
            Ok(Self { value, subject })
        };
        nodes.iter().map(named).collect()
    }

    pub fn resource(&self, name: &'static str) -> Result<Self, Unreadable> {
        let found = self.list("resources").iter().find(|r| r["name"] == name);
        Ok(Self {
            value: found.ok_or_else(|| self.invalid(name))?,
            subject: format!("{name} on {}", self.subject),
        })
    }

    /// Reads a condition that must be `True` or `False`.
    pub fn condition(&self, condition: &'static str) -> Result<bool, Unreadable> {
        let mut all = self.list("conditions").iter();
        let found = all.find(|entry| entry["type"] == condition);
        match found.and_then(|entry| entry["status"].as_str()) {
            Some("True") => Ok(true),
            Some("False") => Ok(false),
            _ => Err(Unreadable::Condition {
                subject: self.subject.clone(),
                condition,
            }),
        }
    }
}
