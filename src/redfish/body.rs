//! A request body that can be cancelled until the moment it is written.
//!
//! The HTTP library asks for the body after the handshake, and writes it together with the
//! headers. That is the last point at which a deadline can stop a power request, and it tells
//! a request that never left from one whose answer was lost.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};
use hyper::body::Bytes;
use tokio::time::Instant;
use tower::BoxError;

use super::network::RequestBody;
use crate::clock;

/// Whether a body went out. It is set once, by whichever of the write and the cancellation is
/// first.
#[derive(PartialEq)]
enum SendState {
    Sent,
    Cancelled,
}

/// The sender's control over one body. Dropping it cancels the body, so that a cancelled request
/// stays unsent.
#[derive(Default)]
pub(super) struct BodyHandle(Arc<OnceLock<SendState>>);

impl BodyHandle {
    /// Creates the body, which fails instead of being written once it is cancelled or `send_by` has
    /// passed.
    pub fn body(&self, content: String, send_by: Option<Instant>) -> RequestBody {
        RequestBody::new(CancellableBody {
            content: content.into(),
            send_by,
            state: self.0.clone(),
        })
    }

    /// Cancels the body. Returns false if it has already gone out.
    pub fn try_cancel(&self) -> bool {
        *self.0.get_or_init(|| SendState::Cancelled) == SendState::Cancelled
    }
}

impl Drop for BodyHandle {
    fn drop(&mut self) {
        self.try_cancel();
    }
}

/// The HTTP library's side of a [`BodyHandle`].
struct CancellableBody {
    content: Bytes,
    send_by: Option<Instant>,
    state: Arc<OnceLock<SendState>>,
}

impl Body for CancellableBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.content.is_empty() {
            return Poll::Ready(None);
        }
        let state = if is_past(self.send_by) {
            SendState::Cancelled
        } else {
            SendState::Sent
        };
        Poll::Ready(Some(match self.state.get_or_init(|| state) {
            SendState::Sent => Ok(Frame::data(std::mem::take(&mut self.content))),
            SendState::Cancelled => Err("the request was cancelled".into()),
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
    deadline.is_some_and(|deadline| clock::instant() >= deadline)
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    /// A process that wakes from SIGSTOP may get here before any timer has fired.
    #[tokio::test]
    async fn a_body_asked_for_too_late_stays_unsent() {
        let handle = BodyHandle::default();
        let body = handle.body("{}".into(), Some(clock::instant()));
        assert!(body.collect().await.is_err());
        assert!(handle.try_cancel());
    }

    #[tokio::test]
    async fn a_body_is_either_sent_or_cancelled() {
        let handle = BodyHandle::default();
        let body = handle.body("{}".into(), None);
        assert_eq!(body.collect().await.unwrap().to_bytes(), "{}");
        assert!(!handle.try_cancel());

        let body = BodyHandle::default().body("{}".into(), None);
        assert!(body.collect().await.is_err());
    }
}
