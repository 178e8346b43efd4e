//! Creating, changing and deleting objects.

use std::sync::Arc;

use serde_json::{Value, json};

use super::answer::Refusal;
use super::kinds::Kind;
use super::request::{Request, Target};
use super::store::{ChangeType, Key, Object};
use super::{ApiServer, patch, schema};
use crate::harness::json::{base64, items, merged, text, timestamp};
use crate::harness::site::random_uuid;
use crate::harness::time;

const MODIFIED: &str =
    "the object has been modified; please apply your changes to the latest version and try again";
/// The fields of `metadata` that only the server sets.
const SERVER_FIELDS: [&str; 7] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
];

type Written = Result<Arc<Object>, Refusal>;

impl ApiServer {
    pub(super) fn create(
        &mut self,
        kind: &Kind,
        target: &Target,
        request: &Request,
        object: Value,
    ) -> Written {
        let namespace = &target.namespace;
        if kind.is_namespaced && !self.has_namespace(namespace) {
            return Err(Refusal::not_found("namespaces", namespace));
        }
        let name = match (
            &object["metadata"]["name"],
            &object["metadata"]["generateName"],
        ) {
            (Value::Null, Value::String(prefix)) => format!("{prefix}{:05x}", fastrand::u16(..)),
            (name, _) => text(name).into(),
        };
        let metadata = json!({
            "name": name,
            "namespace": kind.is_namespaced.then_some(namespace),
            "uid": random_uuid(),
            "generation": kind.schema.is_some().then_some(1),
            "creationTimestamp": timestamp(time::now()),
            "deletionTimestamp": null,
        });
        let head = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata});
        let mut object = merged(object, &head);
        // A kubelet registers its Node with a status.
        if kind.has_status && kind.name != "Node" {
            set(&mut object, "status", None);
        }
        normalise(kind, &mut object)?;
        if self.store.objects.contains_key(&kind.key_of(&object)) {
            let message = format!("{} {name:?} already exists", kind.resource);
            return Err(Refusal::new(409, "AlreadyExists", &name, message));
        }
        Ok(self.store_unless_dry_run(kind, request, object, ChangeType::Added))
    }

    fn has_namespace(&self, name: &str) -> bool {
        let mut namespaces = self.store.all_of("namespaces", "");
        name == "default" || namespaces.any(|it| it.value["metadata"]["name"] == name)
    }

    pub(super) fn replace(&mut self, kind: &Kind, target: &Target, request: &Request) -> Written {
        let old = kind.present(self.get(kind, &kind.key(&target.namespace, &target.name))?);
        let metadata = &request.body["metadata"];
        if differs(metadata, &old, "uid") {
            let why = "Precondition failed: UID in precondition";
            return Err(Refusal::conflict(&kind.resource, &target.name, why));
        }
        if kind.schema.is_some() && text(&metadata["resourceVersion"]).is_empty() {
            let why = "metadata.resourceVersion: must be specified for an update";
            return Err(Refusal::invalid(&kind.resource, &target.name, why));
        }
        self.update(kind, target, request, old, request.body.clone())
    }

    pub(super) fn patch(&mut self, kind: &Kind, target: &Target, request: &Request) -> Written {
        let key = kind.key(&target.namespace, &target.name);
        let old = self.get(kind, &key).map(|it| kind.present(it));
        if request.content_type != patch::APPLY {
            let old = old?;
            let new = patch::patched(old.value.clone(), &request.content_type, &request.body)?;
            return self.update(kind, target, request, old, new);
        }
        let earlier = self.applied.insert(key, request.body.clone());
        let Ok(old) = old else {
            return self.create(kind, target, request, request.body.clone());
        };
        let changes = patch::of_apply(&earlier.unwrap_or_default(), request.body.clone());
        let new = merged(old.value.clone(), &changes);
        self.update(kind, target, request, old, new)
    }

    /// Stores as much of `new` as a write to the object, or to its status, may change.
    fn update(
        &mut self,
        kind: &Kind,
        target: &Target,
        request: &Request,
        old: Arc<Object>,
        mut new: Value,
    ) -> Written {
        let invalid = |why| Err(Refusal::invalid(&kind.resource, &target.name, why));
        if differs(&new["metadata"], &old, "resourceVersion") {
            return Err(Refusal::conflict(&kind.resource, &target.name, MODIFIED));
        }
        if target.subresource == "status" {
            let status = new.get_mut("status").map(Value::take);
            new = without(&old.value, &["status"]);
            set(&mut new, "status", status);
        } else if differs(&new["metadata"], &old, "uid") {
            return invalid("metadata.uid: Invalid value: field is immutable");
        } else if kind.has_status {
            set(&mut new, "status", old.value.get("status").cloned());
        }
        let was = &old.value["metadata"];
        for field in SERVER_FIELDS {
            set(&mut new["metadata"], field, was.get(field).cloned());
        }
        normalise(kind, &mut new)?;
        if new == old.value {
            return Ok(old);
        }
        let spec = |object| without(object, &["metadata", "status"]);
        if spec(&new) != spec(&old.value) {
            next_generation(&mut new);
        }
        let mut change = ChangeType::Modified;
        if was.get("deletionTimestamp").is_some() {
            let finalizers = items(&new["metadata"]["finalizers"]);
            if finalizers
                .iter()
                .any(|it| !items(&was["finalizers"]).contains(it))
            {
                return invalid("no new finalizers can be added if the object is being deleted");
            }
            if finalizers.is_empty() {
                change = ChangeType::Deleted;
            }
        }
        Ok(self.store_unless_dry_run(kind, request, new, change))
    }

    /// Removes an object or, if it has finalizers, marks it as being deleted.
    pub(super) fn delete(&mut self, kind: &Kind, key: &Key, request: &Request) -> Written {
        let old = self.get(kind, key)?;
        for field in ["uid", "resourceVersion"] {
            if differs(&request.body["preconditions"], &old, field) {
                let why = format!("Precondition failed: {field} in precondition");
                return Err(Refusal::conflict(&kind.resource, &key.name, &why));
            }
        }
        let mut new = old.value.clone();
        let metadata = &mut new["metadata"];
        if metadata.get("finalizers").is_none() {
            return Ok(self.store_unless_dry_run(kind, request, new, ChangeType::Deleted));
        }
        if metadata.get("deletionTimestamp").is_some() {
            return Ok(old);
        }
        metadata["deletionTimestamp"] = timestamp(time::now()).into();
        next_generation(&mut new);
        Ok(self.store_unless_dry_run(kind, request, new, ChangeType::Modified))
    }

    fn store_unless_dry_run(
        &mut self,
        kind: &Kind,
        request: &Request,
        object: Value,
        change: ChangeType,
    ) -> Arc<Object> {
        if request.is_dry_run() {
            return Object::new(object);
        }
        self.commit(kind, object, change)
    }
}

/// Whether `given` has that field of an object's metadata, with another value than the object's.
fn differs(given: &Value, object: &Object, field: &str) -> bool {
    let given = text(&given[field]);
    !given.is_empty() && object.value["metadata"][field] != given
}

/// Sets a field, or with `None` removes it.
fn set(object: &mut Value, field: &str, value: Option<Value>) {
    match (value, object.as_object_mut()) {
        (Some(value), _) => object[field] = value,
        (None, Some(fields)) => drop(fields.remove(field)),
        (None, None) => {}
    }
}

/// A copy of the object without these fields.
fn without(object: &Value, left_out: &[&str]) -> Value {
    let fields = object.as_object().into_iter().flatten();
    let kept = fields.filter(|(key, _)| !left_out.contains(&key.as_str()));
    kept.map(|(key, value)| (key, value.clone())).collect()
}

fn next_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_u64() {
        object["metadata"]["generation"] = (generation + 1).into();
    }
}

/// Gives an object the form in which it is stored, or refuses it.
fn normalise(kind: &Kind, object: &mut Value) -> Result<(), Refusal> {
    let name = text(&object["metadata"]["name"]).to_owned();
    let invalid = |why: &str| Refusal::invalid(&kind.resource, &name, why);
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    let is_valid = (1..=253).contains(&name.len()) && name.chars().all(is_allowed);
    if !is_valid && !kind.name.contains("Role") {
        return Err(invalid(
            "metadata.name must be a lowercase RFC 1123 subdomain",
        ));
    }
    drop_empty_fields(&mut object["metadata"]);
    match (&kind.schema, kind.name.as_str()) {
        (Some(schema), _) => schema::conform(object, schema).map_err(|why| invalid(&why))?,
        (None, "Node") => drop_empty_fields(&mut object["spec"]),
        (None, "Secret") => {
            let plain = object["stringData"].take();
            set(object, "stringData", None);
            for (key, value) in plain.as_object().into_iter().flatten() {
                object["data"][key] = base64(text(value).as_bytes());
            }
        }
        _ => {}
    }
    Ok(())
}

/// Does what Go's `omitempty` does to the fields of a built-in type.
fn drop_empty_fields(object: &mut Value) {
    if object.is_null() {
        *object = json!({});
    }
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| match value {
            Value::Null => false,
            Value::Array(list) => !list.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            _ => true,
        });
    }
}
