//! How a test's own requests reach an API server in memory: as plain calls, which take no time.

use std::time::Duration;

use http::Method;
use serde_json::Value;
use tnr::kubernetes::KubeClient;

pub use super::api::HttpError;
use super::api_server::Request;
use super::link::{Link, Sender};
use super::{Api, ControlPlane, network, world};

#[derive(Clone)]
pub(super) struct ApiClient;

impl ApiClient {
    pub fn new(_authority_pem: &str) -> Self {
        Self
    }

    pub fn with_timeout(&self, _timeout: Duration) -> Self {
        Self
    }

    pub fn send(
        &self,
        api: &Api,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value, HttpError> {
        let network = world::network();
        let host = network.api_server(&api.url);
        let host = host.expect("the server belongs to this thread's test");
        let (content_type, body) = body.unwrap_or(("", &Value::Null));
        let request = Request::new(method, path, &api.token, (content_type, body.clone()));
        if request.method != Method::GET {
            network.activity.notify_waiters();
        }
        match host.server().answer(&request) {
            Ok(answer) => Ok(answer.to_value()),
            Err(refusal) => Err(HttpError {
                code: refusal.code,
                message: refusal.to_json(),
            }),
        }
    }
}

/// A client of kube's with every right, for what an [`Api`] cannot do, such as a watch.
pub fn kube_client(plane: &ControlPlane) -> kube::Client {
    let mut config = kube::Config::new(plane.api.url.parse().expect("a URL"));
    config.auth_info.token = Some(plane.api.token.as_str().into());
    let networks = network::as_seen_by(Sender::new(Link::default(), ""));
    KubeClient::new(&config, networks.api)
        .expect("a client")
        .inner
}
