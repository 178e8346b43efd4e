//! Reading and building Kubernetes objects as JSON. What is missing reads as empty.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use serde_json::{Map, Value, json};

/// The value as a string, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The value as a list, or an empty one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// An object's condition of that type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions
        .find(|it| it["type"] == kind)
        .unwrap_or(&Value::Null)
}

/// `base` with a JSON merge patch applied.
pub fn merged(base: Value, patch: &Value) -> Value {
    let Some(changes) = patch.as_object() else {
        return patch.clone();
    };
    let mut fields = match base {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    for (key, change) in changes {
        let old = fields.remove(key).unwrap_or_default();
        if !change.is_null() {
            fields.insert(key.clone(), merged(old, change));
        }
    }
    fields.into()
}

/// An entry for `ownerReferences`.
pub fn owner_reference(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
    })
}

/// The documents of a YAML stream, without the empty ones.
pub fn documents(yaml: &str) -> Vec<Value> {
    let parse = |document| serde_saphyr::from_str(document).expect("valid YAML");
    let documents = yaml.split("\n---\n").map(parse);
    documents.filter(Value::is_object).collect()
}

/// Formats a time in whole seconds, as the API stores it.
/// One kubeconfig with the only context of each of these, under the name that it comes with.
pub fn joined_kubeconfig<'a>(parts: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let (mut clusters, mut users, mut contexts) = (Vec::new(), Vec::new(), Vec::new());
    for (name, part) in parts {
        clusters.push(json!({"name": name, "cluster": part["clusters"][0]["cluster"]}));
        users.push(json!({"name": name, "user": part["users"][0]["user"]}));
        contexts.push(json!({"name": name, "context": {"cluster": name, "user": name}}));
    }
    json!({"apiVersion": "v1", "kind": "Config", "clusters": clusters, "users": users, "contexts": contexts})
}

pub fn timestamp(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn seconds_ago(seconds: i64) -> Timestamp {
    super::time::now() - SignedDuration::from_secs(seconds)
}

/// The bytes as a JSON string in base64.
pub fn base64(bytes: &[u8]) -> Value {
    json!(ByteString(bytes.into()))
}
