//! An HTTP response from a BMC, and the error that each failure status becomes.

use std::io::{self, Read, Write};
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, DATE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use jiff::fmt::rfc2822::DateTimeParser;
use serde::de::DeserializeOwned;
use url::Url;

use super::error::{Error, ErrorKind, RequestOutcome};
use super::members::{Body, MAX_BODY, MemberReader};
use super::network::ResponseBody;
use super::quote::Quoter;
use super::source::{HOST_SETTING, LOGIN_SETTINGS, SERVICE_SETTING, SYSTEM_SETTING};
use super::{documents, json};
use crate::clock;

/// For a body whose members are handed over as they arrive. A log of 4,096 entries has up to 7 MiB.
const MAX_STREAMED_BODY: usize = 32 << 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
/// No JSON begins with this.
const FIRST_BYTE_OF_GZIP: u8 = 0x1f;

/// A BMC's response, with its body already read.
pub(super) struct Response {
    /// What the request is called in errors.
    pub request: String,
    /// The URL that answered, which after a redirect is not the one that was asked for.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The body, or an error if it was too large or did not end in time. The status is valid either way.
    pub text: Result<String, Error>,
}

/// Reads and unpacks a body. `None` if what is kept of it exceeds `MAX_BODY`, as it came or as text.
pub(super) async fn read_text(
    mut incoming: ResponseBody,
    members: Option<MemberReader<'_>>,
) -> Option<String> {
    let limit = members.map_or(MAX_BODY, |_| MAX_STREAMED_BODY);
    let (mut body, mut received) = (Body::new(members), 0);
    // Some BMCs use gzip unasked, and their `Content-Encoding` can be missing or wrong.
    let mut packed = Vec::new();
    // Some services end a body by dropping the connection. One that is cut short will not parse.
    while let Some(Ok(frame)) = incoming.frame().await {
        let bytes = frame.into_data().unwrap_or_default();
        if !packed.is_empty() || received == 0 && bytes.first() == Some(&FIRST_BYTE_OF_GZIP) {
            packed.extend_from_slice(&bytes);
        } else {
            body.write_all(&bytes).ok()?;
        }
        received += bytes.len();
        if received > limit || packed.len() + body.size() > MAX_BODY {
            return None;
        }
    }
    if !packed.is_empty() {
        let mut decoder = MultiGzDecoder::new(&packed[..]).take(limit as u64 + 1);
        if io::copy(&mut decoder, &mut body).is_err() {
            return Some(json::text(packed));
        }
    }
    Some(json::text(body.into_bytes())).filter(|text| text.len() <= MAX_BODY)
}

impl Response {
    pub fn header(&self, name: impl http::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Parses the body as one of the types in `documents`.
    pub fn document<D: DeserializeOwned>(&self) -> Result<D, Error> {
        let (request, text) = (&self.request, self.text.as_deref().map_err(Error::clone)?);
        if let Some(document) = json::parse(text) {
            return Ok(document);
        }
        let what = if self.headers.contains_key(CONTENT_ENCODING) {
            format!(
                "sent no readable document for {request}, and names an encoding; \
                 turn compression off on the BMC or its proxy"
            )
        } else if text.trim_start().starts_with('{') {
            format!("sent broken or incomplete JSON for {request}; if this lasts, restart the BMC")
        } else {
            format!(
                "sent something other than a JSON document for {request}; \
                 check {SERVICE_SETTING}, and that Redfish is enabled"
            )
        };
        Err(Error::new(ErrorKind::Transient, &self.url, what))
    }

    /// Whether the status is 500 and the body is a whole document all the same.
    pub fn is_whole_despite_500(&self) -> bool {
        self.status == StatusCode::INTERNAL_SERVER_ERROR
            && self.text.as_deref().is_ok_and(documents::is_whole)
    }

    /// The error for a status other than 2xx, which gives the status and the message ID. Only the
    /// status says whether a request failed, because some services wrap success in an `error`.
    pub fn failure(&self, quoter: &Quoter) -> Error {
        let (request, status) = (&self.request, self.status.as_u16());
        let kind = match status {
            401 => ErrorKind::LoginRefused,
            403 => ErrorKind::Forbidden,
            404 => ErrorKind::NotFound,
            408 | 429 | 500.. => ErrorKind::Transient,
            _ => ErrorKind::Other,
        };
        let advice = match kind {
            ErrorKind::LoginRefused => &format!(
                "the login was refused: check {LOGIN_SETTINGS}, and that the account is not locked"
            ),
            ErrorKind::Forbidden => {
                "the account lacks the right: give it the Operator role, \
                 and check for an expired password or a missing licence"
            }
            ErrorKind::NotFound if self.url.path().to_lowercase().contains("/systems/") => {
                &format!("check the path in {SYSTEM_SETTING}")
            }
            ErrorKind::NotFound => &format!("check the path in {SERVICE_SETTING}"),
            ErrorKind::Transient => "if this lasts, restart the BMC",
            _ if status == 400 && self.url.domain().is_some() && request.starts_with("GET") => {
                &format!(
                    "it may not know itself by this host name: put its IP address in {HOST_SETTING}"
                )
            }
            _ => "if this lasts, see the BMC's own log",
        };
        let id = quoter.message_id(self.text.as_deref().unwrap_or_default());
        let id = id.map(|id| format!(" ({id})")).unwrap_or_default();
        let what = format!("answered {request} with HTTP {status}{id}; {advice}");
        let mut error = Error::new(kind, &self.url, what);
        error.retry_after = self.retry_after();
        error.with_outcome(match status {
            400..500 | 503 => RequestOutcome::Refused,
            _ => RequestOutcome::Unknown,
        })
    }

    /// The delay that the `Retry-After` header asks for, up to `MAX_RETRY_AFTER`.
    pub fn retry_after(&self) -> Option<Duration> {
        let date = |name| {
            DateTimeParser::new()
                .parse_timestamp(self.header(name)?)
                .ok()
        };
        let wait = match self.header(RETRY_AFTER)?.parse() {
            Ok(seconds) => Duration::from_secs(seconds),
            Err(_) => {
                // A BMC's clock is often wrong, so its dates are compared with each other.
                let now = date(DATE).unwrap_or_else(clock::wall);
                date(RETRY_AFTER)?.duration_since(now).try_into().ok()?
            }
        };
        Some(wait.min(MAX_RETRY_AFTER))
    }
}
