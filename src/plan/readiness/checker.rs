//! Whether a health checker, or the trigger, would ask for a remediation.

use crate::api::GoDuration;
use crate::plan::facts::{Checker, NodeFacts, Policy, UnhealthyLimit};

/// The reason for a call of the controller that the API server would refuse.
pub(super) const API_REFUSES: &str = "ApiRefuses";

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
        let mut problems = Vec::from_iter(self.state_problem());
        let mut add =
            |effect, reason, problem: &str| problems.push(self.problem(effect, reason, problem));
        let name = format!("TwoNodeRemediationTemplate {template}");
        match &self.policy {
            Ok(Some(_)) => {}
            Ok(None) => {
                let problem = format!("points at no template: {name} does not exist. Create it.");
                add(Effect::Broken, "NoTemplate", &problem);
            }
            Err(why) => {
                let problem = format!("points at {name}, which cannot be read: {why}.");
                add(Effect::Stopped, "NoTemplate", &problem);
            }
        }
        if self.is_unwatched {
            let problem = format!(
                "makes its remediations in {}, which nobody watches. Add that to --watch-namespace.",
                template.namespace
            );
            add(Effect::Broken, "NotWatched", &problem);
        }
        if let Some(refusal) = &self.refusal {
            let problem =
                format!("would lead to nothing, since tnr {refusal}. Check the rights of tnr.");
            add(Effect::Broken, API_REFUSES, &problem);
        }
        if let Some((effect, problem)) = self.limit.as_ref().and_then(limit_problem) {
            add(effect, "CheckerBlocked", &problem);
        }
        if self.delay.is_none() {
            let problem = "does not watch for Ready=Unknown, which is how a dead host or kubelet shows. Add that to its unhealthy conditions.";
            add(Effect::Stopped, "FailureNotWatched", problem);
        }
        if let (Some(timeout), Some(needed)) =
            (self.timeout, self.known_policy().map(time_for_all_attempts))
            && timeout.0 < needed.0
        {
            let problem = format!(
                "stops a remediation after {timeout}, but the template's attempts can take {needed}. Name the template in spec.escalatingRemediations, with a longer timeout."
            );
            add(Effect::Advice, "CheckerTimesOut", &problem);
        }
        problems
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

    fn problem(&self, effect: Effect, reason: &'static str, problem: &str) -> Problem {
        Problem {
            effect,
            reason,
            message: format!("{} {problem}", self.name),
        }
    }
}

/// What is wrong with the limit on unhealthy nodes, if anything is.
fn limit_problem(limit: &UnhealthyLimit) -> Option<(Effect, String)> {
    let (setting, unhealthy) = (&limit.setting, limit.unhealthy);
    if limit.allowed == 0 {
        let problem =
            format!("would never remediate: {setting} allows no unhealthy node. Set it to 1.");
        Some((Effect::Broken, problem))
    } else if unhealthy > limit.allowed {
        let problem = format!(
            "is blocked: {unhealthy} nodes are unhealthy, which is more than {setting} allows. Bring some back by hand."
        );
        Some((Effect::Stopped, problem))
    } else {
        let problem = format!(
            "would ask for both nodes at once: {setting} allows that. tnr works on only one, but set it to 1."
        );
        (limit.nodes == 2 && limit.allowed >= 2).then_some((Effect::Advice, problem))
    }
}

/// The time from a remediation's creation to its exhaustion if every step takes its whole timeout,
/// and no guard but `StillBooting` holds.
fn time_for_all_attempts(policy: &Policy) -> GoDuration {
    let timeouts = &policy.timeouts;
    let attempt = timeouts.graceful_shutdown.0
        + timeouts.power_off.0
        + timeouts.handoff.0
        + timeouts.power_on.0
        + timeouts.boot.0;
    let attempts = attempt.saturating_mul(policy.max_attempts);
    GoDuration(attempts.saturating_add(timeouts.boot.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_take_one_boot_and_three_attempts_of_forty_minutes() {
        let time = time_for_all_attempts(&Policy::default());
        assert_eq!(time, GoDuration::minutes(140));
    }
}
