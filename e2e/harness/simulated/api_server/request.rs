//! What a request asks for.

use std::collections::BTreeMap;

use http::Method;
use serde_json::Value;

/// A request whose URL has been taken apart.
#[derive(Debug)]
pub struct Request {
    pub method: Method,
    pub path: String,
    pub token: String,
    pub content_type: String,
    pub body: Value,
    /// `None` for a path that is no resource, such as one of discovery.
    pub target: Option<Target>,
    query: BTreeMap<String, String>,
}

/// The collection or object that a path names. A part that the path lacks is empty.
#[derive(Clone, Debug)]
pub struct Target {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub namespace: String,
    pub name: String,
    pub subresource: String,
}

/// What a request does, in the words of RBAC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

impl Request {
    /// `body` comes with its content type.
    pub fn new(method: Method, path_and_query: &str, token: &str, body: (&str, Value)) -> Self {
        let (path, query) = path_and_query
            .split_once('?')
            .unwrap_or((path_and_query, ""));
        let query = url::form_urlencoded::parse(query.as_bytes());
        Self {
            method,
            path: path.into(),
            token: token.into(),
            content_type: body.0.into(),
            body: body.1,
            target: Target::parse(path),
            query: query.into_owned().collect(),
        }
    }

    /// A parameter of the query, which is empty if it is missing.
    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.parameter(name).parse().ok()
    }

    pub fn is_dry_run(&self) -> bool {
        !self.parameter("dryRun").is_empty()
    }

    pub fn is_watch(&self) -> bool {
        self.parameter("watch") == "true"
    }

    pub fn verb(&self, target: &Target) -> Verb {
        let is_collection = target.name.is_empty();
        match self.method {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE if is_collection => Verb::DeleteCollection,
            Method::DELETE => Verb::Delete,
            _ if self.is_watch() => Verb::Watch,
            _ if is_collection => Verb::List,
            _ => Verb::Get,
        }
    }
}

impl Target {
    fn parse(path: &str) -> Option<Self> {
        let parts = Vec::from_iter(path.split('/').filter(|part| !part.is_empty()));
        let (group, version, rest) = match &parts[..] {
            ["api", version, rest @ ..] => ("", version, rest),
            ["apis", group, version, rest @ ..] => (*group, version, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let part = |index: usize| rest.get(index).map(ToString::to_string);
        Some(Self {
            group: group.into(),
            version: version.to_string(),
            namespace: namespace.into(),
            plural: part(0)?,
            name: part(1).unwrap_or_default(),
            subresource: part(2).unwrap_or_default(),
        })
    }
}
