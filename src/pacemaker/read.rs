//! Reads a PacemakerCluster object. `v1` and `v1alpha1` have the same schema.
//!
//! Only leaf conditions are read, because each `Healthy` leaves out some of its children. No
//! `lastTransitionTime` is read, because collectors reset it on every run.

use jiff::Timestamp;
use serde_json::Value;

use super::{NodeView, ResourceView, View, draft, excerpt};

/// Why an object is no evidence. The text changes only when the cause does.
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

pub fn read(object: &Value) -> Result<View, Unreadable> {
    let status = &object["status"];
    if status.as_object().is_none_or(|fields| fields.is_empty()) {
        return Err(Unreadable::NoStatus);
    }
    let view = if draft::is_draft(status) {
        draft::read(status)?
    } else {
        merged(Part::cluster(status))?
    };
    match &view.nodes[..] {
        [first, second] if first.name == second.name => Err(Unreadable::NotTwoNodes(1)),
        _ => Ok(view),
    }
}

fn merged(cluster: Part) -> Result<View, Unreadable> {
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

fn node(node: &Part) -> Result<NodeView, Unreadable> {
    // For a node that Pacemaker does not list, Clean=True is the collector's default, not a fact.
    if !node.condition("Member")? {
        return Err(Unreadable::NotMember(node.subject.clone()));
    }
    let (kubelet, etcd) = (node.resource("Kubelet")?, node.resource("Etcd")?);
    let pending = !node.condition("Ready")?;
    Ok(NodeView {
        name: node.text("nodeName")?.to_owned(),
        addresses: node
            .list("addresses")
            .iter()
            .filter_map(|entry| entry["address"].as_str()?.parse().ok())
            .collect(),
        online: node.condition("Online")?,
        clean: node.condition("Clean")?,
        pending,
        standby: !node.condition("Active")? && !pending,
        in_maintenance: !node.condition("InService")?
            || is_hands_off(&kubelet)
            || is_hands_off(&etcd),
        kubelet: resource(&kubelet)?,
        etcd: resource(&etcd)?,
        fencing_available: Some(node.condition("FencingAvailable")?),
        last_fence: None,
    })
}

fn resource(resource: &Part) -> Result<ResourceView, Unreadable> {
    Ok(ResourceView {
        started: resource.condition("Started")?,
        operational: resource.condition("Operational")?,
    })
}

/// Somebody told Pacemaker to leave the resource alone, so it would not restart it after a fence.
/// Unmanaged says so only of a started resource: one that runs nowhere always shows it.
fn is_hands_off(resource: &Part) -> bool {
    let is = |condition, value| resource.condition(condition) == Ok(value);
    is("InService", false) || (is("Started", true) && is("Managed", false))
}

/// A piece of the status, with its name for messages.
pub(super) struct Part<'a> {
    pub value: &'a Value,
    subject: String,
}

impl<'a> Part<'a> {
    pub fn cluster(status: &'a Value) -> Self {
        Self {
            value: status,
            subject: "the cluster".to_owned(),
        }
    }

    pub fn invalid(&self, field: &'static str) -> Unreadable {
        let subject = self.subject.clone();
        Unreadable::Field { subject, field }
    }

    pub fn list(&self, field: &str) -> &'a [Value] {
        self.value[field].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn text(&self, field: &'static str) -> Result<&'a str, Unreadable> {
        let text = self.value[field].as_str().filter(|text| !text.is_empty());
        text.ok_or_else(|| self.invalid(field))
    }

    pub fn time(&self, field: &'static str) -> Result<Timestamp, Unreadable> {
        self.text(field)?.parse().map_err(|_| self.invalid(field))
    }

    pub fn two_nodes(&self, name_field: &'static str) -> Result<Vec<Self>, Unreadable> {
        let nodes = self.list("nodes");
        if nodes.len() != 2 {
            return Err(Unreadable::NotTwoNodes(nodes.len()));
        }
        let named = |value| {
            let subject = "a node".to_owned();
            let subject = excerpt(Self { value, subject }.text(name_field)?);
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
