//! What went wrong with a BMC, as one line with the cause and what to do about it.

use std::error::Error as StdError;
use std::time::Duration;
use std::{fmt, io, iter};

use url::Url;

use super::address::origin_of;
use super::source::{Settings, Source};
use super::tls;
use crate::text::OutsideText;

/// Its bound leaves room for context in an Event, whose note ends at 1 kB.
type Message = OutsideText<700>;

/// A failed call to a BMC. The same fault always gives the same message, so that a status which
/// shows it need not be rewritten. It displays as for credentials from a Secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.describe(Source::Secret))]
pub struct Error {
    pub(super) kind: ErrorKind,
    /// One for each of `Source::ALL`.
    messages: Box<[Message; 3]>,
    pub(super) retry_after: Option<Duration>,
    pub(super) outcome: RequestOutcome,
}

/// Whether the BMC may have acted on a failed request that has a body. `ResetError` has the cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RequestOutcome {
    NotSent,
    Refused,
    Unknown,
}

/// The classes of failure that callers treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ErrorKind {
    LoginRefused,
    Forbidden,
    NotFound,
    /// No TCP connection was made.
    Unreachable,
    /// May succeed if it is retried at once.
    Transient,
    Other,
}

impl Error {
    /// Creates an error about the BMC that serves `url`. `what` completes "the BMC at ORIGIN ...".
    pub(super) fn new(kind: ErrorKind, url: &Url, what: impl fmt::Display) -> Self {
        Self::advising(kind, url, |_| what.to_string())
    }

    /// The same for a message that names a setting.
    pub(super) fn advising(kind: ErrorKind, url: &Url, what: impl Fn(&Settings) -> String) -> Self {
        let origin = origin_of(url);
        let message = |source: Source| format!("the BMC at {origin} {}", what(&source.settings()));
        Self {
            kind,
            messages: Box::new(Source::ALL.map(|source| message(source).into())),
            retry_after: None,
            outcome: RequestOutcome::NotSent,
        }
    }

    /// Describes a connection that could not be opened.
    pub(super) fn no_connection(url: &Url, error: &(dyn StdError + 'static)) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, TimedOut, UnexpectedEof};
        if let Some(error) = cause::<rustls::Error>(error) {
            return Self::advising(ErrorKind::Other, url, |it| tls::describe_failure(error, it));
        }
        let io_error = causes(error).filter_map(|c| c.downcast_ref::<io::Error>());
        let why = match io_error.last().map(io::Error::kind) {
            Some(BrokenPipe | ConnectionReset | UnexpectedEof) => {
                let what = "closed the connection during the TLS handshake; it may be restarting, \
                            blocking this address, or offering only outdated ciphers";
                return Self::new(ErrorKind::Transient, url, what);
            }
            Some(TimedOut) => "timed out".into(),
            _ => causes(error).last().unwrap_or(error).to_string(),
        };
        Self::advising(ErrorKind::Unreachable, url, |Settings { host, .. }| {
            format!("cannot be reached ({why}); check {host} and the network")
        })
    }

    /// Describes a request that got no HTTP response on an open connection.
    pub(super) fn no_response(url: &Url, error: &(dyn StdError + 'static)) -> Self {
        if let Some(error) = cause::<rustls::Error>(error) {
            return Self::advising(ErrorKind::Other, url, |it| tls::describe_failure(error, it));
        }
        Self::advising(ErrorKind::Transient, url, |Settings { host, .. }| {
            format!(
                "ended the connection without an HTTP answer; if this lasts, \
                 check the scheme and port in {host}, or restart the BMC"
            )
        })
    }

    /// Describes a wait that ran out.
    pub(super) fn timed_out(url: &Url, deadline: Duration) -> Self {
        let seconds = deadline.as_secs();
        Self::advising(ErrorKind::Other, url, |Settings { host, .. }| {
            format!(
                "did not answer within {seconds}s; check {host} and the network, or restart the BMC"
            )
        })
    }

    pub(super) fn with_outcome(self, outcome: RequestOutcome) -> Self {
        Self { outcome, ..self }
    }

    /// Adds another error to the message, and keeps the kind and the outcome.
    pub(super) fn besides(mut self, other: &Self) -> Self {
        for (message, more) in self.messages.iter_mut().zip(&*other.messages) {
            *message = format!("{message}; besides, {more}").into();
        }
        self
    }

    /// The message, with advice that fits where the credentials came from.
    pub fn describe(&self, source: Source) -> String {
        self.messages[source as usize].to_string()
    }

    /// Whether the BMC answered 401, which may count towards locking the account.
    pub fn is_login_refused(&self) -> bool {
        self.kind == ErrorKind::LoginRefused
    }

    /// Whether the BMC answered 403: the account lacks a right.
    pub fn is_forbidden(&self) -> bool {
        self.kind == ErrorKind::Forbidden
    }

    /// Whether the connection was refused or never made, so that TLS was not tried.
    pub fn is_unreachable(&self) -> bool {
        self.kind == ErrorKind::Unreachable
    }

    pub(super) fn is_not_found(&self) -> bool {
        self.kind == ErrorKind::NotFound
    }

    /// The delay that the BMC asked for with `Retry-After`, up to a minute.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}

/// Finds the first error of type `T` in the chain of causes.
pub(super) fn cause<'a, T: StdError + 'static>(
    error: &'a (dyn StdError + 'static),
) -> Option<&'a T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// The error and its causes, outermost first.
fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| {
        // `source` skips the error that an `io::Error` wraps.
        match error.downcast_ref().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped as &dyn StdError),
            None => error.source(),
        }
    })
}
