//! The kinds of patch, as far as `tnr` and the tests use them.

use serde_json::Value;

use super::answer::Refusal;
use crate::harness::json::{items, merged, text};

pub const APPLY: &str = "application/apply-patch+yaml";

/// The object with a patch of that content type applied.
pub fn patched(object: Value, content_type: &str, patch: &Value) -> Result<Value, Refusal> {
    match content_type {
        "application/merge-patch+json" => Ok(merged(object, patch)),
        "application/strategic-merge-patch+json" => Ok(strategic(object, patch)),
        "application/json-patch+json" => items(patch).iter().try_fold(object, operate),
        other => Err(Refusal::unsupported(other)),
    }
}

/// A merge patch, except that conditions are merged by their type.
fn strategic(object: Value, patch: &Value) -> Value {
    let mut conditions = items(&object["status"]["conditions"]).to_vec();
    let changes = items(&patch["status"]["conditions"]);
    for change in changes {
        match conditions
            .iter_mut()
            .find(|it| it["type"] == change["type"])
        {
            Some(condition) => *condition = merged(condition.take(), change),
            None => conditions.push(change.clone()),
        }
    }
    let mut object = merged(object, patch);
    if !changes.is_empty() {
        object["status"]["conditions"] = conditions.into();
    }
    object
}

/// Carries out one operation of a JSON patch.
fn operate(mut object: Value, operation: &Value) -> Result<Value, Refusal> {
    let unusable = || Refusal::new(422, "Invalid", "", format!("cannot apply {operation}"));
    let (parent, key) = text(&operation["path"])
        .rsplit_once('/')
        .ok_or_else(unusable)?;
    let key = key.replace("~1", "/").replace("~0", "~");
    let value = operation["value"].clone();
    let parent = object.pointer_mut(parent).ok_or_else(unusable)?;
    match (text(&operation["op"]), parent) {
        ("add" | "replace", Value::Object(fields)) => drop(fields.insert(key, value)),
        ("remove", Value::Object(fields)) => drop(fields.remove(&key).ok_or_else(unusable)?),
        ("add", Value::Array(list)) if key == "-" => list.push(value),
        _ => return Err(Refusal::unsupported(&operation.to_string())),
    }
    Ok(object)
}

/// The merge patch that does what a server-side apply does: it also removes the fields that only
/// the apply before it had.
pub fn of_apply(earlier: &Value, mut applied: Value) -> Value {
    if let (Some(earlier), Some(fields)) = (earlier.as_object(), applied.as_object_mut()) {
        for (key, old) in earlier {
            let field = fields.entry(key).or_insert(Value::Null);
            *field = of_apply(old, field.take());
        }
    }
    applied
}
