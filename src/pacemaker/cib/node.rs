//! A node in the CIB, with its attributes.

use anyhow::{Context, Result};
use roxmltree::Node as Element;

use super::attributes::Attributes;
use super::index::Index;
use crate::pacemaker::view::clean;
use crate::pacemaker::xml::children;

/// A cluster node. Pacemaker Remote nodes are left out.
///
/// `maintenance` and `standby` are set if the permanent or the transient attribute is true, even if a
/// rule decides whether it applies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CibNode {
    pub name: String,
    pub maintenance: bool,
    pub standby: bool,
    pub(super) permanent: Attributes,
}

impl CibNode {
    /// A node of which only the name is known.
    pub(super) fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// A permanent or built-in attribute.
    pub(super) fn attribute(&self, name: &str) -> Option<&str> {
        match name {
            "#uname" => Some(&self.name),
            "#kind" => Some("cluster"),
            _ => self.permanent.get(name),
        }
    }

    /// Whether [`Self::attribute`] gives what Pacemaker would. It does not for the other built-in
    /// attributes, for a name such as `%1` that refers to a pattern's match, or for one that a rule sets.
    pub(super) fn knows_attribute(&self, name: &str) -> bool {
        let is_built_in = name.starts_with('#') && self.attribute(name).is_none();
        !is_built_in && !name.contains('%') && !self.permanent.is_conditional(name)
    }
}

pub(super) fn parse_node(node: Element, root: Element, index: &Index) -> Result<CibNode> {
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
