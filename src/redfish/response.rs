//! An HTTP response from a BMC, and the error that each failure status becomes.

use std::time::{Duration, SystemTime};

use http::header::{CONTENT_ENCODING, DATE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use url::Url;

use super::error::{Error, ErrorKind, RequestOutcome};
use super::{document, encoding, text};

const MAX_BODY: usize = 4 << 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// A BMC's response, with its body already read.
pub(super) struct Response {
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// `None` if it is larger than `MAX_BODY`, packed or unpacked.
    body: Option<Vec<u8>>,
}

impl Response {
    /// Reads the body until it ends or exceeds `MAX_BODY`, and unpacks it under the same limit.
    pub async fn read(url: Url, raw: http::Response<Incoming>) -> Self {
        let (head, mut incoming) = raw.into_parts();
        let mut body = Vec::new();
        // Some services end a body by dropping the connection. One that is cut short will not parse.
        while body.len() <= MAX_BODY
            && let Some(Ok(frame)) = incoming.frame().await
        {
            body.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        let mut response = Self {
            url,
            status: head.status,
            headers: head.headers,
            body: None,
        };
        let body = encoding::unpack(body, response.encoding(), MAX_BODY);
        response.body = (body.len() <= MAX_BODY).then_some(body);
        response
    }

    fn encoding(&self) -> &str {
        self.header(CONTENT_ENCODING).unwrap_or_default()
    }

    pub fn header(&self, name: impl http::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Parses the body as a JSON object, down to the fields that `document` lists.
    pub fn document(&self) -> Result<Value, Error> {
        let path = self.url.path();
        let Some(body) = &self.body else {
            let what = format!("sent more than 4 MiB for {path}; check `address`");
            return Err(Error::new(ErrorKind::Other, &self.url, what));
        };
        if let Some(document) = document::parse(body) {
            return Ok(document);
        }
        let what = if !self.encoding().is_empty() {
            let encoding = text::sanitize(self.encoding(), 20);
            format!(
                "sent no readable document for {path} in the encoding {encoding}; \
                 turn compression off on the BMC or its proxy"
            )
        } else if body.trim_ascii_start().starts_with(b"{") {
            format!("sent broken or incomplete JSON for {path}; if this lasts, restart the BMC")
        } else {
            format!(
                "sent something other than a JSON document for {path}; \
                 check `address`, and that Redfish is enabled"
            )
        };
        Err(Error::new(ErrorKind::Transient, &self.url, what))
    }

    /// Whether the status is 500 and the body is a whole document all the same.
    pub fn is_document_despite_500(&self) -> bool {
        self.status == StatusCode::INTERNAL_SERVER_ERROR
            && self.document().is_ok_and(|it| document::is_whole(&it))
    }

    /// Turns a status other than 2xx into an error that quotes the BMC, with `secrets` redacted.
    /// Only the status counts, because some services wrap success in an `error` object.
    pub fn error_for_status(self, request: &str, secrets: &[&str]) -> Result<Self, Error> {
        if self.status.is_success() {
            return Ok(self);
        }
        let status = self.status.as_u16();
        let (kind, advice) = match status {
            401 => (
                ErrorKind::LoginRefused,
                "the login was refused: check `username` and `password`, \
                 and that the account is not locked",
            ),
            403 => (
                ErrorKind::Forbidden,
                "the account lacks the right: give it the Operator role, \
                 and check for an expired password or a missing licence",
            ),
            404 => (ErrorKind::NotFound, "check the path in `address`"),
            400 if self.url.domain().is_some() && request.starts_with("GET") => (
                ErrorKind::Other,
                "it may not know itself by this host name: put its IP address in `address`",
            ),
            408 | 429 | 500.. => (ErrorKind::Transient, "if this lasts, restart the BMC"),
            _ => (ErrorKind::Other, "if this lasts, see the BMC's own log"),
        };
        let reason = text::error_reason(self.body.as_deref().unwrap_or_default(), secrets);
        let quote = if reason.is_empty() {
            reason
        } else {
            format!(" \"{reason}\"")
        };
        let what = format!("answered {request} with HTTP {status}{quote}; {advice}");
        let mut error = Error::new(kind, &self.url, what);
        error.retry_after = self.retry_after();
        Err(error.with_outcome(match status {
            400..500 | 503 => RequestOutcome::Refused,
            _ => RequestOutcome::Unknown,
        }))
    }

    /// The delay that the `Retry-After` header asks for, up to `MAX_RETRY_AFTER`.
    pub fn retry_after(&self) -> Option<Duration> {
        let date = |name| httpdate::parse_http_date(self.header(name)?).ok();
        let wait = match self.header(RETRY_AFTER)?.parse() {
            Ok(seconds) => Duration::from_secs(seconds),
            Err(_) => {
                // A BMC's clock is often wrong, so its dates are compared with each other.
                let now = date(DATE).unwrap_or_else(SystemTime::now);
                date(RETRY_AFTER)?.duration_since(now).ok()?
            }
        };
        Some(wait.min(MAX_RETRY_AFTER))
    }
}
