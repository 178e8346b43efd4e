//! The BMC's HTTP server: accepts connections, logs each request and applies the faults to it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures::stream::{self, Pending};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use super::service::{self, Call};
use super::{Effect, LoggedRequest, Power, Reply, SharedBmc, login};

/// A whole body, or one that never comes.
type Body = Either<Full<Bytes>, StreamBody<Pending<io::Result<Frame<Bytes>>>>>;

pub(super) async fn serve(listener: TcpListener, bmc: Arc<SharedBmc>) {
    // Dropping the set closes the open connections with the listener.
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(Duration::from_millis(10)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let bmc = bmc.clone();
        connections.spawn(async move {
            bmc.state().connections += 1;
            bmc.state().open_connections += 1;
            tokio::select! {
                () = shake_hands_and_serve(stream, peer, bmc.clone()) => {}
                () = bmc.hang_up.notified() => {}
            }
            bmc.state().open_connections -= 1;
        });
    }
}

async fn shake_hands_and_serve(stream: TcpStream, peer: SocketAddr, bmc: Arc<SharedBmc>) {
    let _ = stream.set_nodelay(true);
    if bmc.options.plain_http {
        return serve_connection(stream, peer, bmc).await;
    }
    let delay = match bmc.options.hosts[0].power() {
        Power::On => bmc.state().handshake_delay_on,
        Power::Off => bmc.state().handshake_delay_off,
    };
    if !delay.is_zero() {
        sleep(delay).await;
    }
    let acceptor = TlsAcceptor::from(bmc.tls.config.clone());
    if let Ok(stream) = acceptor.accept(stream).await {
        serve_connection(stream, peer, bmc).await;
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    bmc: Arc<SharedBmc>,
) {
    let service = service_fn(|request| handle(request, peer, bmc.clone()));
    // A client that leaves, or a fault that hangs up, ends the connection with an error.
    let _ = http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

async fn handle(
    mut request: http::Request<Incoming>,
    peer: SocketAddr,
    bmc: Arc<SharedBmc>,
) -> io::Result<http::Response<Body>> {
    let bmc = route(bmc, request.uri_mut());
    let _in_flight = InFlight::enter(&bmc);
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let (call, effect) = log_and_match(&bmc, head, &body, peer);
    let index = call.index;
    let stalls = matches!(effect, Some(Effect::StallBody));
    let reply = answer(&bmc, call, effect).await;
    let reply = reply.ok_or(io::ErrorKind::ConnectionReset)?;
    bmc.state().log[index].status = Some(reply.status);

    let mut response = http::Response::builder()
        .status(reply.status)
        .header("content-type", "application/json");
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    let body = if stalls {
        Either::Right(StreamBody::new(stream::pending()))
    } else {
        Either::Left(Full::from(reply.body))
    };
    Ok(response.body(body).unwrap())
}

/// The BMC that a request is for. If that is a proxied one, the prefix is taken off `uri`.
fn route(bmc: Arc<SharedBmc>, uri: &mut http::Uri) -> Arc<SharedBmc> {
    for (prefix, other) in &bmc.state().proxied {
        if let Some(rest) = uri.to_string().strip_prefix(&format!("{prefix}/")) {
            *uri = format!("/{rest}").parse().unwrap();
            return other.clone();
        }
    }
    bmc
}

/// Logs the request, and finds the effect of the first fault that applies to it.
fn log_and_match(
    bmc: &SharedBmc,
    head: http::request::Parts,
    body: &[u8],
    peer: SocketAddr,
) -> (Call, Option<Effect>) {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let mut state = bmc.state();
    let logins = &state.logins;
    let caller = logins.identify(&head.headers, &body, bmc.options.accepts_basic);
    let user_agent = head
        .headers
        .get("user-agent")
        .and_then(|it| it.to_str().ok());
    let request = LoggedRequest {
        at: Instant::now(),
        wall_time: SystemTime::now(),
        peer,
        method: head.method.to_string(),
        path: head.uri.to_string(),
        user_agent: user_agent.unwrap_or_default().into(),
        reset_type: body["ResetType"].as_str().map(String::from),
        user: caller.user,
        credential_kind: caller.credential_kind,
        credential: login::credential(&head.headers),
        status: None,
        applied: false,
    };
    let authorized = caller.authenticated || service::is_public(bmc, &request.path);
    let power = bmc.options.hosts[0].power();
    let mut faults = state.faults.iter_mut();
    let effect = faults.find_map(|fault| fault.effect_for(&request, authorized, power));
    let index = state.log.len();
    state.log.push(request.clone());
    let call = Call {
        index,
        request,
        headers: head.headers,
        body,
        authorized,
    };
    (call, effect)
}

/// Answers a request, with the effect of a fault if there is one. `None` closes the connection.
async fn answer(bmc: &Arc<SharedBmc>, call: Call, effect: Option<Effect>) -> Option<Reply> {
    let Some(effect) = effect else {
        return Some(service::execute(bmc, &call));
    };
    match effect {
        Effect::Ignore => Some(Reply::empty(204)),
        Effect::Reply(reply) => Some(reply),
        Effect::ActAndReply(reply) => {
            service::execute(bmc, &call);
            Some(reply)
        }
        Effect::Silent => std::future::pending().await,
        Effect::HangUp => None,
        Effect::LoseReply => {
            service::execute(bmc, &call);
            None
        }
        Effect::Slow(delay) => {
            sleep(delay).await;
            Some(service::execute(bmc, &call))
        }
        Effect::FailIfConcurrent(delay) => {
            let began_alone = bmc.state().in_flight == 1;
            sleep(delay).await;
            let is_latest = bmc.state().log.len() == call.index + 1;
            Some(if began_alone && is_latest {
                service::execute(bmc, &call)
            } else {
                Reply::error(429, "One request at a time.")
            })
        }
        Effect::ActLate(delay) => {
            let bmc = bmc.clone();
            tokio::spawn(async move {
                sleep(delay).await;
                service::execute(&bmc, &call);
            });
            Some(Reply::empty(204))
        }
        Effect::StallBody => Some(service::execute(bmc, &call)),
        Effect::Rewrite(rewrite) => Some(rewrite(service::execute(bmc, &call))),
        Effect::Patch(patch) => {
            let mut reply = service::execute(bmc, &call);
            if let (Ok(Value::Object(mut document)), Value::Object(patch)) =
                (serde_json::from_slice(&reply.body), patch)
            {
                document.extend(patch);
                reply.body = Value::Object(document).to_string().into();
            }
            Some(reply)
        }
    }
}

/// Counts a request as open until this is dropped.
struct InFlight<'a>(&'a SharedBmc);

impl<'a> InFlight<'a> {
    fn enter(bmc: &'a SharedBmc) -> Self {
        let mut state = bmc.state();
        state.in_flight += 1;
        state.max_in_flight = state.max_in_flight.max(state.in_flight);
        Self(bmc)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.state().in_flight -= 1;
    }
}
