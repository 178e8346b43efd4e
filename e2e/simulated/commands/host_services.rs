//! What the Leases of the hosts' services make of the check, the metrics and the history. The test plays
//! the services. `e2e/pacemaker/` and `e2e/host/` have the real ones.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::api::path;
use crate::harness::bmc::Power;
use crate::harness::check::{Verdict, report, wait_for_probes};
use crate::harness::examples::create_template;
use crate::harness::json::{items, merged, seconds_ago, text};
use crate::harness::{
    Api, Host, NAMESPACE, NODE_A, NODE_B, Outage, Site, Tnr, each_case, pass, time,
};
use crate::scenarios::case::{PAUSED, site_with_optional_rights};

/// The services of one site, each with its node and its report.
pub struct Services<'a> {
    pub api: &'a Api,
    pub running: Vec<(&'static str, &'static str, Value)>,
}

impl<'a> Services<'a> {
    /// Both services on both hosts, with nothing wrong.
    pub fn start(api: &'a Api) -> Self {
        let rescue = json!({
            "version": "9.9.9", "stalledFence": {"actsAfter": 146}, "loneBoot": {"actsAfter": 300},
        });
        let mut running = Vec::new();
        for node in [NODE_A, NODE_B] {
            running.push(("rescue", node, rescue.clone()));
            running.push(("collect", node, json!({"version": "9.9.9"})));
        }
        let services = Self { api, running };
        services.renew(time::now());
        services
    }

    fn renew(&self, at: Timestamp) {
        for (service, node, report) in &self.running {
            let lease = json!({
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {
                    "name": format!("tnr-{service}-{node}"),
                    "namespace": NAMESPACE,
                    "labels": {"remediation.twonode.io/host-service": service},
                    "annotations": {"remediation.twonode.io/report": report.to_string()},
                },
                "spec": {"holderIdentity": node, "renewTime": format!("{at:.6}")},
            });
            if self
                .api
                .try_patch(&lease_path(service, node), &lease)
                .is_err()
            {
                self.api.create(&lease);
            }
        }
    }

    /// Lets time pass, while the running services renew their Leases.
    pub fn run_for(&self, seconds: u64) {
        for _ in 0..seconds / 10 {
            self.renew(time::now());
            pass(Duration::from_secs(10));
        }
    }

    pub fn stop(&mut self, service: &str, node: &str) {
        self.running.retain(|it| (it.0, it.1) != (service, node));
    }

    pub fn change(&mut self, service: &str, node: &str, changes: &Value) {
        let found = self
            .running
            .iter_mut()
            .find(|it| (it.0, it.1) == (service, node));
        let report = &mut found.unwrap().2;
        report
            .as_object_mut()
            .unwrap()
            .retain(|key, _| changes.get(key).is_none());
        *report = merged(report.take(), changes);
    }

    /// Has node-a's service report an outage that ends now, with one action.
    fn report_action(&mut self, reason: &str, since: i64, acted: i64) {
        let action = json!({"at": seconds_ago(acted), "reason": reason, "message": "It was done."});
        let outage =
            json!({"since": seconds_ago(since), "until": time::now(), "actions": [action]});
        self.change("rescue", NODE_A, &json!({"outages": [outage]}));
    }
}

fn lease_path(service: &str, node: &str) -> String {
    let name = format!("tnr-{service}-{node}");
    path("coordination.k8s.io/v1", "Lease", NAMESPACE, &name)
}

/// A site whose controller covers every failure of a node.
pub fn covered_site() -> (Site, [Tnr; 2]) {
    let site = site_with_optional_rights();
    create_template(&site, "power-cycle", &json!({}));
    let launcher = site.tnr().args(&["--trigger-template=power-cycle"]);
    let replicas = [NODE_A, NODE_B].map(|node| launcher.clone().on_node(node).start());
    wait_for_probes(&site, "2/2");
    (site, replicas)
}

/// Each of a node's six cells, as its minutes or its reason.
pub fn cells(coverage: &Value) -> String {
    let failures = [
        "hostOff",
        "hostHung",
        "kubeletDead",
        "stalledFence",
        "loneBoot",
        "bothOff",
    ];
    let in_short = |cell: &Value| match cell["reason"].as_str() {
        Some(reason) => reason.to_owned(),
        None => cell["minutes"].to_string(),
    };
    failures.map(|it| in_short(&coverage[it])).join(" ")
}

/// The cells of both nodes, on which the check and the ledger must agree.
#[track_caller]
fn coverage(site: &Site) -> [String; 2] {
    let (report, ledger) = (report(&site.tnr(), &[], Verdict::Pass), site.ledger());
    [(0, NODE_A), (1, NODE_B)].map(|(index, node)| {
        let checked = cells(&report["nodes"][index]["coverage"]);
        assert_eq!(checked, cells(&ledger["readiness"]["nodes"][node]));
        checked
    })
}

/// Whether `tnr check --strict` passes, and what it prints.
pub fn strict_check(site: &Site) -> (bool, String) {
    let output = site.tnr().output(&["check", "--strict"]);
    (
        output.status.success(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

const COVERED: &str = "5 21 6 3 5 NotInstalled";

#[test]
fn a_site_that_never_had_rescue_is_ready_and_says_what_it_lacks() {
    let (site, [tnr, _other]) = covered_site();
    pass(Duration::from_secs(30));
    assert_eq!(
        coverage(&site),
        ["5 21 6 NotInstalled NotInstalled NotInstalled"; 2]
    );
    let (passes, printed) = strict_check(&site);
    assert!(
        passes && printed.matches("not installed").count() == 6,
        "{printed}"
    );
    assert!(printed.contains("hosts.enabled=true"), "{printed}");
    assert!(
        printed.contains("6 of 12 failures are covered"),
        "{printed}"
    );
    let readiness = &site.ledger()["readiness"];
    assert_eq!(readiness["ready"], true);
    assert!(text(&readiness["message"]).ends_with("stalled fence, lone boot, both off."));
    let metrics = tnr.metrics_text();
    assert!(!metrics.contains("tnr_host_service_up") && !metrics.contains("lone_boot"));
}

#[test]
fn a_service_that_stops_is_not_covered_within_two_minutes_and_covered_when_it_is_back() {
    let (site, [tnr, _other]) = covered_site();
    let is_up = |node| {
        tnr.metric(
            "tnr_host_service_up",
            &[("node", node), ("service", "rescue")],
        )
    };
    let mut services = Services::start(&site.api);
    services.run_for(30);
    assert_eq!(coverage(&site), [COVERED; 2]);
    assert!(strict_check(&site).1.contains("tnr-rescue 9.9.9"));

    services.stop("rescue", NODE_B);
    services.run_for(40);
    assert_eq!(is_up(NODE_B), Some(1.0));
    services.run_for(40);
    assert_eq!(
        coverage(&site),
        [COVERED, "5 21 6 NoRescue NoRescue NotInstalled"]
    );
    assert_eq!([NODE_A, NODE_B].map(is_up), [Some(1.0), Some(0.0)]);
    assert_eq!(site.ledger()["readiness"]["reason"], "NoRescue");
    let (passes, printed) = strict_check(&site);
    assert!(
        !passes && printed.contains("tnr-rescue on node-b has been silent since"),
        "{printed}"
    );

    Services::start(&site.api).run_for(20);
    assert_eq!(coverage(&site), [COVERED; 2]);
}

#[test]
fn renewals_cause_no_write_to_the_ledger() {
    let (site, _replicas) = covered_site();
    let services = Services::start(&site.api);
    services.run_for(60);
    let writes = || {
        let mut served = site.cluster.served();
        served.retain(|it| it.method == "PUT" && it.code == 200);
        served.len()
    };
    let probes = || {
        let reads = |host: &Host| {
            let (requests, system) = (host.bmc.requests(), host.bmc.host().path());
            requests.iter().filter(|it| it.path == system).count()
        };
        reads(&site.a) + reads(&site.b)
    };
    let before = (writes(), probes());
    services.run_for(1200);
    assert!(probes() > before.1);
    assert_eq!(writes() - before.0, probes() - before.1);
}

#[test]
fn each_thing_that_keeps_a_service_from_acting_is_named() {
    type Change = fn(&mut Services, &Site);
    const NO_RESCUE: &str = "5 21 6 NoRescue NoRescue NotInstalled";
    let rows: [(Change, &str, &str); 10] = [
        (
            |it, _| {
                it.change(
                    "rescue",
                    NODE_A,
                    &json!({"loneBoot": {"obstacle": "NeverSeen"}}),
                )
            },
            "5 21 6 3 NoRescue NotInstalled",
            "would not act: NeverSeen",
        ),
        (
            |it, _| {
                it.change(
                    "rescue",
                    NODE_A,
                    &json!({"fault": "the disk\u{1b}[2J is full"}),
                )
            },
            NO_RESCUE,
            "cannot work: the disk [2J is full",
        ),
        (
            |it, _| it.change("rescue", NODE_A, &json!({"loneBoot": 7})),
            NO_RESCUE,
            "cannot be read",
        ),
        (
            |it, _| it.change("rescue", NODE_A, &json!({"dryRun": true})),
            "5 21 6 DryRun DryRun NotInstalled",
            "--dry-run",
        ),
        (
            |it, site| {
                site.api.annotate(&site.ledger_path(), PAUSED, Some(""));
                it.change("rescue", NODE_A, &json!({"paused": true}));
            },
            "Paused Paused Paused Paused Paused NotInstalled",
            "on PowerLedger",
        ),
        (
            |it, site| {
                it.stop("rescue", NODE_A);
                site.api.delete(&lease_path("rescue", NODE_A));
            },
            NO_RESCUE,
            "has no Lease",
        ),
        (
            |it, site| {
                it.stop("rescue", NODE_A);
                site.api.patch(
                    &lease_path("rescue", NODE_A),
                    &json!({"spec": {"renewTime": null}}),
                );
            },
            NO_RESCUE,
            "has not reported since it was installed",
        ),
        (
            |it, _| {
                it.renew(seconds_ago(-86_400));
                it.stop("rescue", NODE_A);
            },
            NO_RESCUE,
            "Set that host's clock",
        ),
        (
            |it, _| it.stop("collect", NODE_B),
            "NoCollector NoCollector 6 3 5 NotInstalled",
            "Only node-a publishes",
        ),
        (
            |it, _| {
                it.change("collect", NODE_A, &json!({"standingDown": true}));
                it.stop("collect", NODE_B);
            },
            COVERED,
            "tnr-collect on node-b has been silent",
        ),
    ];
    each_case(rows, |(change, expected, words)| {
        let (site, _replicas) = covered_site();
        let mut services = Services::start(&site.api);
        change(&mut services, &site);
        services.run_for(80);
        assert_eq!(coverage(&site)[0], expected);
        let printed = strict_check(&site).1;
        assert!(printed.contains(words), "{printed}");
    });
}

fn incidents(site: &Site) -> Vec<Value> {
    items(&site.ledger()["incidents"]).to_vec()
}

fn reasons(incident: &Value) -> Vec<&str> {
    Vec::from_iter(
        items(&incident["entries"])
            .iter()
            .map(|it| text(&it["reason"])),
    )
}

#[test]
fn a_wake_is_one_incident_with_the_length_of_the_outage() {
    let (site, _replicas) = covered_site();
    let mut services = Services::start(&site.api);
    services.run_for(60);
    // node-a was away for an hour before the site lost its power, so only node-b knows when that was.
    services.stop("rescue", NODE_A);
    services.run_for(3600);
    site.cluster.set_outage(Some(Outage::Silent));
    pass(Duration::from_mins(12));
    site.cluster.set_outage(None);
    let mut services = Services::start(&site.api);
    services.report_action("RescuePoweredOn", 3600 + 730, 300);
    let outage = json!({"since": seconds_ago(730), "until": time::now()});
    services.change("rescue", NODE_B, &json!({"outages": [outage]}));
    services.run_for(900);

    let [incident] = &incidents(&site)[..] else {
        panic!("{:#?}", incidents(&site));
    };
    assert_eq!(reasons(incident), ["ApiDown", "RescuePoweredOn"]);
    let output = site.tnr().output(&["history", NODE_B]);
    let printed = String::from_utf8(output.stdout).unwrap();
    for words in [
        "Recovered after",
        "The API was down for about 12m10s.",
        "tnr rescue on node-a",
    ] {
        assert!(printed.contains(words), "{printed}");
    }
    assert_eq!(site.b.power(), Power::On);
}

#[test]
fn a_retried_fence_and_the_remediation_after_it_are_one_incident_whichever_is_seen_first() {
    for is_reported_first in [true, false] {
        let (site, _replicas) = covered_site();
        let mut services = Services::start(&site.api);
        services.run_for(60);
        site.b.hang();
        site.b.hang_on_boot(1);
        site.b.set_last_transition(time::now());
        services.stop("rescue", NODE_B);
        services.stop("collect", NODE_B);
        services.report_action("RescueFenceRetried", 10, 5);
        if !is_reported_first {
            pass(Duration::from_mins(6));
            assert_eq!(incidents(&site).len(), 1);
        }
        services.run_for(400);
        let [incident] = &incidents(&site)[..] else {
            panic!("{:#?}", incidents(&site));
        };
        assert!(
            reasons(incident).contains(&"RescueFenceRetried"),
            "{incident:#}"
        );
        assert!(
            incident["remediation"].is_object() && incident["outcome"].is_null(),
            "{incident:#}"
        );
        let printed = String::from_utf8(site.tnr().output(&["history"]).stdout).unwrap();
        assert_eq!(
            printed.contains("Help from tnr rescue on node-a."),
            is_reported_first,
            "{printed}"
        );
    }
}

#[test]
fn the_incident_of_a_rescue_ends_when_its_node_is_deleted() {
    let (site, _replicas) = covered_site();
    let mut services = Services::start(&site.api);
    site.b.hang();
    site.b.set_last_transition(time::now());
    services.report_action("RescueFenceRetried", 10, 5);
    services.run_for(60);
    assert!(incidents(&site)[0]["outcome"].is_null());
    site.api.delete(&site.b.node_path());
    services.run_for(60);
    assert_eq!(incidents(&site)[0]["outcome"]["reason"], "NodeDeleted");
}

#[test]
fn actions_from_before_the_install_are_incidents_of_their_own_day() {
    let (site, _replicas) = covered_site();
    let mut services = Services::start(&site.api);
    let times = [90, 30].map(|days| format!("{:.0}", seconds_ago(days * 86_400)));
    let outages = times.clone().map(|at| {
        let action = json!({"at": at, "reason": "RescuePoweredOn", "message": "It was done."});
        json!({"until": time::now(), "actions": [action]})
    });
    services.change("rescue", NODE_A, &json!({"outages": outages}));
    services.run_for(300);
    assert_eq!(incidents(&site).len(), 2);
    for (incident, at) in incidents(&site).iter().zip(&times) {
        assert_eq!(reasons(incident), ["RescuePoweredOn"]);
        assert_eq!(
            [&incident["failedAt"], &incident["outcome"]["at"]],
            [at, at]
        );
        assert!(incident["cause"].is_null(), "{incident:#}");
    }
}
