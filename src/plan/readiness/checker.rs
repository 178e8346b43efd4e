//! Whether a health checker, or the trigger, would ask for a remediation.

use crate::api::ledger::NamespacedName;
use crate::plan::facts::{Checker, NodeFacts};
use crate::plan::remediation::schedule::time_for_all_attempts;

/// Something that is wrong with a checker.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub effect: Effect,
    pub reason: &'static str,
    /// The evidence and the cure.
    pub message: String,
}

/// What a problem means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It is set up so that it can never work.
    Broken,
    /// It would not ask, although that may be what somebody wants.
    Stopped,
    /// It would ask, but could be set up better.
    Advice,
}

impl Checker {
    /// All that is wrong with it, whichever node fails.
    pub fn problems(&self) -> Vec<Problem> {
        let template = match &self.template {
            Ok(template) => template,
            Err(instead) => return vec![self.problem(Effect::Broken, "NoTemplate", instead)],
        };
        let problems = [
            self.state_problem(),
            self.template_problem(template),
            self.namespace_problem(&template.namespace),
            self.limit_problem(),
            self.condition_problem(),
            self.timeout_problem(),
        ];
        problems.into_iter().flatten().collect()
    }

    /// Why it would not ask if this Node failed.
    pub(crate) fn obstacle(&self, node: &NodeFacts) -> Option<Problem> {
        let mut problems = self.problems().into_iter();
        problems
            .find(|it| it.effect != Effect::Advice)
            .or_else(|| self.exclusion(node))
            .or_else(|| self.no_room_for(node))
    }

    /// Why it skips this Node, if it does.
    pub fn exclusion(&self, node: &NodeFacts) -> Option<Problem> {
        let label = self.exclusion_label.filter(|_| node.excluded)?;
        let problem = format!(
            "skips {}, which has the label {label}=true. Remove the label when the work on it is done.",
            node.name
        );
        Some(self.problem(Effect::Stopped, "NodeExcluded", &problem))
    }

    fn no_room_for(&self, node: &NodeFacts) -> Option<Problem> {
        let limit = self.limit.as_ref()?;
        let problem = format!(
            "would be blocked: it counts {} unhealthy already, and {} allows no more. Bring those back first.",
            limit.unhealthy, limit.setting
        );
        (node.is_ready() && limit.unhealthy >= limit.allowed)
            .then(|| self.problem(Effect::Stopped, "CheckerBlocked", &problem))
    }

    fn state_problem(&self) -> Option<Problem> {
        let (effect, reason, problem) = if let Some(place) = &self.paused {
            let problem = format!("is paused by {place}. Remove it to go on.");
            (Effect::Stopped, "CheckerPaused", problem)
        } else if !self.is_run {
            let problem = "has no current status, so no controller runs it. Start its controller, or use the trigger instead. OpenShift runs none with platform: none.";
            (Effect::Broken, "CheckerNotRun", problem.into())
        } else if let Some(why) = &self.disabled {
            let problem = format!("is disabled: {why}");
            (Effect::Stopped, "CheckerDisabled", problem)
        } else {
            let problem = format!("is blocked: {}", self.blocked.as_ref()?);
            (Effect::Stopped, "CheckerBlocked", problem)
        };
        Some(self.problem(effect, reason, &problem))
    }

    fn template_problem(&self, template: &NamespacedName) -> Option<Problem> {
        let (effect, problem) = match &self.policy {
            Ok(Some(_)) => return None,
            Ok(None) => (
                Effect::Broken,
                format!(
                    "points at no template: TwoNodeRemediationTemplate {template} does not exist. Create it."
                ),
            ),
            Err(why) => (
                Effect::Stopped,
                format!(
                    "points at TwoNodeRemediationTemplate {template}, which cannot be read: {why}."
                ),
            ),
        };
        Some(self.problem(effect, "NoTemplate", &problem))
    }

    fn namespace_problem(&self, namespace: &str) -> Option<Problem> {
        self.is_unwatched.then(|| {
            let problem = format!(
                "makes its remediations in {namespace}, which nobody watches. Add that to --watch-namespace."
            );
            self.problem(Effect::Broken, "NotWatched", &problem)
        })
    }

    fn limit_problem(&self) -> Option<Problem> {
        let limit = self.limit.as_ref()?;
        let setting = &limit.setting;
        let (effect, problem) = if limit.allowed == 0 {
            let problem =
                format!("would never remediate: {setting} allows no unhealthy node. Set it to 1.");
            (Effect::Broken, problem)
        } else if limit.unhealthy > limit.allowed {
            let unhealthy = limit.unhealthy;
            let problem = format!(
                "is blocked: {unhealthy} nodes are unhealthy, which is more than {setting} allows. Bring some back by hand."
            );
            (Effect::Stopped, problem)
        } else if limit.nodes == 2 && limit.allowed >= 2 {
            let problem = format!(
                "would ask for both nodes at once: {setting} allows that. tnr cuts only one, but set it to 1."
            );
            (Effect::Advice, problem)
        } else {
            return None;
        };
        Some(self.problem(effect, "CheckerBlocked", &problem))
    }

    fn condition_problem(&self) -> Option<Problem> {
        let problem = "does not watch for Ready=Unknown, which is how a dead host or kubelet shows. Add that to its unhealthy conditions.";
        self.delay
            .is_none()
            .then(|| self.problem(Effect::Stopped, "FailureNotWatched", problem))
    }

    /// The problem with a timeout that can pass before the last attempt has had its time.
    fn timeout_problem(&self) -> Option<Problem> {
        let timeout = self.timeout?;
        let needed = time_for_all_attempts(self.known_policy()?);
        let problem = format!(
            "stops a remediation after {timeout}, but the template's attempts can take {needed}. Name the template in spec.escalatingRemediations, with a longer timeout."
        );
        (timeout.0 < needed.0).then(|| self.problem(Effect::Advice, "CheckerTimesOut", &problem))
    }

    fn problem(&self, effect: Effect, reason: &'static str, problem: &str) -> Problem {
        Problem {
            effect,
            reason,
            message: format!("{} {problem}", self.name),
        }
    }
}
