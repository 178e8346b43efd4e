//! Reads the fencing levels, and finds those that Pacemaker would follow for a node.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use roxmltree::Node as Element;

use super::node::CibNode;
use super::pattern;
use crate::pacemaker::view::clean;
use crate::pacemaker::xml::children;

/// The fencer ignores a level with another index.
const INDEXES: RangeInclusive<u8> = 1..=9;

/// The IDs of the devices in each level of one target.
pub(super) type Levels = BTreeMap<u8, Vec<String>>;

/// The CIB's `fencing-topology`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Topology(BTreeMap<Target, Levels>);

/// The nodes that a level is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Name(String),
    Pattern(String),
    Attribute { name: String, value: String },
}

impl Topology {
    pub fn parse(configuration: Element) -> Self {
        let mut targets = BTreeMap::<Target, Levels>::new();
        let sections = children(configuration, "fencing-topology");
        for level in sections.flat_map(|e| children(e, "fencing-level")) {
            let index = level.attribute("index").and_then(|it| it.parse().ok());
            let index = index.filter(|index| INDEXES.contains(index));
            if let (Some(target), Some(index)) = (Target::parse(level), index) {
                let devices = level.attribute("devices").unwrap_or_default().split(',');
                let levels = targets.entry(target).or_default();
                // A second level with the same target and index replaces the first.
                levels.insert(index, devices.map(clean).collect());
            }
        }
        Self(targets)
    }

    /// The levels of each target that the fencer may choose for `node`. It never merges targets:
    /// the node's exact name wins, and otherwise it takes any one that matches.
    pub fn choices(&self, node: &CibNode) -> Vec<&Levels> {
        if let Some(levels) = self.0.get(&Target::Name(node.name.clone())) {
            return vec![levels];
        }
        let matching = self.0.iter().filter(|(target, _)| target.matches(node));
        matching.map(|(_, levels)| levels).collect()
    }

    /// Whether one of the levels of `node` has this device.
    pub fn has_device(&self, node: &CibNode, id: &str) -> bool {
        let levels = self.choices(node).into_iter().flat_map(Levels::values);
        levels.flatten().any(|it| it == id)
    }
}

impl Target {
    fn parse(level: Element) -> Option<Self> {
        if let Some(name) = level.attribute("target") {
            return Some(Self::Name(clean(name)));
        }
        if let Some(pattern) = level.attribute("target-pattern") {
            return Some(Self::Pattern(pattern.into()));
        }
        Some(Self::Attribute {
            name: level.attribute("target-attribute")?.into(),
            value: level.attribute("target-value")?.into(),
        })
    }

    fn matches(&self, node: &CibNode) -> bool {
        match self {
            Self::Name(name) => name.eq_ignore_ascii_case(&node.name),
            Self::Pattern(text) => pattern::matches(text, &node.name) == Some(true),
            Self::Attribute { name, value } => node.permanent.iter().any(|it| it == (name, value)),
        }
    }
}
