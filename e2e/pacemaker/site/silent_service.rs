//! A host's `tnr rescue` that stops, from its Lease to the alert.

use std::time::Duration;

use serde_json::json;

use crate::harness::{wait_until, wait_within};
use crate::prometheus::Prometheus;
use crate::rig::Rig;
use crate::rig::sandbox::sandboxed;

#[test]
#[ignore = "in make verify"]
fn a_stopped_service_is_not_covered_and_fires_the_alert() {
    sandboxed(|| {
        let rig = Rig::without_rescue(&[]);
        rig.start_rescue_with_kubeconfig(&[]);
        let targets = rig.hosts().map(|host| format!("{}:8080", host.ip));
        let job = json!({"job_name": "tnr", "static_configs": [{"targets": targets}]});
        let prometheus = Prometheus::with_jobs(&[job]);
        let states = |node: &str| {
            let coverage = rig.ledger()["readiness"]["nodes"][node].take();
            ["stalledFence", "loneBoot"].map(|failure| coverage[failure]["state"].clone())
        };
        wait_until("all four services", || {
            prometheus.query("tnr_host_service_up == 1").len() == 8
        });
        wait_until("both hosts to be covered", || {
            rig.hosts()
                .iter()
                .all(|it| states(it.name) == ["Covered"; 2])
        });

        rig.b.signal(&rig.b.process_of("rescue"), "STOP");
        wait_within(Duration::from_mins(2), "node-b's cells to turn", || {
            (states(rig.b.name) == ["NotCovered"; 2]).then_some(())
        });
        let printed = rig.tnr(&["check"]);
        println!("{printed}");
        let rows = printed
            .lines()
            .filter(|it| it.contains("NOT COVERED: NoRescue"));
        let rows = Vec::from_iter(rows.map(|it| (&it[..6], it.matches("NoRescue").count())));
        assert_eq!(rows, [("node-b", 2)], "{printed}");

        let firing = r#"ALERTS{alertname="TnrHostServiceDown",alertstate="firing"}"#;
        let alerts = wait_within(Duration::from_mins(4), "the alert", || {
            Some(prometheus.query(firing)).filter(|it| !it.is_empty())
        });
        let labels = alerts
            .iter()
            .map(|it| [&it["metric"]["node"], &it["metric"]["service"]]);
        assert_eq!(Vec::from_iter(labels), [["node-b", "rescue"]]);

        rig.b.signal(&rig.b.process_of("rescue"), "CONT");
        wait_until("the alert to end", || prometheus.query(firing).is_empty());
    });
}
