//! What a CRD's schema does to an object: defaults, pruning, and a check of types and enums.

use serde_json::{Map, Value};

use crate::harness::json::{items, text};

const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";
/// The fields of every object, of which the schema says nothing.
const HEAD: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// Makes an object conform to its schema, or says which field cannot.
pub fn conform(object: &mut Value, schema: &Value) -> Result<(), String> {
    let fields = object.as_object_mut().ok_or("it is no object")?;
    let head = HEAD.map(|key| fields.remove_entry(key));
    let result = conform_fields(fields, schema);
    fields.extend(head.into_iter().flatten());
    result
}

fn conform_value(value: &mut Value, schema: &Value) -> Result<(), String> {
    let wanted = text(&schema["type"]);
    let has_type = match wanted {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64(),
        "number" => value.is_number(),
        _ => true,
    };
    let is_allowed_null = value.is_null() && schema["nullable"] == true;
    if !has_type && !is_allowed_null {
        return Err(format!(" must be of type {wanted}"));
    }
    let allowed = items(&schema["enum"]);
    if !allowed.is_empty() && !allowed.contains(value) {
        return Err(format!(": Unsupported value: {value}"));
    }
    match value {
        Value::Object(fields) => conform_fields(fields, schema),
        Value::Array(list) if schema["items"].is_object() => {
            let mut list = list.iter_mut();
            list.try_for_each(|item| conform_value(item, &schema["items"]))
        }
        _ => Ok(()),
    }
}

fn conform_fields(fields: &mut Map<String, Value>, schema: &Value) -> Result<(), String> {
    let properties = &schema["properties"];
    let others = schema.get("additionalProperties");
    let preserves = schema[PRESERVES] == true;
    if preserves && properties.is_null() && others.is_none() {
        return Ok(());
    }
    let schema_of = |key: &str| properties.get(key).or(others);
    fields.retain(|key, value| match schema_of(key) {
        Some(schema) => !value.is_null() || schema["nullable"] == true,
        None => preserves,
    });
    for (key, property) in properties.as_object().into_iter().flatten() {
        if let Some(default) = property.get("default") {
            fields.entry(key).or_insert_with(|| default.clone());
        }
    }
    for (key, value) in fields {
        if let Some(schema) = schema_of(key) {
            conform_value(value, schema).map_err(|why| format!(".{key}{why}"))?;
        }
    }
    Ok(())
}
