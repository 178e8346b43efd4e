//! Would a health checker or the trigger ever ask us to remediate these nodes?

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use super::scope::{self, Scope};
use super::{Finding, Severity, Subject};
use crate::api::ledger::ObjectRef;
use crate::api::names::MACHINE_API_NAMESPACE;
use crate::kubernetes::{Error, Foreign, Kind, Kube, kinds};

/// OpenShift's own, for spot instances.
const TERMINATION_HANDLER: &str = "machine-api-termination-handler";

#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    /// The template that a checker of these nodes uses, or else the trigger.
    pub template: Option<ObjectRef>,
}

pub async fn inspect(home: &Kube, scope: &Scope, subjects: &[Subject]) -> Checked {
    let sources = match scope.site.remote {
        true => vec![(
            kinds::CAPI_HEALTH_CHECK,
            vec![scope.site.ledger.namespace.clone()],
        )],
        false => vec![
            (
                kinds::OPENSHIFT_HEALTH_CHECK,
                vec![MACHINE_API_NAMESPACE.into()],
            ),
            (kinds::NODE_HEALTH_CHECK, vec![]),
        ],
    };
    let mut checked = Checked::default();
    for (kind, namespaces) in sources {
        match list(home, kind, namespaces.into_iter().collect()).await {
            Ok(checkers) => checkers
                .iter()
                .filter(|checker| covers(kind, checker, scope, subjects))
                .for_each(|checker| checked.judge(kind, checker, scope)),
            Err(why) => checked
                .findings
                .push(Severity::NotChecked.of(format!("{}s: {why}.", kind.kind))),
        }
    }
    if let Some(template) = &scope.trigger {
        if scope.lacks_template(template) {
            let message = format!("The trigger {}", points_at_nothing(template));
            checked.findings.push(Severity::Error.of(message));
        }
        checked.template.get_or_insert_with(|| template.clone());
    }
    if checked.findings.is_empty() && checked.template.is_none() {
        let message = "No health checker or trigger covers these nodes, so only a person creates remediations.";
        checked.findings.push(Severity::Warning.of(message));
    }
    checked
}

async fn list(
    home: &Kube,
    kind: Kind<'_>,
    namespaces: BTreeSet<String>,
) -> Result<Vec<Foreign>, String> {
    let resource = match home.discover(kind).await {
        Err(Error::NotServed) => return Ok(Vec::new()),
        resource => resource.map_err(|error| error.to_string())?,
    };
    let listing = scope::list(home, &resource, &namespaces)
        .await
        .map_err(|error| error.to_string())?;
    let forbidden = !listing.all_namespaces && listing.unlisted.len() == namespaces.len();
    if forbidden {
        Err("this account may not list them".into())
    } else {
        Ok(listing.items)
    }
}

/// A checker is given the benefit of the doubt only where the labels are known.
fn covers(kind: Kind, checker: &Foreign, scope: &Scope, subjects: &[Subject]) -> bool {
    let cluster = &scope.site.ledger;
    if scope.site.remote
        && (checker.metadata.namespace != cluster.namespace
            || checker.spec["clusterName"] != cluster.name.as_str())
    {
        return false;
    }
    let selector = serde_json::from_value::<LabelSelector>(checker.spec["selector"].clone())
        .ok()
        .and_then(|selector| Selector::try_from(selector).ok());
    let selects = |labels: Option<&BTreeMap<String, String>>| {
        selector
            .as_ref()
            .zip(labels)
            .is_none_or(|(selector, labels)| selector.matches(labels))
    };
    checker.metadata.name != TERMINATION_HANDLER
        && subjects.iter().any(|subject| match kind {
            kinds::NODE_HEALTH_CHECK => selects(subject.node_labels.as_ref()),
            _ => selects(
                subject
                    .target
                    .machine
                    .as_ref()
                    .map(|machine| &machine.meta().labels),
            ),
        })
}

impl Checked {
    fn judge(&mut self, kind: Kind, checker: &Foreign, scope: &Scope) {
        let meta = &checker.metadata;
        let name = format!(
            "{} {}",
            kind.kind,
            if meta.namespace.is_empty() {
                meta.name.clone()
            } else {
                meta.reference().to_string()
            }
        );
        let mut find = |severity: Severity, problem: String| {
            self.findings.push(severity.of(format!("{name} {problem}")))
        };
        let references = template_references(&checker.spec);
        let Some(ours) = references
            .iter()
            .find(|reference| reference["kind"] == "TwoNodeRemediationTemplate")
        else {
            let field = if checker.spec["remediationTemplate"].is_null() && scope.site.remote {
                "remediation.templateRef (v1beta1: remediationTemplate)"
            } else {
                "remediationTemplate"
            };
            let instead = references
                .first()
                .and_then(|other| other["kind"].as_str())
                .unwrap_or("its built-in remediation, which deletes Machines");
            return find(
                Severity::Error,
                format!("points at no template of ours, and uses {instead}. Set spec.{field}."),
            );
        };
        // A MachineHealthCheck ignores the namespace in the reference.
        let namespace = if meta.namespace.is_empty() {
            ours["namespace"].as_str().unwrap_or_default()
        } else {
            &meta.namespace
        };
        let template = ObjectRef::new(namespace, ours["name"].as_str().unwrap_or_default());
        if scope.lacks_template(&template) {
            find(Severity::Error, points_at_nothing(&template));
        }
        if scope.watches(namespace) == Some(false) {
            find(
                Severity::Error,
                format!(
                    "makes its remediations in {namespace}, which nobody watches. Add that to --watch-namespace."
                ),
            );
        }
        match limit(checker) {
            Some((setting, 0, _)) => find(
                Severity::Error,
                format!("would never remediate: {setting} allows no unhealthy node. Set it to 1."),
            ),
            Some((setting, allowed, 2)) if allowed >= 2 => {
                find(
                    Severity::Warning,
                    format!(
                        "would ask for both nodes at once: {setting} allows that. tnr cuts only one, but set it to 1."
                    ),
                );
            }
            _ => {}
        }
        self.template.get_or_insert(template);
    }
}

fn points_at_nothing(template: &ObjectRef) -> String {
    format!(
        "points at no template: TwoNodeRemediationTemplate {template} does not exist. Create it."
    )
}

fn template_references(spec: &Value) -> Vec<&Value> {
    let escalating = spec["escalatingRemediations"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|step| &step["remediationTemplate"]);
    [
        &spec["remediationTemplate"],
        &spec["remediation"]["templateRef"],
    ]
    .into_iter()
    .chain(escalating)
    .filter(|reference| reference.is_object())
    .collect()
}

/// The setting, how many unhealthy nodes it allows, and out of how many.
fn limit(checker: &Foreign) -> Option<(String, u64, u64)> {
    let (spec, status) = (&checker.spec, &checker.status);
    let trigger = &spec["remediation"]["triggerIf"];
    if !spec["unhealthyRange"].is_null() || !trigger["unhealthyInRange"].is_null() {
        return None;
    }
    let nodes = status["expectedMachines"]
        .as_u64()
        .or(status["observedNodes"].as_u64())
        .filter(|count| *count > 0)
        .unwrap_or(2);
    let settings = [
        ("minHealthy", &spec["minHealthy"]),
        ("maxUnhealthy", &spec["maxUnhealthy"]),
        (
            "unhealthyLessThanOrEqualTo",
            &trigger["unhealthyLessThanOrEqualTo"],
        ),
    ];
    let Some((field, value)) = settings.into_iter().find(|(_, value)| !value.is_null()) else {
        return Some(("the default limit of 100%".into(), nodes, nodes));
    };
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), String::from);
    // NodeHealthCheck, the one without a namespace, rounds up, and the others round down.
    let count = match text.strip_suffix('%').map(str::parse::<u64>) {
        Some(percent) if checker.metadata.namespace.is_empty() => {
            percent.ok()?.saturating_mul(nodes).div_ceil(100)
        }
        Some(percent) => percent.ok()?.saturating_mul(nodes) / 100,
        None => text.parse().ok()?,
    };
    Some((
        format!("{field}: {text}"),
        if field == "minHealthy" {
            nodes.saturating_sub(count)
        } else {
            count
        },
        nodes,
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn each_checker_rounds_its_own_way() {
        for (namespace, spec, allowed) in [
            ("ns", json!({"maxUnhealthy": "49%"}), 0),
            ("ns", json!({"maxUnhealthy": "50%"}), 1),
            ("ns", json!({"maxUnhealthy": 1}), 1),
            ("ns", json!({}), 2),
            (
                "ns",
                json!({"remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": "40%"}}}),
                0,
            ),
            ("", json!({"minHealthy": "51%"}), 0),
            ("", json!({"minHealthy": "50%"}), 1),
            ("", json!({"minHealthy": 0}), 2),
            ("", json!({"maxUnhealthy": "1%"}), 1),
        ] {
            let checker =
                serde_json::from_value(json!({"metadata": {"namespace": namespace}, "spec": spec}))
                    .unwrap();
            assert_eq!(super::limit(&checker).unwrap().1, allowed, "{spec}");
        }
    }
}
