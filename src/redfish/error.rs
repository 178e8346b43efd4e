//! What went wrong with a BMC, as one line with the cause and what to do about it.

use std::error::Error as StdError;
use std::time::Duration;
use std::{fmt, io, iter};

use rustls::{AlertDescription, CertificateError};
use url::Url;

use super::address::origin_of;
use super::fingerprint::Fingerprint;
use super::source::{HOST_SETTING, HOW_TO_PIN, Source};
use crate::text::OutsideText;

/// Leaves room for context in an Event, whose note ends at 1 kB.
const MAX_MESSAGE: usize = 700;

/// A failed call to a BMC. The same fault always gives the same message, so that a status which
/// shows it need not be rewritten. `Display` gives the advice for credentials from a Secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.describe(Source::Secret))]
pub struct Error {
    pub(super) kind: ErrorKind,
    /// The message, with the placeholders of `source`.
    message: String,
    /// The delay that the BMC asked for with `Retry-After`, up to a minute.
    pub retry_after: Option<Duration>,
    pub outcome: RequestOutcome,
}

/// Whether the BMC may have acted on a failed request that has a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestOutcome {
    /// The request never left, or was only redirected.
    NotSent,
    /// The response says that nothing was done: 4xx or 503.
    Refused,
    /// The response was lost, or was another 5xx. The request may yet take effect.
    Unknown,
}

/// The classes of failure that callers treat differently.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ErrorKind {
    LoginRefused,
    Forbidden,
    NotFound,
    /// No TCP connection was made.
    Unreachable,
    /// TLS was ended because the certificate with this fingerprint is not trusted.
    CertificateRejected(Fingerprint),
    /// A request in the background was broken off for another.
    GaveWay,
    /// May succeed if it is retried at once.
    Transient,
    Other,
}

impl Error {
    /// Creates an error about the BMC that serves `url`. `what` completes "the BMC at ORIGIN ...".
    pub(super) fn new(kind: ErrorKind, url: &Url, what: impl fmt::Display) -> Self {
        Self {
            kind,
            message: format!("the BMC at {} {what}", origin_of(url)),
            retry_after: None,
            outcome: RequestOutcome::NotSent,
        }
    }

    /// Describes a connection that could not be opened.
    pub(super) fn no_connection(url: &Url, error: &(dyn StdError + 'static)) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, TimedOut, UnexpectedEof};
        if let Some(error) = causes(error).find_map(<dyn StdError>::downcast_ref) {
            return explain_tls(url, error);
        }
        let io_errors = causes(error).filter_map(<dyn StdError>::downcast_ref);
        let why = match io_errors.last().map(io::Error::kind) {
            Some(BrokenPipe | ConnectionReset | UnexpectedEof) => {
                let what = "closed the connection during the TLS handshake; it may be restarting, \
                            blocking this address, or offering only outdated ciphers";
                return Self::new(ErrorKind::Transient, url, what);
            }
            Some(TimedOut) => "timed out".into(),
            _ => causes(error).last().unwrap_or(error).to_string(),
        };
        let what = format!("cannot be reached ({why}); check {HOST_SETTING} and the network");
        Self::new(ErrorKind::Unreachable, url, what)
    }

    /// Describes a request that got no HTTP response on an open connection.
    pub(super) fn no_response(url: &Url, error: &(dyn StdError + 'static)) -> Self {
        if let Some(error) = causes(error).find_map(<dyn StdError>::downcast_ref) {
            return explain_tls(url, error);
        }
        let what = format!(
            "ended the connection without an HTTP answer; if this lasts, \
             check the scheme and port in {HOST_SETTING}, or restart the BMC"
        );
        Self::new(ErrorKind::Transient, url, what)
    }

    /// Describes a wait that ran out.
    pub(super) fn timed_out(url: &Url, deadline: Duration) -> Self {
        let what = format!(
            "did not answer within {}s; check {HOST_SETTING} and the network, or restart the BMC",
            deadline.as_secs()
        );
        Self::new(ErrorKind::Other, url, what)
    }

    pub(super) fn with_outcome(self, outcome: RequestOutcome) -> Self {
        Self { outcome, ..self }
    }

    /// Adds another error to the message, and keeps the kind and the outcome.
    pub(super) fn besides(mut self, other: &Self) -> Self {
        self.message = format!("{}; besides, {}", self.message, other.message);
        self
    }

    /// The message, with advice that fits where the credentials came from.
    pub fn describe(&self, source: Source) -> String {
        OutsideText::<MAX_MESSAGE>::new(source.fill_in(&self.message)).into()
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

/// A failed verification, with the fingerprint that would let the user pin the certificate.
#[derive(Debug, thiserror::Error)]
#[error("the certificate with the fingerprint {shown} was rejected")]
pub(super) struct RejectedCertificate {
    /// Completes "shows a certificate that ...".
    pub flaw: String,
    pub shown: Fingerprint,
}

/// Says why TLS with the BMC at `url` failed, and what to do about it.
fn explain_tls(url: &Url, error: &rustls::Error) -> Error {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    if let rustls::Error::InvalidCertificate(CertificateError::Other(other)) = error
        && let Some(RejectedCertificate { flaw, shown }) = other.0.downcast_ref()
    {
        let what = format!(
            "shows a certificate that {flaw}; if its SHA-256 fingerprint {shown} is the right one, \
             {HOW_TO_PIN}"
        );
        return Error::new(ErrorKind::CertificateRejected(shown.clone()), url, what);
    }
    let what = match error {
        rustls::Error::InvalidCertificate(_) => {
            "did not prove that it holds its certificate's key; \
             either it is not the BMC, or the key is weaker than RSA 2048 and needs replacing"
        }
        rustls::Error::PeerIncompatible(_)
        | rustls::Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion) => {
            "offers no TLS version or cipher that tnr supports; on the BMC, enable TLS 1.2 or 1.3 \
             with ECDHE and AES-GCM or ChaCha20, or update its firmware"
        }
        rustls::Error::InvalidMessage(_) => {
            &format!("does not speak TLS on this port; check the scheme and port in {HOST_SETTING}")
        }
        other => &format!("broke off TLS ({other}); check its TLS settings"),
    };
    Error::new(ErrorKind::Other, url, what)
}
