//! Changing the ledger's status as a restore, a person or another version would.

use http::Method;
use serde_json::{Value, json};

use crate::harness::Site;
use crate::harness::http::HttpError;

/// Replaces the whole status, and returns it as the API server stored it. The object keeps its UID.
pub fn try_replace(site: &Site, status: &Value) -> Result<Value, HttpError> {
    let patch = json!([{"op": "add", "path": "/status", "value": status}]);
    let body = Some(("application/json-patch+json", &patch));
    let path = site.ledger_path() + "/status";
    Ok(site.api.try_request(Method::PATCH, &path, body)?["status"].take())
}

#[track_caller]
pub fn replace(site: &Site, status: &Value) {
    try_replace(site, status).expect("the schema accepts the status");
}

/// Sets the value at a JSON pointer, whose last key may be new.
#[track_caller]
pub fn set(status: &mut Value, pointer: &str, value: Value) {
    if let Some(place) = status.pointer_mut(pointer) {
        *place = value;
    } else {
        let (parent, key) = pointer.rsplit_once('/').expect("a JSON pointer");
        status.pointer_mut(parent).expect("the parent exists")[key] = value;
    }
}

/// The JSON pointer of everything inside this value. No key of a ledger needs escaping.
pub fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(items) => (0..).map(|it: usize| it.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let mut all = Vec::new();
    for (key, child) in children {
        all.push(format!("/{key}"));
        all.extend(pointers(child).iter().map(|rest| format!("/{key}{rest}")));
    }
    all
}
