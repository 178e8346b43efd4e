//! A health checker: either project's MachineHealthCheck, or a NodeHealthCheck.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use super::{Reference, cluster_api, node_health_check};
use crate::api::{GoDuration, NamespacedName};
use crate::kubernetes::{ForeignObject, MetadataExt};
use crate::plan::facts::{Checker, UnhealthyLimit};
use crate::plan::sentence;
use crate::text::{Message, Name};

const OUR_TEMPLATE: &str = "TwoNodeRemediationTemplate";

/// A health checker of any of the three kinds.
pub type HealthCheck = ForeignObject<HealthCheckSpec, HealthCheckStatus>;

/// The fields that `tnr` reads, of all three kinds and their versions.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HealthCheckSpec {
    pub cluster_name: Option<Name>,
    remediation_template: Option<Reference>,
    selector: Option<LabelSelector>,
    remediation: RemediationSettings,
    escalating_remediations: Vec<EscalationStep>,
    min_healthy: Option<IntOrString>,
    max_unhealthy: Option<IntOrString>,
    unhealthy_range: Option<String>,
    unhealthy_conditions: Vec<WatchedCondition>,
    checks: Checks,
    pause_requests: Vec<Name>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Checks {
    unhealthy_node_conditions: Vec<WatchedCondition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WatchedCondition {
    #[serde(rename = "type")]
    type_: String,
    status: String,
    #[serde(alias = "duration")]
    timeout: String,
    timeout_seconds: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct RemediationSettings {
    template_ref: Option<Reference>,
    trigger_if: TriggerIf,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TriggerIf {
    unhealthy_less_than_or_equal_to: Option<IntOrString>,
    unhealthy_in_range: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct EscalationStep {
    remediation_template: Option<Reference>,
    timeout: Option<String>,
}

/// What its controller reports, under each project's names for that.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HealthCheckStatus {
    #[serde(alias = "observedNodes")]
    expected_machines: Option<u64>,
    #[serde(alias = "healthyNodes")]
    current_healthy: Option<u64>,
    observed_generation: Option<i64>,
    phase: String,
    reason: Message,
    conditions: Vec<ReportedCondition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ReportedCondition {
    #[serde(rename = "type")]
    type_: String,
    status: String,
    reason: Message,
    message: Message,
}

impl HealthCheck {
    /// Its facts, without what its template says.
    pub fn facts(&self) -> Checker {
        let name = match self.namespace() {
            Some(_) => format!("{} {}", self.kind, self.namespaced_name()),
            None => format!("{} {}", self.kind, self.name_any()),
        };
        let status = &self.status;
        let is_outdated = status.observed_generation.is_some()
            && status.observed_generation < self.metadata.generation;
        let disabled = self.reported("Disabled", "True");
        Checker {
            is_run: *status != HealthCheckStatus::default() && !is_outdated,
            paused: self.pause(),
            disabled: disabled.or((status.phase == "Disabled").then(|| sentence(&status.reason))),
            blocked: self.reported("RemediationAllowed", "False"),
            limit: self.limit(),
            delay: self.delay(),
            timeout: self.our_template().and_then(|it| self.timeout(it)),
            exclusion_label: self.selects_nodes().then_some(node_health_check::EXCLUDE),
            ..Checker::new(name, self.template_name())
        }
    }

    /// Whether its selector is for Nodes, and not for Machines.
    pub fn selects_nodes(&self) -> bool {
        self.kind == node_health_check::KIND.kind
    }

    pub fn has_our_template(&self) -> bool {
        self.our_template().is_some()
    }

    /// Whether its controller has found anything that it selects.
    pub fn has_targets(&self) -> bool {
        self.status.expected_machines.is_some_and(|count| count > 0)
    }

    fn our_template(&self) -> Option<&Reference> {
        self.templates().find(|it| *it.kind == *OUR_TEMPLATE)
    }

    /// The template of ours that it uses, or what it does instead.
    fn template_name(&self) -> Result<NamespacedName, String> {
        if let Some(ours) = self.our_template() {
            // A MachineHealthCheck ignores the namespace in the reference.
            let namespace = self.namespace().unwrap_or(ours.namespace.to_string());
            return Ok(NamespacedName::new(namespace, ours.name.as_str()));
        }
        let spec = &self.spec;
        let field = if spec.remediation_template.is_none() && spec.cluster_name.is_some() {
            "remediation.templateRef (v1beta1: remediationTemplate)"
        } else {
            "remediationTemplate"
        };
        let other = self.templates().next().map(|other| &*other.kind);
        let instead = other.unwrap_or("its built-in remediation, which deletes Machines");
        Err(format!(
            "points at no template of ours, and uses {instead}. Set spec.{field}."
        ))
    }

    fn pause(&self) -> Option<String> {
        if self.selects_nodes() {
            let request = self.spec.pause_requests.first()?;
            return Some(format!("\"{request}\" in spec.pauseRequests"));
        }
        let key = cluster_api::PAUSED;
        self.has_annotation(key)
            .then(|| format!("annotation {key}"))
    }

    /// The message of a condition, if it has this status.
    fn reported(&self, type_: &str, status: &str) -> Option<String> {
        let mut conditions = self.status.conditions.iter();
        let found = conditions.find(|it| it.type_ == type_ && it.status == status)?;
        let texts = [&found.message, &found.reason];
        let text = texts.into_iter().find(|it| !it.is_empty());
        Some(sentence(text.map_or("its status says so", Message::as_str)))
    }

    /// How long a Node must have `Ready=Unknown`; `None` if that is not watched for.
    fn delay(&self) -> Option<GoDuration> {
        let spec = &self.spec;
        if self.selects_nodes() && spec.unhealthy_conditions.is_empty() {
            return Some(node_health_check::DEFAULT_DELAY);
        }
        let watched = spec.unhealthy_conditions.iter();
        let watched = watched.chain(&spec.checks.unhealthy_node_conditions);
        let silent = watched.filter(|it| it.type_ == "Ready" && it.status == "Unknown");
        let delays = silent.map(|it| match it.timeout_seconds {
            Some(seconds) => GoDuration::seconds(seconds.into()),
            // What our durations cannot be is under a second.
            None => it.timeout.parse().unwrap_or(GoDuration::seconds(0)),
        });
        delays.min()
    }

    /// Whether it covers an object with these labels. One with no usable selector is taken to.
    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        let selector = self.spec.selector.clone().map(Selector::try_from);
        !matches!(selector, Some(Ok(selector)) if !selector.matches(labels))
    }

    /// The remediation templates that it uses, in any of the fields that can name one.
    fn templates(&self) -> impl Iterator<Item = &Reference> {
        let spec = &self.spec;
        let steps = spec.escalating_remediations.iter();
        [&spec.remediation_template, &spec.remediation.template_ref]
            .into_iter()
            .chain(steps.map(|step| &step.remediation_template))
            .flatten()
    }

    /// When it tells a remediation from this template to stop; `None` if it never does, or the time
    /// is unreadable.
    fn timeout(&self, template: &Reference) -> Option<GoDuration> {
        if !self.selects_nodes() {
            return None;
        }
        if self.spec.remediation_template.is_some() {
            return Some(node_health_check::SINGLE_TEMPLATE_TIMEOUT);
        }
        let mut steps = self.spec.escalating_remediations.iter();
        let step = steps.find(|step| step.remediation_template.as_ref() == Some(template))?;
        step.timeout.as_ref()?.parse().ok()
    }

    /// `None` if the limit is a range, or unreadable.
    fn limit(&self) -> Option<UnhealthyLimit> {
        let spec = &self.spec;
        let trigger = &spec.remediation.trigger_if;
        if spec.unhealthy_range.is_some() || trigger.unhealthy_in_range.is_some() {
            return None;
        }
        let expected = self.status.expected_machines.filter(|count| *count > 0);
        let nodes = expected.unwrap_or(2);
        let healthy = expected.and(self.status.current_healthy).unwrap_or(nodes);
        let at_most = &trigger.unhealthy_less_than_or_equal_to;
        let (setting, allowed) = if let Some(value) = &spec.min_healthy {
            let (text, count) = self.count(value, nodes)?;
            (format!("minHealthy: {text}"), nodes.saturating_sub(count))
        } else if let Some(value) = &spec.max_unhealthy {
            let (text, count) = self.count(value, nodes)?;
            (format!("maxUnhealthy: {text}"), count)
        } else if let Some(value) = at_most {
            let (text, count) = self.count(value, nodes)?;
            (format!("unhealthyLessThanOrEqualTo: {text}"), count)
        } else {
            ("the default limit of 100%".into(), nodes)
        };
        Some(UnhealthyLimit {
            setting,
            allowed,
            nodes,
            unhealthy: nodes.saturating_sub(healthy),
        })
    }

    /// A number or percentage as it was written, and as a count of nodes.
    fn count(&self, value: &IntOrString, nodes: u64) -> Option<(String, u64)> {
        let text = match value {
            IntOrString::Int(count) => count.to_string(),
            IntOrString::String(text) => Name::new(text).into(),
        };
        // NodeHealthCheck, the one without a namespace, rounds up, and the others round down.
        let count = match text.strip_suffix('%').map(str::parse::<u64>) {
            Some(percent) if self.metadata.namespace.is_none() => {
                percent.ok()?.saturating_mul(nodes).div_ceil(100)
            }
            Some(percent) => percent.ok()?.saturating_mul(nodes) / 100,
            None => text.parse().ok()?,
        };
        Some((text, count))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::HealthCheck;

    #[test]
    fn what_a_checker_says_reaches_its_problems_as_short_lines() {
        let text = &"\u{1b}[2J\nforged\u{202e}".repeat(5000);
        let ours = json!({"kind": "TwoNodeRemediationTemplate", "namespace": text, "name": text});
        let blocked = json!({"type": "RemediationAllowed", "status": "False", "message": text});
        for (spec, status) in [
            (json!({"remediationTemplate": {"kind": text}}), json!({})),
            (
                json!({"remediationTemplate": ours, "pauseRequests": [text]}),
                json!({}),
            ),
            (
                json!({"remediationTemplate": ours}),
                json!({"phase": "Disabled", "reason": text}),
            ),
            (
                json!({"remediationTemplate": ours}),
                json!({"conditions": [blocked]}),
            ),
        ] {
            let object = json!({"apiVersion": "", "kind": "NodeHealthCheck", "metadata": {}, "spec": spec, "status": status});
            let checker: HealthCheck = serde_json::from_value(object).unwrap();
            let problems = checker.facts().problems();
            assert!(problems[0].message.contains("forged"));
            for problem in problems {
                assert!(problem.message.len() < 1000);
                assert!(!problem.message.contains(['\u{1b}', '\n', '\u{202e}']));
            }
        }
    }

    #[test]
    fn each_checker_rounds_its_own_way() {
        for (namespace, spec, allowed) in [
            (Some("ns"), json!({"maxUnhealthy": "49%"}), 0),
            (Some("ns"), json!({"maxUnhealthy": "50%"}), 1),
            (Some("ns"), json!({"maxUnhealthy": 1}), 1),
            (Some("ns"), json!({}), 2),
            (
                Some("ns"),
                json!({"remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": "40%"}}}),
                0,
            ),
            (None, json!({"minHealthy": "51%"}), 0),
            (None, json!({"minHealthy": "50%"}), 1),
            (None, json!({"minHealthy": 0}), 2),
            (None, json!({"maxUnhealthy": "1%"}), 1),
        ] {
            let object = json!({"apiVersion": "", "kind": "", "metadata": {"namespace": namespace}, "spec": spec});
            let checker: HealthCheck = serde_json::from_value(object).unwrap();
            assert_eq!(checker.limit().unwrap().allowed, allowed, "{spec}");
        }
    }
}
