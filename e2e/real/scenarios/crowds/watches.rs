//! Watches that end at once, fail, or miss changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use http::{Response, header};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::harness::{Cluster, Host, Setup, Site, block_on, runtime, wait_until, wait_within};
use crate::scenarios::case::{HARD_CYCLE, assert_mentions, long_timeout_spec, site_where};

/// Two of remediations, two of ledgers, one of Nodes and one of the PacemakerCluster.
const WATCHES: usize = 6;

/// A proxy that answers every watch itself, and passes the other requests on.
struct WatchProxy {
    url: String,
    watches: Arc<AtomicUsize>,
    server: JoinHandle<()>,
}

impl WatchProxy {
    fn start(site: &Site, delay: Duration, code: u16, answer: String) -> Self {
        let client = crate::harness::http::client(Some(&site.cluster.authority_pem));
        let origin = site.api.url.clone();
        let watches = Arc::new(AtomicUsize::new(0));
        let counter = watches.clone();
        let serve = async move |request: Request| {
            let (mut head, body) = request.into_parts();
            if head.uri.query().is_some_and(|it| it.contains("watch=true")) {
                counter.fetch_add(1, Ordering::Relaxed);
                tokio::time::sleep(delay).await;
                return Response::builder()
                    .status(code)
                    .body(Body::from(answer))
                    .unwrap();
            }
            head.headers.remove(header::HOST);
            let request = client.request(head.method, format!("{origin}{}", head.uri));
            let body = to_bytes(body, usize::MAX).await.unwrap();
            let reply = request.headers(head.headers).body(body).send().await;
            Response::from(reply.unwrap()).map(Body::new)
        };
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = axum::serve(listener, Router::new().fallback(serve));
        let server = runtime().spawn(async { server.await.unwrap() });
        Self {
            url,
            watches,
            server,
        }
    }

    fn watches(&self) -> usize {
        self.watches.load(Ordering::Relaxed)
    }
}

impl Drop for WatchProxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn failure(code: u16, message: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message})
}

fn error_event(code: u16, message: &str) -> String {
    format!(
        "{}\n",
        json!({"type": "ERROR", "object": failure(code, message)})
    )
}

/// Asserts that with this answer to every watch, each backs off, says why once, and still notices.
fn backs_off(code: u16, answer: String, cause: &str) {
    let site = site_where(Host::hang);
    let proxy = WatchProxy::start(&site, Duration::ZERO, code, answer);
    let tnr = site.tnr().through(&proxy.url).start();
    site.wait_for_samples(4);
    assert!(
        proxy.watches() <= 8 * WATCHES,
        "{} watches",
        proxy.watches()
    );
    let log = tnr.log();
    for kind in ["nodes", "pacemakerclusters"] {
        let start = format!("the watch on {kind} failed");
        let lines: Vec<_> = log.lines().filter(|it| it.contains(&start)).collect();
        assert_eq!(lines.len(), 1, "{log}");
        assert_mentions(lines[0], &[cause]);
    }
    assert!(!log.contains(['{', '}']), "{log}");
    site.remediate(&site.b, long_timeout_spec(json!({})));
    site.b.wait_for_resets(HARD_CYCLE);
}

#[test]
fn a_watch_that_ends_at_once_backs_off() {
    backs_off(200, String::new(), "ended at once");
}

#[test]
fn a_watch_that_always_expires_backs_off() {
    backs_off(200, error_event(410, "too old"), "too old");
}

#[test]
fn a_watch_that_is_throttled_says_so_in_one_readable_line() {
    backs_off(
        429,
        failure(429, "Too many\nrequests").to_string(),
        "Too many",
    );
}

#[test]
fn what_a_watch_misses_without_failing_is_noticed_within_a_minute() {
    let site = site_where(Host::hang);
    let proxy = WatchProxy::start(&site, Duration::from_secs(20), 200, String::new());
    let _tnr = site.tnr().through(&proxy.url).start();
    wait_until("every watch to be open", || proxy.watches() >= WATCHES);
    site.remediate(&site.b, long_timeout_spec(json!({})));
    wait_within(Duration::from_mins(1), "the cut", || site.b.resets().pop());
}

#[test]
fn a_remediation_is_noticed_after_etcd_is_restored_to_an_earlier_revision() {
    let site = Site::on(Cluster::fresh(&Setup::default()));
    site.b.hang();
    let _tnr = site.tnr().start();
    let backup = site.cluster.etcd.back_up();
    site.cluster.etcd.advance(1000);
    let lost = site.remediate(&site.a, json!({"timeouts": {"stable": "1h"}}));
    lost.wait_for_phase("Holding");

    let _servers = site.cluster.restore_from(&backup);
    assert!(!lost.exists());
    site.remediate(&site.b, long_timeout_spec(json!({})));
    wait_within(Duration::from_mins(1), "the cut", || site.b.resets().pop());
    site.b.wait_for_resets(HARD_CYCLE);
}
