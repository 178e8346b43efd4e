//! The connections to one API server.
//!
//! The client is built from kube's parts, because the ready-made one cannot set `TCP_NODELAY`.
//! Retries are left out on purpose, since they could send a write long after the decision behind it.

use std::time::Duration;

use futures::FutureExt;
use http::header::{HeaderValue, USER_AGENT};
use http::{Request, Response, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Limited};
use hyper::body::{Bytes, Incoming};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::legacy::{self};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{AuthError, Body, ConfigExt};
use kube::core::Status;
use secrecy::ExposeSecret;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};

use super::Error;
use super::error::Redirect;

/// The deadline of every call but a watch. kube has none of its own.
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_BODY: usize = 16 << 20;
const AGENT: &str = concat!("tnr/", env!("CARGO_PKG_VERSION"));
/// How long a connection may send nothing. It is longer than a watch, so that a quiet watch survives.
const MAX_SILENCE: Duration = Duration::from_secs(30);

/// Sends a request, whose URI is absolute, and returns the response once its head has arrived.
pub type HttpService = BoxCloneSyncService<Request<Body>, Response<ResponseBody>, BoxError>;
/// The body of a response. An error ends it, as a dropped connection does.
pub type ResponseBody = UnsyncBoxBody<Bytes, BoxError>;

/// How API servers are reached. Credentials, size limits and deadlines are added on top of it.
/// Without a service, it is through the operating system's sockets.
#[derive(Clone, Default)]
pub struct Network(pub Option<HttpService>);

/// Makes a client that keeps an unused connection open for `keep_idle`.
pub(super) fn open(
    config: &kube::Config,
    network: &Network,
    keep_idle: Duration,
) -> Result<kube::Client, kube::Error> {
    // kube panics on a token that cannot be a header's value.
    if let Some(token) = &config.auth_info.token {
        let header = HeaderValue::from_str(token.expose_secret());
        header.map_err(|error| kube::Error::Auth(AuthError::InvalidBearerToken(error)))?;
    }
    let authentication = config.auth_layer()?;
    let mut tls = config.clone();
    // kube would run a plugin that has just given a token again, to look for a certificate.
    if authentication.is_some() {
        tls.auth_info.exec = None;
    }
    let sockets = || connections(&tls, keep_idle);
    let http = network.0.clone().map_or_else(sockets, Ok)?;
    let send = move |mut request: Request<Body>| {
        let agent = HeaderValue::from_static(AGENT);
        request.headers_mut().insert(USER_AGENT, agent);
        let query = request.uri().query().unwrap_or_default();
        // A watch needs no size limit: it is read one object at a time, and has its own timeout.
        let limit = if query.contains("watch=true") {
            usize::MAX
        } else {
            MAX_BODY
        };
        let response = http.clone().oneshot(request).boxed();
        async move { bound_response(response.await?, limit).await }
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(authentication)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service_fn(send);
    Ok(kube::Client::new(service, &config.default_namespace))
}

/// The way to the API server: directly, or through the kubeconfig's proxy.
fn connections(config: &kube::Config, keep_idle: Duration) -> Result<HttpService, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // Without this, a connection's first request waits 40 ms for the handshake to be acknowledged.
    tcp.set_nodelay(true);
    let Some(proxy_url) = &config.proxy_url else {
        return connection_pool(config, tcp, keep_idle);
    };
    // The matcher takes the user and the password out of the URL.
    let matcher = Matcher::builder().all(proxy_url.to_string()).build();
    let proxy = matcher.intercept(&config.cluster_url);
    let unusable =
        || kube::Error::Service("proxy-url must begin with http://, https:// or socks5://".into());
    let proxy = proxy.ok_or_else(unusable)?;
    match proxy.uri().scheme_str() {
        Some("http" | "https") => {
            let to_proxy = config.rustls_https_connector_with_connector(tcp)?;
            let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            connection_pool(config, tunnel, keep_idle)
        }
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            connection_pool(config, socks, keep_idle)
        }
        _ => Err(unusable()),
    }
}

/// Creates a pool of the connections that `connector` makes, without opening one.
fn connection_pool<C>(
    config: &kube::Config,
    connector: C,
    keep_idle: Duration,
) -> Result<HttpService, kube::Error>
where
    C: Service<Uri, Future: Send, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin,
{
    let mut connector =
        TimeoutConnector::new(config.rustls_https_connector_with_connector(connector)?);
    connector.set_connect_timeout(Some(DEADLINE));
    connector.set_write_timeout(Some(DEADLINE));
    connector.set_read_timeout(Some(MAX_SILENCE));
    // Time that a connection spent idle in the pool must not count towards the read timeout.
    connector.set_reset_reader_on_write(true);
    let pool = legacy::Builder::new(TokioExecutor::new())
        .pool_idle_timeout(keep_idle)
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(connector);
    let with_boxed_body = |response: Response<Incoming>| {
        response.map(|body| body.map_err(BoxError::from).boxed_unsync())
    };
    Ok(HttpService::new(
        pool.map_response(with_boxed_body).map_err(BoxError::from),
    ))
}

/// Limits the size of a response, and turns an error's body into a `Status` with the HTTP code.
/// Otherwise kube would take the code from the body, and quote a proxy's error page as the message.
async fn bound_response(
    response: Response<ResponseBody>,
    limit: usize,
) -> Result<Response<Either<ResponseBody, Body>>, BoxError> {
    let (head, body) = response.into_parts();
    let body = match head.status.as_u16() {
        200..300 => Either::Left(limited(body, limit)),
        code @ 400.. => {
            let bytes = limited(body, MAX_BODY).collect().await?.to_bytes();
            let status: Status = serde_json::from_slice(&bytes).unwrap_or_default();
            Either::Right(serde_json::to_vec(&status.with_code(code))?.into())
        }
        _ => return Err(Redirect(head.status).into()),
    };
    Ok(Response::from_parts(head, body))
}

fn limited(body: ResponseBody, limit: usize) -> ResponseBody {
    Limited::new(body, limit).boxed_unsync()
}

/// Gives a call its deadline.
pub(super) async fn with_deadline<T>(
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    // Boxed, because a task holds its largest future for as long as it lives.
    match Box::pin(tokio::time::timeout(DEADLINE, call)).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(Error::Timeout),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;

    /// The error of a read to which the server gives this answer, with a limit of 100 bytes.
    async fn error_for(code: u16, body: &str) -> Error {
        let body = body.as_bytes().to_vec();
        let answer = move |_| {
            let response = Response::builder().status(code);
            let body = Body::from(body.clone())
                .map_err(BoxError::from)
                .boxed_unsync();
            bound_response(response.body(body).unwrap(), 100)
        };
        let client = kube::Client::new(tower::service_fn(answer), "default");
        let nodes = kube::Api::<Node>::all(client);
        with_deadline(nodes.get("a")).await.unwrap_err()
    }

    #[tokio::test]
    async fn a_proxys_error_keeps_its_code_and_is_not_quoted() {
        for body in [
            r#"{"error": "request 4711"}"#,
            "<html>request 4711</html>",
            "",
        ] {
            let error = error_for(403, body).await;
            assert!(error.is_forbidden(), "{body}");
            assert_eq!(error.to_string(), "the API server answered 403");
        }
    }

    #[tokio::test]
    async fn only_a_server_error_is_an_outage() {
        for (code, is_outage) in [(302, false), (401, false), (429, false), (503, true)] {
            assert_eq!(error_for(code, "").await.is_outage(), is_outage, "{code}");
        }
    }

    #[tokio::test]
    async fn a_missing_object_is_told_from_a_missing_kind() {
        let named = r#"{"message": "no such Node", "details": {"name": "a"}}"#;
        assert!(error_for(404, named).await.is_not_found());
        assert!(matches!(
            error_for(404, "404 page not found").await,
            Error::NotServed
        ));
    }

    #[tokio::test]
    async fn neither_a_redirect_nor_an_oversized_body_is_taken_for_an_object() {
        assert!(error_for(302, "{}").await.to_string().contains("302"));
        let oversized = format!("{{{}}}", " ".repeat(100));
        assert!(
            error_for(200, &oversized)
                .await
                .to_string()
                .contains("limit")
        );
    }
}
