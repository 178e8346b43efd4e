//! Parses the CIB's rules. `evaluate.rs` says whether they hold.

use jiff::{SignedDuration, Timestamp, civil, tz::Offset};
use roxmltree::Node as Element;

use super::index::Index;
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
