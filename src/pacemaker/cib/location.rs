//! Says whether location constraints let a node use a fence device. The fencer uses a device
//! wherever it is allowed to run, whether or not it runs there.

use roxmltree::Node as Element;

use super::attributes::{Attributes, INFINITY, parse_score};
use super::boolean;
use super::evaluate::Context;
use super::index::Index;
use super::node::CibNode;
use super::pattern;
use super::rule::Rule;
use crate::pacemaker::xml::children;
use crate::text::Name;

/// The location constraints that apply to one device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Placement {
    own: Vec<Preference>,
    /// The constraints on the device's group. Their total must not be negative either.
    of_group: Vec<Preference>,
}

/// What a constraint, or one of its rules, adds to a node's score.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Preference {
    constraint: Name,
    condition: Rule,
    score: Score,
    /// It has `resource-discovery=exclusive`, which bans every node that no such constraint names.
    is_exclusive: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Score {
    Fixed(i64),
    /// The value of this node attribute. A node without it is banned.
    Attribute(String),
}

/// What to assume about a rule that cannot be evaluated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Assume {
    Best,
    Worst,
}

impl Placement {
    /// Gathers the constraints on `primitive`, and on the group and the clone around it.
    pub fn parse(primitive: Element, configuration: Element, index: &Index) -> Self {
        let constraints = children(configuration, "constraints");
        let constraints = Vec::from_iter(constraints.flat_map(|e| children(e, "rsc_location")));
        let on = |resource| {
            let on_resource = constraints.iter().filter(|it| names(**it, resource, index));
            Vec::from_iter(on_resource.flat_map(|it| preferences(*it, index)))
        };
        let is_clone = |e: &Element| e.has_tag_name("clone") || e.has_tag_name("master");
        let group = primitive.parent().filter(|e| e.has_tag_name("group"));
        // The fencer does not find a resource inside a clone by its ID.
        let (mut own, inherited) = match primitive.ancestors().find(is_clone) {
            Some(clone) => (Vec::new(), on(clone)),
            None => (on(primitive), group.map(on).unwrap_or_default()),
        };
        let Some(group) = group else {
            own.extend(inherited);
            let of_group = Vec::new();
            return Self { own, of_group };
        };
        // A group's scores go to its first member. The other members are only allowed on the same nodes.
        let is_first = children(group, "primitive").next() == Some(primitive);
        own.extend(inherited.iter().cloned().map(|mut preference| {
            if !is_first {
                preference.score = Score::Fixed(0);
            }
            preference
        }));
        let of_group = inherited;
        Self { own, of_group }
    }

    /// Adds a ban that `crm_mon` has reported.
    pub fn add_ban(&mut self, constraint: &str, node: &str) {
        self.own.push(Preference {
            constraint: constraint.into(),
            condition: Rule::on_node(node),
            score: Score::Fixed(-INFINITY),
            is_exclusive: false,
        });
    }

    /// Says what keeps the device off the node of `context`, given the cluster's properties.
    pub fn ban(&self, properties: &Attributes, context: Context, assume: Assume) -> Option<String> {
        let own = applying(&self.own, context, assume);
        let is_opt_in = properties.get("symmetric-cluster").and_then(boolean) == Some(false);
        if own.is_empty() && is_opt_in {
            return Some("symmetric-cluster=false with no constraint that allows it".into());
        }
        if let Some(exclusive) = self.own.iter().find(|it| it.is_exclusive)
            && !own.iter().any(|(it, _)| it.is_exclusive)
        {
            let constraint = &exclusive.constraint;
            return Some(format!("resource-discovery=exclusive in {constraint}"));
        }
        if assume == Assume::Worst && may_be_unhealthy(properties, context.node) {
            return Some("node-health-strategy".into());
        }
        let of_group = applying(&self.of_group, context, assume);
        [own, of_group].iter().find_map(|scores| {
            let (lowest, score) = scores.iter().min_by_key(|(_, score)| *score)?;
            let is_required = scores.iter().any(|(_, score)| *score == INFINITY);
            let total: i64 = scores.iter().map(|(_, score)| score).sum();
            let is_banned = *score == -INFINITY || (total < 0 && !is_required);
            is_banned.then(|| format!("constraint {}", lowest.constraint))
        })
    }
}

/// The preferences that apply on the node of `context`, each with its score there.
fn applying<'a>(
    preferences: &'a [Preference],
    context: Context,
    assume: Assume,
) -> Vec<(&'a Preference, i64)> {
    let node = context.node;
    let scored = preferences.iter().map(|preference| {
        let score = match &preference.score {
            Score::Fixed(score) => *score,
            Score::Attribute(name) if assume == Assume::Best && !node.knows_attribute(name) => 0,
            Score::Attribute(name) => node.attribute(name).map_or(-INFINITY, parse_score),
        };
        (preference, score)
    });
    let applies = |(preference, score): &(&Preference, i64)| {
        let if_unknown = (*score < 0) == (assume == Assume::Worst);
        preference.condition.holds(context).unwrap_or(if_unknown)
    };
    scored.filter(applies).collect()
}

/// Whether a permanent health attribute of `node` may count against all resources there.
fn may_be_unhealthy(properties: &Attributes, node: &CibNode) -> bool {
    let is_bad = |(name, value): (&str, &str)| {
        let is_colour = ["red", "yellow"].contains(&value.to_ascii_lowercase().as_str());
        name.starts_with("#health") && (is_colour || parse_score(value) < 0)
    };
    let strategy = properties.get("node-health-strategy").unwrap_or("none");
    strategy != "none" && node.permanent.iter().any(is_bad)
}

/// Whether a constraint names `resource`: by its ID, its template, a tag or a pattern.
fn names(constraint: Element, resource: Element, index: &Index) -> bool {
    let Some(id) = resource.attribute("id") else {
        return false;
    };
    if let Some(text) = constraint.attribute("rsc-pattern") {
        let inverted = text.strip_prefix('!');
        let is_top_level = (resource.parent()).is_some_and(|e| e.has_tag_name("resources"));
        let found = pattern::matches(inverted.unwrap_or(text), id);
        return is_top_level && found == Some(inverted.is_none());
    }
    let is_resource = |name| name == id || resource.attribute("template") == Some(name);
    let is_its_tag = |name| {
        let tag = index.find("tag", name).into_iter();
        let members = tag.flat_map(|tag| children(tag, "obj_ref"));
        members.filter_map(|e| e.attribute("id")).any(is_resource)
    };
    let sets = children(constraint, "resource_set").filter_map(|e| index.resolve(e));
    let in_sets = sets.flat_map(|set| children(set, "resource_ref"));
    let in_sets = in_sets.filter_map(|e| e.attribute("id"));
    let mut named = constraint.attribute("rsc").into_iter().chain(in_sets);
    named.any(|name| is_resource(name) || is_its_tag(name))
}

fn preferences(constraint: Element, index: &Index) -> Vec<Preference> {
    let preference = |source: Element, condition| {
        let role = source.attribute("role").unwrap_or_default();
        if ["promoted", "master", "stopped"].contains(&role.to_ascii_lowercase().as_str()) {
            return None;
        }
        let score = match (
            source.attribute("score"),
            source.attribute("score-attribute"),
        ) {
            (None, Some(attribute)) => Score::Attribute(attribute.into()),
            (score, _) => Score::Fixed(score.map_or(0, parse_score)),
        };
        Some(Preference {
            constraint: constraint.attribute("id").unwrap_or_default().into(),
            condition,
            score,
            is_exclusive: constraint.attribute("resource-discovery") == Some("exclusive"),
        })
    };
    if let Some(node) = constraint.attribute("node") {
        return Vec::from_iter(preference(constraint, Rule::on_node(node)));
    }
    let rules = children(constraint, "rule").filter_map(|e| index.resolve(e));
    Vec::from_iter(rules.filter_map(|rule| preference(rule, Rule::parse(rule, index))))
}
