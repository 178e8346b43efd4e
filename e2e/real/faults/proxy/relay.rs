//! Forwards one request that is not a watch: names its steps, stops it at a breakpoint, and records
//! its effect.

use std::sync::mpsc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use http::request::Parts;
use http::{Method, Response, header};
use hyper::body::Bytes;
use reqwest::RequestBuilder;
use serde_json::Value;

use super::{InterceptedRequest, ProxyState, SharedProxy, Upstream};
use crate::faults::history::{ApiState, ProcessInfo};
use crate::faults::step::{self, Moment};
use crate::harness::block_on;
use crate::harness::json::{base64, text};

/// The longest that [`delay_bmc`] delays a request, which is less than `tnr` waits for a BMC.
const MAX_BMC_DELAY: Duration = Duration::from_secs(10);

/// Forwards a request and returns the reply, or `None` if the test loses either.
pub(super) fn relay(
    proxy: &SharedProxy,
    upstream: &Upstream,
    sender: &ProcessInfo,
    head: &Parts,
    body: &[u8],
    upstream_request: RequestBuilder,
) -> Option<Response<Bytes>> {
    let path = head.uri.path();
    let body = parse(body);
    let replaced = version(&body).and_then(|it| proxy.state().ledgers.get(&it).cloned());
    let replaced = replaced.unwrap_or_default();
    let steps = step::names(&head.method, path, &body, &replaced);
    let is = |step: &str| steps.iter().any(|it| it == step);

    if let Some(node) = &upstream.node {
        delay_bmc(proxy, &head.method, is(step::ON));
        stop_at_breakpoint(proxy, Moment::Before, &steps)?;
        if let Some(reset) = body["ResetType"].as_str() {
            let api_state = ApiState::read(&proxy.api, node);
            let mut journal = proxy.journal.lock().unwrap();
            journal.record_reset(node, reset, sender, api_state);
        }
    } else {
        stop_at_breakpoint(proxy, Moment::Before, &steps)?;
    }
    let sent_at = Instant::now();
    let (status, mut reply) = block_on(async move {
        let reply = upstream_request.send().await.ok()?;
        Some((reply.status(), reply.bytes().await.ok()?))
    })?;

    if status.is_success() {
        if path.contains("/secrets/") {
            reply = rewrite_bmc_address(proxy, parse(&reply)).to_string().into();
        } else if path.contains("/powerledgers/") {
            let mut ledger = parse(&reply);
            let version = version(&ledger)?;
            let status = ledger["status"].take();
            proxy.state().ledgers.insert(version, status);
        }
        let mut journal = proxy.journal.lock().unwrap();
        if head.method == Method::PUT {
            journal.record_ledger_write(&replaced, &body["status"], sender);
        } else if is(step::TAINT) {
            journal.record_taint(&parse(&reply), sent_at);
        }
        drop(journal);
        proxy.state().steps.extend(steps.iter().cloned());
        stop_at_breakpoint(proxy, Moment::After, &steps)?;
    }
    let response = Response::builder().status(status);
    let response = response.header(header::CONTENT_TYPE, "application/json");
    response.body(reply).ok()
}

/// If the breakpoint matches, hands the request to the test and waits for its release. Returns
/// `None` if the test loses it.
fn stop_at_breakpoint(proxy: &SharedProxy, moment: Moment, steps: &[String]) -> Option<()> {
    let mut state = proxy.state();
    let breakpoint = (state.breakpoint)
        .take_if(|breakpoint| breakpoint.moment == moment && steps.contains(&breakpoint.step));
    drop(state);
    let Some(breakpoint) = breakpoint else {
        return Some(());
    };
    let (release, released) = mpsc::channel();
    breakpoint.on_hit.send(InterceptedRequest(release)).ok()?;
    released.recv().ok()
}

/// Delays a BMC request for as long as the breakpoint waits for a write that is due. With a fast
/// BMC, `tnr` would skip some of those writes.
fn delay_bmc(proxy: &SharedProxy, method: &Method, is_on: bool) {
    let is_awaited = |state: &ProxyState| {
        let (breakpoint, (_, ledger)) =
            (state.breakpoint.as_ref()?, state.ledgers.last_key_value()?);
        let phase = ledger.get("attempt")?.get("phase")?;
        Some(match breakpoint.step.as_str() {
            step::TAINT | step::UNTAINT => is_on && !state.steps.contains(step::TAINT),
            step::RENEWAL => method == Method::GET,
            awaited => method == Method::GET && awaited == step::status(phase),
        })
    };
    let began = Instant::now();
    while is_awaited(&proxy.state()) == Some(true) && began.elapsed() < MAX_BMC_DELAY {
        sleep(Duration::from_millis(20));
    }
}

/// Points a fencing Secret at this pod's proxy, so that it is known who sent a power request.
fn rewrite_bmc_address(proxy: &SharedProxy, mut secret: Value) -> Value {
    let name = text(&secret["metadata"]["name"]);
    let address = &proxy.bmc_addresses[name.trim_start_matches("fencing-credentials-")];
    secret["data"]["address"] = base64(address.as_bytes());
    secret
}

fn version(object: &Value) -> Option<u64> {
    text(&object["metadata"]["resourceVersion"]).parse().ok()
}

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_default()
}
