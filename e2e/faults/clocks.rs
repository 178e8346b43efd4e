//! Replicas whose clocks differ by 20 s. libfaketime shifts the wall clock, and only that.

use std::process::{Command, Stdio};
use std::time::Duration;

use jiff::Timestamp;

use crate::harness::json::text;
use crate::harness::{NODE_A, NODE_B, stays, tools, wait_until};
use crate::kind::AttemptKind;
use crate::pod::Pod;
use crate::run::{LONG_TIMEOUT_SECS, NODE_C, Run, in_parallel};
use crate::step::Moment::After;
use crate::step::RECORD;

fn start_with_skew(run: &Run, node: &str, library: &str, seconds: i64) -> Pod {
    let mut pod = run.pod(node);
    pod.launcher = (pod.launcher.clone())
        .env("LD_PRELOAD", library)
        .env("FAKETIME", &format!("{seconds:+}"))
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    run.start(pod)
}

#[test]
fn a_live_driver_is_kept_and_a_dead_one_replaced_whichever_clock_is_ahead() {
    let mut script = Command::new(tools::repository("e2e/faults/install-faketime.sh"));
    let library = tools::stdout_of(script.stderr(Stdio::inherit()));
    in_parallel([(20, 0), (-20, 0), (0, 20)], |(own, others)| {
        let run = Run::new(AttemptKind::HardCycle, LONG_TIMEOUT_SECS);
        run.refuse_power_on();
        let driver = start_with_skew(&run, NODE_A, library.trim(), own);
        let breakpoint = driver.proxy.set_breakpoint(After, RECORD);
        let created = Timestamp::now();
        run.remediate();
        run.wait_for_breakpoint(&breakpoint)
            .expect("an attempt")
            .release();
        let owed = || run.site.ledger()["nodes"][NODE_B]["owed"].take();
        let since: Timestamp = text(&owed()["since"]).parse().unwrap();
        let unskewed = since - jiff::SignedDuration::from_secs(own);
        assert!((created..Timestamp::now()).contains(&unskewed), "no skew");

        let other = start_with_skew(&run, NODE_C, library.trim(), others);
        stays(Duration::from_secs(12), "the driver is kept", || {
            run.driver().starts_with(NODE_A)
        });
        driver.kill();
        wait_until("a takeover", || run.driver().starts_with(NODE_C));
        run.site.b.bmc.clear_faults();
        assert_eq!(run.verify_recovered().hosts[1].cuts().count(), 1);
        other.assert_running();
    });
}
