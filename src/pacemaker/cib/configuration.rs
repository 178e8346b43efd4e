//! The parts of the CIB that decide how a node is fenced.

use anyhow::{Result, ensure};
use roxmltree::Node as Element;

use super::attributes::{Attributes, boolean};
use super::device::FenceDevice;
use super::index::Index;
use super::location::Placement;
use super::node::{CibNode, parse_node};
use super::topology::Topology;
use crate::pacemaker::crm_mon::CrmStatus;
use crate::pacemaker::names::clean;
use crate::pacemaker::xml::{child, children, parse_document};

/// The cluster properties that Pacemaker 3.0.2 renamed: the new name, then the old one.
const RENAMED: [(&str, &str); 6] = [
    ("fencing-action", "stonith-action"),
    ("fencing-enabled", "stonith-enabled"),
    ("fencing-max-attempts", "stonith-max-attempts"),
    ("fencing-reaction", "fence-reaction"),
    ("fencing-timeout", "stonith-timeout"),
    ("fencing-watchdog-timeout", "stonith-watchdog-timeout"),
];

/// Pacemaker's configuration, with the nodes' transient attributes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cib {
    pub properties: Attributes,
    pub nodes: Vec<CibNode>,
    pub devices: Vec<FenceDevice>,
    pub(super) topology: Topology,
}

impl Cib {
    /// As much of the configuration as `crm_mon` shows: the nodes, the devices with their agents,
    /// and the bans. It shows neither fencing levels nor parameters.
    pub fn shown_by(report: &CrmStatus) -> Self {
        let mut devices = Vec::<FenceDevice>::new();
        for resource in &report.resources {
            if let Some(agent) = &resource.fence_agent
                && !devices.iter().any(|it| it.id == resource.id)
            {
                let mut device = FenceDevice::named(&resource.id, agent);
                for ban in &report.bans {
                    if ban.resource == resource.id || resource.parents.contains(&ban.resource) {
                        device.placement.add_ban(&ban.id, &ban.node);
                    }
                }
                devices.push(device);
            }
        }
        Self {
            properties: Attributes::default(),
            nodes: Vec::from_iter(report.nodes.iter().map(|it| CibNode::named(&it.name))),
            devices,
            topology: Topology::default(),
        }
    }

    /// A cluster property. One that was renamed is found by either name, and the new one wins.
    pub fn property(&self, name: &str) -> Option<&str> {
        let renamed = RENAMED
            .iter()
            .find(|(new, old)| name == *new || name == *old);
        match renamed {
            Some((new, old)) => self.properties.get(new).or(self.properties.get(old)),
            None => self.properties.get(name),
        }
    }

    /// Whether `maintenance-mode` is true, even if a rule decides whether it applies.
    pub fn is_in_maintenance(&self) -> bool {
        self.properties.may_be_true("maintenance-mode")
    }

    /// Whether fencing is enabled, as it is by default.
    pub fn is_fencing_enabled(&self) -> bool {
        self.property("fencing-enabled").and_then(boolean) != Some(false)
    }
}

/// Parses the XML of the whole CIB.
pub fn parse(xml: &str) -> Result<Cib> {
    let document = parse_document(xml)?;
    let root = document.root_element();
    ensure!(
        root.has_tag_name("cib"),
        "it is not the output of `cibadmin --query`"
    );
    let configuration = child(root, "configuration")?;
    let index = Index::new(configuration);
    let crm_config = Vec::from_iter(children(configuration, "crm_config"));
    Ok(Cib {
        properties: index.attributes(&crm_config, "cluster_property_set"),
        nodes: children(configuration, "nodes")
            .flat_map(|e| children(e, "node"))
            .filter(|e| e.attribute("type") != Some("remote"))
            .map(|e| parse_node(e, root, &index))
            .collect::<Result<_>>()?,
        devices: children(configuration, "resources")
            .flat_map(|e| e.descendants())
            .filter(|e| e.has_tag_name("primitive"))
            .filter_map(|e| parse_device(e, configuration, &index))
            .collect(),
        topology: Topology::parse(configuration),
    })
}

/// Reads a primitive, if it is a fence device.
fn parse_device<'a, 'x>(
    primitive: Element<'a, 'x>,
    configuration: Element<'a, 'x>,
    index: &Index<'a, 'x>,
) -> Option<FenceDevice> {
    let template = primitive.attribute("template");
    let template = template.and_then(|id| index.find("template", id));
    let definition = template.unwrap_or(primitive);
    if definition.attribute("class") != Some("stonith") {
        return None;
    }
    let is_collective = |e: &Element| ["group", "clone", "master"].contains(&e.tag_name().name());
    let mut owners = vec![primitive];
    owners.extend(template);
    owners.extend(primitive.ancestors().filter(is_collective));
    let parameters = index.attributes(&owners, "instance_attributes");
    owners.extend(children(configuration, "rsc_defaults"));
    Some(FenceDevice {
        id: clean(primitive.attribute("id")?),
        agent: clean(definition.attribute("type")?),
        parameters,
        meta: index.attributes(&owners, "meta_attributes"),
        placement: Placement::parse(primitive, configuration, index),
    })
}
