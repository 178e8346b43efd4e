//! Sends HTTP requests to one origin and no other, with deadlines and a limit on redirects.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, HOST, LOCATION, USER_AGENT};
use http::{HeaderName, HeaderValue, Method};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::time::{Instant, sleep_until, timeout};
use tower::BoxError;
use url::{Position, Url};

use super::address::Address;
use super::body::{BodyHandle, is_past};
use super::error::{Error, ErrorKind, RequestOutcome, cause};
use super::links::Links;
use super::network::{Network, RequestBody};
use super::path::{canonical_path, without_chassis};
use super::queue::RequestQueue;
use super::quote::Quoter;
use super::response::Response;
use super::source::Settings;
use super::spare::{Opened, SPARE_LIFETIME, Spare};
use super::tls::{self, Trust};
use crate::clock;

pub(super) const SERVICE_ROOT: &str = "/redfish/v1/";
/// How long a handshake may take, and then how long an answer may.
pub(super) const DEADLINE: Duration = Duration::from_secs(60);
/// How long a request may wait for earlier requests to the same BMC: enough for one of them to sit
/// out a `Retry-After` and both of its deadlines.
const QUEUE_DEADLINE: Duration = Duration::from_secs(185);
const MAX_REDIRECTS: usize = 5;

/// The header that authenticates a request: Basic credentials or a session token.
pub(super) type AuthHeader = (HeaderName, HeaderValue);

/// An HTTP request to a BMC, without its authentication.
pub(super) struct Request<'a> {
    pub method: Method,
    /// The path or URL, as the BMC or the address gave it.
    pub link: &'a str,
    /// Names the request in errors and logs. Without it, its method and path do.
    pub name: Option<&'a str>,
    pub body: Option<String>,
    /// The time after which the body must not go out.
    pub send_by: Option<Instant>,
    /// How long the answer may take, once the connection is open.
    pub deadline: Duration,
    /// The path of the system that neither the request nor a redirect may leave.
    pub system: Option<&'a str>,
    /// A redirect may move that system below a chassis, under the same ID.
    pub system_may_move: bool,
}

impl<'a> Request<'a> {
    pub fn new(method: Method, link: &'a str, name: &'a str) -> Self {
        Self {
            method,
            link,
            name: Some(name),
            body: None,
            send_by: None,
            deadline: DEADLINE,
            system: None,
            system_may_move: false,
        }
    }

    pub fn get(link: &'a str) -> Self {
        Self {
            name: None,
            ..Self::new(Method::GET, link, "")
        }
    }

    /// A GET of the system at `path`.
    pub fn get_system(path: &'a str) -> Self {
        Self {
            system: Some(path),
            ..Self::get(path)
        }
    }

    /// The same for a system that has not been found yet.
    pub fn find_system(path: &'a str) -> Self {
        Self {
            system_may_move: true,
            ..Self::get_system(path)
        }
    }
}

/// The HTTP client for one BMC. It adds no credentials to a request by itself.
#[derive(Clone)]
pub(super) struct Transport {
    pub links: Links,
    network: Network,
    tls: Arc<ClientConfig>,
    origin: Url,
    queue: Arc<RequestQueue>,
    spare: Spare,
    /// The latest POST that was redirected, and where to. The next one goes straight there, since a
    /// second handshake may take longer than a power request has.
    moved: Arc<Mutex<Option<(Url, Url)>>>,
}

impl Transport {
    pub fn new(
        network: &Network,
        address: &Address,
        trust: &Trust,
        quoter: Quoter,
    ) -> Result<Self, Error> {
        let origin = &address.origin;
        Ok(Self {
            links: Links::new(address, quoter),
            network: network.clone(),
            tls: tls_config(origin, trust)?.into(),
            origin: origin.clone(),
            queue: network.queue(origin),
            spare: Spare::default(),
            moved: Arc::default(),
        })
    }

    /// Creates an error about this BMC. `what` completes "the BMC at ORIGIN ...".
    pub fn error(&self, what: impl Display) -> Error {
        Error::new(ErrorKind::Other, &self.origin, what)
    }

    /// The same for a message that names a setting.
    pub fn advice(&self, what: impl Fn(&Settings) -> String) -> Error {
        Error::advising(ErrorKind::Other, &self.origin, what)
    }

    fn name_of(&self, request: &Request<'_>) -> String {
        let by_path = || {
            format!(
                "{} {}",
                request.method,
                self.links.quoter.path(request.link)
            )
        };
        request.name.map_or_else(by_path, String::from)
    }

    /// Opens the connection for the next request, or keeps one that has half its lifetime left.
    pub async fn connect(&self) -> Result<(), Error> {
        let connection = self.connection(SPARE_LIFETIME / 2).await?;
        self.spare.keep(connection);
        Ok(())
    }

    /// Sends a request without credentials.
    pub async fn send_anonymous(&self, request: &Request<'_>) -> Result<Response, Error> {
        self.send(request, None, &|| {}).await
    }

    /// Sends a request, and follows redirects with the same method and body. `on_success` runs when
    /// a 2xx status arrives, before the body, which may never come.
    pub async fn send(
        &self,
        request: &Request<'_>,
        auth: Option<&AuthHeader>,
        on_success: &(dyn Fn() + Sync),
    ) -> Result<Response, Error> {
        let first = self.links.resolve(request.link)?;
        let moved = self.moved.lock().clone().filter(|(from, _)| *from == first);
        let mut url = moved.map_or(first.clone(), |(_, to)| to);
        let name = self.name_of(request);
        for _ in 0..=MAX_REDIRECTS {
            let has_moved = request.system_may_move
                && without_chassis(url.path()) == canonical_path(first.path());
            if let (Some(system), false) = (request.system, has_moved) {
                self.links.check_within(&url, system, &name)?;
            }
            let response = self.exchange(request, &url, auth, on_success).await?;
            let status = response.status.as_u16();
            let (301..=303 | 307 | 308, Some(location)) = (status, response.header(LOCATION))
            else {
                if matches!(status, 404 | 405) {
                    self.moved.lock().take_if(|(from, _)| *from == first);
                }
                return Ok(response);
            };
            let next = self.links.resolve_against(&url, location);
            let bare = |url: &Url| url.path().trim_end_matches('/').to_owned();
            let same_resource = next.as_ref().is_ok_and(|next| bare(next) == bare(&url));
            // After a POST, these two can mean "done, now look there".
            if request.body.is_some() && (status == 303 || status == 302 && !same_resource) {
                let error = self.error(format!(
                    "answered {name} with HTTP {status}, which does not say whether it acted"
                ));
                return Err(error.with_outcome(RequestOutcome::Unknown));
            }
            url = next?;
            if let (Some(system), Some(_)) = (request.system, &request.body) {
                self.links.check_within(&url, system, &name)?;
                *self.moved.lock() = Some((first.clone(), url.clone()));
            }
        }
        Err(self.advice(|Settings { service, .. }| {
            format!("redirected {name} more than {MAX_REDIRECTS} times; check {service}")
        }))
    }

    /// Gets the service root without credentials, and accepts any status.
    pub async fn ping(&self) -> Result<(), Error> {
        let url = self.links.resolve(SERVICE_ROOT)?;
        self.exchange(&Request::get(SERVICE_ROOT), &url, None, &|| {})
            .await?;
        Ok(())
    }

    /// Pings, unless the BMC answers an earlier request of another client first.
    pub async fn await_any_answer(&self) -> Result<(), Error> {
        // The notice comes before the other client gives up its turn, and so before the ping connects.
        tokio::select! {
            biased;
            () = self.queue.answered.notified() => Ok(()),
            result = self.ping() => result,
        }
    }

    /// Fetches the certificate's fingerprint by rejecting the handshake, so no request is sent.
    pub async fn fingerprint(&self) -> Result<Option<String>, Error> {
        if self.origin.scheme() == "http" {
            return Ok(None);
        }
        drop(self.spare.take(Duration::ZERO).await);
        let rejecting = tls_config(&self.origin, &Trust::RejectAll)?;
        let Err(error) = self.open(&rejecting).await? else {
            return Ok(None);
        };
        match cause(&*error).and_then(tls::rejected_fingerprint) {
            Some(shown) => Ok(Some(shown.to_string())),
            None => Err(Error::no_connection(&self.origin, &*error)),
        }
    }

    /// Makes one HTTP round trip. An error's outcome says whether the body had gone out.
    async fn exchange(
        &self,
        request: &Request<'_>,
        url: &Url,
        auth: Option<&AuthHeader>,
        on_success: &(dyn Fn() + Sync),
    ) -> Result<Response, Error> {
        let name = &self.name_of(request);
        let handle = BodyHandle::default();
        let message = to_http(request, url, auth, &handle);
        let message = message.map_err(|_| self.links.invalid())?;
        let exchange = async {
            let Opened {
                connection,
                mut turn,
                ..
            } = self.connection(SPARE_LIFETIME).await?;
            let answer = timeout(request.deadline, async {
                let raw = connection.exchange(message).await;
                let raw = raw.map_err(|error| Error::no_response(url, &*error))?;
                if raw.status().is_success() {
                    on_success();
                }
                Ok::<_, Error>(Response::read(name, url.clone(), raw).await)
            });
            let response = answer
                .await
                .map_err(|_| Error::timed_out(url, request.deadline))??;
            if !response.status.is_success()
                && let Some(delay) = response.retry_after()
            {
                turn.back_off(delay);
            }
            self.queue.answered.notify_waiters();
            Ok::<_, Error>(response)
        };
        let too_late = || {
            self.error(format!(
                "was not sent {name}, because the time for it had passed"
            ))
        };
        let result = tokio::select! {
            biased;
            () = cancel_at_deadline(&handle, request.send_by) => Err(too_late()),
            result = exchange => result,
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

    /// The spare connection if it is usable and younger than `max_age`, or else a new one.
    async fn connection(&self, max_age: Duration) -> Result<Opened, Error> {
        if let Some(spare) = self.spare.take(max_age).await {
            return Ok(spare);
        }
        let opened = self.open(&self.tls).await?;
        opened.map_err(|error| Error::no_connection(&self.origin, &*error))
    }

    /// Connects once the BMC is free and any back-off has ended. The outer error is a timeout.
    async fn open(&self, tls: &ClientConfig) -> Result<Result<Opened, BoxError>, Error> {
        let turn = timeout(QUEUE_DEADLINE, self.queue.turn()).await;
        let turn = turn.map_err(|_| Error::timed_out(&self.origin, DEADLINE))?;
        turn.wait_for_backoff().await;
        let opened = timeout(DEADLINE, self.network.connector.connect(&self.origin, tls)).await;
        let opened = opened.map_err(|_| Error::timed_out(&self.origin, DEADLINE))?;
        let at = clock::instant();
        Ok(opened.map(|connection| Opened {
            connection,
            turn,
            at,
        }))
    }
}

fn tls_config(origin: &Url, trust: &Trust) -> Result<ClientConfig, Error> {
    let unusable = |why| Error::new(ErrorKind::Other, origin, format!("gets no client: {why}"));
    trust.client_config().map_err(unusable)
}

/// Builds the message for one hop of a request, with a body that `handle` controls.
fn to_http(
    request: &Request<'_>,
    url: &Url,
    auth: Option<&AuthHeader>,
    handle: &BodyHandle,
) -> http::Result<http::Request<RequestBody>> {
    let mut builder = http::Request::builder()
        .method(&request.method)
        .uri(&url[..Position::AfterQuery])
        .header(HOST, url.authority())
        .header(USER_AGENT, concat!("tnr/", env!("CARGO_PKG_VERSION")))
        .header(ACCEPT, "application/json")
        .header("OData-Version", "4.0");
    if let Some((name, value)) = auth {
        builder = builder.header(name, value);
    }
    if request.body.is_some() {
        builder = builder.header(CONTENT_TYPE, "application/json");
    }
    let content = request.body.clone().unwrap_or_default();
    builder.body(handle.body(content, request.send_by))
}

/// Cancels the body at `send_by` and returns. Never returns if the body has gone out by then, or if
/// there is no deadline.
async fn cancel_at_deadline(handle: &BodyHandle, send_by: Option<Instant>) {
    if let Some(send_by) = send_by {
        sleep_until(send_by).await;
        if handle.try_cancel() {
            return;
        }
    }
    std::future::pending().await
}
