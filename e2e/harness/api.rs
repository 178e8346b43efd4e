//! A Kubernetes client that speaks JSON and addresses objects by their path.

use std::time::Duration;

use http::Method;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::http::ApiClient;
use super::json::{items, text};
use super::wait_for;

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// A request that got an error status, or no answer.
#[derive(Debug)]
pub struct HttpError {
    /// The HTTP status, or 0 when there was no answer.
    pub code: u16,
    pub message: String,
}

/// A client of one API server, with one bearer token. The methods without `try_` panic if the
/// request fails.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
    client: ApiClient,
}

impl Api {
    pub fn new(url: &str, authority_pem: &str, token: &str) -> Self {
        Self {
            url: url.into(),
            token: token.into(),
            client: ApiClient::new(authority_pem),
        }
    }

    /// A client of the same server that authenticates with another token.
    pub fn with_token(&self, token: &str) -> Self {
        Self {
            token: token.into(),
            ..self.clone()
        }
    }

    /// A client of the same server whose requests fail after this long.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            client: self.client.with_timeout(timeout),
            ..self.clone()
        }
    }

    /// Sends a request, whose body comes with its content type. A reply that is not JSON is
    /// returned as a string.
    pub fn try_request(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value, HttpError> {
        self.client.send(self, method, path, body)
    }

    pub fn try_get(&self, path: &str) -> Result<Value, HttpError> {
        self.try_request(Method::GET, path, None)
    }

    pub fn try_post(&self, path: &str, body: &Value) -> Result<Value, HttpError> {
        self.try_request(Method::POST, path, Some((JSON, body)))
    }

    /// Creates an object. Unknown fields are refused.
    pub fn try_create(&self, object: &Value) -> Result<Value, HttpError> {
        let path = format!("{}?fieldValidation=Strict", collection_of(object));
        self.try_post(&path, object)
    }

    /// Sends a JSON merge patch: null removes a field, and a list replaces a list.
    pub fn try_patch(&self, path: &str, patch: &Value) -> Result<Value, HttpError> {
        self.try_request(Method::PATCH, path, Some((MERGE_PATCH, patch)))
    }

    /// Deletes an object or a collection. Succeeds too when there is no such object.
    pub fn try_delete(&self, path: &str) -> Result<(), HttpError> {
        match self.try_request(Method::DELETE, path, None) {
            Err(error) if error.code != 404 => Err(error),
            _ => Ok(()),
        }
    }

    /// Creates or updates an object by server-side apply.
    pub fn try_apply(&self, object: &Value) -> Result<Value, HttpError> {
        let path = format!("{}?fieldManager=test&force=true", path_of(object));
        let body = ("application/apply-patch+yaml", object);
        self.try_request(Method::PATCH, &path, Some(body))
    }

    /// Returns the object, or null when there is none.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        match self.try_get(path) {
            Err(error) if error.code == 404 => Value::Null,
            reply => expect_success(path, reply),
        }
    }

    /// Returns the items of a collection.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&expect_success(path, self.try_get(path))["items"]).to_vec()
    }

    /// Creates an object, and then writes its `status` if it has one.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let created = expect_success(&collection_of(object), self.try_create(object));
        match object.get("status") {
            Some(status) => self.patch_status(&path_of(&created), status),
            None => created,
        }
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        expect_success(&path_of(object), self.try_apply(object))
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        expect_success(path, self.try_patch(path, patch))
    }

    #[track_caller]
    pub fn patch_status(&self, path: &str, status: &Value) -> Value {
        self.patch(&format!("{path}/status"), &json!({"status": status}))
    }

    /// Sets an annotation, or with `None` removes it.
    #[track_caller]
    pub fn annotate(&self, path: &str, key: &str, value: Option<&str>) {
        self.patch(path, &json!({"metadata": {"annotations": {key: value}}}));
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        expect_success(path, self.try_delete(path).map(|()| Value::Null));
    }

    pub fn create_namespace(&self, name: &str) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }

    /// Requests a token for a ServiceAccount, valid for a week.
    pub fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = path("v1", "ServiceAccount", namespace, account) + "/token";
        let request = json!({"spec": {"expirationSeconds": 7 * 24 * 3600}});
        text(&expect_success(&path, self.try_post(&path, &request))["status"]["token"]).into()
    }

    /// Waits until kube-controller-manager has put a ServiceAccount's token into that Secret.
    #[track_caller]
    pub fn wait_for_token_in(&self, namespace: &str, secret: &str) -> String {
        let path = path("v1", "Secret", namespace, secret);
        let encoded = wait_for(&format!("a token in the Secret {secret}"), || {
            self.get(&path)["data"].get("token").cloned()
        });
        let token: ByteString = serde_json::from_value(encoded).expect("base64");
        String::from_utf8(token.0).expect("a token is text")
    }
}

#[track_caller]
fn expect_success(path: &str, reply: Result<Value, HttpError>) -> Value {
    match reply {
        Ok(value) => value,
        Err(error) => panic!("{path}: {} {}", error.code, error.message),
    }
}

/// The URL path of a namespaced object.
pub fn path(api_version: &str, kind: &str, namespace: &str, name: &str) -> String {
    let collection = collection_path(api_version, kind, Some(namespace));
    format!("{collection}/{name}")
}

/// The URL path of an object that has no namespace.
pub fn cluster_scoped_path(api_version: &str, kind: &str, name: &str) -> String {
    format!("{}/{name}", collection_path(api_version, kind, None))
}

/// The URL path of all objects of a kind in one namespace, or with `None` in the whole cluster.
pub fn collection_path(api_version: &str, kind: &str, namespace: Option<&str>) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    let kind = kind.to_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    match namespace {
        Some(namespace) => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{api_version}/{plural}"),
    }
}

/// The URL path of this object, from its type and metadata.
pub fn path_of(object: &Value) -> String {
    let name = text(&object["metadata"]["name"]);
    format!("{}/{name}", collection_of(object))
}

fn collection_of(object: &Value) -> String {
    let namespace = object["metadata"]["namespace"].as_str();
    collection_path(
        text(&object["apiVersion"]),
        text(&object["kind"]),
        namespace,
    )
}
