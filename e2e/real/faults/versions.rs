//! This version beside that of commit 3e68bb4, as during an upgrade or its rollback.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};

use crate::faults::kind::AttemptKind;
use crate::faults::ledger;
use crate::faults::pod::Pod;
use crate::faults::proxy::Outage;
use crate::faults::replicas::assert_wakes_to_leave_a_shutdown_alone;
use crate::faults::run::{LONG_TIMEOUT_SECS, NODE_C, Run, in_parallel};
use crate::faults::step::Moment::Before;
use crate::faults::step::ON;
use crate::harness::bmc::Power;
use crate::harness::json::text;
use crate::harness::{API_VERSION, NAMESPACE, NODE_A, NODE_B, stays, tools, wait_until};

/// The ledger's status and the `--state-dir` file, as that version wrote them while a BMC refused
/// its `On`. Clusters hold such files, so they are never edited.
pub const LEDGER: &str = include_str!("written-by-3e68bb4/ledger.json");
const SAVED_DEBT: &str = include_str!("written-by-3e68bb4/saved.debt");

pub static EARLIER_BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(path) = env::var_os("TNR_EARLIER_BINARY") {
        return path.into();
    }
    let mut script = Command::new(tools::repository(
        "e2e/real/faults/build-earlier-version.sh",
    ));
    tools::stdout_of(script.stderr(Stdio::inherit()))
        .trim()
        .into()
});

#[derive(Clone, Copy, Debug)]
enum Version {
    Earlier,
    Current,
}

const BOTH_ORDERS: [(Version, Version); 2] = [
    (Version::Earlier, Version::Current),
    (Version::Current, Version::Earlier),
];

/// Makes the pod's next process one of that version.
fn install(pod: &mut Pod, version: Version) {
    let binary = match version {
        Version::Earlier => EARLIER_BINARY.clone(),
        Version::Current => tools::tnr_binary(),
    };
    pod.launcher = pod.launcher.clone().binary(&binary);
}

fn start(run: &Run, node: &str, version: Version) -> Pod {
    let mut pod = run.pod(node);
    install(&mut pod, version);
    run.start(pod)
}

/// Has that version cut node-b, whose `On` is refused until the BMC's faults are cleared.
fn stuck_off(version: Version) -> (Run, Pod) {
    LazyLock::force(&EARLIER_BINARY);
    let run = Run::new(AttemptKind::HardCycle, LONG_TIMEOUT_SECS);
    run.refuse_power_on();
    let pod = start(&run, NODE_A, version);
    run.remediate();
    run.wait_for_stage("PoweringOn");
    run.wait_for_renewals();
    (run, pod)
}

/// Lets the next driver write, and asserts that the ledger still has every field that it had
/// before, whichever version added it.
#[track_caller]
fn assert_keeps_every_field(run: &Run, before: &Value) {
    run.wait_for_renewals();
    let after = run.site.ledger();
    let mut lost = ledger::pointers(before);
    lost.retain(|it| after.pointer(it).is_none() && before.pointer(it) != Some(&Value::Null));
    assert_eq!(lost, [""; 0], "fields were lost");
}

#[track_caller]
fn assert_one_cycle(run: &Run) {
    assert_eq!(run.verify_recovered().hosts[1].cuts().count(), 1);
    assert_eq!(run.site.b.bmc.host().history(), [Power::Off, Power::On]);
    assert_eq!(run.cuts().len(), 1);
}

#[test]
#[ignore = "builds an earlier version, which takes over a minute"]
fn two_versions_pass_an_attempt_back_and_forth_for_a_minute() {
    in_parallel(BOTH_ORDERS, |(first_version, second_version)| {
        let (run, mut first) = stuck_off(first_version);
        let second = start(&run, NODE_C, second_version);
        stays(Duration::from_secs(12), "the driver is kept", || {
            run.driver().starts_with(NODE_A)
        });

        first.kill();
        let before = run.site.ledger();
        wait_until("a takeover", || run.driver().starts_with(NODE_C));
        assert_keeps_every_field(&run, &before);

        first.spawn();
        wait_until("the file to go", || first.saved_debts().is_empty());
        assert!(run.driver().starts_with(NODE_C));
        second.kill();
        let before = run.site.ledger();
        wait_until("a takeover back", || run.driver().starts_with(NODE_A));
        assert_keeps_every_field(&run, &before);

        run.site.b.bmc.clear_faults();
        assert_one_cycle(&run);
    });
}

#[test]
#[ignore = "builds an earlier version, which takes over a minute"]
fn two_versions_share_a_state_dir_for_a_minute() {
    in_parallel(BOTH_ORDERS, |(first_version, second_version)| {
        let (run, mut pod) = stuck_off(first_version);
        pod.kill();
        let before = run.site.ledger();
        install(&mut pod, second_version);
        pod.spawn();
        pod.wait_for_log("resuming a power-on");
        assert_keeps_every_field(&run, &before);

        // With no API, the file is all that the last process has.
        pod.kill();
        pod.proxy.set_outage(Some(Outage::HangsUp));
        run.site.b.bmc.clear_faults();
        install(&mut pod, first_version);
        pod.spawn();
        run.wait_for_power(Power::On);
        pod.proxy.set_outage(None);
        assert_one_cycle(&run);
        assert!(pod.saved_debts().is_empty());
    });
}

/// The ledger must not look restored just because another version settled the attempt.
#[test]
#[ignore = "builds an earlier version, which takes over a minute"]
fn one_version_settles_while_the_other_is_frozen_for_a_minute() {
    LazyLock::force(&EARLIER_BINARY);
    for kind in [AttemptKind::HardCycle, AttemptKind::PowerOn] {
        in_parallel(BOTH_ORDERS, |(first_version, second_version)| {
            let run = Run::new(kind, LONG_TIMEOUT_SECS);
            let frozen = start(&run, NODE_A, first_version);
            let breakpoint = frozen.proxy.set_breakpoint(Before, ON);
            run.remediate();
            let intercepted = run.wait_for_breakpoint(&breakpoint).expect("a power-on");
            frozen.signal("STOP");
            drop(intercepted);
            let _successor = start(&run, NODE_C, second_version);
            run.verify_recovered();
            assert_wakes_to_leave_a_shutdown_alone(&run, &frozen);
        });
    }
}

/// Parses a fixture, with the identity of this run's node-b in place of the recorded one.
fn fixture(run: &Run, contents: &str) -> Value {
    let recorded: Value = serde_json::from_str(LEDGER).unwrap();
    let mut contents = contents.to_string();
    for host in [&run.site.a, &run.site.b] {
        let record = &recorded["nodes"][&host.name];
        let info = &host.node()["status"]["nodeInfo"];
        for (old, new) in [
            (&record["systemUuid"], &info["systemUUID"]),
            (&record["seen"]["bootId"], &info["bootID"]),
        ] {
            contents = contents.replace(&old.to_string(), &new.to_string());
        }
    }
    serde_json::from_str(&contents).unwrap()
}

/// Creates the ledger of the fixture, and returns its UID.
fn create_ledger(run: &Run) -> Value {
    let mut created = run.site.api.create(&json!({
        "apiVersion": API_VERSION,
        "kind": "PowerLedger",
        "metadata": {"name": "cluster", "namespace": NAMESPACE},
        "status": fixture(run, LEDGER),
    }));
    created["metadata"]["uid"].take()
}

/// Asserts that the fixture's debt is settled by one `On`, and that its cut is still counted.
#[track_caller]
fn assert_paid(run: &Run) {
    run.verify();
    assert_eq!(run.site.b.resets(), ["On"]);
    assert_eq!(run.cuts().len(), 1);
    assert!(run.site.ledger()["attempt"].is_null());
}

#[test]
fn the_debt_in_a_ledger_of_3e68bb4_is_paid() {
    let run = Run::new(AttemptKind::PowerOn, LONG_TIMEOUT_SECS);
    create_ledger(&run);
    let _pod = run.start_on(NODE_A);
    assert_paid(&run);
}

#[test]
fn the_debt_in_a_state_dir_of_3e68bb4_is_paid_with_no_api() {
    let run = Run::new(AttemptKind::PowerOn, LONG_TIMEOUT_SECS);
    let mut pod = run.pod(NODE_A);
    let mut saved = fixture(&run, SAVED_DEBT);
    saved["ledger"]["uid"] = create_ledger(&run);
    saved["secret"]["data"]["address"] = json!(pod.proxy.bmc_address(NODE_B).as_bytes());
    let debt = &saved["debt"];
    let name = text(&debt["remediation"]["uid"]).replace('-', "") + "-1.debt";
    let folder = pod.state_dir.path();
    fs::write(folder.join("replica"), text(&debt["lease"]["driver"])).unwrap();
    fs::write(folder.join(name), saved.to_string()).unwrap();

    pod.proxy.set_outage(Some(Outage::HangsUp));
    pod.spawn();
    run.wait_for_power(Power::On);
    wait_until("the file to go", || pod.saved_debts().is_empty());
    pod.proxy.set_outage(None);
    assert_paid(&run);
}
