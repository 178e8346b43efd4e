//! What a remediation says of itself, with no further read.

use kube::{Resource, ResourceExt};

use crate::api::ledger::RemediationRef;
use crate::api::names::{CLUSTER_NAME, DRILL, FINALIZER, PAUSED, REQUESTED_BY, WAIVE_BOOT};
use crate::api::status::Status;
use crate::api::{SiteId, TwoNodeRemediation};
use crate::kubernetes::MetadataExt;
use crate::plan::RemediationFacts;
use crate::plan::duplicate::RemediationSummary;
use crate::platform::{cluster_api, node_health_check, openshift};

pub(super) fn facts(remediation: &TwoNodeRemediation) -> RemediationFacts {
    let checkers = [
        openshift::MACHINE,
        cluster_api::MACHINE,
        node_health_check::KIND,
    ];
    let signature = remediation.annotation(REQUESTED_BY);
    let is_owned = checkers.iter().any(|it| remediation.owner(*it).is_some());
    RemediationFacts {
        id: RemediationRef {
            object: remediation.namespaced_name(),
            uid: remediation.uid().unwrap_or_default(),
        },
        created_at: remediation.created_at(),
        generation: remediation.metadata.generation,
        deleting: remediation.is_deleting(),
        has_finalizer: remediation.finalizers().iter().any(|it| it == FINALIZER),
        from_checker: is_owned && signature.is_none(),
        requested_by: signature.map_or_else(|| creator(remediation, is_owned), String::from),
        boot_waiver: remediation.annotation(WAIVE_BOOT).map(String::from),
        drill: remediation.has_annotation(DRILL),
        told_to_stop: remediation.has_annotation(node_health_check::TIMED_OUT),
        healthy_delay: remediation.has_annotation(node_health_check::HEALTHY_DELAY),
        status: remediation.status.clone().unwrap_or_default(),
    }
}

/// Who created a remediation that does not say so itself.
fn creator(remediation: &TwoNodeRemediation, is_owned: bool) -> String {
    if let Some(checker) = remediation.owner(node_health_check::KIND) {
        return format!("NodeHealthCheck {}", checker.name);
    }
    if is_owned {
        return "a MachineHealthCheck".into();
    }
    let writers = remediation.managed_fields().iter();
    let first = writers
        .filter(|it| it.subresource.is_none())
        .min_by_key(|it| &it.time);
    match first.and_then(|it| it.manager.as_ref()) {
        Some(program) => format!("somebody using {program}"),
        None => "somebody unknown".into(),
    }
}

/// A remediation's summary. It takes any object, since a watch may show only the metadata.
pub fn summary(
    remediation: &impl Resource,
    status: Option<&Status>,
    own_namespace: &str,
) -> RemediationSummary {
    RemediationSummary {
        name: remediation.namespaced_name(),
        created_at: remediation.created_at(),
        site: guess_site(remediation, own_namespace),
        node: node_name(remediation, status).map(String::from),
        drill: remediation.has_annotation(DRILL),
        paused: remediation.has_annotation(PAUSED),
        deleting: remediation.is_deleting(),
        phase: status.and_then(|status| status.phase),
    }
}

/// The site, by the owner and the label. Only the owning Machine can say for certain.
pub fn guess_site(remediation: &impl Resource, own_namespace: &str) -> SiteId {
    if remediation.owner(cluster_api::MACHINE).is_none() {
        return SiteId::local(own_namespace);
    }
    let name = remediation.namespaced_name();
    let cluster = remediation.labels().get(CLUSTER_NAME);
    SiteId::remote(&name.namespace, cluster.unwrap_or(&name.name))
}

/// The Node that the metadata names, or else the status. A remediation that a Machine owns is named
/// after the Machine.
pub fn node_name<'a>(
    remediation: &'a impl Resource,
    status: Option<&'a Status>,
) -> Option<&'a str> {
    let in_status = status.and_then(|status| status.node_name.as_deref());
    if remediation.owner(cluster_api::MACHINE).is_some() {
        return in_status;
    }
    let annotated = remediation.annotation(node_health_check::NODE_NAME);
    match remediation.owner(openshift::MACHINE) {
        Some(_) => annotated.or(in_status),
        None => annotated.or(remediation.meta().name.as_deref()),
    }
}
