//! What the server answers.

use std::sync::Arc;

use serde_json::{Value, json};

use super::store::{Object, Watch};

/// The answer to a request that succeeded.
pub enum Answer {
    Object(Arc<Object>),
    /// `head` is the list without its items.
    List {
        head: Value,
        items: Vec<Arc<Object>>,
    },
    Watch(Watch),
}

impl From<Value> for Answer {
    fn from(document: Value) -> Self {
        Self::Object(Object::new(document))
    }
}

impl Answer {
    /// The body. That of a watch is a stream, and so is empty here.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Object(object) => object.value.clone(),
            Self::List { head, items } => {
                let mut list = head.clone();
                list["items"] = items.iter().map(|it| it.value.clone()).collect();
                list
            }
            Self::Watch(_) => Value::Null,
        }
    }

    /// The same as text, for which each object is serialised only once.
    pub fn to_json(&self) -> String {
        match self {
            Self::Object(object) => object.json().into(),
            Self::List { head, items } => {
                let items = Vec::from_iter(items.iter().map(|it| it.json())).join(",");
                let mut head = head.to_string();
                head.pop();
                format!(r#"{head},"items":[{items}]}}"#)
            }
            Self::Watch(_) => String::new(),
        }
    }
}

/// The answer to a request that failed.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub code: u16,
    reason: &'static str,
    message: String,
    /// The object that it is about, if any.
    name: String,
}

impl Refusal {
    pub fn new(code: u16, reason: &'static str, name: &str, message: impl Into<String>) -> Self {
        Self {
            code,
            reason,
            message: message.into(),
            name: name.into(),
        }
    }

    pub fn not_served() -> Self {
        let message = "the server could not find the requested resource";
        Self::new(404, "NotFound", "", message)
    }

    pub fn not_found(resource: &str, name: &str) -> Self {
        Self::new(
            404,
            "NotFound",
            name,
            format!("{resource} {name:?} not found"),
        )
    }

    pub fn conflict(resource: &str, name: &str, why: &str) -> Self {
        let message = format!("Operation cannot be fulfilled on {resource} {name:?}: {why}");
        Self::new(409, "Conflict", name, message)
    }

    pub fn invalid(resource: &str, name: &str, why: &str) -> Self {
        let message = format!("{resource} {name:?} is invalid: {why}");
        Self::new(422, "Invalid", name, message)
    }

    /// For what the real server does and this one does not.
    pub fn unsupported(what: &str) -> Self {
        let message = format!("the simulated API server does not support {what}");
        Self::new(501, "NotImplemented", "", message)
    }

    /// The body, which is a Kubernetes `Status`.
    pub fn to_json(&self) -> String {
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.code, "reason": self.reason, "message": self.message,
            "details": {"name": self.name},
        });
        status.to_string()
    }
}
