//! Why a call to an API server failed, in one line that is fit for a status.

use std::error::Error as StdError;
use std::io;

use http::StatusCode;
use kube::client::AuthError;

use crate::text::{Message, Name, OutsideText};

/// A failed call. kube's own error is not kept, because its text can quote a whole body.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Refused { code: u16, message: String },
    /// The kind, or this version of it, is unknown to the server.
    #[error("the API server does not serve this kind")]
    NotServed,
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server's answer is unusable: {0}")]
    Unusable(String),
    #[error("{0}")]
    Credentials(String),
    #[error("\"{0}\" is not a valid object name")]
    BadName(OutsideText<64>),
}

/// An answer that is neither a success nor an error.
#[derive(Debug, thiserror::Error)]
#[error("it answered {0}")]
pub(super) struct Redirect(pub StatusCode);

impl Error {
    /// Whether the server gave no answer, or only a server error. A server that refuses our
    /// credentials, or shows a certificate that we do not trust, is not down.
    pub fn is_outage(&self) -> bool {
        matches!(
            self,
            Self::Timeout | Self::Unreachable(_) | Self::Refused { code: 500.., .. }
        )
    }

    /// Whether somebody else wrote first, so that what was read is out of date.
    pub fn is_conflict(&self) -> bool {
        self.has_code(StatusCode::CONFLICT)
    }

    pub fn is_forbidden(&self) -> bool {
        self.has_code(StatusCode::FORBIDDEN)
    }

    pub fn is_not_found(&self) -> bool {
        self.has_code(StatusCode::NOT_FOUND)
    }

    /// Whether the object has changed or gone since it was read, so that reading it again helps.
    pub fn is_outdated(&self) -> bool {
        self.is_conflict() || self.is_not_found()
    }

    pub fn has_code(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        let status = match error {
            kube::Error::Api(status) => status,
            kube::Error::SerdeError(error) => {
                return Self::Unusable(Message::new(error.to_string()).into());
            }
            other => {
                if let Some(why) = explain_credentials(&other) {
                    return Self::Credentials(why);
                }
                let cause = root_cause(&other);
                let why = Message::new(cause.to_string()).into();
                let has_answered = cause.is::<rustls::Error>() || cause.is::<Redirect>();
                return if has_answered {
                    Self::Unusable(why)
                } else {
                    Self::Unreachable(why)
                };
            }
        };
        let code = status.code;
        // A 404 for a missing object names that object. A 404 for an unknown kind names nothing.
        if code == StatusCode::NOT_FOUND && status.details.is_none_or(|it| it.name.is_empty()) {
            return Self::NotServed;
        }
        let message = match Message::new(&status.message) {
            message if message.is_empty() => format!("the API server answered {code}"),
            message => message.into(),
        };
        Self::Refused { code, message }
    }
}

/// Why the kubeconfig gave no credentials, if that is the error. kube's own words quote what an exec plugin
/// has printed, which may be a token.
pub fn explain_credentials(error: &kube::Error) -> Option<String> {
    let error = match error {
        kube::Error::Auth(error) => error,
        kube::Error::Service(error) => error.downcast_ref()?,
        _ => return None,
    };
    Some(match error {
        AuthError::AuthExecRun { cmd, out } => {
            let (plugin, status) = (Name::new(cmd), out.status);
            format!("the exec plugin {plugin} failed ({status}); kubectl shows its message")
        }
        AuthError::AuthExecParse(_) => "the exec plugin printed no ExecCredential".into(),
        AuthError::AuthExec(_) => {
            "the kubeconfig's auth provider failed; use an exec plugin".into()
        }
        other => Message::new(other.to_string()).into(),
    })
}

/// The innermost cause of an error.
pub fn root_cause<'a>(error: &'a (dyn StdError + 'static)) -> &'a (dyn StdError + 'static) {
    // `source` skips the error that an `io::Error` wraps.
    match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => root_cause(wrapped),
        None => error.source().map_or(error, root_cause),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_one_short_line() {
        let message = "a webhook\nsays\u{202e}no ".repeat(1000);
        let status = kube::core::Status::failure(&message, "Forbidden").with_code(403);
        let text = Error::from(kube::Error::Api(status.boxed())).to_string();
        assert!(text.starts_with("a webhook says no a") && text.len() <= 400);
    }
}
