//! A site whose API is down: its hosts' power, and their rescue.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fleet::case::{Case, QUIET_PERIOD};
use crate::fleet::management::{Namespace, WORKERS, new_worker, two_node_site};
use crate::harness::bmc::Power;
use crate::harness::json::text;
use crate::harness::process::Port;
use crate::harness::{stays, wait_until};

const RESCUE: &str = "remediation.twonode.io/rescue";
const PAUSED: &str = "remediation.twonode.io/paused";

fn record(case: &Case) -> Value {
    case.ledger()["status"]["nodes"][&case.host.name].take()
}

#[test]
fn a_dark_site_shows_its_hosts_power_and_is_woken_once() {
    let namespace = Namespace::unused();
    let site = two_node_site();
    let [a, b] = [&site.a, &site.b].map(|host| Case::new(&namespace, "edge", &site, host));
    namespace.add_checker("edge", &json!({}));
    let replicas = ["one", "two"].map(|node| namespace.probing_tnr().on_node(node).start());
    a.wait_for_readiness("Covered");

    for case in [&a, &b] {
        let system = &record(case)["lastSeen"]["system"];
        assert!(
            text(&system["address"]).contains("/redfish/v1/"),
            "{system}"
        );
        assert!(system["isAnother"].is_null(), "{system}");
    }

    site.cluster.api_server.signal("STOP");
    for host in [&site.a, &site.b] {
        host.bmc.host().set_power(Power::Off);
    }
    wait_until("both power states", || {
        let readiness = a.wait_for_readiness("ApiDown");
        text(&readiness["message"]).ends_with("node-a reads Off. node-b reads Off.")
            && text(&record(&b)["rescue"]).contains("no annotation")
    });
    wait_until("the metric", || {
        replicas[0].metric("tnr_site_unreachable", &[]) == Some(1.0)
    });
    let (passed, printed) = namespace.run(&["check", "--cluster=edge"]);
    let printed = Vec::from_iter(printed.split_whitespace()).join(" ");
    assert!(
        !passed && printed.matches("Power state ok Off").count() == 2,
        "{printed}"
    );
    assert!(site.a.resets().is_empty() && site.b.resets().is_empty());

    namespace.api.annotate(&a.cluster_path, RESCUE, Some(""));
    site.a.wait_for_resets(&["On"]);
    site.b.wait_for_resets(&["On"]);
    site.cluster.api_server.signal("CONT");
    wait_until("both incidents to end", || {
        let (_, timelines) = namespace.run(&["history", "--cluster=edge"]);
        timelines.matches("Recovered after").count() == 2
            && timelines.matches("RescuePoweredOn").count() == 2
    });
    for case in [a, b] {
        assert_eq!(case.host.resets(), ["On"]);
        assert_eq!(record(&case)["wakes"].as_array().unwrap().len(), 1);
    }
}

/// How a site is set up before it goes dark, and what its ledger must then say of its host.
type Row = (&'static str, fn(&Namespace, &Case), &'static str);

const HOLDS: [Row; 8] = [
    (
        "unasked",
        |it, case| it.api.annotate(&case.cluster_path, RESCUE, None),
        "no annotation",
    ),
    (
        "ledger-paused",
        |it, case| it.api.annotate(&case.ledger_path(), PAUSED, Some("")),
        "on PowerLedger",
    ),
    (
        "cluster-paused",
        |it, case| {
            _ = it
                .api
                .patch(&case.cluster_path, &json!({"spec": {"paused": true}}))
        },
        "spec.paused",
    ),
    (
        "node-paused",
        |_, case| {
            WORKERS
                .api
                .annotate(&case.host.node_path(), PAUSED, Some(""));
            case.wait_for_readiness("Paused");
        },
        "its Node was paused",
    ),
    (
        "kept-off",
        |it, case| {
            _ = it.api.patch(
                &case.bare_metal_host_path,
                &json!({"spec": {"online": false}}),
            )
        },
        "online: false",
    ),
    (
        "spent",
        |it, case| {
            let wakes = json!({"wakes": vec![Timestamp::now(); 3]});
            it.api.patch_status(
                &case.ledger_path(),
                &json!({"nodes": {&case.host.name: wakes}}),
            );
        },
        "3 times in 24 hours",
    ),
    (
        "another-host",
        |_, case| {
            case.host
                .bmc
                .host()
                .set_uuid("5f0c2b1e-7a41-4c6d-9e38-2d8b6a4f1c07")
        },
        "The BMC controls system",
    ),
    ("control", |_, _| (), "the host reads On"),
];

#[test]
fn a_host_stays_off_under_any_hold_or_while_its_site_may_be_up() {
    let namespace = Namespace::unused();
    let add_site = |name: &str| {
        let case = Case::new(&namespace, name, &WORKERS, &new_worker());
        namespace.add_checker(name, &json!({"pacemaker": "OptionalForWorkers"}));
        namespace.api.annotate(&case.cluster_path, RESCUE, Some(""));
        case
    };
    let dark = HOLDS.map(|(name, ..)| add_site(name));
    let [answering, refusing, untrusted] = ["answering", "refusing", "untrusted"].map(add_site);
    let _tnr = namespace
        .tnr()
        .args(&["--probe-interval=3s", "--rescue-after=2s"])
        .start();
    let all = || dark.iter().chain([&answering, &refusing, &untrusted]);
    all().for_each(|case| _ = case.wait_for_readiness("Covered"));

    let site = &WORKERS.cluster;
    let closed = Port::reserve();
    let nowhere = format!("https://127.0.0.1:{}", closed.number);
    for (case, (_, set_up, _)) in dark.iter().zip(HOLDS) {
        set_up(&namespace, case);
        case.set_kubeconfig(&site.kubeconfig_for(&nowhere, &site.api.token, "default"));
    }
    refusing.set_kubeconfig(&site.kubeconfig_for(&site.api.url, "expired", "default"));
    let mut without_authority = site.kubeconfig_for(&site.api.url, &site.api.token, "default");
    let authority = crate::harness::json::base64(untrusted.host.bmc.ca_pem().as_bytes());
    without_authority["clusters"][0]["cluster"]["certificate-authority-data"] = authority;
    untrusted.set_kubeconfig(&without_authority);
    all().for_each(|case| case.host.bmc.host().set_power(Power::Off));

    let (control, held) = dark.split_last().unwrap();
    control.host.wait_for_resets(&["On"]);
    for (case, (name, _, words)) in dark.iter().zip(HOLDS) {
        wait_until(&format!("{name} to say {words:?}"), || {
            record(case).to_string().contains(words)
        });
    }
    for (case, reason) in [
        (&answering, "Covered"),
        (&refusing, "ApiUnusable"),
        (&untrusted, "ApiUnusable"),
    ] {
        case.wait_for_readiness(reason);
        wait_until("the host to read Off", || {
            record(case)["probe"]["power"] == "Off"
        });
    }
    stays(3 * QUIET_PERIOD, "only the control is woken", || {
        let mut others = held.iter().chain([&answering, &refusing, &untrusted]);
        others.all(|case| case.host.resets().is_empty()) && control.host.resets() == ["On"]
    });
}
