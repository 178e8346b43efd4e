//! Parses `cibadmin --query`. The CIB holds BMC passwords, so no error or `Debug` quotes a value.

mod attributes;
mod device;
mod fencing;
mod location;
mod pattern;
mod rule;
#[cfg(test)]
mod tests;
mod topology;

use anyhow::{Context, Result, anyhow, ensure};
use roxmltree::{Document, Node as Element};

use attributes::Index;
pub use attributes::{Attributes, boolean};
pub use device::{Effect, FenceDevice, Targets, is_named_after};
pub use fencing::{Fencing, Level, Obstacle, Step};
use location::Placement;
use topology::Topology;

use super::clean;
use super::crm_mon::CrmStatus;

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
    topology: Topology,
}

/// A cluster node. Pacemaker Remote nodes are left out.
///
/// A flag is set if the permanent or the transient attribute is true, even under a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CibNode {
    pub name: String,
    pub maintenance: bool,
    pub standby: bool,
    permanent: Attributes,
}

impl CibNode {
    /// A node of which only the name is known.
    fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            maintenance: false,
            standby: false,
            permanent: Attributes::default(),
        }
    }

    /// A permanent or built-in attribute.
    fn attribute(&self, name: &str) -> Option<&str> {
        match name {
            "#uname" => Some(&self.name),
            "#kind" => Some("cluster"),
            _ => self.permanent.get(name),
        }
    }

    /// Whether [`Self::attribute`] gives what Pacemaker would. It does not for the other built-in
    /// attributes, for a name that takes a part of a pattern's match, or under a rule.
    fn knows_attribute(&self, name: &str) -> bool {
        let is_built_in = name.starts_with('#') && self.attribute(name).is_none();
        !is_built_in && !name.contains('%') && !self.permanent.is_conditional(name)
    }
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

    /// Whether `maintenance-mode` is true, even under a rule.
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
    // The parser's own message can quote the text.
    let document = Document::parse(xml.trim_start())
        .map_err(|error| anyhow!("it is not XML (at {})", error.pos()))?;
    let root = document.root_element();
    ensure!(
        root.has_tag_name("cib"),
        "it is not the output of `cibadmin --query`"
    );
    let configuration = children(root, "configuration").next();
    let configuration = configuration.context("it has no <configuration>")?;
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

fn parse_node<'a, 'x>(
    node: Element<'a, 'x>,
    root: Element<'a, 'x>,
    index: &Index<'a, 'x>,
) -> Result<CibNode> {
    let name = node.attribute("uname").context("a <node> has no uname")?;
    let transient = children(root, "status")
        .flat_map(|e| children(e, "node_state"))
        .filter(|e| e.attribute("id") == node.attribute("id"))
        .flat_map(|e| children(e, "transient_attributes"));
    let transient = index.attributes(&Vec::from_iter(transient), "instance_attributes");
    let mut permanent = index.attributes(&[node], "instance_attributes");
    permanent.set_default("#id", node.attribute("id").unwrap_or_default());
    let is_set = |name| permanent.may_be_true(name) || transient.may_be_true(name);
    Ok(CibNode {
        name: clean(name),
        maintenance: is_set("maintenance"),
        standby: is_set("standby"),
        permanent,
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

fn children<'a, 'x>(
    parent: Element<'a, 'x>,
    tag: &'static str,
) -> impl Iterator<Item = Element<'a, 'x>> {
    parent.children().filter(move |e| e.has_tag_name(tag))
}
