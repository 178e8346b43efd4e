//! A site whose API is down: its hosts' power, and their rescue.

use std::time::Duration;

use serde_json::json;

use super::management::{BOOT_TIME, Management, PROBE_INTERVAL};
use crate::harness::bmc::{Effect, Fault, Power, When};
use crate::harness::json::text;
use crate::harness::{ManagedHost, Outage, pass, time, wait_until};

const RESCUE: &str = "remediation.twonode.io/rescue";
const PAUSED: &str = "remediation.twonode.io/paused";

/// The default of `--rescue-after`.
const RESCUE_AFTER: Duration = Duration::from_mins(5);

#[test]
fn a_dark_site_shows_its_hosts_power_and_is_woken_once() {
    let management = Management::start();
    let site = &management.site;
    let [a, b] = management.members();
    management.add_checker("edge", &json!({}));
    let replicas = ["one", "two"].map(|node| management.tnr().on_node(node).start());
    a.wait_for_readiness("Covered");

    for case in [&a, &b] {
        let system = &case.record()["lastSeen"]["system"];
        assert!(
            text(&system["address"]).contains("/redfish/v1/"),
            "{system}"
        );
        assert!(system["isAnother"].is_null(), "{system}");
    }

    site.cluster.set_outage(Some(Outage::Silent));
    for host in [&site.a, &site.b] {
        host.bmc.host().set_power(Power::Off);
    }
    wait_until("both power states", || {
        let readiness = a.wait_for_readiness("ApiDown");
        text(&readiness["message"]).ends_with("node-a reads Off. node-b reads Off.")
            && text(&b.record()["rescue"]).contains("no annotation")
    });
    wait_until("the metric", || {
        replicas[0].metric("tnr_site_unreachable", &[]) == Some(1.0)
    });
    let (passed, printed) = management.run(&["check", "--cluster=sites/edge"]);
    let printed = Vec::from_iter(printed.split_whitespace()).join(" ");
    assert!(
        !passed && printed.matches("BMC ok the host reads Off").count() == 2,
        "{printed}"
    );
    assert!(site.a.resets().is_empty() && site.b.resets().is_empty());

    management.api.annotate(&a.cluster_path, RESCUE, Some(""));
    site.a.wait_for_resets(&["On"]);
    site.b.wait_for_resets(&["On"]);
    site.cluster.set_outage(None);
    pass(BOOT_TIME + 2 * PROBE_INTERVAL);
    let (_, timelines) = management.run(&["history", "--cluster=sites/edge"]);
    for words in ["Recovered after", "RescuePoweredOn"] {
        assert_eq!(timelines.matches(words).count(), 2, "{timelines}");
    }
    for case in [a, b] {
        assert_eq!(case.host.resets(), ["On"]);
        assert_eq!(case.record()["wakes"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_power_on_whose_login_is_refused_starts_the_back_off() {
    let management = Management::start();
    let case = management.worker_of("edge");
    management.add_checker("edge", &json!({"pacemaker": "OptionalForWorkers"}));
    management
        .api
        .annotate(&case.cluster_path, RESCUE, Some(""));
    let _tnr = management.tnr().start();
    case.wait_for_readiness("Covered");

    let refusal = Fault::new(When::Reset("On"), Effect::refuse(401));
    case.host.bmc.inject(refusal.times(1));
    management.site.cluster.set_outage(Some(Outage::Silent));
    case.host.bmc.host().set_power(Power::Off);
    case.host.wait_for_resets(&["On"]);
    wait_until("the refusal", || {
        case.record()["login"]["refusal"].is_string()
    });
    case.host.wait_for_resets(&["On", "On"]);
}

/// How a site is set up before it goes dark, and what its ledger must then say of its host.
type Row = (&'static str, fn(&Management, &ManagedHost), &'static str);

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
        |it, case| {
            it.site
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
            let wakes = json!({"wakes": vec![time::now(); 3]});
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
    let management = Management::start();
    let add_site = |name: &str| {
        let case = management.worker_of(name);
        management.add_checker(name, &json!({"pacemaker": "OptionalForWorkers"}));
        management
            .api
            .annotate(&case.cluster_path, RESCUE, Some(""));
        case
    };
    let dark = HOLDS.map(|(name, ..)| add_site(name));
    let [answering, refusing] = ["answering", "refusing"].map(add_site);
    let _tnr = management.tnr().start();
    let all = || dark.iter().chain([&answering, &refusing]);
    all().for_each(|case| _ = case.wait_for_readiness("Covered"));

    let site = &management.site.cluster;
    // Nothing listens at this address of the simulated network.
    let nowhere = "https://127.0.0.1:1";
    for (case, (_, set_up, _)) in dark.iter().zip(HOLDS) {
        set_up(&management, case);
        case.set_kubeconfig(&site.kubeconfig_for(nowhere, &site.api.token, "default"));
    }
    refusing.set_kubeconfig(&site.kubeconfig_for(&site.api.url, "expired", "default"));
    all().for_each(|case| case.host.bmc.host().set_power(Power::Off));

    let (control, held) = dark.split_last().unwrap();
    let off_since = time::Instant::now();
    control.host.wait_for_resets(&["On"]);
    assert!(off_since.elapsed() >= RESCUE_AFTER);
    for (case, (name, _, words)) in dark.iter().zip(HOLDS) {
        wait_until(&format!("{name} to say {words:?}"), || {
            case.record().to_string().contains(words)
        });
    }
    for (case, reason) in [(&answering, "Covered"), (&refusing, "ApiUnusable")] {
        case.wait_for_readiness(reason);
        wait_until("the host to read Off", || {
            case.record()["probe"]["power"] == "Off"
        });
    }
    pass(PROBE_INTERVAL + RESCUE_AFTER);
    for case in held.iter().chain([&answering, &refusing]) {
        assert_eq!(case.host.resets(), [""; 0], "{}", case.manifests.cluster);
    }
    assert_eq!(control.host.resets(), ["On"]);
}
