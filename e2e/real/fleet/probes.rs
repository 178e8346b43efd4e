//! Probes of a remote site, over real connections.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::management::Namespace;
use super::relay::Relay;
use crate::harness::bmc::{Power, USERNAME};
use crate::harness::json::{base64, text};
use crate::harness::{Site, wait_for, wait_until};

#[test]
fn a_probe_shows_in_kubectl_and_keeps_no_connection() {
    let namespace = Namespace::unused();
    let site = Site::start();
    let [a, _] = [&site.a, &site.b].map(|host| namespace.manage(&site, host));
    let relay = Relay::to(site.cluster.address);
    a.set_kubeconfig(
        &site
            .cluster
            .kubeconfig_for(&relay.url, &site.api.token, "default"),
    );
    namespace.add_checker();
    site.b.bmc.set_account(USERNAME, "rotated");
    let first = namespace.tnr().args(&["--probe-interval=1s"]).start();
    a.wait_for_readiness("BmcUnavailable");
    let shown = namespace
        .management
        .kubectl(&["get", "powerledgers", "-n", &namespace.name]);
    let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
    assert!(shown.contains("edge 1/2 false BmcUnavailable"), "{shown}");

    let cluster = format!("--cluster={}/edge", namespace.name);
    let check = namespace
        .management
        .tnr()
        .output(&["check", &cluster, "-o", "json"]);
    let report: Value = serde_json::from_slice(&check.stdout).expect("a report");
    assert_eq!(report["nodes"][0]["ok"], true, "{report:#}");
    assert_eq!(report["nodes"][1]["login"]["ok"], false, "{report:#}");
    drop(first);

    // A pause of the ledger causes this replica's only probe.
    let _tnr = namespace.tnr().args(&["--probe-interval=1000h"]).start();
    let paused = "remediation.twonode.io/paused";
    namespace.api.annotate(&a.ledger_path(), paused, Some(""));
    a.wait_for_readiness("Paused");
    wait_until("every connection to be closed", || {
        relay.open() + site.a.bmc.open_connections() + site.b.bmc.open_connections() == 0
    });
}

#[test]
fn a_site_whose_certificate_is_not_trusted_is_not_rescued() {
    let namespace = Namespace::unused();
    let site = Site::start();
    let [a, b] = [&site.a, &site.b].map(|host| namespace.manage(&site, host));
    namespace.add_checker();
    let rescue = "remediation.twonode.io/rescue";
    namespace.api.annotate(&a.cluster_path, rescue, Some(""));
    let arguments = ["--probe-interval=1s", "--rescue-after=1s"];
    let _tnr = namespace.tnr().args(&arguments).start();
    wait_until("both BMCs to be probed", || {
        a.ledger()["status"]["bmcsReady"] == "2/2"
    });

    let mut kubeconfig = site
        .cluster
        .kubeconfig_for(&site.api.url, &site.api.token, "default");
    let another_authority = base64(site.a.bmc.ca_pem().as_bytes());
    kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"] = another_authority;
    a.set_kubeconfig(&kubeconfig);
    a.wait_for_readiness("ApiUnusable");
    site.b.bmc.host().set_power(Power::Off);
    wait_until("the host to read Off", || {
        b.record()["probe"]["power"] == "Off"
    });

    let probed_at = || {
        text(&a.ledger()["status"]["probedAt"])
            .parse::<Timestamp>()
            .ok()
    };
    let overdue_at = wait_for("the time of the probe", probed_at) + SignedDuration::from_secs(3);
    wait_until("probes well after --rescue-after", || {
        probed_at() >= Some(overdue_at)
    });
    assert_eq!(site.b.resets(), [""; 0]);
    assert_eq!(a.ledger()["status"]["readiness"]["reason"], "ApiUnusable");
}
