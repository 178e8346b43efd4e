//! Conformance with documents that were recorded from real BMCs. `expected.json` beside them says what a
//! right reading is. Those readings are model-labelled, and so are the causes here.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::case::*;
use crate::harness::json::{items, text};

/// A recording, and the ID of its system if it has one.
type Recording = (&'static str, Option<&'static str>);

const DELL: Recording = ("dell-r750-idrac9-7", Some("System.Embedded.1"));
const ILO5_A40: Recording = ("hpe-xl675d-a40-ilo5", Some("1"));
const ILO5_A100: Recording = ("hpe-xl675d-a100-ilo5", Some("1"));
const ILO7: Recording = ("hpe-dl380a-gen12-ilo7", Some("1"));
const SUPERMICRO: Recording = ("supermicro-sys821ge", Some("1"));
const AMI: Recording = ("ami-dgx-h100", Some("DGX"));
const CRAY: Recording = ("hpe-cray-ex4252", Some("Node0"));
const LENOVO_POWER: Recording = ("lenovo-psu-critical", None);

/// Each whole system, with its serial number and a word from the name of each failing part.
const SYSTEMS: [(Recording, &str, &[&str]); 7] = [
    (DELL, "CLLV0R3", &["chassis intrusion"]),
    (ILO5_A40, "JS05NP1072", &[]),
    (ILO5_A100, "JS05NP0896", &["storage"]),
    (ILO7, "2M2D2Q02TH", &["chassis intrusion"]),
    (SUPERMICRO, "S889914X3710910", &[]),
    (AMI, "1662923610124", &[]),
    (CRAY, "PR1237879N", &["VRM"]),
];
/// Each recording of only jobs or tasks, with the system that it is added to, and the path of its list.
const LISTS: [(&str, Recording, &str); 4] = [
    (
        "dell-jobs-scheduled",
        DELL,
        "/redfish/v1/Managers/iDRAC.Embedded.1/Oem/Dell/Jobs",
    ),
    (
        "dell-job-running-reboot",
        DELL,
        "/redfish/v1/Managers/iDRAC.Embedded.1/Jobs",
    ),
    ("supermicro-bios-tasks-finished", SUPERMICRO, TASKS),
    ("supermicro-bios-tasks-running", SUPERMICRO, TASKS),
];

fn folder() -> PathBuf {
    let shared = std::env::var_os("TNR_SHARED").expect("set TNR_SHARED to the shared folder");
    PathBuf::from(shared).join("hardware")
}

fn all_expected() -> Value {
    serde_json::from_slice(&fs::read(folder().join("expected.json")).unwrap()).unwrap()
}

fn expected(name: &str) -> Value {
    all_expected()[name]["expected"].take()
}

fn load(bmc: &Bmc, (name, system_id): Recording) {
    bmc.load_recording(&folder().join(name), system_id.unwrap_or("1"));
}

fn is_busy(probed: &ProbedSite) -> bool {
    let report = probed.check();
    let is_hold = |it: &Value| it["name"] == "HostBusy" && it["verdict"] == "Holds";
    items(&report["guards"]).iter().any(is_hold)
}

#[test]
#[ignore = "reads the recordings in TNR_SHARED"]
fn every_recording_is_tried() {
    let systems = SYSTEMS.iter().map(|it| it.0.0);
    let tried = systems
        .chain(LISTS.iter().map(|it| it.0))
        .chain([LENOVO_POWER.0]);
    let all = all_expected();
    let recorded = all.as_object().unwrap().keys().map(String::as_str);
    assert_eq!(BTreeSet::from_iter(tried), BTreeSet::from_iter(recorded));
}

#[test]
#[ignore = "reads the recordings in TNR_SHARED"]
fn each_system_is_described_and_nothing_old_is_blamed_for_a_failure() {
    each_case(SYSTEMS, |(recording, serial, failing)| {
        let (probed, expected) = (
            ProbedSite::bare(|bmc| load(bmc, recording)),
            expected(recording.0),
        );
        let hardware = probed.check()["hardware"].take();
        assert_eq!(hardware["health"], expected["health"]);
        assert_eq!(hardware["serialNumber"], serial);
        assert!(hardware["model"].is_string());
        let stages = [&expected["boot_progress"], &expected["vendor_boot_state"]];
        let stage = stages
            .into_iter()
            .find(|it| it.is_string() && *it != "None");
        assert_eq!(&hardware["bootStage"], stage.unwrap_or(&Value::Null));
        let parts = items(&hardware["failingParts"]);
        assert_eq!(parts.len(), failing.len(), "{hardware}");
        assert_eq!(parts.is_empty(), expected["failed_part"].is_null());
        assert_mentions(&hardware["failingParts"].to_string(), failing);
        assert_eq!(json!(is_busy(&probed)), expected["update_running"]);

        assert_cause(&probed.cause_after(|_| ()), "unknown", "nothing new");
        assert_eq!(probed.site.b.resets(), HARD_CYCLE);
        assert!(probed.bmc().failed_logins().is_empty());
    });
}

#[test]
#[ignore = "reads the recordings in TNR_SHARED"]
fn entries_that_appear_as_the_node_fails_name_the_part() {
    let cases = [
        (DELL, 45..=45, "firmware", "System BIOS has halted"),
        (DELL, 43..=43, "other", "The chassis is open"),
        (ILO5_A40, 85..=100, "processor", "Processor 1"),
        (ILO5_A40, 174..=210, "unknown", "that names a fault"),
        (ILO5_A100, 1..=10, "storage", "Port: 1I, box:3, bay: 1"),
        (ILO7, 5..=20, "firmware", "invalid System ROM"),
        (SUPERMICRO, 18..=26, "power", "Power Supply input lost"),
        (SUPERMICRO, 43..=43, "thermal", "NVSwitch Temp"),
        (AMI, 40..=75, "unknown", "that names a fault"),
        (CRAY, 67..=67, "power", "VRM configuration"),
    ];
    each_case(cases, |(recording, ids, kind, words)| {
        let (mut path, mut recorded) = Default::default();
        let serve_until = |bmc: &Bmc, path: &str, recorded: &Value, last: u32| {
            let mut entries = items(&recorded["Members"]).to_vec();
            entries.retain(|it| text(&it["Id"]).parse::<u32>().unwrap() <= last);
            bmc.serve(path, json!({"Members": entries}));
        };
        let probed = ProbedSite::bare(|bmc| {
            load(bmc, recording);
            let logs = expected(recording.0)["logs"].take();
            let is_hardware_log = |it: &&String| {
                !it.contains("Managers/1/") && !it.contains("FaultList") && !it.contains("Lclog")
            };
            path = logs
                .as_object()
                .unwrap()
                .keys()
                .find(is_hardware_log)
                .unwrap()
                .clone();
            recorded = bmc.edit(&path, Value::take);
            serve_until(bmc, &path, &recorded, ids.start() - 1);
        });
        let cause = probed.cause_after(|bmc| serve_until(bmc, &path, &recorded, *ids.end()));
        assert_cause(&cause, kind, words);
        assert_mentions(&probed.history(&[]), &[words]);
        for entry in items(&cause["entries"]) {
            assert!(
                ids.contains(&text(&entry["id"]).parse().unwrap()),
                "{cause}"
            );
        }
    });
}

#[test]
#[ignore = "reads the recordings in TNR_SHARED"]
fn only_the_running_bios_task_holds_a_cut() {
    each_case(LISTS, |(name, system, list)| {
        let probed = ProbedSite::bare(|bmc| {
            load(bmc, system);
            load(bmc, (name, None));
            if system == DELL {
                let manager = "/redfish/v1/Managers/iDRAC.Embedded.1";
                bmc.edit(manager, |it| {
                    it["Links"]["Oem"]["Dell"]["Jobs"] = link(list)
                });
            }
        });
        let is_running = expected(name)["update_running"] == true;
        assert_eq!(is_busy(&probed), is_running);
        let remediation = probed.hang();
        if is_running {
            assert_mentions(&remediation.wait_for_hold("HostBusy"), &["BIOS Verify"]);
            pass(Duration::from_secs(70));
            return assert_eq!(probed.site.b.resets(), NOTHING);
        }
        remediation.wait_until_gone();
        assert_eq!(probed.site.b.resets(), HARD_CYCLE);

        // The scheduled job starts.
        if name == "dell-jobs-scheduled" {
            probed.bmc().edit(list, |jobs| {
                let mut jobs = jobs["Members"].as_array_mut().unwrap().iter_mut();
                jobs.find(|it| it["JobState"] == "Scheduled").unwrap()["JobState"] =
                    "Running".into();
            });
            assert!(is_busy(&probed));
        }
    });
}

#[test]
#[ignore = "reads the recordings in TNR_SHARED"]
fn a_power_supply_that_fails_is_named() {
    let probed = ProbedSite::start(|_| ());
    let cause = probed.cause_after(|bmc| {
        load(bmc, LENOVO_POWER);
        set_in_system(bmc, "Status", json!({"Health": "Critical"}));
    });
    let part = expected(LENOVO_POWER.0)["failed_part"].take();
    assert_cause(&cause, "power", text(&part));
    assert_mentions(
        &probed.check()["hardware"]["failingParts"].to_string(),
        &[text(&part)],
    );
}
