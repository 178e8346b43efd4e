//! Each kind of attempt once, so that a real API server judges all that an attempt writes.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::{long_timeouts, refuse_power_on};
use crate::harness::api::{collection_path, path_of};
use crate::harness::bmc::{Effect, Fault, Power, When};
use crate::harness::check::installed;
use crate::harness::examples::create_template;
use crate::harness::{
    API_VERSION, Cluster, NAMESPACE, NODE_A, NODE_B, Remediation, Setup, Site, assert_mentions,
    wait_until,
};

#[test]
fn two_replicas_force_a_hung_host_off_once_and_a_deletion_waits_for_the_power_on() {
    let site = Site::start();
    site.b.hang();
    site.b.hang_on_boot(1);
    refuse_power_on(&site.b);
    let _replicas = [NODE_A, "elsewhere"].map(|node| site.tnr().on_node(node).start());
    let remediation = site.remediate(&site.b, long_timeouts());
    site.b.wait_for_resets(&["ForceOff", "On"]);
    wait_until("our taint", || site.b.is_out_of_service());

    remediation.delete();
    let requests = site.b.bmc.requests().len();
    wait_until("the BMC to be asked again", || {
        site.b.bmc.requests().len() > requests
    });
    assert_eq!(
        remediation.get()["metadata"]["finalizers"],
        json!(["remediation.twonode.io/finalizer"])
    );
    site.b.bmc.clear_faults();
    remediation.wait_until_gone();
    assert_eq!(site.b.bmc.host().history(), [Power::Off, Power::On]);
    assert_eq!(
        site.b
            .resets()
            .iter()
            .filter(|it| *it == "ForceOff")
            .count(),
        1
    );
    assert!(!site.b.is_out_of_service());
}

#[test]
fn the_trigger_has_a_member_shut_down_gracefully_and_powered_on() {
    let setup = Setup::default().with_value("trigger.enabled=true");
    let site = Site::on(Cluster::pooled(&setup));
    create_template(&site, "power-cycle", &long_timeouts());
    site.b.lose_kubelet();
    let _tnr = site.tnr().args(&["--trigger-template=power-cycle"]).start();
    site.b.wait_for_resets(&["GracefulShutdown", "On"]);
    Remediation::named(&site.api, NAMESPACE, NODE_B).wait_until_gone();
    assert_eq!(site.b.resets(), ["GracefulShutdown", "On"]);
    assert!(site.events().iter().any(|it| it["reason"] == "Recovered"));
}

/// Runs `tnr remediate node-b` with this standard input. Returns whether it succeeded, and all that
/// it printed.
fn remediate_with_input(site: &Site, input: &str) -> (bool, String) {
    let launcher = site.tnr().admin();
    let mut command = launcher.command(&["remediate", NODE_B]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    // It may refuse before it asks.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), printed)
}

#[test]
fn tnr_remediate_has_a_host_that_is_off_powered_on_but_only_if_told_yes() {
    let (site, _tnr) = installed();
    create_template(&site, "power-cycle", &long_timeouts());
    site.b.stay_off();
    for input in ["n\n", "\n", ""] {
        let (succeeded, printed) = remediate_with_input(&site, input);
        assert!(!succeeded, "{printed}");
        assert_mentions(
            &printed,
            &["node-b back, tnr will power the host on.\nGo ahead? [y/N]"],
        );
        let remediations = collection_path(API_VERSION, "TwoNodeRemediation", None);
        assert!(site.api.list(&remediations).is_empty());
    }
    assert_eq!(site.b.resets(), [""; 0]);

    let (succeeded, printed) = remediate_with_input(&site, "y\n");
    assert!(succeeded && printed.contains("Recovered"), "{printed}");
    assert_eq!(site.b.resets(), ["On"]);
    let requested_by = site.ledger()["incidents"][0]["requestedBy"].to_string();
    assert_mentions(&requested_by, &[", with tnr remediate"]);
    assert!(!requested_by.contains("somebody unknown"));
}

#[test]
fn kube_controller_manager_removes_a_pod_after_off_and_never_before() {
    let site = Site::start();
    let manager = site.cluster.start_controller_manager();
    let pod = path_of(&site.api.create(&json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "database-0", "namespace": "default"},
        "spec": {"nodeName": "node-b", "containers": [{"name": "main", "image": "database"}]},
    })));
    site.b.hang();
    site.b.hang_on_boot(u32::MAX);
    site.b
        .bmc
        .inject(Fault::new(When::Reset("ForceOff"), Effect::Ignore));
    let _tnr = site.tnr().start();
    let remediation = site.remediate(&site.b, long_timeouts());
    site.b.wait_for_resets(&["ForceOff"]);
    let requests = site.b.bmc.requests().len();
    remediation.wait_for_phase("PoweringOff");
    wait_until("the host to be read as on", || {
        site.b.bmc.requests().len() >= requests + 2
    });
    let metadata = site.api.get(&pod)["metadata"].take();
    assert!(metadata.is_object() && metadata["deletionTimestamp"].is_null());
    assert!(!site.b.is_out_of_service());

    site.b.bmc.host().set_power(Power::Off);
    wait_until("the pod to be removed", || site.api.get(&pod).is_null());
    assert!(site.b.is_out_of_service());
    // Stop kube-controller-manager before its cluster goes back to the pool.
    drop(manager);
}
