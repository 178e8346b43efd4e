//! Restarts on the same `--state-dir`.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::faults::kind::AttemptKind;
use crate::faults::pod::Pod;
use crate::faults::run::{NODE_C, Run};
use crate::faults::step::*;
use crate::harness::Moment::{After, Before};
use crate::harness::api::path_of;
use crate::harness::bmc::{self, Power};
use crate::harness::{NODE_A, NODE_B, Outage, each_case, stays, wait_for, wait_until};

#[test]
fn a_restart_during_an_api_outage_pays() {
    let cases = [
        (AttemptKind::HardCycle, FORCE_OFF, Outage::HangsUp),
        (AttemptKind::Graceful, SHUTDOWN, Outage::Silent),
        (AttemptKind::HandOff, "status: HandedOff", Outage::HangsUp),
    ];
    each_case(cases, |(kind, step, outage)| {
        let run = Run::new(kind);
        let (mut pod, intercepted) = run.start_until(After, step);
        pod.kill();
        drop(intercepted);
        run.wait_for_power(Power::Off);
        pod.link.set_outage(Some(outage));
        pod.spawn();
        run.wait_for_power(Power::On);
        wait_until("the file to go", || pod.saved_debts().is_empty());
        pod.link.set_outage(None);
        run.verify_recovered();
        assert_eq!(run.site.b.resets(), kind.resets());
    });
}

#[test]
fn restarts_bring_no_new_allowance_of_failed_logins() {
    let run = Run::new(AttemptKind::HardCycle);
    run.refuse_power_on();
    let (mut pod, intercepted) = run.start_until(Before, ON);
    let bmc = &run.site.b.bmc;
    bmc.set_account(bmc::USERNAME, "rotated");
    intercepted.release();
    let is_paused = |pod: &Pod| {
        let mut files = fs::read_dir(pod.state_dir.path()).unwrap().flatten();
        files.any(|it| fs::read_to_string(it.path()).is_ok_and(|it| it.contains("lockout")))
    };
    wait_until("the pause", || is_paused(&pod));
    let allowance = bmc.failed_logins().len();
    for _ in 0..2 {
        pod.kill();
        pod.spawn();
        stays(Duration::from_secs(10), "no login is tried", || {
            bmc.failed_logins().len() == allowance
        });
    }

    bmc.clear_faults();
    let mut secret = run.site.b.secret();
    secret["stringData"]["password"] = "rotated".into();
    run.site.api.patch(&path_of(&secret), &secret);
    run.wait_for_power(Power::On);
}

/// Lets another replica send the power-on that `pod` has saved as owed, shuts the host down as a
/// person would, and asserts that the restarted `pod` leaves it off.
fn assert_stale_debt_is_dropped(run: &Run, mut pod: Pod) {
    pod.kill();
    assert_eq!(pod.saved_debts().len(), 1);
    run.site.b.bmc.clear_faults();
    let mut successor = run.pod(NODE_C);
    successor.spawn();
    run.verify_recovered();

    run.site.b.shut_down();
    // Slower than a BMC, but well within every deadline.
    let delay = Duration::from_millis(1200);
    pod.link.set_outage(Some(Outage::Slow(delay)));
    pod.spawn();
    wait_until("the file to go", || pod.saved_debts().is_empty());
    stays(Duration::from_mins(1), "node-b is off", || {
        run.site.b.power() == Power::Off
    });
    run.site.b.bmc.host().set_power(Power::On);
    run.verify();
}

#[test]
fn a_saved_debt_that_was_paid_meanwhile_is_dropped() {
    each_case([false, true], |ledger_is_made_anew| {
        let run = Run::new(AttemptKind::HardCycle);
        run.refuse_power_on();
        let (pod, intercepted) = run.start_until(Before, ON);
        intercepted.release();
        if ledger_is_made_anew {
            run.ledger_was_lost.set(true);
            run.site.api.delete(&run.site.ledger_path());
            let renewals =
                || run.site.ledger()["nodes"][NODE_B]["owed"]["lease"]["renewals"].take();
            let first = wait_for("the debt to be back", || renewals().as_u64());
            wait_until("another renewal", || renewals().as_u64() > Some(first));
        }
        assert_stale_debt_is_dropped(&run, pod);
    });
}

/// A container may be restarted on another version, so this file must be read for ever.
#[test]
fn a_debt_saved_by_version_0_1_is_paid_beside_a_damaged_one() {
    let run = Run::new(AttemptKind::PowerOn);
    run.ledger_was_lost.set(true);
    let mut pod = run.pod(NODE_A);
    let bytes = |text: &str| json!(text.as_bytes()).to_string();
    // The file was made for a BMC without TLS, so ours needs one more key.
    let bmc = &run.site.b.bmc;
    let address = format!(
        r#"{}, "ca.crt": {}"#,
        bytes(&bmc.address()),
        bytes(bmc.ca_pem())
    );
    let saved = include_str!("saved-by-0.1.debt")
        .replace("\"ADDRESS\"", &address)
        .replace("\"PASSWORD\"", &bytes(bmc::PASSWORD))
        .replace("SYSTEM_UUID", &run.site.b.bmc.host().uuid());
    let folder = pod.state_dir.path();
    fs::write(folder.join("replica"), "node-a-0badcafe").unwrap();
    fs::write(
        folder.join("5f0c1e527c1b4a869d532f6a8e41b7c9-1.debt"),
        &saved,
    )
    .unwrap();
    fs::write(folder.join("damaged-1.debt"), &saved[..saved.len() - 9]).unwrap();
    fs::write(folder.join("interrupted-1.new"), &saved).unwrap();
    pod.link.set_outage(Some(Outage::HangsUp));
    pod.spawn();
    run.wait_for_power(Power::On);
    pod.wait_for_log("cannot read a saved power-on");
    wait_until("all but the damaged file to go", || {
        pod.saved_debts().len() == 1
    });
    assert!(!pod.log().contains(bmc::PASSWORD));
    run.verify();
}
