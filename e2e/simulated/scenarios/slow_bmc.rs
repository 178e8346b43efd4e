//! The ledger changes while a slow BMC is being read.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::check::wait_for_probes;
use crate::harness::{Host, Site, each_case, runtime, wait_until, wait_within};
use crate::scenarios::case::*;

/// A way of failing, and the first request of its attempt.
type Failure = (fn(&Host), &'static str);

const FAILURES: [Failure; 3] = [
    (Host::stay_off, "On"),
    (Host::hang, "ForceOff"),
    (Host::lose_kubelet, "GracefulShutdown"),
];

/// Starts a case once the probes are over, and makes each read of node-b's BMC take 2 s.
fn with_slow_bmc(fail: fn(&Host)) -> Case {
    let site = site_where(fail);
    let tnr = site.tnr().start();
    wait_for_probes(&site, "2/2");
    let slow = Effect::Slow(Duration::from_secs(2));
    site.b.bmc.inject(Fault::new(When::Read, slow));
    let remediation = site.remediate(&site.b, json!({}));
    Case {
        remediation,
        tnr,
        site,
    }
}

fn keep_writing_the_ledger(site: &Site) {
    let (api, ledger) = (site.api.clone(), site.ledger_path());
    runtime().spawn(async move {
        for count in 0.. {
            api.patch_status(&ledger, &json!({"somebodyElsesCount": count}));
            sleep(Duration::from_millis(500)).await;
        }
    });
}

/// Waits for the attempt's first request, and counts the requests to the BMC up to that one.
#[track_caller]
fn requests_until(case: &Case, first_reset: &str) -> usize {
    let host = &case.site.b;
    let reset = wait_within(QUIET_PERIOD, "the attempt", || host.resets().pop());
    assert_eq!(reset, first_reset);
    host.bmc.requests().len()
}

#[test]
fn an_attempt_starts_on_a_busy_ledger_with_no_further_reads_of_the_bmc() {
    each_case(FAILURES, |(fail, first_reset)| {
        let undisturbed = requests_until(&with_slow_bmc(fail), first_reset);
        let case = with_slow_bmc(fail);
        keep_writing_the_ledger(&case.site);
        let disturbed = requests_until(&case, first_reset);
        assert!(disturbed <= undisturbed, "{disturbed} > {undisturbed}");
    });
}

#[test]
fn a_pause_of_the_ledger_during_any_read_holds_the_attempt() {
    each_case(FAILURES, |(fail, _)| {
        for read in 1.. {
            let case = with_slow_bmc(fail);
            let site = &case.site;
            let before = site.b.bmc.requests().len();
            wait_until("that read to reach the BMC", || {
                site.b.bmc.requests().len() >= before + read
            });
            if !site.ledger()["attempt"].is_null() {
                assert!(read > 1, "the attempt started without a read");
                return;
            }
            site.api.annotate(&site.ledger_path(), PAUSED, Some(""));
            case.holds("Paused");
        }
    });
}
