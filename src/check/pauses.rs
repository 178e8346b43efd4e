//! Finds the pauses that are probably not what their authors meant.

use std::collections::BTreeSet;

use super::{Finding, Severity};
use crate::observe::Observed;

pub fn findings(nodes: &[Observed]) -> Vec<Finding> {
    let pauses = nodes.iter().flat_map(|it| it.snapshot.pauses());
    let mistaken = pauses.filter(|it| it.pause.mistake().is_some());
    let messages = BTreeSet::from_iter(mistaken.map(|it| it.to_string()));
    messages
        .into_iter()
        .map(|it| Severity::Warning.of(it))
        .collect()
}
