//! Blocking HTTP, so that tests are plain functions.

use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use reqwest::{Certificate, Client, RequestBuilder};
use tokio::runtime::{Builder, Runtime};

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

/// A request that got an error status, or no answer.
#[derive(Debug)]
pub struct HttpError {
    /// The HTTP status, or 0 when there was no answer.
    pub code: u16,
    pub message: String,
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

/// A GET over plain HTTP.
pub fn get(url: &str) -> Result<String, HttpError> {
    static PLAIN: LazyLock<Client> = LazyLock::new(|| client(None));
    send(PLAIN.get(url))
}
