//! Blocking HTTP, so that tests are plain functions.

use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use kube::config::Kubeconfig;
use reqwest::{Certificate, Client, Method, RequestBuilder};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

pub use super::api::HttpError;
use super::{Api, ControlPlane};

/// The Tokio runtime of the harness's clients and servers. Spawn proxies and the like on it.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        // With one thread a core, a busy machine starves the BMCs and proxies of every test at once.
        let runtime = Builder::new_multi_thread()
            .worker_threads(8)
            .enable_all()
            .build();
        runtime.expect("a runtime")
    });
    &RUNTIME
}

/// Runs a future on [`runtime`] and waits for it. Safe on any thread but that runtime's own.
pub fn block_on<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    runtime().spawn(async move { sender.send(future.await).is_ok() });
    receiver.recv().expect("the task ran to its end")
}

/// A client that trusts only the given authority, if any.
pub fn client(authority_pem: Option<&str>) -> Client {
    let root = authority_pem.map(|pem| Certificate::from_pem(pem.as_bytes()).expect("PEM"));
    let builder = Client::builder().no_proxy().tls_certs_only(root);
    let builder = builder.timeout(Duration::from_secs(60));
    builder.build().expect("an HTTP client")
}

/// Sends a request, and returns the body of a successful reply.
pub fn send(request: RequestBuilder) -> Result<String, HttpError> {
    let unanswered = |error| HttpError {
        code: 0,
        message: format!("{error:?}"),
    };
    block_on(async move {
        let response = request.send().await.map_err(unanswered)?;
        let status = response.status();
        let message = response.text().await.map_err(unanswered)?;
        match status.as_u16() {
            200..300 => Ok(message),
            code => Err(HttpError { code, message }),
        }
    })
}

/// How an [`Api`] reaches a real server.
#[derive(Clone)]
pub(super) struct ApiClient {
    client: Client,
    timeout: Option<Duration>,
}

impl ApiClient {
    pub fn new(authority_pem: &str) -> Self {
        Self {
            client: client(Some(authority_pem)),
            timeout: None,
        }
    }

    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            client: self.client.clone(),
            timeout: Some(timeout),
        }
    }

    pub fn send(
        &self,
        api: &Api,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value, HttpError> {
        let request = self.client.request(method, format!("{}{path}", api.url));
        let mut request = request.bearer_auth(&api.token);
        if let Some(timeout) = self.timeout {
            request = request.timeout(timeout);
        }
        if let Some((content_type, body)) = body {
            request = request.header("content-type", content_type);
            request = request.body(body.to_string());
        }
        let reply = send(request)?;
        Ok(serde_json::from_str(&reply).unwrap_or(Value::String(reply)))
    }
}

/// kube's own client with every right, for what an [`Api`] cannot do, such as a watch.
pub fn kube_client(plane: &ControlPlane) -> kube::Client {
    let kubeconfig = Kubeconfig::read_from(plane.kubeconfig()).expect("a kubeconfig");
    let _runtime = runtime().enter();
    kubeconfig.try_into().expect("a client")
}

/// A GET over plain HTTP.
pub fn get(url: &str) -> Result<String, HttpError> {
    static PLAIN: LazyLock<Client> = LazyLock::new(|| client(None));
    send(PLAIN.get(url))
}
