//! What is known of a health checker, or of the trigger that stands in for one.

use super::Policy;
use crate::api::{GoDuration, NamespacedName};

/// What is known of a health checker or of the trigger.
#[derive(Clone, Debug)]
pub struct Checker {
    /// Its kind and name, to begin a sentence.
    pub name: String,
    /// The template of ours that it uses, or else what it does instead.
    pub template: Result<NamespacedName, String>,
    /// That template's spec. `Ok(None)` if it does not exist.
    pub policy: Result<Option<Policy>, String>,
    /// It makes its remediations in a namespace that the controller is known not to watch.
    pub is_unwatched: bool,
    /// A call that the controller would have to make for its remediation, and that the API server refuses.
    pub refusal: Option<String>,
    /// A controller keeps its status up to date.
    pub is_run: bool,
    /// Where its pause is set.
    pub paused: Option<String>,
    /// Why its controller has disabled it.
    pub disabled: Option<String>,
    /// Why it says that it creates no remediation just now.
    pub blocked: Option<String>,
    pub limit: Option<UnhealthyLimit>,
    /// How long a Node that has stopped reporting must stay so. `None` if that is not watched for.
    pub delay: Option<GoDuration>,
    /// When it tells a remediation to stop.
    pub timeout: Option<GoDuration>,
    /// The label that makes it skip a Node, if it has one.
    pub exclusion_label: Option<&'static str>,
}

/// The most unhealthy nodes at which a checker still remediates.
#[derive(Clone, Debug)]
pub struct UnhealthyLimit {
    /// The field and its value, for messages.
    pub setting: String,
    pub allowed: u64,
    pub nodes: u64,
    /// How many of those are unhealthy now.
    pub unhealthy: u64,
}

impl Checker {
    /// One that has no problem of its own, and whose template has not been read.
    pub fn new(name: String, template: Result<NamespacedName, String>) -> Self {
        Self {
            name,
            template,
            policy: Ok(None),
            is_unwatched: false,
            refusal: None,
            is_run: true,
            paused: None,
            disabled: None,
            blocked: None,
            limit: None,
            delay: None,
            timeout: None,
            exclusion_label: None,
        }
    }

    /// The spec of its remediations, if that is known.
    pub fn known_policy(&self) -> Option<&Policy> {
        self.policy.as_ref().ok()?.as_ref()
    }
}
