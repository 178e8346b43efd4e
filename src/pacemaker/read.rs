//! Reads a PacemakerCluster object. `v1` and `v1alpha1` have the same schema.
//!
//! Only leaf conditions are read, because each `Healthy` leaves out some of its children. No
//! `lastTransitionTime` is read, because collectors reset it on every run.

use jiff::Timestamp;
use serde_json::Value;

use super::{NodeView, ResourceView, View, clean, draft, kubernetes_name};

/// The most nodes that Pacemaker supports.
const MAX_NODES: usize = 32;

/// The most addresses that the schema allows a node.
const MAX_ADDRESSES: usize = 8;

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

/// Reads a PacemakerCluster in the released or the draft schema. Fails unless it fully describes
/// two distinct nodes.
pub fn read(object: &Value) -> Result<View, Unreadable> {
    let status = &object["status"];
    if status.as_object().is_none_or(|fields| fields.is_empty()) {
        return Err(Unreadable::NoStatus);
    }
    let view = if draft::is_draft(status) {
        draft::read(status)?
    } else {
        read_released(StatusPart::cluster(status))?
    };
    match &view.nodes[..] {
        [first, second] if first.name == second.name => Err(Unreadable::NotTwoNodes(1)),
        _ => Ok(view),
    }
}

/// The nodes that a status names, even if it is otherwise unreadable.
pub fn listed_nodes(status: &Value) -> Vec<String> {
    let nodes = StatusPart::cluster(status).list("nodes").iter();
    let names = nodes.filter_map(|it| it["nodeName"].as_str().or(it["name"].as_str()));
    names.map(kubernetes_name).take(MAX_NODES).collect()
}

/// Reads a status in the released schema, which states every fact as a condition.
fn read_released(cluster: StatusPart) -> Result<View, Unreadable> {
    let sampled_at = cluster.time("lastUpdated")?;
    let nodes = cluster.two_nodes("nodeName")?;
    if !cluster.condition("NodeCountAsExpected")? {
        return Err(Unreadable::NotTwoNodes(nodes.len()));
    }
    Ok(View {
        sampled_at,
        in_maintenance: !cluster.condition("InService")?,
        nodes: nodes.iter().map(node).collect::<Result<_, _>>()?,
    })
}

fn node(node: &StatusPart) -> Result<NodeView, Unreadable> {
    // For a node that Pacemaker does not list, Clean=True is the collector's default, not a fact.
    if !node.condition("Member")? {
        return Err(Unreadable::NotMember(node.subject.clone()));
    }
    let kubelet = node.resource("Kubelet")?;
    let etcd = node.resource("Etcd")?;
    let pending = !node.condition("Ready")?;
    Ok(NodeView {
        name: kubernetes_name(node.text("nodeName")?),
        addresses: node
            .list("addresses")
            .iter()
            .filter_map(|entry| entry["address"].as_str()?.parse().ok())
            .take(MAX_ADDRESSES)
            .collect(),
        online: node.condition("Online")?,
        clean: node.condition("Clean")?,
        pending,
        standby: !node.condition("Active")? && !pending,
        in_maintenance: !node.condition("InService")?
            || is_unmanaged(&kubelet)
            || is_unmanaged(&etcd),
        kubelet: resource(&kubelet)?,
        etcd: resource(&etcd)?,
        fencing_available: Some(node.condition("FencingAvailable")?),
        last_fence: None,
    })
}

fn resource(resource: &StatusPart) -> Result<ResourceView, Unreadable> {
    Ok(ResourceView {
        started: resource.condition("Started")?,
        operational: resource.condition("Operational")?,
    })
}

/// Whether somebody told Pacemaker to leave the resource alone, so that it would not restart it
/// after a fence. `Managed=False` counts only for a started resource, since one that runs nowhere
/// always shows it.
fn is_unmanaged(resource: &StatusPart) -> bool {
    let is = |condition, value| resource.condition(condition) == Ok(value);
    is("InService", false) || (is("Started", true) && is("Managed", false))
}

/// The cluster, a node or a resource in the status, with its name for error messages.
pub(super) struct StatusPart<'a> {
    pub value: &'a Value,
    subject: String,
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

    fn resource(&self, name: &'static str) -> Result<Self, Unreadable> {
        let found = self.list("resources").iter().find(|r| r["name"] == name);
        Ok(Self {
            value: found.ok_or_else(|| self.invalid(name))?,
            subject: format!("{name} on {}", self.subject),
        })
    }

    /// Reads a condition that must be `True` or `False`.
    fn condition(&self, condition: &'static str) -> Result<bool, Unreadable> {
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

#[cfg(test)]
mod tests;
