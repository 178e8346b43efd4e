//! `tnr check --all-contexts` over 200 contexts, a tenth of them silent, beside one silent context alone.
//! The others all lead to one site, each through a connection of its own.

use std::fs;
use std::net::TcpListener;
use std::time::Instant;

use serde_json::{Value, json};

use crate::Selection;
use crate::harness::examples::create_template;
use crate::harness::json::{items, joined_kubeconfig};
use crate::harness::process::scratch_dir;
use crate::harness::{Cluster, NAMESPACE, NODE_A, NODE_B, Setup, Site, wait_until};
use crate::report::{Row, Series};

const CONTEXTS: usize = 200;
const RUNS: usize = 3;

/// Measures the `contexts` row, if it is selected.
pub fn measure(selection: &Selection) -> Vec<Row> {
    if !selection.has("contexts") {
        return Vec::new();
    }
    let site = Site::on(Cluster::fresh(
        &Setup::default().with_value("trigger.enabled=true"),
    ));
    create_template(&site, "power-cycle", &json!({}));
    let launcher = site.tnr().args(&["--trigger-template=power-cycle"]);
    let _replicas = [NODE_A, NODE_B].map(|node| launcher.clone().on_node(node).start());
    wait_until("the site to be ready", || {
        site.ledger()["readiness"]["ready"] == true
    });
    // It never accepts, so a connection to it stays silent.
    let silent = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let nowhere = format!("https://{}", silent.local_addr().expect("an address"));

    let folder = scratch_dir();
    let time = |name: &str, contexts: usize, every_silent: usize| {
        let names = Vec::from_iter((0..contexts).map(|index| format!("site-{index}")));
        let is_silent = |index: usize| index % every_silent == every_silent - 1;
        let parts = names.iter().enumerate().map(|(index, name)| {
            let url = if is_silent(index) {
                &nowhere
            } else {
                &site.api.url
            };
            (
                name.as_str(),
                site.cluster.kubeconfig_for(url, &site.api.token, NAMESPACE),
            )
        });
        let file = folder.path().join("config");
        fs::write(&file, joined_kubeconfig(parts).to_string()).expect("a scratch file");
        let kubeconfig = format!("--kubeconfig={}", file.display());
        let run = |_| {
            let began = Instant::now();
            let output = launcher.output(&["check", "--all-contexts", "-o", "json", &kubeconfig]);
            let took = began.elapsed();
            let report: Value = serde_json::from_slice(&output.stdout).expect("a report");
            let count = |state| {
                items(&report["contexts"])
                    .iter()
                    .filter(|it| it["state"] == state)
                    .count()
            };
            let silent = contexts / every_silent;
            assert_eq!(
                [count("NoAnswer"), count("Ready")],
                [silent, contexts - silent]
            );
            took.as_secs_f64()
        };
        Series::new(name, "s", (0..RUNS).map(run))
    };
    let mut row = Row::ratio(
        "tnr check --all-contexts",
        &time("200 contexts, 20 silent", CONTEXTS, 10),
        &time("one silent context", 1, 1),
        3.0,
    );
    row.details
        .push(time("200 contexts, none silent", CONTEXTS, usize::MAX).describe());
    vec![row]
}
