//! A health checker: either project's MachineHealthCheck, or a NodeHealthCheck.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use super::{Reference, node_health_check};
use crate::api::GoDuration;
use crate::kubernetes::ForeignObject;

/// A health checker of any of the three kinds.
pub type HealthCheck = ForeignObject<HealthCheckSpec, HealthCheckStatus>;

/// The fields that `tnr check` reads, of all three kinds and their versions.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HealthCheckSpec {
    pub cluster_name: Option<String>,
    pub remediation_template: Option<Reference>,
    selector: Option<LabelSelector>,
    remediation: RemediationSettings,
    escalating_remediations: Vec<EscalationStep>,
    min_healthy: Option<IntOrString>,
    max_unhealthy: Option<IntOrString>,
    unhealthy_range: Option<String>,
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

/// How many nodes the checker covers, under either project's name for that.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheckStatus {
    expected_machines: Option<u64>,
    observed_nodes: Option<u64>,
}

/// The most unhealthy nodes at which a checker still remediates.
pub struct UnhealthyLimit {
    /// The field and its value, for messages.
    pub setting: String,
    pub allowed: u64,
    pub nodes: u64,
}

impl HealthCheck {
    /// Whether it covers an object with these labels. One with no usable selector is taken to.
    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        let selector = self.spec.selector.clone().map(Selector::try_from);
        !matches!(selector, Some(Ok(selector)) if !selector.matches(labels))
    }

    /// The remediation templates that it uses, in any of the fields that can name one.
    pub fn templates(&self) -> impl Iterator<Item = &Reference> {
        let spec = &self.spec;
        let steps = spec.escalating_remediations.iter();
        [&spec.remediation_template, &spec.remediation.template_ref]
            .into_iter()
            .chain(steps.map(|step| &step.remediation_template))
            .flatten()
    }

    /// When it tells a remediation from this template to stop; `None` if it never does, or the time
    /// is unreadable.
    pub fn timeout(&self, template: &Reference) -> Option<GoDuration> {
        if self.kind != node_health_check::KIND.kind {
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
    pub fn limit(&self) -> Option<UnhealthyLimit> {
        let spec = &self.spec;
        let trigger = &spec.remediation.trigger_if;
        if spec.unhealthy_range.is_some() || trigger.unhealthy_in_range.is_some() {
            return None;
        }
        let nodes = self.status.expected_machines.or(self.status.observed_nodes);
        let nodes = nodes.filter(|count| *count > 0).unwrap_or(2);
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
        })
    }

    /// A number or percentage as it was written, and as a count of nodes.
    fn count(&self, value: &IntOrString, nodes: u64) -> Option<(String, u64)> {
        let text = match value {
            IntOrString::Int(count) => count.to_string(),
            IntOrString::String(text) => text.clone(),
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
