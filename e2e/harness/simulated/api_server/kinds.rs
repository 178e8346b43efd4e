//! The kinds that the server serves, and discovery.

use std::sync::Arc;

use serde_json::{Value, json};

use super::answer::Refusal;
use super::request::Target;
use super::store::{Key, Object};
use crate::harness::json::{items, text};

/// The built-in kinds that the tests use: their API version and kind, and whether they have a
/// namespace and a status.
const BUILT_IN: &[(&str, &str, bool, bool)] = &[
    ("v1", "ConfigMap", true, false),
    ("v1", "Event", true, false),
    ("v1", "Namespace", false, false),
    ("v1", "Node", false, true),
    ("v1", "Pod", true, true),
    ("v1", "Secret", true, false),
    ("v1", "ServiceAccount", true, false),
    (
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        false,
        false,
    ),
    ("apps/v1", "DaemonSet", true, true),
    ("apps/v1", "Deployment", true, true),
    ("batch/v1", "CronJob", true, true),
    ("coordination.k8s.io/v1", "Lease", true, false),
    (EVENTS_API, "Event", true, false),
    ("rbac.authorization.k8s.io/v1", "ClusterRole", false, false),
    (
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        false,
        false,
    ),
    ("rbac.authorization.k8s.io/v1", "Role", true, false),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", true, false),
];

/// The second API of Events, which shows the same objects with other names for some fields.
const EVENTS_API: &str = "events.k8s.io/v1";
/// The fields of an Event in the core API, and in that one.
const EVENT_FIELDS: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("count", "deprecatedCount"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
];

/// One version of one kind.
pub struct Kind {
    pub name: String,
    pub api_version: String,
    /// The plural and the group, as in `powerledgers.remediation.twonode.io`.
    pub resource: String,
    /// The resource under which its objects are stored.
    pub stored_as: String,
    pub is_namespaced: bool,
    pub has_status: bool,
    /// Only a custom kind has one.
    pub schema: Option<Value>,
    group: String,
    version: String,
    plural: String,
}

impl Kind {
    fn new(api_version: &str, name: &str, plural: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = qualified(plural, group);
        Self {
            name: name.into(),
            api_version: api_version.into(),
            stored_as: match api_version {
                EVENTS_API => plural.into(),
                _ => resource.clone(),
            },
            resource,
            is_namespaced: true,
            has_status: false,
            schema: None,
            group: group.into(),
            version: version.into(),
            plural: plural.into(),
        }
    }

    pub fn key(&self, namespace: &str, name: &str) -> Key {
        Key {
            resource: self.stored_as.clone(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn key_of(&self, object: &Value) -> Key {
        let metadata = &object["metadata"];
        self.key(text(&metadata["namespace"]), text(&metadata["name"]))
    }

    /// A stored object as this version shows it.
    pub fn present(&self, object: Arc<Object>) -> Arc<Object> {
        if object.value["apiVersion"] == *self.api_version {
            return object;
        }
        let mut value = object.value.clone();
        if self.name == "Event" {
            let fields = value.as_object_mut().expect("an object");
            for (core, other) in EVENT_FIELDS {
                let (from, to) = match self.api_version.as_str() {
                    EVENTS_API => (core, other),
                    _ => (other, core),
                };
                if let Some(field) = fields.remove(from) {
                    fields.insert(to.into(), field);
                }
            }
        }
        value["apiVersion"] = self.api_version.as_str().into();
        Object::new(value)
    }
}

/// A plural with its group, as messages and the names of CRDs have it.
pub fn qualified(plural: &str, group: &str) -> String {
    match group {
        "" => plural.into(),
        _ => format!("{plural}.{group}"),
    }
}

/// Every kind that is served.
#[derive(Clone)]
pub struct Kinds(Vec<Arc<Kind>>);

impl Default for Kinds {
    fn default() -> Self {
        let kind = |&(api_version, name, is_namespaced, has_status): &(&str, &str, _, _)| {
            Arc::new(Kind {
                is_namespaced,
                has_status,
                ..Kind::new(api_version, name, &(name.to_lowercase() + "s"))
            })
        };
        Self(BUILT_IN.iter().map(kind).collect())
    }
}

impl Kinds {
    /// Serves the versions in a CRD's `spec`.
    pub fn define(&mut self, spec: &Value) {
        let names = &spec["names"];
        for version in items(&spec["versions"]) {
            if version["served"] == true {
                let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
                self.0.push(Arc::new(Kind {
                    is_namespaced: spec["scope"] == "Namespaced",
                    has_status: version["subresources"]["status"].is_object(),
                    schema: Some(version["schema"]["openAPIV3Schema"].clone()),
                    ..Kind::new(&api_version, text(&names["kind"]), text(&names["plural"]))
                }));
            }
        }
    }

    pub fn remove(&mut self, resource: &str) {
        self.0.retain(|kind| kind.resource != resource);
    }

    pub fn find(&self, target: &Target) -> Result<Arc<Kind>, Refusal> {
        let found = self.0.iter().find(|kind| {
            kind.plural == target.plural
                && kind.group == target.group
                && kind.version == target.version
                && (kind.is_namespaced || target.namespace.is_empty())
                && (kind.has_status || target.subresource != "status")
        });
        found.cloned().ok_or_else(Refusal::not_served)
    }

    /// The versions of a group, or the resources of one version.
    pub fn discover(&self, path: &str) -> Result<Value, Refusal> {
        let name = path.strip_prefix("/apis/").or(path.strip_prefix("/api/"));
        let name = name.ok_or_else(Refusal::not_served)?;
        let of_version = Vec::from_iter(self.0.iter().filter(|it| it.api_version == name));
        if !of_version.is_empty() {
            let resources = Vec::from_iter(of_version.into_iter().flat_map(|it| resources(it)));
            return Ok(
                json!({"kind": "APIResourceList", "groupVersion": name, "resources": resources}),
            );
        }
        let of_group = self.0.iter().filter(|kind| kind.group == name);
        let mut versions = Vec::from_iter(of_group.map(|kind| kind.version.as_str()));
        versions.sort_by_key(|it| std::cmp::Reverse(kube::core::Version::parse(it).priority()));
        versions.dedup();
        let entry =
            |version| json!({"groupVersion": format!("{name}/{version}"), "version": version});
        let versions = Vec::from_iter(versions.into_iter().map(entry));
        let preferred = versions.first().ok_or_else(Refusal::not_served)?;
        Ok(
            json!({"kind": "APIGroup", "name": name, "preferredVersion": preferred, "versions": versions}),
        )
    }
}

/// The entries that discovery has for a kind and its status.
fn resources(kind: &Kind) -> Vec<Value> {
    let mut names = vec![kind.plural.clone()];
    if kind.has_status {
        names.push(format!("{}/status", kind.plural));
    }
    let entry = |name| {
        json!({
            "name": name, "kind": kind.name, "namespaced": kind.is_namespaced,
            "singularName": "", "verbs": [],
        })
    };
    names.into_iter().map(entry).collect()
}
