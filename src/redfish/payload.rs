//! A request body that can be taken back until the moment it is written.
//!
//! The HTTP library asks for the body after the handshake, and writes it together with the
//! headers. That is the last point at which a deadline can stop a power request, and it tells
//! a request that never left from one whose answer was lost.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Instant;

use axum::body::Bytes;
use http_body::{Body, Frame, SizeHint};

#[derive(PartialEq)]
enum Fate {
    Sent,
    Withdrawn,
}

/// Withdraws the body when dropped, so that a cancelled request stays unsent.
#[derive(Default)]
pub(super) struct Receipt(Arc<OnceLock<Fate>>);

impl Receipt {
    pub fn body(&self, content: String, send_by: Option<Instant>) -> reqwest::Body {
        reqwest::Body::wrap(Payload {
            content: content.into(),
            send_by,
            fate: self.0.clone(),
        })
    }

    /// False if the body has gone out.
    pub fn withdraw(&self) -> bool {
        *self.0.get_or_init(|| Fate::Withdrawn) == Fate::Withdrawn
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.withdraw();
    }
}

struct Payload {
    content: Bytes,
    send_by: Option<Instant>,
    fate: Arc<OnceLock<Fate>>,
}

impl Body for Payload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.content.is_empty() {
            return Poll::Ready(None);
        }
        let fate = if is_past(self.send_by) {
            Fate::Withdrawn
        } else {
            Fate::Sent
        };
        Poll::Ready(Some(match self.fate.get_or_init(|| fate) {
            Fate::Sent => Ok(Frame::data(std::mem::take(&mut self.content))),
            Fate::Withdrawn => Err(io::ErrorKind::TimedOut.into()),
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.content.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.content.len() as u64)
    }
}

pub(super) fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    /// A process that wakes from SIGSTOP may get here before any timer has fired.
    #[tokio::test]
    async fn a_body_asked_for_too_late_stays_unsent() {
        let receipt = Receipt::default();
        let body = receipt.body("{}".into(), Some(Instant::now()));
        assert!(body.collect().await.is_err());
        assert!(receipt.withdraw());
    }

    #[tokio::test]
    async fn a_body_is_either_sent_or_withdrawn() {
        let receipt = Receipt::default();
        let body = receipt.body("{}".into(), None);
        assert_eq!(body.collect().await.unwrap().to_bytes(), "{}");
        assert!(!receipt.withdraw());

        let body = Receipt::default().body("{}".into(), None);
        assert!(body.collect().await.is_err());
    }
}
