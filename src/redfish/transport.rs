//! Sends HTTP requests to one origin and no other, with deadlines and a limit on redirects.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderName, HeaderValue, Method};
use tokio::time::{sleep_until, timeout};
use url::Url;

use super::address::origin_of;
use super::body::{BodyHandle, is_past};
use super::error::{Error, ErrorKind, RequestOutcome, cause};
use super::queue::RequestQueue;
use super::response::Response;
use super::tls::{self, Trust};

pub(super) const SERVICE_ROOT: &str = "/redfish/v1/";
const REQUEST_DEADLINE: Duration = Duration::from_secs(15);
/// How long a request may wait for earlier requests to the same BMC.
const QUEUE_DEADLINE: Duration = Duration::from_secs(45);
const MAX_REDIRECTS: usize = 5;

/// The header that authenticates a request: Basic credentials or a session token.
pub(super) type AuthHeader = (HeaderName, HeaderValue);

/// An HTTP request to a BMC, without its authentication.
pub(super) struct Request<'a> {
    pub method: Method,
    /// The path or URL, as the BMC or the address gave it.
    pub link: &'a str,
    /// Names the request in errors and logs.
    pub name: String,
    pub body: Option<String>,
    /// The time after which the body must not go out.
    pub send_by: Option<Instant>,
}

impl<'a> Request<'a> {
    pub fn new(method: Method, link: &'a str, name: &str) -> Self {
        Self {
            method,
            link,
            name: name.into(),
            body: None,
            send_by: None,
        }
    }

    pub fn get(link: &'a str) -> Self {
        let name = super::text::sanitize(&format!("GET {link}"), 120);
        Self::new(Method::GET, link, &name)
    }
}

/// The HTTP client for one BMC. It holds no credentials.
#[derive(Clone)]
pub(super) struct Transport {
    http: reqwest::Client,
    origin: Url,
    queue: Arc<RequestQueue>,
}

impl Transport {
    pub fn new(origin: &Url, trust: &Trust) -> Result<Self, Error> {
        let unusable = |why: &dyn Display| {
            Error::new(ErrorKind::Other, origin, format!("gets no client: {why}"))
        };
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(trust.client_config().map_err(|e| unusable(&e))?)
            .no_proxy()
            // reqwest would turn a redirected POST into a GET, and pass a token to another host.
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // BMCs reset idle connections, which would leave the outcome of a POST unknown.
            .pool_max_idle_per_host(0)
            .http1_title_case_headers()
            .http1_ignore_invalid_headers_in_responses(true)
            .user_agent(concat!("tnr/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|error| unusable(&error))?;
        Ok(Self {
            http,
            origin: origin.clone(),
            queue: RequestQueue::of(&origin_of(origin)),
        })
    }

    /// Creates an error about this BMC. `what` completes "the BMC at ORIGIN ...".
    pub fn error(&self, what: impl Display) -> Error {
        Error::new(ErrorKind::Other, &self.origin, what)
    }

    /// Encodes an `Authorization: Basic` header, marked as sensitive.
    pub fn basic_auth_header(&self, username: &str, password: &str) -> Option<AuthHeader> {
        let request = self.http.get(self.origin.clone());
        let request = request.basic_auth(username, Some(password)).build().ok()?;
        let (name, value) = request.headers().iter().next()?;
        Some((name.clone(), value.clone()))
    }

    /// Turns a link into a URL. Fails if it leads off the configured origin, since credentials
    /// would follow it.
    pub fn resolve(&self, link: &str) -> Result<Url, Error> {
        self.resolve_against(&self.origin, link)
    }

    fn resolve_against(&self, base: &Url, link: &str) -> Result<Url, Error> {
        match base.join(link) {
            Ok(url) if url.origin() != self.origin.origin() => Err(self.error(format!(
                "points to {}, and credentials go to no other origin; \
                 if that is the BMC, put it in `address`",
                origin_of(&url)
            ))),
            Ok(url) if !url.authority().contains('@') => Ok(url),
            _ => Err(self.error("gave a link that is not valid; update its firmware")),
        }
    }

    /// Sends a request, and follows redirects with the same method and body.
    pub async fn send(
        &self,
        request: &Request<'_>,
        auth: Option<&AuthHeader>,
    ) -> Result<Response, Error> {
        let mut url = self.resolve(request.link)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.exchange(request, &url, auth).await?;
            let status = response.status.as_u16();
            let (301..=303 | 307 | 308, Some(location)) = (status, response.header(LOCATION))
            else {
                return Ok(response);
            };
            let next = self.resolve_against(&url, location);
            let bare = |url: &Url| url.path().trim_end_matches('/').to_owned();
            let same_resource = next.as_ref().is_ok_and(|next| bare(next) == bare(&url));
            // After a POST, these two can mean "done, now look there".
            if request.body.is_some() && (status == 303 || status == 302 && !same_resource) {
                let error = self.error(format!(
                    "answered {} with HTTP {status}, which does not say whether it acted",
                    request.name
                ));
                return Err(error.with_outcome(RequestOutcome::Unknown));
            }
            url = next?;
        }
        Err(self.error(format!(
            "redirected {} more than {MAX_REDIRECTS} times; check `address`",
            request.name
        )))
    }

    /// Gets the service root without credentials, and accepts any status.
    pub async fn ping(&self) -> Result<(), Error> {
        let url = self.resolve(SERVICE_ROOT)?;
        self.exchange(&Request::get(SERVICE_ROOT), &url, None)
            .await?;
        Ok(())
    }

    /// Fetches the certificate's fingerprint by rejecting the handshake, so no request is sent.
    pub async fn fingerprint(&self) -> Result<Option<String>, Error> {
        if self.origin.scheme() == "http" {
            return Ok(None);
        }
        let rejecting = Self::new(&self.origin, &Trust::RejectAll)?;
        let request = rejecting.http.get(self.origin.clone());
        let Err(error) = self.run_queued(async { request.send().await }).await? else {
            return Ok(None);
        };
        match cause(&error).and_then(tls::rejected_fingerprint) {
            Some(shown) => Ok(Some(shown.to_string())),
            None => Err(Error::no_response(&self.origin, &error)),
        }
    }

    /// Makes one HTTP round trip. An error's outcome says whether the body had gone out.
    async fn exchange(
        &self,
        request: &Request<'_>,
        url: &Url,
        auth: Option<&AuthHeader>,
    ) -> Result<Response, Error> {
        let handle = BodyHandle::default();
        let mut builder = self
            .http
            .request(request.method.clone(), url.clone())
            .header(ACCEPT, "application/json")
            .header("OData-Version", "4.0");
        if let Some((name, value)) = auth {
            builder = builder.header(name, value);
        }
        if let Some(body) = &request.body {
            builder = builder
                .header(CONTENT_TYPE, "application/json")
                .body(handle.body(body.clone(), request.send_by));
        }
        let exchange = self.run_queued(async {
            let sent = builder.send().await;
            let response = Response::read(sent.map_err(|e| Error::no_response(url, &e))?).await;
            if !response.status.is_success()
                && let Some(delay) = response.retry_after()
            {
                self.queue.back_off(delay);
            }
            Ok(response)
        });
        let name = &request.name;
        let too_late = || {
            self.error(format!(
                "was not sent {name}, because the time for it had passed"
            ))
        };
        let result = tokio::select! {
            biased;
            () = cancel_at_deadline(&handle, request.send_by) => Err(too_late()),
            result = exchange => result.flatten(),
        };
        let bmc = self.origin.authority();
        match result {
            Ok(response) => {
                let status = response.status.as_u16();
                tracing::debug!(bmc, request = name, status, "answered");
                Ok(response)
            }
            Err(error) => {
                tracing::debug!(bmc, request = name, %error, "unanswered");
                Err(if !handle.try_cancel() {
                    error.with_outcome(RequestOutcome::Unknown)
                } else if is_past(request.send_by) {
                    too_late()
                } else {
                    error
                })
            }
        }
    }

    /// Runs `work` under the request deadline, once the BMC is free and any back-off has ended.
    async fn run_queued<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let timed_out = |_| {
            let seconds = REQUEST_DEADLINE.as_secs();
            self.error(format!(
                "did not answer within {seconds}s; check `address` and the network, or restart the BMC"
            ))
        };
        let guard = timeout(QUEUE_DEADLINE, self.queue.acquire()).await;
        let _guard = guard.map_err(timed_out)?;
        self.queue.wait_for_backoff().await;
        timeout(REQUEST_DEADLINE, work).await.map_err(timed_out)
    }
}

/// Cancels the body at `send_by` and returns. Never returns if the body has gone out by then, or if
/// there is no deadline.
async fn cancel_at_deadline(handle: &BodyHandle, send_by: Option<Instant>) {
    if let Some(send_by) = send_by {
        sleep_until(send_by.into()).await;
        if handle.try_cancel() {
            return;
        }
    }
    std::future::pending().await
}
