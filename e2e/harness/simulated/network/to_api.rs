//! Carries the requests of `tnr` to an API server in memory.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame};
use tnr::kubernetes::ResponseBody;
use tokio::time::{Instant, sleep, timeout_at};
use tower::BoxError;

use super::ApiHost;
use crate::harness::api_server::{Answer, Refusal, Request, Watch};
use crate::harness::json::text;
use crate::harness::link::{Link, Outage, Sender, Sent};
use crate::harness::{lock, world};

/// How many milliseconds a request takes. It varies, so that replicas do not run in step.
const LATENCY: std::ops::RangeInclusive<u64> = 2..=6;

pub async fn send(
    sender: Arc<Sender>,
    request: http::Request<kube::client::Body>,
) -> Result<Response<ResponseBody>, BoxError> {
    let (url, request) = parse(request).await?;
    let host = world::network().api_server(&url);
    let route = Route {
        host: host.ok_or(io::Error::from(io::ErrorKind::ConnectionRefused))?,
        link: sender.link.clone(),
    };
    sleep(Duration::from_millis(fastrand::u64(LATENCY))).await;
    match route.outage() {
        Some(Outage::HangsUp) => return Err(hang_up().into()),
        Some(Outage::Silent) => pending().await,
        Some(Outage::Answers(code)) => return Ok(whole(code, String::new())),
        Some(Outage::Slow(delay)) => sleep(delay).await,
        None => {}
    }
    if request.is_watch() {
        if let Some(reply) = route.link.watch_reply() {
            route.link.open_watch();
            sleep(reply.delay).await;
            return Ok(whole(reply.status, reply.body));
        }
        return Ok(route.deliver(&request));
    }
    let based_on = match text(&request.body["metadata"]["resourceVersion"]).parse() {
        Ok(revision) if request.method == Method::PUT => route.host.server().written_at(revision),
        _ => None,
    };
    let sent = Sent {
        by: sender.info()?,
        bmc: None,
        method: request.method.clone(),
        path: request.path.clone(),
        body: request.body.clone(),
        based_on,
    };
    let deliver = async move { Ok(route.deliver(&request)) };
    Ok(sender.link.carry(sent, deliver).await?)
}

/// The URL of the server, and the request to it.
async fn parse(request: http::Request<kube::client::Body>) -> Result<(String, Request), BoxError> {
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    let body = match &body[..] {
        [] => serde_json::Value::Null,
        body => serde_json::from_slice(body)?,
    };
    let header = |name| {
        let value = head.headers.get(name).and_then(|it| it.to_str().ok());
        value.unwrap_or_default()
    };
    let token = header(AUTHORIZATION).trim_start_matches("Bearer ");
    let url = format!("https://{}", head.uri.authority().ok_or("no server")?);
    let path = head.uri.path_and_query().ok_or("no path")?.as_str();
    let body = (header(CONTENT_TYPE), body);
    Ok((url, Request::new(head.method.clone(), path, token, body)))
}

/// The way from one link to one server.
struct Route {
    host: Arc<ApiHost>,
    link: Link,
}

impl Route {
    fn outage(&self) -> Option<Outage> {
        self.link.outage().or(*lock(&self.host.outage))
    }

    fn deliver(self, request: &Request) -> Response<ResponseBody> {
        let answer: Result<Answer, Refusal> = self.host.server().answer_and_log(request);
        match answer {
            Ok(Answer::Watch(lines)) => {
                let seconds = request.number("timeoutSeconds").unwrap_or(1800);
                let watch = OpenWatch {
                    number: self.link.open_watch(),
                    route: self,
                    lines,
                    ends_at: Instant::now() + Duration::from_secs(seconds),
                };
                let frames = stream::try_unfold(watch, OpenWatch::next);
                Response::new(StreamBody::new(frames).boxed_unsync())
            }
            Ok(answer) => whole(200, answer.to_json()),
            Err(refusal) => whole(refusal.code, refusal.to_json()),
        }
    }
}

struct OpenWatch {
    route: Route,
    number: usize,
    lines: Watch,
    ends_at: Instant,
}

impl OpenWatch {
    async fn next(mut self) -> Result<Option<(Frame<Bytes>, Self)>, BoxError> {
        let line = timeout_at(self.ends_at, self.lines.recv()).await;
        match self.route.outage() {
            _ if self.route.link.has_silenced(self.number) => pending().await,
            Some(Outage::Silent) => pending().await,
            Some(Outage::HangsUp | Outage::Answers(_)) => Err(hang_up().into()),
            _ => Ok(line.ok().flatten().map(|it| (Frame::data(it.into()), self))),
        }
    }
}

fn whole(status: u16, body: String) -> Response<ResponseBody> {
    let body = Full::from(body).map_err(BoxError::from).boxed_unsync();
    let response = Response::builder().status(status).body(body);
    response.expect("a valid status")
}

fn hang_up() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}
