//! Work on the host holds a cut, for a limited time, and never a power-on.

use std::time::Duration;

use serde_json::{Value, json};

use super::case::*;
use crate::harness::json::{items, seconds_ago, text};
use crate::harness::time::{self, Instant};
use crate::harness::{stays, wait_until, wait_within};

const JOBS: &str = "/redfish/v1/Managers/1/Oem/Dell/Jobs";
const UPDATES: &str = "/redfish/v1/UpdateService";

/// Gives the manager a list with 120 finished jobs and then this one, in pages of 50.
fn set_dell_job(bmc: &Bmc, job_type: &str, state: &str) {
    bmc.edit(MANAGER, |it| {
        it["Links"]["Oem"]["Dell"]["Jobs"] = link(JOBS)
    });
    let paths = Vec::from_iter((0..=120).map(|number| format!("{JOBS}/JID_{number}")));
    for path in &paths {
        bmc.serve(
            path,
            json!({"JobType": "FirmwareUpdate", "JobState": "Completed"}),
        );
    }
    bmc.serve(
        &paths[120],
        json!({"Name": "A job", "JobType": job_type, "JobState": state}),
    );
    bmc.serve(
        JOBS,
        collection(&Vec::from_iter(paths.iter().map(String::as_str))),
    );
    bmc.set_page_size(50);
    bmc.support_expand();
}

fn set_update_service(bmc: &Bmc, document: Value) {
    bmc.edit(ROOT, |root| root["UpdateService"] = link(UPDATES));
    bmc.serve(UPDATES, document);
}

fn set_ilo_state(bmc: &Bmc, state: &str) {
    set_update_service(bmc, json!({"Oem": {"Hpe": {"State": state}}}));
}

fn set_stage(bmc: &Bmc, stage: &str) {
    set_in_system(bmc, "BootProgress", json!({"LastState": stage}));
}

fn break_tasks(bmc: &Bmc, effect: Effect) {
    bmc.set_task("BIOS Update", "Running");
    bmc.inject(Fault::new(When::Under(TASKS), effect));
}

type Shown = (&'static str, fn(&Bmc));

#[test]
fn firmware_being_written_or_a_person_in_setup_holds_a_cut() {
    let cases: [Shown; 9] = [
        ("A job", |bmc| {
            set_dell_job(bmc, "FirmwareUpdate", "Running")
        }),
        ("A job", |bmc| {
            set_dell_job(bmc, "BIOSConfiguration", "Running")
        }),
        ("firmware", |bmc| set_ilo_state(bmc, "Updating")),
        ("firmware", |bmc| {
            set_update_service(bmc, json!({"Status": {"State": "Updating"}}))
        }),
        ("BIOS Update", |bmc| bmc.set_task("BIOS Update", "Running")),
        ("Task 0", |bmc| {
            bmc.set_task("Task 0", "Running");
            bmc.edit(&format!("{TASKS}/1"), |it| {
                it["Payload"]["TargetUri"] = format!("{UPDATES}/FirmwareInventory/1").into()
            });
        }),
        ("setup", |bmc| set_stage(bmc, "SetupEntered")),
        ("setup", |bmc| {
            set_in_system(
                bmc,
                "Oem",
                json!({"Lenovo": {"SystemStatus": "SystemRunningInSetup"}}),
            )
        }),
        ("FirmwareUpdate", |bmc| set_stage(bmc, "FirmwareUpdate")),
    ];
    each_case(cases, |(words, show)| {
        let probed = ProbedSite::start(show);
        let report = probed.check();
        let guard = items(&report["guards"])
            .iter()
            .find(|it| it["name"] == "HostBusy");
        assert_mentions(text(&guard.unwrap()["message"]), &[words]);

        assert_mentions(&probed.hang().wait_for_hold("HostBusy"), &[words]);
        pass(Duration::from_secs(70));
        assert_eq!(probed.site.b.resets(), NOTHING);
    });
}

#[test]
fn work_that_is_not_running_or_cannot_be_read_holds_nothing() {
    let cases: [Shown; 13] = [
        ("scheduled", |bmc| {
            set_dell_job(bmc, "FirmwareUpdate", "Scheduled")
        }),
        ("an export", |bmc| {
            set_dell_job(bmc, "ExportConfiguration", "Running")
        }),
        ("a lingering error", |bmc| set_ilo_state(bmc, "Error")),
        ("starting", |bmc| bmc.set_task("BIOS Update", "Starting")),
        ("suspended", |bmc| bmc.set_task("BIOS Update", "Suspended")),
        ("finished", |bmc| bmc.set_task("BIOS Update", "Completed")),
        ("a reset", |bmc| bmc.set_task("Computer Reset", "Running")),
        ("unauthorized", |bmc| break_tasks(bmc, Effect::refuse(401))),
        ("forbidden", |bmc| break_tasks(bmc, Effect::refuse(403))),
        ("missing", |bmc| break_tasks(bmc, Effect::refuse(404))),
        ("come back later", |bmc| {
            break_tasks(
                bmc,
                Effect::Reply(Reply::empty(503).header("retry-after", "60")),
            )
        }),
        ("no JSON", |bmc| {
            break_tasks(bmc, Effect::Reply(Reply::raw(200, "<html>")))
        }),
        ("silent", |bmc| break_tasks(bmc, Effect::Silent)),
    ];
    each_case(cases, |(_, show)| {
        let probed = ProbedSite::start(show);
        let remediation = probed.hang();
        // This is time for the look to give up, and for Pacemaker's next sample.
        wait_within(Duration::from_secs(80), "the cut", || {
            probed.site.b.resets().pop()
        });
        remediation.wait_until_gone();
        assert_eq!(probed.site.b.resets(), HARD_CYCLE);
        assert!(probed.bmc().failed_logins().len() <= 1);
    });
}

#[test]
fn the_host_gets_its_time_to_boot_after_the_work_or_after_the_limit() {
    for ends in [true, false] {
        let probed = ProbedSite::start(|bmc| bmc.set_task("BIOS Update", "Running"));
        probed.site.b.hang();
        let timeouts = json!({"timeouts": {"hostBusy": "10m", "boot": "5m"}});
        let remediation = probed.site.remediate(&probed.site.b, timeouts);
        remediation.wait_for_hold("HostBusy");
        let began = Instant::now();
        if ends {
            pass(Duration::from_mins(2));
            probed.bmc().set_task("BIOS Update", "Completed");
        }
        remediation.wait_for_hold("StillBooting");
        probed.site.b.wait_for_resets(HARD_CYCLE);
        let due = if ends { 2 + 5 } else { 10 + 5 } * 60;
        let waited = began.elapsed().as_secs();
        assert!((due - 2..due + 75).contains(&waited), "{waited} s");
    }
}

#[test]
fn work_that_begins_during_a_graceful_shutdown_holds_the_escalation() {
    let probed = ProbedSite::start(|_| ());
    let host = &probed.site.b;
    host.lose_kubelet();
    host.ignore_shutdown();
    let spec = json!({"timeouts": {"gracefulShutdown": "1m"}});
    let remediation = probed.site.remediate(host, spec);
    host.wait_for_resets(&["GracefulShutdown"]);
    probed.bmc().set_task("BIOS Update", "Running");
    remediation.wait_until("the attempt to fail", &|it| {
        it["status"]
            .to_string()
            .contains("ForceOff is held by HostBusy")
    });
    assert_eq!(host.resets(), ["GracefulShutdown"]);

    // The shutdown takes effect after all, and the power-on that is owed does not wait for the work.
    host.shut_down();
    wait_within(Duration::from_mins(4), "the power-on", || {
        (host.resets() == ["GracefulShutdown", "On"]).then_some(())
    });
}

#[test]
fn a_host_whose_last_attempt_met_work_is_not_given_up_during_it() {
    let probed = ProbedSite::start(|_| ());
    let host = &probed.site.b;
    host.lose_kubelet();
    host.ignore_shutdown();
    let spec = json!({"maxAttempts": 1, "timeouts": {"gracefulShutdown": "1m", "boot": "2m"}});
    let remediation = probed.site.remediate(host, spec);
    host.wait_for_resets(&["GracefulShutdown"]);
    probed.bmc().set_task("BIOS Update", "Running");
    stays(2 * PROBE, "it is not given up", || {
        remediation.phase() != "Exhausted"
    });
    probed.bmc().set_task("BIOS Update", "Completed");
    remediation.wait_for_phase("Exhausted");
    assert_eq!(host.resets(), ["GracefulShutdown"]);
}

#[test]
fn a_server_error_during_the_search_decides_on_expand_only_if_it_comes_again() {
    for (times, expands) in [(1, true), (2, false)] {
        let expanded = format!("{TASKS}?$expand=.($levels=1)");
        let error = Fault::new(When::Path(expanded.clone()), Effect::refuse(500));
        let probed = ProbedSite::start(|bmc| bmc.inject(error.times(times)));
        let stored = if expands { &expanded } else { TASKS };
        assert_eq!(
            probed.hardware()["links"]["work"]["sources"],
            json!([stored])
        );
    }
}

#[test]
fn a_refused_cut_is_not_repeated_once_the_bmc_shows_work() {
    let probed = ProbedSite::start(|_| ());
    let refusal = Fault::new(When::Reset("ForceOff"), Effect::refuse(409));
    probed.bmc().inject(refusal);
    let remediation = probed.hang();
    wait_until("the cut", || !probed.site.b.resets().is_empty());
    probed.bmc().set_task("BIOS Update", "Running");
    remediation.wait_for_phase("Holding");
    let refused = probed.site.b.resets();
    assert!(refused.len() <= 2, "{refused:?}");
    probed.bmc().clear_faults();
    probed.bmc().set_task("BIOS Update", "Completed");
    pass(Duration::from_mins(3));
    assert_eq!(probed.site.b.resets(), refused);
}

#[test]
fn a_host_that_is_off_is_powered_on_without_a_look_for_work() {
    let probed = ProbedSite::start(|bmc| bmc.set_task("BIOS Update", "Running"));
    let requests = probed.requests_during(|| {
        probed.site.b.stay_off();
        let remediation = probed.site.remediate(&probed.site.b, json!({}));
        remediation.wait_until_gone();
    });
    assert_eq!(probed.site.b.resets(), ["On"]);
    assert!(
        !requests.iter().any(|it| it.contains(TASKS)),
        "{requests:?}"
    );
}

#[test]
fn an_update_that_the_power_cycle_starts_gives_the_host_its_time_afterwards() {
    each_case([1, 2], |max_attempts| {
        let probed = ProbedSite::start(|bmc| bmc.set_task("BIOS Update", "Pending"));
        probed.site.b.hang_on_boot(1);
        let remediation = probed.hang();
        remediation.patch_spec(&json!({"maxAttempts": max_attempts}));
        remediation.wait_for_phase("Booting");
        probed.bmc().set_task("BIOS Update", "Running");
        pass(Duration::from_mins(10));
        probed.bmc().set_task("BIOS Update", "Completed");
        let is_left_alone =
            || remediation.phase() != "Exhausted" && probed.site.b.resets() == HARD_CYCLE;
        stays(BOOT, "the host is neither cut nor given up", is_left_alone);
        wait_within(2 * PROBE, "the next step", || {
            (!is_left_alone()).then_some(())
        });
    });
}

#[test]
fn a_silent_task_list_is_asked_once_for_an_escalation_and_the_host_is_read_meanwhile() {
    let probed = ProbedSite::start(|_| ());
    let host = &probed.site.b;
    host.lose_kubelet();
    host.ignore_shutdown();
    probed
        .site
        .remediate(host, json!({"timeouts": {"gracefulShutdown": "65s"}}));
    host.wait_for_resets(&["GracefulShutdown"]);
    let (earlier, began) = (probed.bmc().requests().len(), Instant::now());
    break_tasks(probed.bmc(), Effect::Silent);
    wait_until("the escalation", || host.resets().len() > 1);
    assert!(began.elapsed() < Duration::from_secs(135));

    let requests = probed.bmc().requests().split_off(earlier);
    assert_eq!(
        requests
            .iter()
            .filter(|it| it.path.starts_with(TASKS))
            .count(),
        1
    );
    let longest_gap = requests
        .windows(2)
        .map(|pair| pair[1].at - pair[0].at)
        .max();
    assert!(
        longest_gap < Some(Duration::from_secs(12)),
        "{longest_gap:?}"
    );
}

#[test]
fn a_recent_reset_by_the_bmcs_own_clock_restarts_the_time_to_boot() {
    let probed = ProbedSite::start(|bmc| {
        bmc.edit(MANAGER, |it| {
            it["DateTime"] = "2001-03-01T12:15:00+02:00".into()
        });
        set_in_system(bmc, "LastResetTime", "2001-03-01T10:00:00Z".into());
    });
    probed.site.b.hang();
    pass(BOOT + Duration::from_mins(1));
    let remediation = probed.site.remediate(&probed.site.b, json!({}));
    let began = Instant::now();
    assert_mentions(&remediation.wait_for_hold("StillBooting"), &["a reset"]);
    probed.site.b.wait_for_resets(HARD_CYCLE);
    let waited = began.elapsed().as_secs();
    assert!((5 * 60 - 2..7 * 60).contains(&waited), "{waited} s");
}

#[test]
fn a_boot_stage_that_moves_on_restarts_the_time_to_boot() {
    let probed = ProbedSite::start(|bmc| set_stage(bmc, "MemoryInitializationStarted"));
    probed.site.b.hang();
    probed.site.b.set_last_transition(seconds_ago(18 * 60));
    let remediation = probed.site.remediate(&probed.site.b, json!({}));
    remediation.wait_for_hold("StillBooting");
    set_stage(probed.bmc(), "OSBootStarted");
    let moved_at = time::now();
    stays(BOOT, "the host is left alone", || {
        probed.site.b.resets().is_empty()
    });
    probed.site.b.wait_for_resets(HARD_CYCLE);
    assert!(time::now() < moved_at + BOOT + Duration::from_secs(75));
}

#[test]
fn a_look_makes_at_most_four_requests_and_a_probe_three() {
    let probed = ProbedSite::start(|bmc| {
        set_dell_job(bmc, "FirmwareUpdate", "Scheduled");
        set_update_service(bmc, json!({}));
        bmc.set_task("Computer Reset", "Completed");
        set_in_system(bmc, "LastResetTime", "2001-03-01T10:00:00Z".into());
        (0..520).for_each(|_| bmc.write_log("OK", "Nothing happened"));
    });
    for new_entries in [0, 10, 50] {
        (0..new_entries).for_each(|_| probed.bmc().write_log("OK", "Nothing happened"));
        let probed_at = probed.site.ledger()["nodes"]["node-b"]["probe"]["at"].take();
        let requests = probed.requests_during(|| {
            wait_until("a probe", || {
                probed.site.ledger()["nodes"]["node-b"]["probe"]["at"] != probed_at
            });
            pass(Duration::from_secs(10));
        });
        assert!((2..=3).contains(&requests.len()), "{requests:?}");
    }

    let requests = probed.requests_during(|| {
        probed.hang();
        probed.site.b.wait_for_resets(HARD_CYCLE);
    });
    assert_eq!(requests.len(), 4, "{requests:?}");
}

#[test]
fn a_list_that_a_firmware_update_has_moved_is_found_again() {
    let probed = ProbedSite::start(|_| ());
    pass(Duration::from_mins(31));
    let moved = "/redfish/v1/TaskService/NewTasks";
    probed.bmc().set_task("BIOS Update", "Running");
    probed
        .bmc()
        .serve(moved, collection(&[&format!("{TASKS}/1")]));
    probed
        .bmc()
        .serve("/redfish/v1/TaskService", json!({"Tasks": link(moved)}));
    let old_list = When::Path(format!("{TASKS}?$expand=.($levels=1)"));
    probed
        .bmc()
        .inject(Fault::new(old_list, Effect::refuse(404)));
    probed.hang().wait_for_hold("HostBusy");
}
