//! The parts of the CIB that decide how a node is fenced.

use anyhow::{Result, ensure};
use roxmltree::Node as Element;

use super::attributes::Attributes;
use super::boolean;
use super::device::FenceDevice;
use super::index::Index;
use super::location::Placement;
use super::node::{CibNode, parse_node};
use super::topology::Topology;
use crate::pacemaker::crm_mon::CrmStatus;
use crate::pacemaker::view::clean;
use crate::pacemaker::xml::{child, children, parse_document};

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

    /// A cluster property, by its current name. Pacemaker 3.0.2 renamed `stonith-*` to `fencing-*`,
    /// and the old name still counts unless the new one is set.
    pub fn property(&self, name: &str) -> Option<&str> {
        let under_old_name = || {
            let rest = name.strip_prefix("fencing-")?;
            self.properties.get(&format!("stonith-{rest}"))
        };
        self.properties.get(name).or_else(under_old_name)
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
fn parse_device(primitive: Element, configuration: Element, index: &Index) -> Option<FenceDevice> {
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
