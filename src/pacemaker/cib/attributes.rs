//! Reads the CIB's sets of name-value pairs, in the order in which Pacemaker applies them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use roxmltree::Node as Element;

/// The set of cluster properties that comes before all others, whatever their scores.
const BOOTSTRAP_SET: &str = "cib-bootstrap-options";

/// Pacemaker's `INFINITY`.
const MAX_SCORE: i64 = 1_000_000;

/// The effective values of some sets. `Debug` shows only names, since any value may be a password.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Attributes {
    values: BTreeMap<String, String>,
    /// The pairs of sets that have a rule. Rules are not evaluated.
    conditional: Vec<(String, String)>,
}

impl Attributes {
    /// The value of `name`. Sets with a rule are left out: see [`Self::is_conditional`].
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// The value of `name` as a boolean, if it is set and spelled as one.
    pub fn boolean(&self, name: &str) -> Option<bool> {
        self.get(name).and_then(boolean)
    }

    /// Whether a set with a rule has `name`, so that Pacemaker may use another value than ours.
    pub fn is_conditional(&self, name: &str) -> bool {
        self.conditional.iter().any(|(key, _)| key == name)
    }

    /// Whether `name` is true, or would be if some rule applied.
    pub(super) fn may_be_true(&self, name: &str) -> bool {
        let is_true = |(key, value): &(String, String)| key == name && boolean(value) == Some(true);
        self.boolean(name) == Some(true) || self.conditional.iter().any(is_true)
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_set().entries(self.values.keys()).finish()
    }
}

/// The elements of the configuration by tag and ID, for following references.
pub(super) struct Index<'a, 'x>(BTreeMap<(&'a str, &'a str), Element<'a, 'x>>);

impl<'a, 'x> Index<'a, 'x> {
    pub fn new(configuration: Element<'a, 'x>) -> Self {
        let entry = |e: Element<'a, 'x>| Some(((e.tag_name().name(), e.attribute("id")?), e));
        Self(configuration.descendants().filter_map(entry).collect())
    }

    pub fn find(&self, tag: &'a str, id: &'a str) -> Option<Element<'a, 'x>> {
        self.0.get(&(tag, id)).copied()
    }

    /// Merges the sets named `tag` of each owner. The first value of a name wins.
    pub fn attributes(&self, owners: &[Element<'a, 'x>], tag: &str) -> Attributes {
        let mut merged = Attributes::default();
        for set in owners.iter().flat_map(|owner| self.sets(*owner, tag)) {
            let has_rule = set.children().any(|e| e.has_tag_name("rule"));
            for (name, value) in self.pairs(set) {
                if has_rule {
                    merged.conditional.push((name.into(), value.into()));
                } else if !value.eq_ignore_ascii_case("#default") {
                    merged.values.entry(name.into()).or_insert(value.into());
                }
            }
        }
        merged
    }

    /// The sets of one owner, from the highest priority to the lowest.
    fn sets(&self, owner: Element<'a, 'x>, tag: &str) -> Vec<Element<'a, 'x>> {
        let sets = owner.children().filter(|e| e.has_tag_name(tag));
        let mut sets = Vec::from_iter(sets.filter_map(|e| self.resolve(e)));
        sets.sort_by_key(|set| Reverse((set.attribute("id") == Some(BOOTSTRAP_SET), score(*set))));
        sets
    }

    fn pairs(&self, set: Element<'a, 'x>) -> impl Iterator<Item = (&'a str, &'a str)> {
        let pairs = set.children().filter(|e| e.has_tag_name("nvpair"));
        pairs.filter_map(|pair| {
            let resolved = self.resolve(pair)?;
            let name = pair.attribute("name").or(resolved.attribute("name"))?;
            Some((name, resolved.attribute("value")?))
        })
    }

    /// Follows an `id-ref`.
    fn resolve(&self, element: Element<'a, 'x>) -> Option<Element<'a, 'x>> {
        match element.attribute("id-ref") {
            Some(id) => self.find(element.tag_name().name(), id),
            None => Some(element),
        }
    }
}

fn score(set: Element) -> i64 {
    match set.attribute("score").unwrap_or_default() {
        "INFINITY" | "+INFINITY" => MAX_SCORE,
        "-INFINITY" => -MAX_SCORE,
        number => number.parse().unwrap_or(0).clamp(-MAX_SCORE, MAX_SCORE),
    }
}

/// Reads a boolean in any of Pacemaker's spellings.
pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "y" | "1" => Some(true),
        "false" | "off" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}
