//! An HTTP response from a BMC, and the error that each failure status becomes.

use std::time::Duration;

use http::header::{CONTENT_ENCODING, DATE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use serde_json::Value;
use url::Url;

use super::error::{Error, ErrorKind, RequestOutcome};
use super::network::ResponseBody;
use super::quote::Quoter;
use super::source::Settings;
use super::{document, encoding};
use crate::clock;

const MAX_BODY: usize = 4 << 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// A BMC's response, with its body already read.
pub(super) struct Response {
    /// What the request is called in errors.
    request: String,
    /// The URL that answered, which after a redirect is not the one that was asked for.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// `None` if it is larger than `MAX_BODY`, packed or unpacked.
    body: Option<Vec<u8>>,
}

impl Response {
    /// Reads the body until it ends or exceeds `MAX_BODY`, and unpacks it under the same limit.
    pub async fn read(request: &str, url: Url, raw: http::Response<ResponseBody>) -> Self {
        let (head, mut incoming) = raw.into_parts();
        let mut body = Vec::new();
        // Some services end a body by dropping the connection. One that is cut short will not parse.
        while body.len() <= MAX_BODY
            && let Some(Ok(frame)) = incoming.frame().await
        {
            body.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        let mut response = Self {
            request: request.into(),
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
        let request = &self.request;
        let Some(body) = &self.body else {
            return Err(Error::advising(ErrorKind::Other, &self.url, |it| {
                format!("sent more than 4 MiB for {request}; check {}", it.service)
            }));
        };
        if let Some(document) = document::parse(body) {
            return Ok(document);
        }
        let what = |Settings { service, .. }: &Settings| {
            if !self.encoding().is_empty() {
                format!(
                    "sent no readable document for {request}, and names an encoding; \
                     turn compression off on the BMC or its proxy"
                )
            } else if body.trim_ascii_start().starts_with(b"{") {
                format!(
                    "sent broken or incomplete JSON for {request}; if this lasts, restart the BMC"
                )
            } else {
                format!(
                    "sent something other than a JSON document for {request}; \
                     check {service}, and that Redfish is enabled"
                )
            }
        };
        Err(Error::advising(ErrorKind::Transient, &self.url, what))
    }

    /// Whether the status is 500 and the body is a whole document all the same.
    pub fn is_document_despite_500(&self) -> bool {
        self.status == StatusCode::INTERNAL_SERVER_ERROR
            && self.document().is_ok_and(|it| document::is_whole(&it))
    }

    /// Turns a status other than 2xx into an error, which gives the status and the message ID. Only
    /// the status counts, because some services wrap success in an `error` object.
    pub fn error_for_status(self, quoter: &Quoter) -> Result<Self, Error> {
        if self.status.is_success() {
            return Ok(self);
        }
        let (request, status) = (&self.request, self.status.as_u16());
        let kind = match status {
            401 => ErrorKind::LoginRefused,
            403 => ErrorKind::Forbidden,
            404 => ErrorKind::NotFound,
            408 | 429 | 500.. => ErrorKind::Transient,
            _ => ErrorKind::Other,
        };
        let advice = |settings: &Settings| match kind {
            ErrorKind::LoginRefused => format!(
                "the login was refused: check {}, and that the account is not locked",
                settings.login
            ),
            ErrorKind::Forbidden => "the account lacks the right: give it the Operator role, \
                and check for an expired password or a missing licence"
                .into(),
            ErrorKind::NotFound if self.url.path().to_lowercase().contains("/systems/") => {
                format!("check the path in {}", settings.system)
            }
            ErrorKind::NotFound => format!("check the path in {}", settings.service),
            ErrorKind::Transient => "if this lasts, restart the BMC".into(),
            _ if status == 400 && self.url.domain().is_some() && request.starts_with("GET") => {
                let host = settings.host;
                format!("it may not know itself by this host name: put its IP address in {host}")
            }
            _ => "if this lasts, see the BMC's own log".into(),
        };
        let id = quoter.message_id(self.body.as_deref().unwrap_or_default());
        let id = id.map(|id| format!(" ({id})")).unwrap_or_default();
        let mut error = Error::advising(kind, &self.url, |settings| {
            let advice = advice(settings);
            format!("answered {request} with HTTP {status}{id}; {advice}")
        });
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
                let now = date(DATE).unwrap_or_else(|| clock::wall().into());
                date(RETRY_AFTER)?.duration_since(now).ok()?
            }
        };
        Some(wait.min(MAX_RETRY_AFTER))
    }
}
