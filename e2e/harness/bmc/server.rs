//! The BMC's HTTP server, which logs each request and applies the faults to it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures::stream::{self, Pending};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Bytes, Frame};
use rustls::ServerConfig;
use serde_json::Value;
use tokio::time::sleep;
use tower::BoxError;

use super::service::{self, Call};
use super::{Effect, LoggedRequest, Power, Reply, SharedBmc, login};
use crate::harness::time::{self, Instant};

/// A whole body, or one that never comes.
pub type Body = Either<Full<Bytes>, StreamBody<Pending<io::Result<Frame<Bytes>>>>>;

/// A BMC as the network sees it.
#[derive(Clone)]
pub struct Server(pub(super) Arc<SharedBmc>);

impl Server {
    /// Its TLS configuration, unless it speaks plain HTTP.
    pub fn tls(&self) -> Option<Arc<ServerConfig>> {
        let bmc = &self.0;
        (!bmc.options.plain_http).then(|| bmc.tls.config.clone())
    }

    /// Counts a new connection, which is open until the result is dropped.
    pub fn accept(&self) -> OpenConnection {
        let mut state = self.0.state();
        state.connections += 1;
        state.open_connections += 1;
        OpenConnection(self.0.clone())
    }

    /// Waits as long as the test has made a TLS handshake take.
    pub async fn delay_handshake(&self) {
        let bmc = &self.0;
        let delay = match bmc.options.hosts[0].power() {
            Power::On => bmc.state().handshake_delay_on,
            Power::Off => bmc.state().handshake_delay_off,
        };
        if !delay.is_zero() && !bmc.options.plain_http {
            sleep(delay).await;
        }
    }

    /// Returns when the test closes the connections that are open.
    pub async fn hang_up(&self) {
        self.0.hang_up.notified().await;
    }

    /// Answers one request. An error closes the connection.
    pub async fn handle<B: http_body::Body<Error: Into<BoxError>>>(
        &self,
        request: http::Request<B>,
        peer: SocketAddr,
    ) -> io::Result<http::Response<Body>> {
        handle(request, peer, self.0.clone()).await
    }
}

/// Counts a connection as open until this is dropped.
pub struct OpenConnection(Arc<SharedBmc>);

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.0.state().open_connections -= 1;
    }
}

async fn handle<B: http_body::Body<Error: Into<BoxError>>>(
    mut request: http::Request<B>,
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
        wall_time: time::now().into(),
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
