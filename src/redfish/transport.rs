//! Sends HTTP requests to one origin and no other, with deadlines and a limit on redirects.

use std::sync::Arc;
use std::time::Duration;

use http::header::LOCATION;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::time::{timeout, timeout_at};
use url::Url;

use super::error::{Error, ErrorKind, RequestOutcome};
use super::links::Links;
use super::members::MAX_BODY;
use super::network::{
    Connector, Network, Opened, RequestBody, RequestQueue, SPARE_LIFETIME, Spare,
};
use super::path::{canonical_path, without_chassis};
use super::request::{AuthHeader, DEADLINE, Priority, Request, Scope, is_past};
use super::response::{Response, read_text};
use super::source::SERVICE_SETTING;
use super::tls::Trust;
use crate::clock;

pub(super) const SERVICE_ROOT: &str = "/redfish/v1/";
/// How long a request may wait for earlier requests to the same BMC: enough for one of them to sit
/// out a `Retry-After` and both of its deadlines.
const QUEUE_DEADLINE: Duration = Duration::from_secs(185);
/// Longer than the pauses between the reads of an attempt, and shorter than those of a hold.
const QUIET: Duration = Duration::from_secs(2);
const MAX_REDIRECTS: usize = 5;

/// The HTTP client for one BMC. It adds no credentials to a request by itself.
pub(super) struct Transport {
    pub links: Links,
    connector: Arc<dyn Connector>,
    tls: ClientConfig,
    queue: Arc<RequestQueue>,
    spare: Spare,
    /// The latest reset that was redirected, and where to. The next one goes straight there, since
    /// a second handshake may take longer than a power request can wait.
    moved: Mutex<Option<(Url, Url)>>,
}

impl Transport {
    pub fn new(network: &Network, links: Links, trust: &Trust) -> Result<Self, Error> {
        Ok(Self {
            connector: network.connector.clone(),
            tls: tls_config(&links, trust)?,
            queue: network.queue(&links.origin),
            spare: Spare::default(),
            moved: Mutex::default(),
            links,
        })
    }

    /// Opens the connection for the next request, or keeps one that has half its lifetime left.
    pub async fn connect(&self) -> Result<(), Error> {
        self.queue.wanted.notify_waiters();
        self.spare.keep(self.connection(SPARE_LIFETIME / 2).await?);
        Ok(())
    }

    /// Sends a request, and follows redirects with the same method and body.
    pub async fn send(
        &self,
        request: &Request<'_>,
        auth: Option<&AuthHeader>,
    ) -> Result<Response, Error> {
        let (links, name) = (&self.links, self.name_of(request));
        let first = links.resolve(request.link)?;
        let mut url = match &*self.moved.lock() {
            Some((from, to)) if *from == first => to.clone(),
            _ => first.clone(),
        };
        for _ in 0..=MAX_REDIRECTS {
            match request.scope {
                Scope::Anywhere => {}
                Scope::SystemToFind
                    if without_chassis(url.path()) == canonical_path(first.path()) => {}
                Scope::SystemToFind => links.check_within(&url, request.link, &name)?,
                Scope::System(system) => {
                    links.check_within(&url, system, &name)?;
                    if request.body.is_some() {
                        *self.moved.lock() = Some((first.clone(), url.clone()));
                    }
                }
            }
            let response = self.exchange(request, &url, auth).await?;
            let status = response.status.as_u16();
            let (301..=303 | 307 | 308, Some(location)) = (status, response.header(LOCATION))
            else {
                if matches!(status, 404 | 405) {
                    self.moved.lock().take_if(|(from, _)| *from == first);
                }
                return Ok(response);
            };
            let next = links.resolve_against(&url, location);
            let bare = |url: &Url| url.path().trim_end_matches('/').to_owned();
            let same_resource = next.as_ref().is_ok_and(|next| bare(next) == bare(&url));
            // After a POST, these two can mean "done, now look there".
            if request.body.is_some() && (status == 303 || status == 302 && !same_resource) {
                let error = links.error(format!(
                    "answered {name} with HTTP {status}, which does not say whether it acted"
                ));
                return Err(error.with_outcome(RequestOutcome::Unknown));
            }
            url = next?;
        }
        Err(links.error(format!(
            "redirected {name} more than {MAX_REDIRECTS} times; check {SERVICE_SETTING}"
        )))
    }

    /// Gets the service root without credentials, and accepts any status.
    pub async fn ping(&self) -> Result<(), Error> {
        let url = self.links.resolve(SERVICE_ROOT)?;
        let request = Request::get(SERVICE_ROOT, Scope::Anywhere);
        self.exchange(&request, &url, None).await.map(drop)
    }

    /// Pings, unless the BMC answers an earlier request of another client first.
    pub async fn await_any_answer(&self) -> Result<(), Error> {
        // The other client notifies before it gives up its turn, and so before the ping connects.
        tokio::select! {
            biased;
            () = self.queue.answered.notified() => Ok(()),
            result = self.ping() => result,
        }
    }

    /// Returns once no client has wanted the BMC for a while.
    pub async fn await_quiet(&self) {
        while timeout(QUIET, self.queue.wanted.notified()).await.is_ok() {}
    }

    /// Fetches the certificate's fingerprint by rejecting the handshake, so no request is sent.
    pub async fn fingerprint(&self) -> Result<Option<String>, Error> {
        if self.links.origin.scheme() == "http" {
            return Ok(None);
        }
        drop(self.spare.take(Duration::ZERO).await);
        let rejecting = tls_config(&self.links, &Trust::RejectAll)?;
        let Err(error) = self.open(&rejecting).await else {
            return Ok(None);
        };
        match error.kind {
            ErrorKind::CertificateRejected(shown) => Ok(Some(shown.to_string())),
            _ => Err(error),
        }
    }

    fn name_of(&self, request: &Request<'_>) -> String {
        match request.name {
            Some(name) => name.into(),
            None => format!("{} {}", request.method, self.links.shown(request.link)),
        }
    }

    /// Makes one HTTP round trip. An error's outcome says whether the body had gone out.
    async fn exchange(
        &self,
        request: &Request<'_>,
        url: &Url,
        auth: Option<&AuthHeader>,
    ) -> Result<Response, Error> {
        let (bmc, name) = (url.authority(), self.name_of(request));
        let message = request.to_http(url, auth);
        let (message, body) = message.map_err(|_| self.links.invalid())?;
        let is_background = request.priority == Priority::Background;
        if !is_background {
            self.queue.wanted.notify_waiters();
        }
        let result = tokio::select! {
            biased;
            () = self.queue.wanted.notified(), if is_background => {
                Err(Error::new(ErrorKind::GaveWay, url, "was needed for another request"))
            }
            result = self.round_trip(request, url, message) => result,
        };
        let error = match result {
            Ok(response) => {
                let status = response.status.as_u16();
                tracing::debug!(bmc, request = name, status, "answered");
                return Ok(response);
            }
            Err(error) if !body.take_back() => error.with_outcome(RequestOutcome::Unknown),
            Err(_) if is_past(request.send_by) => self.links.error(format!(
                "was not sent {name}, because the time for it had passed"
            )),
            Err(error) => error,
        };
        tracing::debug!(bmc, request = name, %error, "unanswered");
        Err(error)
    }

    async fn round_trip(
        &self,
        request: &Request<'_>,
        url: &Url,
        message: http::Request<RequestBody>,
    ) -> Result<Response, Error> {
        let timed_out = |_| Error::timed_out(url, request.deadline);
        let connecting = self.connection(SPARE_LIFETIME);
        let mut opened = match request.send_by {
            Some(send_by) => timeout_at(send_by, connecting).await.map_err(timed_out)??,
            None => connecting.await?,
        };

        let until = clock::instant() + request.deadline;
        let answer = timeout_at(until, opened.connection.exchange(message)).await;
        let answer = answer.map_err(timed_out)?;
        let (head, body) = answer
            .map_err(|it| Error::no_response(url, &*it))?
            .into_parts();
        let text = timeout_at(until, read_text(body, request.members)).await;
        let text = text.map_err(timed_out);
        let (name, limit) = (self.name_of(request), MAX_BODY >> 20);
        let too_large = format!("sent more than {limit} MiB for {name}; check {SERVICE_SETTING}");
        let response = Response {
            request: name,
            url: url.clone(),
            status: head.status,
            headers: head.headers,
            text: text.and_then(|text| text.ok_or_else(|| self.links.error(too_large))),
        };

        if !response.status.is_success()
            && request.priority == Priority::Normal
            && let Some(delay) = response.retry_after()
        {
            opened.turn.back_off(delay);
        }
        self.queue.answered.notify_waiters();
        Ok(response)
    }

    /// The spare connection if it is usable and younger than `max_age`, or else a new one.
    async fn connection(&self, max_age: Duration) -> Result<Opened, Error> {
        match self.spare.take(max_age).await {
            Some(spare) => Ok(spare),
            None => self.open(&self.tls).await,
        }
    }

    /// Connects once the BMC is free and any back-off has ended.
    async fn open(&self, tls: &ClientConfig) -> Result<Opened, Error> {
        let origin = &self.links.origin;
        let timed_out = |_| Error::timed_out(origin, DEADLINE);
        let turn = timeout(QUEUE_DEADLINE, self.queue.turn()).await;
        let turn = turn.map_err(timed_out)?;
        turn.wait_for_backoff().await;
        let connection = timeout(DEADLINE, self.connector.connect(origin, tls)).await;
        let connection = connection.map_err(timed_out)?;
        Ok(Opened {
            connection: connection.map_err(|error| Error::no_connection(origin, &*error))?,
            turn,
            at: clock::instant(),
        })
    }
}

fn tls_config(links: &Links, trust: &Trust) -> Result<ClientConfig, Error> {
    let unusable = |why| links.error(format!("cannot be reached with these TLS settings: {why}"));
    trust.client_config().map_err(unusable)
}
