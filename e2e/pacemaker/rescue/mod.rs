//! `tnr rescue` against recorded output of Pacemaker, a simulated BMC and a real API server.

mod devices;
mod fixture;

use std::fs;
use std::net::TcpListener;

use serde_json::json;

use self::fixture::{RescueFixture, sample, wait_for_log};
use crate::harness::bmc::{Effect, Fault, PASSWORD, Power, When};
use crate::harness::json::{documents, text};
use crate::harness::{Cluster, NODE_B, crds, tools, wait_until};
use crate::install;

const RECORD: &str = "state/rescue.json";

#[test]
fn a_stalled_fence_is_retried_once_the_bmc_answers_and_nothing_is_switched() {
    let host = RescueFixture::new("healthy");
    let service = host.start(&[]);
    wait_for_log(&service, "BMC reads On");
    host.bmc
        .inject(Fault::new(When::Always, Effect::refuse(503)));
    host.write("crm_mon", &sample("unclean-gave-up"));
    wait_for_log(&service, "cannot use the peer's BMC");
    host.assert_untouched();
    host.bmc.clear_faults();
    wait_for_log(&service, "the next retry waits until 1m");
    assert_eq!(host.calls("crm_attribute --type crm_config"), 1);
    assert_eq!(host.bmc.resets(), [""; 0]);
}

#[test]
fn a_lone_boot_waits_for_pacemaker_and_repeats_an_ignored_on_as_one_wake() {
    let host = RescueFixture::new("before-dc");
    host.write("status", "102");
    let ignored = Fault::new(When::AnyReset, Effect::Ignore).times(1);
    host.bmc.inject(ignored);
    let service = host.start(&[]);
    wait_for_log(&service, "Pacemaker must be running");
    fs::remove_file(host.path("status")).unwrap();
    wait_for_log(&service, "no designated controller");
    host.write("crm_mon", &sample("power-loss"));
    wait_for_log(&service, "BMC reads On");
    assert_eq!(host.bmc.resets().len(), 2);
    assert_eq!(host.bmc.host().history().last(), Some(&Power::On));
    let record = host.record();
    assert_eq!(record["wakes"].as_array().unwrap().len(), 2);
    assert_eq!(record["ofALaterVersion"], json!({"kept": true}));
    for text in [service.log(), host.read(RECORD), host.read("calls")] {
        assert!(!text.contains(PASSWORD), "{text}");
    }
    assert!(host.once(&[]).1.contains("another tnr rescue"));
    service.signal("TERM");
    assert!(service.wait_for_exit().success());
}

#[test]
fn a_hold_is_logged_once_and_the_peer_is_woken_when_it_is_lifted() {
    let host = RescueFixture::new("power-loss");
    host.use_cib("peer-standby.cib");
    let service = host.start(&[]);
    wait_for_log(&service, "Standby: node-b");
    host.wait_for_looks();
    host.assert_untouched();
    assert_eq!(service.log().matches("Standby").count(), 1);
    host.use_cib("power-loss.cib");
    wait_for_log(&service, "sent On");
    assert_eq!(host.bmc.resets(), ["On"]);
}

#[test]
fn each_hold_is_read_from_where_it_is_kept() {
    let holds = [
        (
            "Maintenance",
            "cibadmin",
            "\"stonith-enabled\"",
            "\"maintenance-mode\"",
        ),
        ("systemd is stopping", "systemctl", "running", "stopping"),
        (
            "Pacemaker is stopping",
            "crm_mon",
            "shutdown=\"false\"",
            "shutdown=\"true\"",
        ),
        (
            "Pacemaker is stopping",
            "crm_mon",
            "\"running\"",
            "\"shutting_down\"",
        ),
        ("HoldFile", "state/hold", "", ""),
        ("NeverSeen", RECORD, "node-b", "node-c"),
        ("StayedAway", RECORD, "false", "true"),
        (
            "BudgetSpent",
            RECORD,
            "[\"2020",
            "[\"2999-01-01T00:00:00Z\", \"2999-01-01T00:00:00Z\", \"2999",
        ),
    ];
    for (hold, file, old, new) in holds {
        let host = RescueFixture::new("power-loss");
        host.edit(file, old, new);
        let (_, text) = host.once(&[]);
        assert!(
            text.contains("holding for") && text.contains(hold),
            "{text}"
        );
    }
}

#[test]
fn a_systemd_that_gives_no_answer_is_no_hold() {
    for answer in ["unknown\n", ""] {
        let host = RescueFixture::new("unclean-gave-up");
        host.write("systemctl", answer);
        let (_, text) = host.once(&["--dry-run"]);
        assert!(text.contains("would ask"), "{text}");
    }
}

#[test]
fn a_dry_run_tries_the_bmc_warns_of_slow_settings_and_writes_nothing() {
    let host = RescueFixture::new("unclean-gave-up");
    fs::remove_dir_all(host.path("state")).unwrap();
    let (is_ok, text) = host.once(&["--dry-run"]);
    assert!(is_ok, "{text}");
    let parts = [
        "stalled fence",
        "reads Off",
        "would ask",
        "recheck-interval",
        "disable_timeout",
    ];
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    assert!(!host.path("state").exists());
    host.assert_untouched();
}

#[test]
fn bad_input_gets_one_line_with_the_cure_and_nothing_is_switched() {
    type Spoil = fn(&RescueFixture);
    let cases: [(&str, Spoil); 9] = [
        ("not on the PATH", |it| {
            fs::remove_dir_all(it.path("bin")).unwrap()
        }),
        ("Pacemaker must be running", |it| it.write("status", "102")),
        ("is not permitted", |it| it.write("status", "4")),
        ("two-node cluster", |it| it.write("crm_node", "node-c")),
        ("no fence device for node-b", |it| {
            it.edit("cibadmin", "value=\"node-b\"", "value=\"c\"")
        }),
        ("not hold the password", |it| {
            it.edit("cibadmin", PASSWORD, "lrm://")
        }),
        ("not hold the password", |it| {
            it.edit("cibadmin", "\"password\"", "\"password_script\"")
        }),
        ("is damaged; remove it", |it| {
            it.write(RECORD, "{\"peer\": \"no")
        }),
        ("give --state-dir a directory", |it| {
            fs::create_dir(it.path("state/rescue.json.new")).unwrap();
        }),
    ];
    for (cause, spoil) in cases {
        let host = RescueFixture::new("unclean-gave-up");
        spoil(&host);
        let record = host.read(RECORD);
        let (is_ok, text) = host.once(&[]);
        assert!(!is_ok && text.contains(cause), "{cause}: {text}");
        assert_eq!(text.lines().count(), 1, "{text}");
        assert_eq!(host.read(RECORD), record);
        host.assert_untouched();
    }
}

#[test]
fn a_write_that_pacemaker_refuses_is_an_error() {
    let host = RescueFixture::new("unclean-gave-up");
    fs::remove_file(host.path("crm_attribute")).unwrap();
    let (is_ok, text) = host.once(&[]);
    assert!(!is_ok && text.contains("crm_attribute failed"), "{text}");
    let record = host.record();
    assert_eq!(record["fenceRetries"], 0);
    assert!(!record.to_string().contains("RescueFenceRetried"));
}

#[test]
fn a_stall_is_retried_after_the_fence_history_was_cleared() {
    let host = RescueFixture::new("unclean-gave-up");
    let status = host.read("crm_mon");
    let lines = status.lines().filter(|it| !it.contains("<fence_event"));
    host.write("crm_mon", &String::from_iter(lines));
    let service = host.start(&[]);
    wait_for_log(&service, "to begin a fence by itself");
    wait_for_log(&service, "asked Pacemaker");
}

#[test]
fn a_damaged_record_is_set_aside_while_both_are_members_and_the_next_stall_is_retried() {
    let host = RescueFixture::new("healthy");
    host.write(RECORD, "{\"peer\": ");
    let service = host.start(&[]);
    wait_for_log(&service, "BMC reads On");
    assert_eq!(host.read("state/rescue.json.damaged"), "{\"peer\": ");
    host.write("crm_mon", &sample("unclean-gave-up"));
    wait_for_log(&service, "asked Pacemaker");
}

#[test]
fn an_empty_kubeconfig_is_an_api_that_is_down_and_the_dry_run_shows_the_services_view() {
    let host = RescueFixture::new("power-loss");
    assert!(host.once(&["--dry-run"]).1.contains("has not reported"));
    host.edit(
        RECORD,
        "\"wakes\"",
        "\"pause\": \"it was\\u001b paused\", \"wakes\"",
    );
    host.write("kubeconfig", "");
    let args = [
        "--kubeconfig",
        &host.path("kubeconfig").display().to_string(),
    ];
    let service = host.start(&args);
    wait_for_log(&service, "holding for Paused: it was paused");
    host.wait_for_looks();
    host.assert_untouched();
    let (_, text) = host.once(&["--dry-run"]);
    let view = text.lines().find(|it| it.starts_with("the service, at "));
    assert!(view.unwrap().contains("as if the API were down"), "{text}");
    service.signal("TERM");
    service.wait_for_exit();
    assert!(host.once(&["--dry-run"]).1.contains("is not running"));

    host.write(RECORD, include_str!("record.json"));
    wait_for_log(&host.start(&args), "sent On");
}

#[test]
fn a_record_of_3ea4c03_leads_to_a_power_on_and_keeps_its_entries() {
    let host = RescueFixture::new("power-loss");
    let stored = include_str!("../../fixtures/written-by-3ea4c03/rescue.json");
    host.write(RECORD, stored);
    let before = host.record();
    wait_for_log(&host.start(&[]), "sent On");
    assert_eq!(host.bmc.resets(), ["On"]);
    let after = host.record();
    assert_eq!(after["wakes"].as_array().unwrap().len(), 2);
    assert_eq!(after["unreported"][0], before["unreported"][0]);
}

#[test]
fn a_wake_that_cannot_be_recorded_is_not_sent() {
    let host = RescueFixture::new("before-dc");
    let service = host.start(&[]);
    wait_for_log(&service, "BMC reads Off");
    fs::create_dir(host.path("state/rescue.json.new")).unwrap();
    host.write("crm_mon", &sample("power-loss"));
    wait_for_log(&service, "cannot write to");
    host.wait_for_looks();
    host.assert_untouched();
}

#[test]
fn a_refused_login_is_not_repeated_by_the_next_process() {
    let host = RescueFixture::new("unclean-gave-up");
    host.edit("cibadmin", PASSWORD, "wrong");
    assert!(!host.once(&[]).0);
    let failures = host.bmc.failed_logins().len();
    assert!((1..=2).contains(&failures));
    assert!(host.once(&[]).1.contains("To avoid a lockout"));
    assert_eq!(host.bmc.failed_logins().len(), failures);
    host.assert_untouched();
}

#[test]
fn credentials_may_be_files_as_an_editor_saves_them() {
    let host = RescueFixture::new("healthy");
    host.edit("cibadmin", PASSWORD, "lrm://");
    fs::create_dir(host.path("keys")).unwrap();
    for (key, value) in host.bmc.secret() {
        let name = format!("keys/{}", key.to_uppercase());
        host.write(&name, &format!("\u{feff}{value}\r\n"));
    }
    let keys = host.path("keys").display().to_string();
    let (is_ok, text) = host.once(&["--credentials", &keys]);
    assert!(is_ok && text.contains("reads On"), "{text}");
    host.write("keys/PASSWORD", "");
    let (_, text) = host.once(&["--credentials", &keys]);
    assert!(text.contains("`password` is missing or empty"), "{text}");
}

#[test]
fn the_shipped_rights_suffice_to_remember_pauses_and_to_report() {
    const NAMESPACE: &str = "two-node-remediation";
    let plane = Cluster::empty();
    let api = &plane.api;
    crds::install(api, &crds::ours());
    api.create_namespace(NAMESPACE);
    let rbac = tools::repository("deploy/rescue/rbac.yaml");
    plane.kubectl(&["apply", "-f", &rbac.to_string_lossy()]);
    api.create(&install::node(NODE_B));
    let host = RescueFixture::new("power-loss");
    let token = api.token_of(NAMESPACE, "tnr-rescue");
    let kubeconfig = plane.kubeconfig_for(&api.url, &token, NAMESPACE);
    host.write("kubeconfig", &kubeconfig.to_string());
    let path = host.path("kubeconfig").display().to_string();
    let args = ["--kubeconfig", &path];

    plane.kubectl(&["cordon", NODE_B]);
    wait_until("the cordon", || host.once(&args).1.contains("was cordoned"));
    api.create(&json!({
        "apiVersion": "remediation.twonode.io/v1alpha1", "kind": "PowerLedger",
        "metadata": {"name": "cluster", "namespace": NAMESPACE,
            "annotations": {"remediation.twonode.io/paused": ""}},
    }));
    plane.kubectl(&["uncordon", NODE_B]);
    wait_until("the pause", || {
        host.once(&args).1.contains("PowerLedger was paused")
    });
    host.edit("kubeconfig", &token, "expired");
    assert!(host.once(&args).1.contains("holding for Paused"));

    host.write("kubeconfig", &kubeconfig.to_string());
    plane.kubectl(&["delete", "powerledger", "cluster", "-n", NAMESPACE]);
    let _service = host.start(&args);
    wait_until("an Event for the wake", || {
        let events = api.list("/api/v1/namespaces/default/events");
        let mut events = events
            .iter()
            .filter(|it| it["involvedObject"]["name"] == NODE_B);
        events.any(|it| it["message"].to_string().contains("power node-b on"))
    });
    wait_until("an empty queue", || {
        host.record()["unreported"] == json!([])
    });
    assert_eq!(host.bmc.resets(), ["On"]);
    let lease = api.list(&format!(
        "/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
    ));
    let report = text(&lease[0]["metadata"]["annotations"]["remediation.twonode.io/report"]);
    assert_eq!(report.matches("power node-b on").count(), 1, "{report}");
}

#[test]
fn rounds_go_on_while_a_call_to_the_api_hangs() {
    let host = RescueFixture::new("before-dc");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let cluster = json!({"server": format!("http://{}", server.local_addr().unwrap())});
    let kubeconfig = json!({
        "current-context": "hung",
        "clusters": [{"name": "hung", "cluster": cluster}],
        "contexts": [{"name": "hung", "context": {"cluster": "hung"}}],
    });
    host.write("kubeconfig", &kubeconfig.to_string());
    let service = host.start(&["--kubeconfig", &host.path("kubeconfig").to_string_lossy()]);
    wait_for_log(&service, "did not answer in time");
    // A service that waited for its calls would begin new ones between any two rounds.
    let (mut unanswered, mut looks_at_latest_call) = (Vec::new(), usize::MAX);
    wait_until("two rounds within one call", || {
        let looks = host.calls("crm_mon");
        while let Ok(connection) = server.accept() {
            unanswered.push(connection);
            looks_at_latest_call = host.calls("crm_mon");
        }
        looks.saturating_sub(looks_at_latest_call) >= 2
    });
    host.write("crm_mon", &sample("power-loss"));
    wait_for_log(&service, "sent On");
}

#[test]
fn both_units_are_confined_alike() {
    let confinement = |path| {
        let unit = fs::read_to_string(tools::repository(path)).unwrap();
        let lines = unit.lines().skip_while(|it| *it != "DynamicUser=yes");
        Vec::from_iter(lines.filter(|it| !it.starts_with('#')).map(String::from))
    };
    let rescue = confinement("deploy/rescue/tnr-rescue.service");
    assert!(rescue.iter().any(|it| it == "LimitCORE=0"));
    assert_eq!(confinement("deploy/collect/tnr-collect.service"), rescue);
}

#[test]
fn a_kubeconfig_in_the_environment_is_not_read() {
    let host = RescueFixture::new("healthy");
    host.write("kubeconfig", "not: [yaml");
    let mut command = host.command();
    command
        .arg("--once")
        .env("KUBECONFIG", host.path("kubeconfig"));
    assert!(tools::stdout_of(&mut command).contains("node-a and node-b are online"));
}

#[test]
fn the_machine_config_holds_the_shipped_unit() {
    let read = |name| fs::read_to_string(tools::repository("deploy/rescue").join(name)).unwrap();
    let config = documents(&read("machineconfig.yaml")).remove(0);
    let unit = &config["spec"]["config"]["systemd"]["units"][0];
    assert_eq!(unit["contents"], read("tnr-rescue.service"));
}
