//! What is wrong with the health checkers and the trigger.

use super::{Finding, Severity};
use crate::api::ledger::NamespacedName;
use crate::observe::Observed;
use crate::observe::checkers::{Checkers, SiteChecker};
use crate::plan::readiness::checker::{Effect, Problem};
use crate::platform::node;

/// The problems of every checker that may select one of the nodes, and of those that select none.
pub fn findings(checkers: &Checkers, subjects: &[Observed]) -> Vec<Finding> {
    let unlisted = checkers.unlisted.iter();
    let mut findings = Vec::from_iter(unlisted.map(|why| Severity::NotChecked.of(why)));
    for checker in &checkers.all {
        let selected = || {
            subjects
                .iter()
                .filter(|it| checker.selects(it.labels()) == Some(true))
        };
        if may_select(checker, subjects) {
            let nodes = selected()
                .filter_map(|it| it.node.as_ref())
                .map(node::facts);
            let exclusions = nodes.filter_map(|node| checker.facts.exclusion(&node));
            findings.extend(
                checker
                    .facts
                    .problems()
                    .into_iter()
                    .chain(exclusions)
                    .map(finding),
            );
        }
        let is_idle = checker
            .object
            .as_ref()
            .is_some_and(|it| it.has_our_template() && !it.has_targets());
        if is_idle && selected().next().is_none() {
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

/// The template that a checker of these nodes uses, or else the trigger.
pub fn template<'a>(checkers: &'a Checkers, subjects: &[Observed]) -> Option<&'a NamespacedName> {
    let mut selecting = checkers.all.iter().filter(|it| may_select(it, subjects));
    selecting.find_map(|it| it.facts.template.as_ref().ok())
}

/// Whether a checker selects one of the nodes. It is taken to where their labels are unknown.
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
