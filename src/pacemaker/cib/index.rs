//! Finds the elements that the CIB refers to by ID.

use std::collections::BTreeMap;

use roxmltree::Node as Element;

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

    /// Follows an `id-ref`.
    pub fn resolve(&self, element: Element<'a, 'x>) -> Option<Element<'a, 'x>> {
        match element.attribute("id-ref") {
            Some(id) => self.find(element.tag_name().name(), id),
            None => Some(element),
        }
    }
}
