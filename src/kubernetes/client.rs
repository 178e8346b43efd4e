//! JSON in and out of one API server.

use std::sync::Arc;

use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::transport::{self, DEADLINE};
use super::{Resource, ServedKinds};

const LARGEST_BODY: usize = 16 << 20;
const PAGE_SIZE: usize = 500;
const MOST_PAGES: usize = 20;
const LONGEST_MESSAGE: usize = 400;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Refused { code: StatusCode, message: String },
    /// The kind, or this version of it, is unknown to the server.
    #[error("the API server does not serve this kind")]
    NotServed,
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server's answer is unusable: {0}")]
    Unusable(String),
    #[error("{0:?} is not a valid object name")]
    BadName(String),
}

impl Error {
    /// Somebody else wrote first, so what was read is out of date.
    pub fn is_conflict(&self) -> bool {
        self.has_code(StatusCode::CONFLICT)
    }

    pub fn is_forbidden(&self) -> bool {
        self.has_code(StatusCode::FORBIDDEN)
    }

    pub fn is_not_found(&self) -> bool {
        self.has_code(StatusCode::NOT_FOUND)
    }

    pub fn has_code(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }
}

#[derive(Clone)]
pub struct Kube {
    client: kube::Client,
    pub(super) served: Arc<ServedKinds>,
}

impl Kube {
    pub fn new(config: &kube::Config, served: Arc<ServedKinds>) -> Result<Self, kube::Error> {
        Ok(Self {
            client: transport::open(config)?,
            served,
        })
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Always uncached.
    pub async fn get<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, Error> {
        match self.get_path(resource.object(namespace, name)?).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    pub(super) async fn get_path<T: DeserializeOwned>(&self, path: String) -> Result<T, Error> {
        decode(&self.call(Method::GET, path, Vec::new()).await?)
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        field_selector: &str,
    ) -> Result<Vec<T>, Error> {
        #[derive(Deserialize)]
        struct Page<T> {
            items: Option<Vec<T>>,
            metadata: kube::api::ListMeta,
        }
        let collection = resource.collection(namespace)?;
        let (mut items, mut next) = (Vec::new(), String::new());
        for _ in 0..MOST_PAGES {
            let query = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs([
                    ("limit", PAGE_SIZE.to_string().as_str()),
                    ("fieldSelector", field_selector),
                    ("continue", &next),
                ])
                .finish();
            let page: Page<T> = self.get_path(format!("{collection}?{query}")).await?;
            items.extend(page.items.into_iter().flatten());
            next = page.metadata.continue_.unwrap_or_default();
            if next.is_empty() {
                return Ok(items);
            }
        }
        Err(Error::Unusable(format!(
            "there are more than {} {}",
            PAGE_SIZE * MOST_PAGES,
            resource.plural
        )))
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        object: &Value,
    ) -> Result<T, Error> {
        decode(
            &self
                .call(
                    Method::POST,
                    resource.collection(namespace)?,
                    encode(object)?,
                )
                .await?,
        )
    }

    pub async fn replace_status<T: Serialize + DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        object: &T,
    ) -> Result<T, Error> {
        decode(
            &self
                .call(
                    Method::PUT,
                    format!("{}/status", resource.object(namespace, name)?),
                    encode(object)?,
                )
                .await?,
        )
    }

    /// A merge patch that fails with a conflict unless the object is still as `read`.
    pub async fn patch<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        read: &super::Meta,
        mut patch: Value,
    ) -> Result<T, Error> {
        let mut path = resource.object(&read.namespace, &read.name)?;
        if patch.get("status").is_some() {
            path.push_str("/status");
        }
        patch["metadata"]["resourceVersion"] = json!(read.resource_version);
        decode(&self.call(Method::PATCH, path, encode(&patch)?).await?)
    }

    /// Fails with a conflict unless the object is still as `read`.
    pub async fn delete(&self, resource: &Resource, read: &super::Meta) -> Result<(), Error> {
        let options =
            json!({"preconditions": {"uid": read.uid, "resourceVersion": read.resource_version}});
        let reply = self
            .call(
                Method::DELETE,
                resource.object(&read.namespace, &read.name)?,
                encode(&options)?,
            )
            .await?;
        decode(&reply).map(|IgnoredAny| ())
    }

    async fn call(&self, method: Method, path: String, body: Vec<u8>) -> Result<Vec<u8>, Error> {
        let content_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type)
            .header(
                header::USER_AGENT,
                concat!("tnr/", env!("CARGO_PKG_VERSION")),
            )
            .body(Body::from(body))
            .map_err(|error| Error::Unusable(error.to_string()))?;
        let exchange = async {
            let (head, body) = self
                .client
                .send(request)
                .await
                .map_err(|error| Error::Unreachable(root_cause(&error)))?
                .into_parts();
            let body = Limited::new(body, LARGEST_BODY)
                .collect()
                .await
                .map_err(|error| Error::Unusable(root_cause(&*error)))?;
            let body = Vec::from(body.to_bytes());
            if head.status.is_success() {
                Ok(body)
            } else {
                Err(refusal(head.status, &body))
            }
        };
        // Boxed, because a task holds its largest future for as long as it lives.
        Box::pin(tokio::time::timeout(DEADLINE, exchange))
            .await
            .unwrap_or(Err(Error::Timeout))
    }
}

fn refusal(code: StatusCode, body: &[u8]) -> Error {
    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    // A missing object is named in the answer, and a missing route is not.
    if code == StatusCode::NOT_FOUND && status["details"]["name"].is_null() {
        return Error::NotServed;
    }
    let message = status["message"]
        .as_str()
        .map_or(format!("the API server answered {code}"), shorten);
    Error::Refused { code, message }
}

fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    shorten(&error.to_string())
}

fn shorten(text: &str) -> String {
    text.chars()
        .filter(|c| !c.is_control())
        .take(LONGEST_MESSAGE)
        .collect()
}

fn encode(object: &impl Serialize) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(object).map_err(|error| Error::Unusable(error.to_string()))
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|error| Error::Unusable(shorten(&error.to_string())))
}
