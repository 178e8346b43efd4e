//! The CIB's rules, as Pacemaker's fencer evaluates them. The fencer reads only the configuration, so a
//! transient node attribute counts as undefined.

use std::cmp::Ordering;

use jiff::{SignedDuration, Timestamp, civil, tz::Offset};
use roxmltree::Node as Element;

use super::attributes::Index;
use super::node::CibNode;
use crate::pacemaker::fence::pacemaker_time;

/// At most this many parts of a rule are read, because rules can refer to each other in a circle.
const MAX_PARTS: usize = 64;

/// How far from UTC a date without a time zone can be. Pacemaker reads it as local time.
const MAX_UTC_OFFSET: SignedDuration = SignedDuration::from_hours(14);

/// The condition of a location constraint, or of a set of attributes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    All(Vec<Rule>),
    Any(Vec<Rule>),
    Attribute(Comparison),
    Before(Date),
    After(Date),
    /// Holds for fence devices with this agent, or with any.
    Agent(Option<String>),
    Never,
    /// A rule that `tnr` does not evaluate, such as a recurring `date_spec`.
    Unknown,
}

/// A test of a node attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Comparison {
    pub attribute: String,
    pub operation: String,
    pub value: Option<String>,
    pub value_type: Option<String>,
}

/// The earliest and the latest moment that a date can mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Date(pub Timestamp, pub Timestamp);

impl Rule {
    pub fn parse(rule: Element, index: &Index) -> Self {
        let mut parts_left = MAX_PARTS;
        Self::parse_part(rule, index, &mut parts_left).unwrap_or(Self::Unknown)
    }

    /// The rule that holds on the named node only.
    pub fn on_node(name: &str) -> Self {
        Self::Attribute(Comparison {
            attribute: "#uname".into(),
            operation: "eq".into(),
            value: Some(name.into()),
            value_type: None,
        })
    }

    fn parse_part(part: Element, index: &Index, parts_left: &mut usize) -> Option<Self> {
        *parts_left = parts_left.checked_sub(1)?;
        let part = index.resolve(part)?;
        let text = |name| part.attribute(name).map(str::to_owned);
        match part.tag_name().name() {
            "rule" => {
                let parts = part.children().filter(Element::is_element);
                let parts = parts.map(|it| Self::parse_part(it, index, parts_left));
                let parts = parts.map(|it| it.unwrap_or(Self::Unknown));
                let parts = Vec::from_iter(parts.take(MAX_PARTS));
                match part.attribute("boolean-op") {
                    Some("or") if !parts.is_empty() => Some(Self::Any(parts)),
                    _ => Some(Self::All(parts)),
                }
            }
            "expression" if matches!(part.attribute("value-source"), None | Some("literal")) => {
                Some(Self::Attribute(Comparison {
                    attribute: text("attribute")?,
                    operation: text("operation")?,
                    value: text("value"),
                    value_type: text("type"),
                }))
            }
            "date_expression" if !part.children().any(|it| it.is_element()) => {
                let bound = |name, rule: fn(Date) -> Self| {
                    let date = part.attribute(name).map(Date::parse);
                    date.map(|date| date.map_or(Self::Unknown, rule))
                };
                let (start, end) = (bound("start", Self::After), bound("end", Self::Before));
                match part.attribute("operation").unwrap_or("in_range") {
                    "gt" => start,
                    "lt" => end,
                    "in_range" => Some(Self::All(start.into_iter().chain(end).collect())),
                    _ => None,
                }
            }
            "rsc_expression" => match (part.attribute("class"), part.attribute("provider")) {
                (None | Some("stonith"), None) => Some(Self::Agent(text("type"))),
                _ => Some(Self::Never),
            },
            _ => None,
        }
    }
}

impl Date {
    fn parse(text: &str) -> Option<Self> {
        if let Some(exact) = pacemaker_time(text) {
            return Some(Self(exact, exact));
        }
        let local: civil::DateTime = text.parse().ok()?;
        let in_utc = Offset::UTC.to_timestamp(local).ok()?;
        let earliest = in_utc.checked_sub(MAX_UTC_OFFSET).ok()?;
        Some(Self(earliest, in_utc.checked_add(MAX_UTC_OFFSET).ok()?))
    }
}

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
