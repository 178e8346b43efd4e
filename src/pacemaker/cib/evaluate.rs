//! Evaluates the CIB's rules as Pacemaker's fencer does. The fencer reads only the configuration, so a
//! transient node attribute counts as undefined.

use std::cmp::Ordering;

use jiff::Timestamp;

use super::node::CibNode;
use super::rule::{Comparison, Date, Rule};

/// What a rule is evaluated for.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub node: &'a CibNode,
    pub agent: &'a str,
    pub now: Timestamp,
}

impl Rule {
    /// Whether the rule holds, or `None` if `tnr` cannot tell.
    pub fn holds(&self, context: Context) -> Option<bool> {
        // One part with the `decisive` result settles the whole, whatever the others are.
        let combine = |parts: &[Self], decisive: bool| {
            let results = Vec::from_iter(parts.iter().map(|it| it.holds(context)));
            if results.contains(&Some(decisive)) {
                Some(decisive)
            } else if results.contains(&None) {
                None
            } else {
                Some(!decisive)
            }
        };
        match self {
            Self::All(parts) => combine(parts, false),
            Self::Any(parts) => combine(parts, true),
            Self::Attribute(comparison) => comparison.holds(context.node),
            Self::Before(date) => date.has_passed(context.now).map(|has_passed| !has_passed),
            Self::After(date) => date.has_passed(context.now),
            Self::Agent(agent) => Some(agent.as_ref().is_none_or(|it| it == context.agent)),
            Self::Never => Some(false),
            Self::Unknown => None,
        }
    }
}

impl Comparison {
    fn holds(&self, node: &CibNode) -> Option<bool> {
        if !node.knows_attribute(&self.attribute) {
            return None;
        }
        let actual = node.attribute(&self.attribute);
        let order = match (actual, self.value.as_deref()) {
            (Some(actual), Some(value)) => Some(self.compare(actual, value)?),
            _ => None,
        };
        match self.operation.as_str() {
            "defined" => Some(actual.is_some()),
            "not_defined" => Some(actual.is_none()),
            "eq" => Some(order.is_some_and(Ordering::is_eq)),
            "ne" => Some(order.is_none_or(Ordering::is_ne)),
            "lt" => Some(order.is_some_and(Ordering::is_lt)),
            "lte" => Some(order.is_some_and(Ordering::is_le)),
            "gt" => Some(order.is_some_and(Ordering::is_gt)),
            "gte" => Some(order.is_some_and(Ordering::is_ge)),
            _ => None,
        }
    }

    fn compare(&self, actual: &str, value: &str) -> Option<Ordering> {
        let is_equality = ["eq", "ne"].contains(&self.operation.as_str());
        let default_type = if is_equality { "string" } else { "number" };
        let number = |text: &str| text.parse::<f64>().ok();
        match self.value_type.as_deref().unwrap_or(default_type) {
            "string" => Some(actual.to_ascii_lowercase().cmp(&value.to_ascii_lowercase())),
            "number" => number(actual)?.partial_cmp(&number(value)?),
            "integer" => (number(actual)?.trunc()).partial_cmp(&number(value)?.trunc()),
            _ => None,
        }
    }
}

impl Date {
    fn has_passed(self, now: Timestamp) -> Option<bool> {
        let Self(earliest, latest) = self;
        let has_passed = now >= latest;
        (has_passed || now < earliest).then_some(has_passed)
    }
}
