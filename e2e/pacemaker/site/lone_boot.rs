//! `tnr rescue` on a host that boots while its peer stays off.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::harness::api::path_of;
use crate::harness::bmc::Power;
use crate::harness::json::{items, seconds_ago, text};
use crate::harness::{stays, time, wait_for, wait_until};
use crate::rig::host::{RESCUE_RECORD, RigHost};
use crate::rig::sandbox::sandboxed;
use crate::rig::{QUICK, RESCUE_AFTER, Rig};

/// Creates a ConfigMap, and returns its path.
fn write(rig: &Rig) -> String {
    let metadata = json!({"name": "before-the-outage", "namespace": "default"});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    path_of(&rig.api.create(&map))
}

/// Asserts that this host gets one `On`, from `tnr rescue`, which brings back both voters and the
/// object at the path `written`.
#[track_caller]
fn expect_wake(rig: &Rig, woken: &RigHost, written: &str) {
    let resets = ["rescue On"];
    woken.wait_for_resets(&resets);
    rig.wait_for_api();
    rig.wait_for_both_voters();
    assert!(!rig.api.get(written).is_null(), "a write was lost");
    assert_eq!(woken.resets(), resets);
}

/// Cuts the site's power and boots node-a, which must name this hold and send nothing.
#[track_caller]
fn expect_hold_after_power_loss(rig: &Rig, hold: &str) {
    rig.lose_power();
    let earlier = rig.a.log("rescue").len();
    rig.a.boot_until_elected();
    wait_until(hold, || rig.a.log("rescue")[earlier..].contains(hold));
    stays(Duration::from_secs(3 * RESCUE_AFTER), "no reset", || {
        rig.a.resets().is_empty() && rig.b.resets().is_empty()
    });
}

/// Sets an attribute with `crm_attribute`, and expects a hold until it is deleted.
fn expect_hold_by_attribute(attribute: &[&str], hold: &str) {
    let rig = Rig::start(&[]);
    let crm_attribute = |change| rig.a.run(&[&["crm_attribute", change], attribute].concat());
    let written = write(&rig);
    crm_attribute("--update=true");
    rig.a.wait_until_cib_is_saved();
    expect_hold_after_power_loss(&rig, hold);
    crm_attribute("--delete");
    expect_wake(&rig, &rig.b, &written);
    assert_eq!(rig.a.resets(), [""; 0]);
}

fn shut_down(host: &Arc<RigHost>) {
    host.shut_down();
    wait_until("a shutdown", || host.bmc.host().power() == Power::Off);
}

#[test]
fn after_a_power_loss_the_host_that_boots_wakes_its_peer() {
    sandboxed(|| {
        let rig = Rig::without_rescue(&[]);
        rig.start_rescue_with_kubeconfig(&[QUICK]);
        wait_until("both hosts to be covered", || {
            let nodes = &rig.ledger()["readiness"]["nodes"];
            rig.hosts()
                .iter()
                .all(|it| nodes[it.name]["loneBoot"]["state"] == "Covered")
        });
        let written = write(&rig);
        let lost_at = time::now();
        rig.lose_power();
        let dark_at = time::now();
        rig.a.boot_until_elected();
        expect_wake(&rig, &rig.b, &written);
        assert_eq!(rig.a.resets(), [""; 0]);

        let incident = wait_for("the end of the incident", || {
            Some(rig.ledger()["incidents"][0].clone()).filter(|it| it["outcome"].is_object())
        });
        let printed = rig.tnr(&["history"]);
        println!("{printed}");
        for words in [
            "node-b, ",
            "Recovered after",
            "began to power node-b on",
            "The API was down for about",
        ] {
            assert_eq!(printed.matches(words).count(), 1, "{printed}");
        }
        let entry = |reason: &str| {
            items(&incident["entries"])
                .iter()
                .find(|it| it["reason"] == reason)
        };
        let (outage, wake) = (entry("ApiDown").unwrap(), entry("RescuePoweredOn").unwrap());
        let [since, woken_at, until] = [&outage["at"], &wake["at"], &outage["endedAt"]]
            .map(|it| text(it).parse::<Timestamp>().unwrap());
        let one_renewal_earlier = lost_at - SignedDuration::from_secs(20);
        assert!(
            [one_renewal_earlier, since, dark_at, woken_at, until].is_sorted(),
            "{printed}"
        );
    });
}

#[test]
#[ignore = "in make verify"]
fn a_stale_host_wakes_its_peer_and_no_write_is_lost() {
    sandboxed(|| {
        let rig = Rig::start(&[]);
        rig.b.state().hangs_on_next_boot = true;
        rig.b.crash();
        wait_until("the API to be down", || !rig.writer.is_up());
        rig.wait_for_api();
        let written = write(&rig);
        rig.a.wait_until_cib_is_saved();
        rig.lose_power();
        rig.b.boot_until_elected();
        expect_wake(&rig, &rig.a, &written);
        assert_eq!(rig.b.resets(), ["pacemaker ForceOff", "pacemaker On"]);
    });
}

#[test]
#[ignore = "in make verify"]
fn after_a_clean_shutdown_of_both_the_host_that_boots_wakes_its_peer() {
    sandboxed(|| {
        let rig = Rig::start(&[]);
        let written = write(&rig);
        shut_down(&rig.b);
        wait_for("node-b's leaving to be recorded", || {
            rig.a.rescue_record()?.get("leftAt").cloned()
        });
        shut_down(&rig.a);
        wait_until("the API to be down", || !rig.writer.is_up());
        rig.a.boot_until_elected();
        expect_wake(&rig, &rig.b, &written);
        assert_eq!(rig.a.resets(), [""; 0]);
    });
}

#[test]
#[ignore = "in make verify"]
fn standby_holds_the_wake_until_it_ends() {
    sandboxed(|| expect_hold_by_attribute(&["--node=node-b", "--name=standby"], "Standby"));
}

#[test]
#[ignore = "in make verify"]
fn maintenance_holds_the_wake_until_it_ends() {
    sandboxed(|| expect_hold_by_attribute(&["--name=maintenance-mode"], "Maintenance"));
}

#[test]
#[ignore = "in make verify"]
fn the_hold_file_holds_the_wake_until_it_is_removed() {
    sandboxed(|| {
        let rig = Rig::start(&[]);
        let written = write(&rig);
        fs::write(rig.a.rescue_file("hold"), "").unwrap();
        expect_hold_after_power_loss(&rig, "HoldFile");
        fs::remove_file(rig.a.rescue_file("hold")).unwrap();
        expect_wake(&rig, &rig.b, &written);
        assert_eq!(rig.a.resets(), [""; 0]);
    });
}

/// A pause cannot be lifted while the API is down, so a person ends the first outage.
#[test]
#[ignore = "in make verify"]
fn a_pause_holds_the_wake_until_the_api_has_shown_its_end() {
    sandboxed(|| {
        let rig = Rig::without_rescue(&[]);
        rig.start_rescue_with_kubeconfig(&[QUICK]);
        let pause = |value: Option<&str>| {
            let key = "remediation.twonode.io/paused";
            rig.api.annotate("/api/v1/nodes/node-b", key, value);
            wait_until("the record to follow", || {
                let record = rig.a.rescue_record().unwrap();
                record["pause"].is_string() == value.is_some()
            });
        };
        pause(Some(""));
        expect_hold_after_power_loss(&rig, "Paused");

        rig.b.bmc.host().set_power(Power::On);
        rig.wait_for_api();
        rig.wait_for_both_voters();
        pause(None);
        let written = write(&rig);
        rig.lose_power();
        rig.a.boot_until_elected();
        expect_wake(&rig, &rig.b, &written);
        assert_eq!(rig.a.resets(), [""; 0]);
    });
}

#[test]
#[ignore = "in make verify"]
fn a_peer_that_was_shut_down_long_before_stays_off() {
    sandboxed(|| {
        let rig = Rig::start(&[]);
        shut_down(&rig.b);
        let mut record = wait_for("node-b's leaving to be recorded", || {
            rig.a.rescue_record().filter(|it| it["leftAt"].is_string())
        });
        // In place of a wait of ten minutes.
        record["leftAt"] = json!(seconds_ago(601));
        let rescue = rig.a.process_of("rescue");
        rig.a.signal(&rescue, "STOP");
        fs::write(rig.a.rescue_file(RESCUE_RECORD), record.to_string()).unwrap();
        rig.a.signal(&rescue, "KILL");
        wait_until("the absence to count as long", || {
            rig.a.rescue_record().unwrap()["stayedAway"] == true
        });
        expect_hold_after_power_loss(&rig, "StayedAway");
    });
}
