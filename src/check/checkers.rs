//! Would a health checker or the trigger ever ask us to remediate these nodes?

use kube::ResourceExt;

use super::inventory::{self, Inventory};
use super::{Finding, Severity, Subject};
use crate::api::GoDuration;
use crate::api::ledger::NamespacedName;
use crate::kubernetes::{Error, GroupKind, KubeClient, MetadataExt};
use crate::plan::{self, Policy};
use crate::platform::health_check::HealthCheck;
use crate::platform::{cluster_api, node_health_check, openshift};

/// What was found out about the health checkers and the trigger.
#[derive(Default)]
pub struct CheckerFindings {
    pub findings: Vec<Finding>,
    /// The template that a checker of these nodes uses, or else the trigger.
    pub template: Option<NamespacedName>,
}

/// Looks at every checker that covers one of the nodes, and at the trigger.
pub async fn check(
    client: &KubeClient,
    inventory: &Inventory,
    subjects: &[Subject],
) -> CheckerFindings {
    let site = &inventory.site;
    let kinds = if site.remote {
        vec![(cluster_api::HEALTH_CHECK, Some(&*site.ledger.namespace))]
    } else {
        let namespace = Some(openshift::MACHINE_API_NAMESPACE);
        vec![
            (openshift::HEALTH_CHECK, namespace),
            (node_health_check::KIND, None),
        ]
    };
    let mut found = CheckerFindings::default();
    let mut obeys_exclusion = inventory.trigger.is_some();
    for (kind, namespace) in kinds {
        match list(client, kind, namespace).await {
            Ok(checkers) => {
                for checker in checkers.iter().filter(|it| covers(it, inventory, subjects)) {
                    found.check_settings(checker, inventory);
                    obeys_exclusion |= kind == node_health_check::KIND;
                }
            }
            Err(why) => found.add(Severity::NotChecked, format!("{}s: {why}.", kind.kind)),
        }
    }
    if let Some(template) = &inventory.trigger {
        if inventory.lacks_template(template) {
            let message = format!("The trigger {}", points_at_nothing(template));
            found.add(Severity::Error, message);
        }
        found.template.get_or_insert_with(|| template.clone());
    }
    if obeys_exclusion {
        found.check_exclusions(subjects);
    }
    if found.findings.is_empty() && found.template.is_none() {
        let message = "No health checker or trigger covers these nodes, so only a person creates remediations.";
        found.add(Severity::Warning, message.into());
    }
    found
}

/// The checkers of a kind in all namespaces, or else in this one.
async fn list(
    client: &KubeClient,
    kind: GroupKind<'_>,
    namespace: Option<&str>,
) -> Result<Vec<HealthCheck>, String> {
    let resource = match client.discover(kind).await {
        Err(Error::NotServed) => return Ok(Vec::new()),
        resource => resource.map_err(|error| error.to_string())?,
    };
    let namespaces = namespace.map(String::from).into_iter().collect();
    let listing = inventory::list(|it| client.foreign(&resource, it), &namespaces).await;
    let listing = listing.map_err(|error| error.to_string())?;
    if !listing.all_namespaces && listing.unlisted.len() == namespaces.len() {
        return Err("this account may not list them".into());
    }
    Ok(listing.items)
}

/// Whether a checker selects one of the nodes. It is taken to where their labels are unknown.
fn covers(checker: &HealthCheck, inventory: &Inventory, subjects: &[Subject]) -> bool {
    let cluster = &inventory.site.ledger;
    let is_of_cluster = checker.metadata.namespace.as_ref() == Some(&cluster.namespace)
        && checker.spec.cluster_name.as_ref() == Some(&cluster.name);
    if (inventory.site.remote && !is_of_cluster)
        || checker.name_any() == openshift::TERMINATION_HANDLER
    {
        return false;
    }
    subjects.iter().any(|subject| {
        let labels = if checker.kind == node_health_check::KIND.kind {
            subject.node_labels.as_ref()
        } else {
            subject.target.machine.as_ref().map(|it| it.labels())
        };
        labels.is_none_or(|labels| checker.selects(labels))
    })
}

impl CheckerFindings {
    fn add(&mut self, severity: Severity, message: String) {
        self.findings.push(severity.of(message));
    }

    /// Reports the Nodes that NodeHealthCheck and the trigger skip.
    fn check_exclusions(&mut self, subjects: &[Subject]) {
        for subject in subjects {
            let labels = subject.node_labels.as_ref();
            if labels.is_some_and(node_health_check::excludes) {
                let message = format!(
                    "{} has the label {}=true, so neither NodeHealthCheck nor the trigger remediates it. Remove the label when the work on it is done.",
                    subject.name,
                    node_health_check::EXCLUDE
                );
                self.add(Severity::Warning, message);
            }
        }
    }

    /// Reports what would keep a checker from asking us, or make it ask too much.
    fn check_settings(&mut self, checker: &HealthCheck, inventory: &Inventory) {
        let name = match checker.namespace() {
            Some(_) => format!("{} {}", checker.kind, checker.namespaced_name()),
            None => format!("{} {}", checker.kind, checker.name_any()),
        };
        let mut find = |severity, problem: String| self.add(severity, format!("{name} {problem}"));
        let mut templates = checker.templates();
        let Some(ours) = templates.find(|it| it.kind == "TwoNodeRemediationTemplate") else {
            let field = if checker.spec.remediation_template.is_none() && inventory.site.remote {
                "remediation.templateRef (v1beta1: remediationTemplate)"
            } else {
                "remediationTemplate"
            };
            let other = checker.templates().next().map(|other| &*other.kind);
            let instead = other.unwrap_or("its built-in remediation, which deletes Machines");
            let problem =
                format!("points at no template of ours, and uses {instead}. Set spec.{field}.");
            return find(Severity::Error, problem);
        };
        // A MachineHealthCheck ignores the namespace in the reference.
        let namespace = checker.namespace().unwrap_or(ours.namespace.clone());
        let template = NamespacedName::new(&namespace, &ours.name);
        if inventory.lacks_template(&template) {
            find(Severity::Error, points_at_nothing(&template));
        }
        if inventory.watches(&namespace) == Some(false) {
            let problem = format!(
                "makes its remediations in {namespace}, which nobody watches. Add that to --watch-namespace."
            );
            find(Severity::Error, problem);
        }
        if let Some(limit) = checker.limit() {
            let setting = limit.setting;
            if limit.allowed == 0 {
                let problem = format!(
                    "would never remediate: {setting} allows no unhealthy node. Set it to 1."
                );
                find(Severity::Error, problem);
            } else if limit.nodes == 2 && limit.allowed >= 2 {
                let problem = format!(
                    "would ask for both nodes at once: {setting} allows that. tnr cuts only one, but set it to 1."
                );
                find(Severity::Warning, problem);
            }
        }
        if let (Some(timeout), Some(policy)) = (checker.timeout(ours), inventory.policy(&template))
            && let Some(problem) = stops_too_soon(timeout, policy)
        {
            find(Severity::Warning, problem);
        }
        self.template.get_or_insert(template);
    }
}

/// The problem with a checker whose timeout can pass before the last attempt has had its time.
fn stops_too_soon(timeout: GoDuration, policy: &Policy) -> Option<String> {
    let needed = plan::time_for_all_attempts(policy);
    (timeout.0 < needed.0).then(|| format!(
        "stops a remediation after {timeout}, but the template's attempts can take {needed}. Name the template in spec.escalatingRemediations, with a longer timeout."
    ))
}

fn points_at_nothing(template: &NamespacedName) -> String {
    format!(
        "points at no template: TwoNodeRemediationTemplate {template} does not exist. Create it."
    )
}
