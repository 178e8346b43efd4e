//! Watches that end at once, fail, or miss changes.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::link::WatchReply;
use crate::harness::time::Instant;
use crate::harness::{Host, Link, Site, Tnr, pass, wait_until};
use crate::scenarios::case::{HARD_CYCLE, assert_mentions, site_where};

/// Two of remediations, two of ledgers, one of Nodes and one of the PacemakerCluster.
const WATCHES: usize = 6;

/// Starts a replica whose every watch gets this reply. Its other requests reach the server.
fn start_with_broken_watches(site: &Site, delay: Duration, status: u16, body: String) -> Tnr {
    let link = Link::default();
    link.answer_watches_with(WatchReply {
        delay,
        status,
        body,
    });
    site.tnr().through(&link).start()
}

/// Remediates node-b, and asserts that its power cycle begins within a minute. A sample comes every
/// other second, so that none of that time goes on the wait for one.
#[track_caller]
fn assert_remediation_is_noticed(site: &Site) {
    site.remediate(&site.b, json!({}));
    let began = Instant::now();
    while site.b.resets().is_empty() {
        assert!(began.elapsed() < Duration::from_mins(1), "no power-off");
        site.take_sample();
        pass(Duration::from_secs(2));
    }
    site.b.wait_for_resets(HARD_CYCLE);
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
    let tnr = start_with_broken_watches(&site, Duration::ZERO, code, answer);
    let watches = || tnr.link.watches_opened();
    pass(Duration::from_secs(4));
    assert!(watches() <= 8 * WATCHES, "{} watches", watches());
    // From then on each waits for up to 5 s.
    pass(Duration::from_mins(1));
    assert!(watches() <= 22 * WATCHES, "{} watches", watches());
    let log = tnr.log();
    for kind in ["nodes", "pacemakerclusters"] {
        let start = format!("the watch on {kind} failed");
        let lines: Vec<_> = log.lines().filter(|it| it.contains(&start)).collect();
        assert_eq!(lines.len(), 1, "{log}");
        assert_mentions(lines[0], &[cause]);
    }
    assert!(!log.contains(['{', '}']), "{log}");
    assert_remediation_is_noticed(&site);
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
    let tnr = start_with_broken_watches(&site, Duration::from_secs(20), 200, String::new());
    wait_until("every watch to be open", || {
        tnr.link.watches_opened() >= WATCHES
    });
    assert_remediation_is_noticed(&site);
}

#[test]
fn a_remediation_is_noticed_after_etcd_is_restored_to_an_earlier_revision() {
    let site = site_where(Host::hang);
    let _tnr = site.tnr().start();
    let backup = site.cluster.backup();
    for revision in 0..200 {
        let value = revision.to_string();
        site.api
            .annotate(&site.a.node_path(), "example.com/revision", Some(&value));
    }
    let lost = site.remediate(&site.a, json!({}));
    lost.wait_for_phase("Holding");

    site.cluster.restore_from(&backup);
    assert!(!lost.exists());
    assert_remediation_is_noticed(&site);
}
