//! What a remediation says of itself, with no further read.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};

use crate::api::names::{CLUSTER_NAME, DRILL, FINALIZER, REQUESTED_BY, WAIVE_BOOT};
use crate::api::{RemediationRef, SiteId, Status, TwoNodeRemediation};
use crate::kubernetes::{GroupKind, MetadataExt, is_object_name};
use crate::plan::RemediationFacts;
use crate::plan::facts::belonging::Namespaces;
use crate::plan::facts::duplicate::RemediationSummary;
use crate::platform::pause;
use crate::platform::{cluster_api, node_health_check, openshift};
use crate::text::Name;

pub(super) fn facts(remediation: &TwoNodeRemediation) -> RemediationFacts {
    let checkers = [
        openshift::MACHINE,
        cluster_api::MACHINE,
        node_health_check::KIND,
    ];
    let annotation = |key| remediation.annotation(key).map(Name::new);
    let signature = annotation(REQUESTED_BY);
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
        boot_waiver: annotation(WAIVE_BOOT).map(String::from),
        drill: remediation.has_annotation(DRILL),
        pause: pause::of(remediation),
        told_to_stop: remediation.has_annotation(node_health_check::TIMED_OUT),
        healthy_delay: remediation.has_annotation(node_health_check::HEALTHY_DELAY),
        status: remediation.status.clone().unwrap_or_default(),
    }
}

/// Who created a remediation that does not say so itself.
fn creator(remediation: &TwoNodeRemediation, is_owned: bool) -> String {
    if let Some(checker) = remediation.owner(node_health_check::KIND) {
        return format!("NodeHealthCheck {}", Name::new(&checker.name));
    }
    if is_owned {
        return "a MachineHealthCheck".into();
    }
    let writers = remediation.managed_fields().iter();
    let first = writers
        .filter(|it| it.subresource.is_none())
        .min_by_key(|it| &it.time);
    match first.and_then(|it| it.manager.as_ref().map(Name::new)) {
        Some(program) => format!("somebody using {program}"),
        None => "somebody unknown".into(),
    }
}

/// A remediation's summary. It takes any object, since a watch may show only the metadata.
pub fn summary(
    remediation: &impl Resource,
    status: Option<&Status>,
    namespaces: &Namespaces,
) -> RemediationSummary {
    let node = match named_node(remediation, namespaces) {
        Ok(NamedNode::Name(name)) => Some(name),
        Ok(NamedNode::OfMachine(..)) => status.and_then(|it| it.node_name.as_ref().map(Name::new)),
        Err(_) => None,
    };
    RemediationSummary {
        name: remediation.namespaced_name(),
        created_at: remediation.created_at(),
        site: guess_site(remediation, namespaces),
        node: node.map(String::from),
        drill: remediation.has_annotation(DRILL),
        pause: pause::of(remediation),
        deleting: remediation.is_deleting(),
        phase: status.and_then(|status| status.phase),
    }
}

/// The site, by the owner and the label. Only the owning Machine can say for certain.
pub fn guess_site(remediation: &impl Resource, namespaces: &Namespaces) -> SiteId {
    if remediation.owner(cluster_api::MACHINE).is_none()
        && check_local(remediation, namespaces).is_ok()
    {
        return SiteId::local(&namespaces.own);
    }
    let name = remediation.namespaced_name();
    let cluster = remediation.labels().get(CLUSTER_NAME);
    let cluster = cluster.filter(|it| is_object_name(it));
    SiteId::remote(&name.namespace, cluster.unwrap_or(&name.name))
}

/// How a remediation's metadata names its Node.
pub enum NamedNode<'a> {
    Name(Name),
    /// The Node of the Machine of this kind that owns the remediation.
    OfMachine(GroupKind<'static>, &'a OwnerReference),
}

/// The Node that a remediation means, or why it means none.
pub fn named_node<'a>(
    remediation: &'a impl Resource,
    namespaces: &Namespaces,
) -> Result<NamedNode<'a>, String> {
    let of_machine = |kind| Some(NamedNode::OfMachine(kind, remediation.owner(kind)?));
    if let Some(node) = of_machine(cluster_api::MACHINE) {
        return Ok(node);
    }
    check_local(remediation, namespaces)?;
    let key = node_health_check::NODE_NAME;
    // The name is checked before it is cleaned, so that hidden characters never select a Node.
    match remediation.annotation(key).map(str::trim) {
        Some(name) if is_object_name(name) => Ok(NamedNode::Name(name.into())),
        Some(text) => Err(format!(
            "The annotation {key} is not the name of a Node. Without any hidden characters, it reads \"{}\". Correct it, or delete the remediation.",
            Name::new(text)
        )),
        None => Ok(of_machine(openshift::MACHINE)
            .unwrap_or_else(|| NamedNode::Name(remediation.name_any().into()))),
    }
}

fn check_local(remediation: &impl Resource, namespaces: &Namespaces) -> Result<(), String> {
    let namespace = remediation.namespace().unwrap_or_default();
    namespaces.check_local(&namespace, cluster_api::sign_of_site(remediation))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HOSTILE: &str = "node-b\u{1b}[2J\nforged\u{202e}";

    fn remediation(mut metadata: Value) -> TwoNodeRemediation {
        metadata["name"] = "node-b".into();
        metadata["namespace"] = "sites".into();
        serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap()
    }

    fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
        json!({"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "uid": "1"}]})
    }

    fn annotated(key: &str, value: &str) -> Value {
        json!({"annotations": {key: value}})
    }

    fn assert_is_clean(text: &str) {
        assert!(text.len() < 600, "{} bytes", text.len());
        assert!(!text.contains(['\u{1b}', '\n', '\u{202e}']), "{text:?}");
    }

    #[test]
    fn any_trace_of_cluster_api_keeps_a_remediation_from_the_local_nodes() {
        let local_node = |metadata, fleet: &[String]| {
            let summary = summary(&remediation(metadata), None, &Namespaces::new("own", fleet));
            assert_eq!(summary.site.remote, summary.node.is_none());
            summary.node
        };
        assert_eq!(local_node(json!({}), &[]).unwrap(), "node-b");
        for metadata in [
            json!({"labels": {CLUSTER_NAME: "edge"}}),
            json!({"labels": {CLUSTER_NAME: ""}}),
            annotated("cluster.x-k8s.io/cloned-from-name", "power-cycle"),
            owned_by("cluster.x-k8s.io/v1beta2", "Cluster", "edge"),
            owned_by("cluster.x-k8s.io", "Machine", "edge-b"),
            owned_by(
                "infrastructure.cluster.x-k8s.io/v1beta1",
                "Metal3Machine",
                "b",
            ),
        ] {
            assert_eq!(local_node(metadata.clone(), &[]), None, "{metadata}");
        }
        for metadata in [
            json!({}),
            annotated(node_health_check::NODE_NAME, "node-a"),
            owned_by("machine.openshift.io/v1beta1", "Machine", "b"),
        ] {
            assert_eq!(local_node(metadata, &["sites".into()]), None);
        }
    }

    #[test]
    fn only_a_name_names_a_node() {
        let named = |text: &str| {
            let remediation = remediation(annotated(node_health_check::NODE_NAME, text));
            named_node(&remediation, &Namespaces::new("own", &[])).map(|node| match node {
                NamedNode::Name(name) => name.to_string(),
                NamedNode::OfMachine(..) => panic!("no Machine owns it"),
            })
        };
        assert_eq!(named(" node-a\r\n").unwrap(), "node-a");
        for text in [HOSTILE, "\u{202e}node-a", "", &"a".repeat(200_000)] {
            assert_is_clean(&named(text).unwrap_err());
        }
    }

    #[test]
    fn whoever_asked_is_named_in_one_short_line() {
        let text = &HOSTILE.repeat(5000);
        for metadata in [
            annotated(REQUESTED_BY, text),
            annotated(WAIVE_BOOT, text),
            owned_by("remediation.medik8s.io/v1alpha1", "NodeHealthCheck", text),
            json!({"managedFields": [{"manager": text}]}),
        ] {
            let facts = facts(&remediation(metadata));
            assert_is_clean(&facts.requested_by);
            assert_is_clean(&facts.boot_waiver.unwrap_or_default());
        }
    }
}
