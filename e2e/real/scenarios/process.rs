//! `tnr run` as a process: starting, serving, logging and stopping.

use std::process::Command;

use serde_json::Value;

use crate::harness::json::text;
use crate::harness::process::Process;
use crate::harness::tools::{isolated, tnr_binary};
use crate::harness::{Cluster, Setup, assert_mentions, http, wait_for};

const NO_LISTENERS: [&str; 2] = ["--metrics-bind-address=0", "--health-probe-bind-address=0"];

#[track_caller]
fn assert_fails_in_one_line(command: &mut Command, words: &[&str]) {
    let process = Process::spawn(command.env("NODE_NAME", "node-a"));
    assert!(!process.wait_for_exit().success());
    let output = process.log();
    assert_eq!(output.lines().count(), 1, "{output}");
    assert_mentions(&output, words);
}

#[test]
fn without_a_kubeconfig_it_says_what_to_do() {
    let mut command = isolated(&tnr_binary());
    assert_fails_in_one_line(command.arg("run").args(NO_LISTENERS), &["KUBECONFIG"]);
}

#[test]
fn with_a_port_in_use_it_says_which() {
    let cluster = Cluster::pooled(&Setup::default());
    let launcher = cluster.tnr();
    let taken = cluster.address.to_string();
    let mut command = launcher.command(&["run", NO_LISTENERS[1], "--metrics-bind-address", &taken]);
    assert_fails_in_one_line(&mut command, &[&taken]);
}

#[test]
fn it_is_healthy_without_the_api_and_exits_cleanly_on_sigterm() {
    let cluster = Cluster::pooled(&Setup::default());
    let tnr = cluster.tnr().start();
    assert_eq!(
        tnr.metric("tnr_build_info", &[("version", env!("CARGO_PKG_VERSION"))]),
        Some(1.0)
    );
    cluster.api_server.signal("STOP");
    let health = tnr.probe("/healthz");
    cluster.api_server.signal("CONT");
    assert_eq!(health, 200);
    assert_eq!(tnr.probe("/nowhere"), 404);
    tnr.signal("TERM");
    assert!(tnr.wait_for_exit().success());
}

#[test]
fn variables_set_what_flags_do_not_and_a_misspelt_one_is_named() {
    let cluster = Cluster::pooled(&Setup::default());
    let tnr = cluster
        .tnr()
        .env("TNR_DRY_RUN", "Yes")
        .env(
            "TNR_WATCH_NAMESPACE",
            "two-node-remediation, openshift-machine-api\n",
        )
        .env("TNR_LOG_FORMAT", "json")
        .args(&["--log-format=text"])
        .env("TNR_METRICS_CERT_DIR", "")
        .env("TNR_PROBE_INTERVAL", " ")
        .env("TNR_TRIGER_AFTER", "1m")
        .start();
    let namespaces = r#"namespaces=["two-node-remediation", "openshift-machine-api"]"#;
    let log = tnr.log();
    assert_mentions(&log, &["dry_run=true", namespaces, "TNR_TRIGER_AFTER"]);
    assert_eq!(log.matches("ignoring a variable").count(), 1, "{log}");

    for (variable, value, flag) in [
        ("TNR_DRY_RUN", "maybe", "--dry-run"),
        ("TNR_TRIGGER_AFTER", "5", "--trigger-after"),
    ] {
        let output = cluster.tnr().env(variable, value).output(&["run"]);
        assert_eq!(output.status.code(), Some(2));
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &[value, flag]);
    }
}

#[test]
fn json_logs_give_the_ports_that_it_chose() {
    let cluster = Cluster::pooled(&Setup::default());
    let launcher = cluster.tnr().env("NODE_NAME", "node-a");
    let tnr = Process::spawn(&launcher.command(&[
        "run",
        "--log-format=json",
        "--metrics-bind-address=127.0.0.1:0",
        "--health-probe-bind-address=127.0.0.1:0",
    ]));
    for (endpoint, path) in [("metrics", "/metrics"), ("health", "/healthz")] {
        let address = wait_for("the address in the log", || {
            tnr.assert_running();
            let log = tnr.log();
            let lines = log
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n'));
            let entries = lines.map(|line| serde_json::from_str::<Value>(line).expect(line));
            let mut fields = entries.map(|it| it.get("fields").unwrap_or(&it).clone());
            let listening =
                fields.find(|it| it["message"] == "listening" && it["endpoint"] == endpoint)?;
            Some(text(&listening["address"]).to_owned())
        });
        http::get(&format!("http://{address}{path}")).unwrap();
    }
}
