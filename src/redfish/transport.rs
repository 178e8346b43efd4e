//! Carries a request to one origin and no other, within limits of time and redirects.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderName, HeaderValue, Method};
use tokio::time::{sleep_until, timeout};
use url::Url;

use super::address::origin_of;
use super::answer::Answer;
use super::error::{Error, Kind, Outcome, cause};
use super::payload::{Receipt, is_past};
use super::queue::Queue;
use super::tls::{self, Trust};

pub(super) const ROOT: &str = "/redfish/v1/";
const DEADLINE: Duration = Duration::from_secs(15);
const QUEUE_DEADLINE: Duration = Duration::from_secs(45);
const MAX_REDIRECTS: usize = 5;

/// The header that says who is asking.
pub(super) type Proof = (HeaderName, HeaderValue);

pub(super) struct Request<'a> {
    pub method: Method,
    /// As the BMC or the address gave it.
    pub link: &'a str,
    /// Names the request in errors and logs.
    pub name: String,
    pub body: Option<String>,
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
        let name = super::text::tidy(&format!("GET {link}"), 120);
        Self::new(Method::GET, link, &name)
    }
}

#[derive(Clone)]
pub(super) struct Transport {
    http: reqwest::Client,
    origin: Url,
    queue: Arc<Queue>,
}

impl Transport {
    pub fn new(origin: &Url, trust: &Trust) -> Result<Self, Error> {
        let name = origin_of(origin);
        let unusable =
            |why: &dyn Display| Error::new(Kind::Other, &name, format!("gets no client: {why}"));
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(trust.client_config().map_err(|e| unusable(&e))?)
            .no_proxy()
            // reqwest would turn a redirected POST into a GET, and pass a token to another host.
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // BMCs reset idle connections, which would leave the fate of a POST unknown.
            .pool_max_idle_per_host(0)
            .http1_title_case_headers()
            .http1_ignore_invalid_headers_in_responses(true)
            .user_agent(concat!("tnr/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|error| unusable(&error))?;
        Ok(Self {
            http,
            origin: origin.clone(),
            queue: Queue::of(&name),
        })
    }

    pub fn error(&self, what: impl Display) -> Error {
        Error::new(Kind::Other, &origin_of(&self.origin), what)
    }

    pub fn basic_proof(&self, username: &str, password: &str) -> Option<Proof> {
        let request = self.http.get(self.origin.clone());
        let request = request.basic_auth(username, Some(password)).build().ok()?;
        let (name, value) = request.headers().iter().next()?;
        Some((name.clone(), value.clone()))
    }

    /// Where a link leads, if that is on the configured origin.
    pub fn resolve(&self, link: &str) -> Result<Url, Error> {
        self.confine(&self.origin, link)
    }

    fn confine(&self, base: &Url, link: &str) -> Result<Url, Error> {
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

    /// Follows redirects with the same method and body.
    pub async fn send(
        &self,
        request: &Request<'_>,
        proof: Option<&Proof>,
    ) -> Result<Answer, Error> {
        let mut url = self.resolve(request.link)?;
        for _ in 0..=MAX_REDIRECTS {
            let answer = self.exchange(request, &url, proof).await?;
            let (status, location) = (answer.status.as_u16(), answer.header(LOCATION));
            let (301..=303 | 307 | 308, Some(location)) = (status, location) else {
                return Ok(answer);
            };
            let next = self.confine(&url, location);
            let bare = |url: &Url| url.path().trim_end_matches('/').to_owned();
            let same_resource = next.as_ref().is_ok_and(|next| bare(next) == bare(&url));
            // After a POST, these two can mean "done, now look there".
            if request.body.is_some() && (status == 303 || status == 302 && !same_resource) {
                let error = self.error(format!(
                    "answered {} with HTTP {status}, which does not say whether it acted",
                    request.name
                ));
                return Err(error.with_outcome(Outcome::Unknown));
            }
            url = next?;
        }
        Err(self.error(format!(
            "redirected {} more than {MAX_REDIRECTS} times; check `address`",
            request.name
        )))
    }

    pub async fn ping(&self) -> Result<(), Error> {
        let url = self.resolve(ROOT)?;
        self.exchange(&Request::get(ROOT), &url, None).await?;
        Ok(())
    }

    /// Ends at the handshake, so nothing is sent.
    pub async fn fingerprint(&self) -> Result<Option<String>, Error> {
        if self.origin.scheme() == "http" {
            return Ok(None);
        }
        let distrustful = Self::new(&self.origin, &Trust::Nothing)?;
        let request = distrustful.http.get(self.origin.clone());
        let Err(error) = self.in_turn(async { request.send().await }).await? else {
            return Ok(None);
        };
        match cause(&error).and_then(tls::rejected_certificate) {
            Some(shown) => Ok(Some(shown.to_string())),
            None => Err(Error::unanswered(&origin_of(&self.origin), &error)),
        }
    }

    async fn exchange(
        &self,
        request: &Request<'_>,
        url: &Url,
        proof: Option<&Proof>,
    ) -> Result<Answer, Error> {
        let receipt = Receipt::default();
        let mut builder = self
            .http
            .request(request.method.clone(), url.clone())
            .header(ACCEPT, "application/json")
            .header("OData-Version", "4.0");
        if let Some((name, value)) = proof {
            builder = builder.header(name, value);
        }
        if let Some(body) = &request.body {
            builder = builder
                .header(CONTENT_TYPE, "application/json")
                .body(receipt.body(body.clone(), request.send_by));
        }
        let exchange = self.in_turn(async {
            let response = builder.send().await;
            let response = response.map_err(|e| Error::unanswered(&origin_of(url), &e))?;
            let answer = Answer::read(response).await;
            if let Some(span) = answer.retry_after().filter(|_| !answer.status.is_success()) {
                self.queue.pause(span);
            }
            Ok(answer)
        });
        let too_late = || {
            let name = &request.name;
            self.error(format!(
                "was not sent {name}, because the time for it had passed"
            ))
        };
        let result = tokio::select! {
            biased;
            () = withdrawn(&receipt, request.send_by) => Err(too_late()),
            result = exchange => result.flatten(),
        };
        let (bmc, name) = (self.origin.authority(), &request.name);
        match result {
            Ok(answer) => {
                tracing::debug!(
                    bmc,
                    request = name,
                    status = answer.status.as_u16(),
                    "answered"
                );
                Ok(answer)
            }
            Err(error) => {
                tracing::debug!(bmc, request = name, %error, "unanswered");
                Err(if !receipt.withdraw() {
                    error.with_outcome(Outcome::Unknown)
                } else if is_past(request.send_by) {
                    too_late()
                } else {
                    error
                })
            }
        }
    }

    async fn in_turn<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let silent = |_| {
            let seconds = DEADLINE.as_secs();
            self.error(format!(
                "did not answer within {seconds}s; check `address` and the network, or restart the BMC"
            ))
        };
        let turn = timeout(QUEUE_DEADLINE, self.queue.turn()).await;
        let _turn = turn.map_err(silent)?;
        self.queue.pause_is_over().await;
        timeout(DEADLINE, work).await.map_err(silent)
    }
}

/// Ends at `send_by` if the body has not gone out by then, and otherwise never.
async fn withdrawn(receipt: &Receipt, send_by: Option<Instant>) {
    if let Some(send_by) = send_by {
        sleep_until(send_by.into()).await;
        if receipt.withdraw() {
            return;
        }
    }
    std::future::pending().await
}
