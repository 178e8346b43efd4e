//! A fault is a kind of request and what goes wrong with it.

use std::io::Read;
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzEncoder;
use serde_json::{Value, json};

use super::{LoggedRequest, Power};
use crate::harness::time::Instant;

/// The requests that a [`Fault`] applies to.
#[derive(Clone, Debug)]
pub enum When {
    Always,
    /// Any GET.
    Read,
    /// A reset with this `ResetType`.
    Reset(&'static str),
    AnyReset,
    /// Any request for exactly this path and query.
    Path(String),
    /// Any request whose path begins so.
    Under(&'static str),
}

/// What the BMC does with a request that a [`Fault`] matches. `Silent` and `HangUp` apply to any
/// request; the rest, only to an authorized one.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Answers 204 and does nothing.
    Ignore,
    /// Gives this answer and does nothing.
    Reply(Reply),
    /// Does what was asked, but gives this answer.
    ActAndReply(Reply),
    /// Does nothing and never answers.
    Silent,
    /// Does nothing and closes the connection.
    HangUp,
    /// Does what was asked and closes the connection.
    LoseReply,
    /// Waits, then acts and answers, unless the client has left.
    Slow(Duration),
    /// As `Slow`, but answers 429 if any other request was open meanwhile.
    FailIfConcurrent(Duration),
    /// Answers 204 at once, and acts after this long.
    ActLate(Duration),
    /// Replaces these top-level properties of the answer.
    Patch(Value),
    /// Does what was asked, and passes the answer through this function.
    Rewrite(fn(Reply) -> Reply),
    /// Does what was asked, and sends the status but never the body.
    StallBody,
}

impl Effect {
    /// Answers with this status and a Redfish error, and does nothing.
    pub fn refuse(status: u16) -> Self {
        Self::Reply(Reply::error(status, "The simulated BMC refuses."))
    }
}

/// A rule that makes the BMC misbehave on some requests. Pass it to `Bmc::inject`.
#[derive(Clone, Debug)]
pub struct Fault {
    when: When,
    effect: Effect,
    user: Option<String>,
    power: Option<Power>,
    skip: usize,
    times: usize,
    lasting: Option<Duration>,
    first_matched: Option<Instant>,
}

impl Fault {
    /// A fault that applies to every matching request until the faults are cleared.
    pub fn new(when: When, effect: Effect) -> Self {
        Self {
            when,
            effect,
            user: None,
            power: None,
            skip: 0,
            times: usize::MAX,
            lasting: None,
            first_matched: None,
        }
    }

    /// Limits the fault to requests from this account.
    pub fn for_user(mut self, user: &str) -> Self {
        self.user = Some(user.into());
        self
    }

    /// Limits the fault to times when the BMC's first host is off.
    pub fn while_off(mut self) -> Self {
        self.power = Some(Power::Off);
        self
    }

    /// Lets this many matching requests pass first.
    pub fn after(mut self, requests: usize) -> Self {
        self.skip = requests;
        self
    }

    /// Ends the fault after it has applied to this many requests.
    pub fn times(mut self, requests: usize) -> Self {
        self.times = requests;
        self
    }

    /// Ends the fault this long after the first request that it applies to.
    pub fn lasting(mut self, duration: Duration) -> Self {
        self.lasting = Some(duration);
        self
    }

    /// Returns the effect if the fault applies to this request, and counts the request towards
    /// `after` and `times`.
    pub(super) fn effect_for(
        &mut self,
        request: &LoggedRequest,
        authorized: bool,
        power: Power,
    ) -> Option<Effect> {
        let matches = match &self.when {
            When::Always => true,
            When::Read => request.method == "GET",
            When::Reset(reset_type) => request.reset_type.as_deref() == Some(reset_type),
            When::AnyReset => request.reset_type.is_some(),
            When::Path(path) => request.path == *path,
            When::Under(prefix) => request.path.starts_with(prefix),
        };
        let reaches = authorized || matches!(self.effect, Effect::Silent | Effect::HangUp);
        let other_user = self.user.is_some() && self.user != request.user;
        let other_power = self.power.is_some_and(|wanted| wanted != power);
        if !matches || !reaches || other_user || other_power || self.times == 0 {
            return None;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return None;
        }
        let age = self.first_matched.get_or_insert(request.at).elapsed();
        if self.lasting.is_some_and(|lasting| age > lasting) {
            return None;
        }
        self.times -= 1;
        Some(self.effect.clone())
    }
}

/// An HTTP response of the simulated BMC.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self::raw(status, "")
    }

    pub fn raw(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::raw(status, body.to_string())
    }

    /// An error response in the format of the Redfish specification.
    pub fn error(status: u16, message: &str) -> Self {
        let error = json!({
            "code": "Base.1.8.GeneralError",
            "message": "A general error has occurred. See ExtendedInfo for more information.",
            "@Message.ExtendedInfo": [{"MessageId": "Base.1.8.GeneralError", "Message": message}],
        });
        Self::json(status, &json!({ "error": error }))
    }

    pub fn gzip(self) -> Self {
        let mut body = Vec::new();
        let mut encoder = GzEncoder::new(&self.body[..], Compression::fast());
        encoder.read_to_end(&mut body).unwrap();
        Self::raw(self.status, body).header("content-encoding", "gzip")
    }

    /// Replaces a text in the body, also with bytes that are not valid there.
    pub fn replace(mut self, old: &str, new: &[u8]) -> Self {
        let text = String::from_utf8(self.body).unwrap();
        self.body = text
            .split(old)
            .map(str::as_bytes)
            .collect::<Vec<_>>()
            .join(new);
        self
    }

    /// Makes it a 500, with an `error` key beside the rest of the document.
    pub fn with_internal_error(self) -> Self {
        let mut document: Value = serde_json::from_slice(&self.body).unwrap();
        document["error"] = json!({"message": "An internal error occurred."});
        Self::json(500, &document)
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}
