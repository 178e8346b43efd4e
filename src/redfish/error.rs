//! What went wrong with a BMC, as one line with the cause and the cure.

use std::error::Error as StdError;
use std::time::Duration;
use std::{fmt, io, iter};

use super::text::tidy;
use super::tls;

/// Leaves room for context in an Event, whose note ends at 1 kB.
const MAX_LENGTH: usize = 700;

/// The same fault always reads the same, so that a status which shows it need not be rewritten.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub(super) kind: Kind,
    message: String,
    pub(super) retry_after: Option<Duration>,
    pub(super) outcome: Outcome,
}

/// What became of a request that has a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    NotSent,
    Refused,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    LoginRefused,
    Forbidden,
    NotFound,
    /// Worth another try at once.
    Passing,
    Other,
}

impl Error {
    /// `what` completes "the BMC at ORIGIN ...".
    pub(super) fn new(kind: Kind, origin: &str, what: impl fmt::Display) -> Self {
        Self {
            kind,
            message: tidy(&format!("the BMC at {origin} {what}"), MAX_LENGTH),
            retry_after: None,
            outcome: Outcome::NotSent,
        }
    }

    /// For a request that got no HTTP answer.
    pub(super) fn unanswered(origin: &str, error: &reqwest::Error) -> Self {
        if let Some(error) = cause::<rustls::Error>(error) {
            return Self::new(Kind::Other, origin, tls::explain(error));
        }
        let innermost = causes(error).last().map(ToString::to_string);
        let innermost = innermost.unwrap_or_default();
        let io_error = causes(error).filter_map(|c| c.downcast_ref::<io::Error>());
        let dropped = io_error.last().is_some_and(|error| {
            use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
            matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
        });
        let (kind, what) = match (error.is_connect(), dropped) {
            (true, false) => (
                Kind::Other,
                format!("cannot be reached ({innermost}); check `address` and the network"),
            ),
            (true, true) => (
                Kind::Passing,
                "closed the connection during the TLS handshake; it may be restarting, \
                 blocking this address, or offering only outdated ciphers"
                    .into(),
            ),
            (false, _) => (
                Kind::Passing,
                "ended the connection without an HTTP answer; if this lasts, \
                 check the scheme and port in `address`, or restart the BMC"
                    .into(),
            ),
        };
        Self::new(kind, origin, what)
    }

    pub(super) fn with_outcome(self, outcome: Outcome) -> Self {
        Self { outcome, ..self }
    }

    pub(super) fn and(mut self, more: impl fmt::Display) -> Self {
        self.message = tidy(&format!("{}; {more}", self.message), MAX_LENGTH);
        self
    }

    /// The BMC answered 401, which may count towards locking the account.
    pub fn is_login_refused(&self) -> bool {
        self.kind == Kind::LoginRefused
    }

    pub fn is_forbidden(&self) -> bool {
        self.kind == Kind::Forbidden
    }

    pub(super) fn is_not_found(&self) -> bool {
        self.kind == Kind::NotFound
    }

    /// How long the BMC asked to be left alone, up to a minute.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}

pub(super) fn cause<T: StdError + 'static>(error: &reqwest::Error) -> Option<&T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    iter::successors(Some(error as &dyn StdError), |&error| {
        // `source` skips the error that an `io::Error` wraps.
        match error.downcast_ref().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped as &dyn StdError),
            None => error.source(),
        }
    })
}
