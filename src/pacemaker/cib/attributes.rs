//! Reads the CIB's sets of name-value pairs, in the order in which Pacemaker applies them.

use std::cmp::Reverse;

use roxmltree::Node as Element;

use super::index::Index;
use super::rule::Rule;
use crate::pacemaker::xml::{boolean, children};

/// The set of cluster properties that comes before all others, whatever their scores.
const BOOTSTRAP_SET: &str = "cib-bootstrap-options";

/// Pacemaker's `INFINITY`.
pub(super) const INFINITY: i64 = 1_000_000;

/// The values of several sets, in order of priority. `Debug` shows only names, since any value may be a password.
#[derive(Clone, Default, PartialEq, Eq, derive_more::Debug)]
#[debug("{:?}", Vec::from_iter(self.iter().map(|(name, _)| name)))]
pub struct Attributes(Vec<Set>);

/// One set of names and values. The first value of a name wins.
#[derive(Clone, PartialEq, Eq)]
struct Set {
    pairs: Vec<(String, String)>,
    /// The rule that decides whether the set applies, until that rule has been evaluated.
    rule: Option<Rule>,
}

impl Set {
    fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.pairs.iter().find(|(key, _)| key == name)?;
        Some(value)
    }
}

impl Attributes {
    /// The value of `name`. Sets with a rule are left out: see [`Self::is_conditional`].
    pub fn get(&self, name: &str) -> Option<&str> {
        let mut unconditional = self.0.iter().filter(|set| set.rule.is_none());
        unconditional.find_map(|set| set.get(name))
    }

    /// Whether a set with a rule has `name`, so that Pacemaker may use another value than ours.
    pub fn is_conditional(&self, name: &str) -> bool {
        let first = self.0.iter().find(|set| set.get(name).is_some());
        first.is_some_and(|it| it.rule.is_some())
    }

    /// Whether `name` is true, or would be if some rule applied.
    pub(super) fn may_be_true(&self, name: &str) -> bool {
        self.candidates(name).any(|it| boolean(it) == Some(true))
    }

    /// The value of `name`, and those that it has in sets with a rule.
    pub(super) fn candidates(&self, name: &str) -> impl Iterator<Item = &str> {
        let conditional = self.0.iter().filter(|set| set.rule.is_some());
        let conditional = conditional.filter_map(move |set| set.get(name));
        self.get(name).into_iter().chain(conditional)
    }

    /// Every name and value, whether or not it is in effect.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.0.iter().flat_map(|set| &set.pairs);
        pairs.map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Gives `name` a value, unless it has one.
    pub(super) fn set_default(&mut self, name: &str, value: &str) {
        self.0.push(Set {
            pairs: vec![(name.into(), value.into())],
            rule: None,
        });
    }

    /// The same attributes with their rules evaluated, as far as `holds` can tell.
    pub(super) fn evaluated(&self, holds: impl Fn(&Rule) -> Option<bool>) -> Self {
        let mut sets = self.0.clone();
        sets.retain_mut(|set| {
            let holds = set.rule.as_ref().and_then(&holds);
            if holds == Some(true) {
                set.rule = None;
            }
            holds != Some(false)
        });
        Self(sets)
    }
}

impl<'a, 'x> Index<'a, 'x> {
    /// Merges the sets named `tag` of each owner. The first value of a name wins.
    pub fn attributes(&self, owners: &[Element<'a, 'x>], tag: &'static str) -> Attributes {
        let mut merged = Attributes::default();
        for set in owners.iter().flat_map(|owner| self.sets(*owner, tag)) {
            let rules = children(set, "rule");
            let rules = Vec::from_iter(rules.map(|rule| Rule::parse(rule, self)));
            let pairs = self.pairs(set);
            let pairs = pairs.filter(|(_, value)| !value.eq_ignore_ascii_case("#default"));
            merged.0.push(Set {
                pairs: Vec::from_iter(pairs.map(|(name, value)| (name.into(), value.into()))),
                rule: (!rules.is_empty()).then_some(Rule::Any(rules)),
            });
        }
        merged
    }

    /// The sets of one owner, from the highest priority to the lowest.
    fn sets(&self, owner: Element<'a, 'x>, tag: &'static str) -> Vec<Element<'a, 'x>> {
        let mut sets = Vec::from_iter(children(owner, tag).filter_map(|e| self.resolve(e)));
        sets.sort_by_key(|set| Reverse((set.attribute("id") == Some(BOOTSTRAP_SET), score(*set))));
        sets
    }

    fn pairs(&self, set: Element<'a, 'x>) -> impl Iterator<Item = (&'a str, &'a str)> {
        children(set, "nvpair").filter_map(|pair| {
            let resolved = self.resolve(pair)?;
            let name = pair.attribute("name").or(resolved.attribute("name"))?;
            Some((name, resolved.attribute("value")?))
        })
    }
}

fn score(set: Element) -> i64 {
    set.attribute("score").map_or(0, parse_score)
}

/// Reads a score. One that is not a number counts as zero.
pub(super) fn parse_score(text: &str) -> i64 {
    match text.trim() {
        "INFINITY" | "+INFINITY" => INFINITY,
        "-INFINITY" => -INFINITY,
        number => number.parse().unwrap_or(0).clamp(-INFINITY, INFINITY),
    }
}
