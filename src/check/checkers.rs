//! Finds problems with the health checkers and the trigger.

use super::{Finding, Severity};
use crate::api::NamespacedName;
use crate::observe::Observed;
use crate::observe::checkers::{Checkers, SiteChecker};
use crate::plan::readiness::checker::{Effect, Problem};
use crate::platform::node;

/// The problems of every checker that may select one of the nodes, and of those that select none.
pub fn findings(checkers: &Checkers, subjects: &[Observed]) -> Vec<Finding> {
    let unlisted = checkers.unlisted.iter();
    let mut findings = Vec::from_iter(unlisted.map(|why| Severity::NotChecked.of(why)));
    for checker in &checkers.all {
        let is_selected = |it: &&Observed| checker.selects(it.labels()) == Some(true);
        let selected = Vec::from_iter(subjects.iter().filter(is_selected));
        if may_select(checker, subjects) {
            let mut problems = checker.facts.problems();
            for node in selected.iter().filter_map(|it| it.node.as_ref()) {
                problems.extend(checker.facts.exclusion(&node::facts(node)));
            }
            findings.extend(problems.into_iter().map(finding));
        }
        let object = checker.object.as_ref();
        let is_idle = object.is_some_and(|it| it.has_our_template() && !it.has_targets());
        if is_idle && selected.is_empty() {
            findings.push(Severity::Warning.of(format!(
                "{} has a selector that matches no node. Compare spec.selector with the labels of the Machines, or for a NodeHealthCheck the Nodes.",
                checker.facts.name
            )));
        }
    }
    if findings.is_empty() && template(checkers, subjects).is_none() {
        let message = "No health checker or trigger covers these nodes, so only a person creates remediations.";
        findings.push(Severity::Warning.of(message));
    }
    findings
}

/// The template of the first health checker or trigger that may select one of these nodes.
pub fn template<'a>(checkers: &'a Checkers, subjects: &[Observed]) -> Option<&'a NamespacedName> {
    let mut selecting = checkers.all.iter().filter(|it| may_select(it, subjects));
    selecting.find_map(|it| it.facts.template.as_ref().ok())
}

/// Whether a checker selects one of the nodes. If a node's labels are unknown, we assume that it does.
fn may_select(checker: &SiteChecker, subjects: &[Observed]) -> bool {
    subjects
        .iter()
        .any(|it| checker.selects(it.labels()) != Some(false))
}

fn finding(problem: Problem) -> Finding {
    match problem.effect {
        Effect::Broken => Severity::Error.of(problem.message),
        Effect::Stopped | Effect::Advice => Severity::Warning.of(problem.message),
    }
}
