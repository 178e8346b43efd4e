//! An HTTP answer from a BMC, and what its status means for the person who reads the error.

use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use serde_json::Value;
use url::Url;

use super::address::origin_of;
use super::error::{Error, Kind, Outcome};
use super::text;

const MAX_BODY: usize = 4 << 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Answer {
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// `None` if it is too large.
    body: Option<Vec<u8>>,
}

impl Answer {
    pub async fn read(mut response: reqwest::Response) -> Self {
        let mut body = Vec::new();
        // Some services end a body by dropping the connection. One that is cut short will not parse.
        while body.len() <= MAX_BODY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        Self {
            url: response.url().clone(),
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: (body.len() <= MAX_BODY).then_some(body),
        }
    }

    pub fn header(&self, name: impl http::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn document(&self) -> Result<Value, Error> {
        let path = self.url.path();
        let Some(body) = &self.body else {
            let what = format!("sent more than 4 MiB for {path}; check `address`");
            return Err(Error::new(Kind::Other, &origin_of(&self.url), what));
        };
        text::parse(body).filter(Value::is_object).ok_or_else(|| {
            let what = format!(
                "sent something other than a JSON document for {path}; \
                 check `address`, and that Redfish is enabled"
            );
            Error::new(Kind::Passing, &origin_of(&self.url), what)
        })
    }

    /// Only the status tells: some services wrap success in an `error` object.
    pub fn successful(self, request: &str, secrets: &[&str]) -> Result<Self, Error> {
        if self.status.is_success() {
            return Ok(self);
        }
        let status = self.status.as_u16();
        let (kind, cure) = match status {
            401 => (
                Kind::LoginRefused,
                "the login was refused: check `username` and `password`, \
                 and that the account is not locked",
            ),
            403 => (
                Kind::Forbidden,
                "the account lacks the right: give it the Operator role, \
                 and check for an expired password or a missing licence",
            ),
            404 => (Kind::NotFound, "check the path in `address`"),
            400 if self.url.domain().is_some() && request.starts_with("GET") => (
                Kind::Other,
                "it may not know itself by this host name: put its IP address in `address`",
            ),
            408 | 429 | 500.. => (Kind::Passing, "if this lasts, restart the BMC"),
            _ => (Kind::Other, "if this lasts, see the BMC's own log"),
        };
        let reason = text::reason(self.body.as_deref().unwrap_or_default(), secrets);
        let quote = if reason.is_empty() {
            reason
        } else {
            format!(" \"{reason}\"")
        };
        let what = format!("answered {request} with HTTP {status}{quote}; {cure}");
        let mut error = Error::new(kind, &origin_of(&self.url), what);
        error.retry_after = self.retry_after();
        Err(error.with_outcome(match status {
            400..500 | 503 => Outcome::Refused,
            _ => Outcome::Unknown,
        }))
    }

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
