//! A request to a BMC, and the HTTP message for it, whose body can be taken back until it is written.

use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderName, HeaderValue, Method};
use http_body::Frame;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::{Position, Url};

use super::members::MemberReader;
use super::network::RequestBody;
use crate::clock::{self, Instant};

/// How long a handshake may take, and then how long an answer may.
pub(super) const DEADLINE: Duration = Duration::from_secs(60);

/// The header that authenticates a request: Basic credentials or a session token.
pub(super) type AuthHeader = (HeaderName, SecretString);

/// An HTTP request to a BMC, without its authentication.
pub(super) struct Request<'a> {
    pub method: Method,
    /// The path or URL, as the BMC or the address gave it.
    pub link: &'a str,
    pub scope: Scope<'a>,
    /// Names the request in errors and logs. Without it, its method and path do.
    pub name: Option<&'a str>,
    pub body: Option<Value>,
    /// The time from which the body must not go out.
    pub send_by: Option<Instant>,
    /// How long the answer may take, once the connection is open.
    pub deadline: Duration,
    pub priority: Priority,
    /// Takes the members of a collection as they arrive, which are then left out of the response.
    pub members: Option<MemberReader<'a>>,
}

/// How a request stands with the others to the same BMC.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Priority {
    Normal,
    /// A `Retry-After` in its answer delays no other.
    Optional,
    /// The same, and it is broken off as soon as a request that is not in the background wants the BMC.
    Background,
}

/// Where on the BMC a request and its redirects may lead.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    Anywhere,
    /// Only into the system at this path.
    System(&'a str),
    /// Into the system that the request's link names, or to one with the same ID below a chassis.
    SystemToFind,
}

impl<'a> Request<'a> {
    pub fn get(link: &'a str, scope: Scope<'a>) -> Self {
        Self {
            method: Method::GET,
            link,
            scope,
            name: None,
            body: None,
            send_by: None,
            deadline: DEADLINE,
            priority: Priority::Normal,
            members: None,
        }
    }

    /// Builds the message for one hop, and the sender's hold on its body.
    pub fn to_http(
        &self,
        url: &Url,
        auth: Option<&AuthHeader>,
    ) -> http::Result<(http::Request<RequestBody>, HeldBody)> {
        let mut builder = http::Request::builder()
            .method(&self.method)
            .uri(&url[..Position::AfterQuery])
            .header(HOST, url.authority())
            .header(USER_AGENT, concat!("tnr/", env!("CARGO_PKG_VERSION")))
            .header(ACCEPT, "application/json")
            .header("OData-Version", "4.0");
        if let Some((name, secret)) = auth {
            let mut value = HeaderValue::try_from(secret.expose_secret())?;
            value.set_sensitive(true);
            builder = builder.header(name, value);
        }
        let content = self.body.as_ref().map(Value::to_string).unwrap_or_default();
        let length = content.len();
        let held = HeldBody(Arc::new(Mutex::new(Some(content))));
        let message = match self.body {
            Some(_) => builder
                .header(CONTENT_TYPE, "application/json")
                .header(CONTENT_LENGTH, length)
                .body(held.lend(self.send_by)),
            None => builder.body(RequestBody::default()),
        };
        Ok((message?, held))
    }
}

/// The content of a body, which goes to whoever takes it first: the connection or the sender.
/// Dropping it takes it back, so a cancelled request stays unsent.
///
/// A connection asks for the body just before it writes the request. That is the last point at which
/// a deadline can stop a power request, and it tells a request that never left from one whose
/// answer was lost.
pub(super) struct HeldBody(Arc<Mutex<Option<String>>>);

impl HeldBody {
    /// The connection's side. It fails if the content was taken back, or if `send_by` has come.
    fn lend(&self, send_by: Option<Instant>) -> RequestBody {
        let slot = Arc::downgrade(&self.0);
        RequestBody::new(StreamBody::new(stream::once(async move {
            if is_past(send_by) {
                return Err("the time for the request has passed".into());
            }
            let content = slot.upgrade().and_then(|slot| slot.lock().take());
            Ok(Frame::data(content.ok_or("it was taken back")?.into()))
        })))
    }

    /// Makes sure that the body does not go out from now on. Returns false if it already has.
    pub fn take_back(self) -> bool {
        self.0.lock().take().is_some()
    }
}

pub(super) fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| clock::instant() >= deadline)
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;
    use serde_json::json;

    use super::*;

    fn message(send_by: Option<Instant>) -> (http::Request<RequestBody>, HeldBody) {
        let request = Request {
            body: Some(json!({})),
            send_by,
            ..Request::get("/", Scope::Anywhere)
        };
        let url = "https://bmc/".parse().unwrap();
        request.to_http(&url, None).unwrap()
    }

    /// A process that wakes from SIGSTOP may get here before any timer has fired.
    #[tokio::test]
    async fn a_body_asked_for_too_late_stays_unsent() {
        let (request, held) = message(Some(clock::instant()));
        assert!(request.collect().await.is_err());
        assert!(held.take_back());
    }

    #[tokio::test]
    async fn a_body_is_either_sent_or_taken_back() {
        let (request, held) = message(None);
        assert_eq!(request.collect().await.unwrap().to_bytes(), "{}");
        assert!(!held.take_back());

        let (request, held) = message(None);
        assert!(held.take_back());
        assert!(request.collect().await.is_err());

        let (request, held) = message(None);
        drop(held);
        assert!(request.collect().await.is_err());
    }
}
