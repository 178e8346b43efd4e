//! The proxy's HTTP server: accepts connections, applies an outage, and streams watches.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response, header};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::{JoinSet, spawn_blocking};

use super::{Outage, SharedProxy, Upstream, relay};
use crate::faults::history::ProcessInfo;

pub(super) async fn serve(listener: TcpListener, upstream: Arc<Upstream>, proxy: Arc<SharedProxy>) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.expect("a connection");
        let _ = stream.set_nodelay(true);
        let upstream = upstream.clone();
        let proxy = proxy.clone();
        // Note the sender now: by the time a request is relayed, it may have a successor.
        let sender = proxy.state().sender.clone();
        let service = service_fn(move |request| {
            handle(request, upstream.clone(), sender.clone(), proxy.clone())
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// Serves one request. An error closes the connection without a reply.
async fn handle(
    request: Request<Incoming>,
    upstream: Arc<Upstream>,
    sender: ProcessInfo,
    proxy: Arc<SharedProxy>,
) -> io::Result<Response<Either<Full<Bytes>, Watch>>> {
    let outage = match upstream.node {
        None => proxy.state().outage,
        // An outage affects only the API server.
        Some(_) => None,
    };
    match outage {
        Some(Outage::HangsUp) => return Err(io::ErrorKind::ConnectionReset.into()),
        Some(Outage::Silent) => return std::future::pending().await,
        Some(Outage::Slow(delay)) => tokio::time::sleep(delay).await,
        None => {}
    }
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::HOST);
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let url = format!("{}{}", upstream.origin, head.uri);
    let upstream_request = upstream.client.request(head.method.clone(), url);
    let upstream_request = upstream_request
        .headers(head.headers.clone())
        .body(body.clone());

    if head.uri.query().is_some_and(|it| it.contains("watch=true")) {
        let number = {
            let mut state = proxy.state();
            state.watches += 1;
            state.watches - 1
        };
        let reply = Response::from(upstream_request.send().await.map_err(io::Error::other)?);
        return Ok(reply.map(|events| {
            Either::Right(Watch {
                events,
                number,
                proxy,
            })
        }));
    }
    // Relay on a thread of its own, so that the request is completed even if `tnr` dies meanwhile.
    let relayed = spawn_blocking(move || {
        relay::relay(&proxy, &upstream, &sender, &head, &body, upstream_request)
    });
    let reply = relayed.await?.ok_or(io::ErrorKind::ConnectionReset)?;
    Ok(reply.map(|body| Either::Left(body.into())))
}

/// The body of a watch, which an outage breaks and `Proxy::silence_watches` stalls.
struct Watch {
    events: reqwest::Body,
    number: usize,
    proxy: Arc<SharedProxy>,
}

impl Body for Watch {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let state = self.proxy.state();
        if matches!(state.outage, Some(Outage::HangsUp | Outage::Silent)) {
            return Poll::Ready(Some(Err(io::ErrorKind::ConnectionReset.into())));
        }
        if self.number < state.silent_below {
            return Poll::Pending;
        }
        drop(state);
        let frame = Pin::new(&mut self.events).poll_frame(context);
        frame.map_err(io::Error::other)
    }
}
