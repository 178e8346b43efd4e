//! The simulation itself: that its time, its signals and its links do what the other tests rely on.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::harness::api::path_of;
use crate::harness::bmc::Power;
use crate::harness::cluster_api::{self, Manifests};
use crate::harness::json::{condition, text};
use crate::harness::process::scratch_dir;
use crate::harness::time::{self, PACE};
use crate::harness::{
    Cluster, Moment, NAMESPACE, Outage, Site, pass, runtime, wait_for, wait_until,
};

const MINUTE: Duration = Duration::from_mins(1);

#[test]
fn a_remediation_takes_as_long_as_at_a_real_site() {
    let site = Site::start();
    site.b.hang();
    let tnr = site.tnr().start();
    let began = time::Instant::now();
    let remediation = site.remediate(&site.b, json!({}));
    assert_eq!(remediation.get()["spec"]["timeouts"]["boot"], "20m");
    remediation.wait_until_gone();
    assert_eq!(site.b.resets(), ["ForceOff", "On"]);
    assert!((PACE.boot + MINUTE..PACE.boot + 4 * MINUTE).contains(&began.elapsed()));
    assert!(
        tnr.log().starts_with("2030-01-15T02:00:00"),
        "{}",
        tnr.log()
    );
    assert_eq!(tnr.metric("tnr_attempts_total", &[]), Some(1.0));

    let history = site.tnr().output(&["history"]);
    assert!(history.status.success());
    assert!(String::from_utf8_lossy(&history.stdout).contains("Recovered after"));
}

#[test]
fn the_simulated_pacemaker_fences_a_crashed_member() {
    let site = Site::start();
    let before = site.b.node();
    site.let_pacemaker_fence(true);
    site.b.crash();
    site.b
        .wait_for_resets(&["pacemaker ForceOff", "pacemaker On"]);
    wait_until("node-b to be back", || {
        condition(&site.b.node(), "Ready")["status"] == "True"
    });
    assert_eq!(site.b.bmc.host().history(), [Power::Off, Power::On]);
    assert_ne!(
        site.b.node()["status"]["nodeInfo"]["bootID"],
        before["status"]["nodeInfo"]["bootID"]
    );
    assert_eq!(
        site.api
            .list("/api/v1/namespaces/openshift-etcd/events")
            .len(),
        1
    );
}

#[test]
fn a_frozen_or_killed_replica_sends_nothing_and_a_kill_frees_its_state_dir() {
    let site = Site::start();
    let folder = scratch_dir();
    let launcher = site.tnr().state_dir(folder.path());
    let tnr = launcher.start();
    let requests_in_a_minute = || {
        let before = site.cluster.served().len();
        pass(MINUTE);
        site.cluster.served().len() - before
    };
    tnr.signal("STOP");
    assert_eq!(requests_in_a_minute(), 0);
    assert!(!launcher.spawn().wait_for_exit().success());
    tnr.signal("CONT");
    assert_ne!(requests_in_a_minute(), 0);
    tnr.kill();
    assert_eq!(requests_in_a_minute(), 0);

    let successor = launcher.start();
    successor.signal("TERM");
    assert!(successor.wait_for_exit().success());
}

#[test]
fn each_replica_has_its_own_wall_clock() {
    let site = Site::start();
    let error = SignedDuration::from_secs(20);
    let tnr = site.tnr().spawn();
    tnr.set_clock_error(error);
    let probed_at: Timestamp =
        wait_for("a probe", || text(&site.ledger()["probedAt"]).parse().ok());
    assert!(probed_at > time::now() + error / 2);
}

#[test]
fn a_request_that_has_left_arrives_after_its_sender_has_died() {
    let site = Site::start();
    site.b.stay_off();
    let tnr = site.tnr().start();
    let breakpoint = tnr
        .link
        .set_breakpoint(Moment::Before, |it| it.body["ResetType"] == "On");
    site.remediate(&site.b, json!({}));
    let request = breakpoint.wait();
    tnr.kill();
    pass(MINUTE);
    assert_eq!(site.b.resets(), [""; 0]);
    request.release();
    site.b.wait_for_resets(&["On"]);
}

#[test]
fn a_management_cluster_reaches_a_site_once_its_outage_is_over() {
    let site = Site::start();
    site.b.hang();
    let management = Cluster::pooled(&cluster_api::management(&["sites".into()]));
    let manifests = Manifests {
        version: "v1beta2",
        namespace: "sites".into(),
        cluster: "edge".into(),
    };
    let api = &management.api;
    api.create(&manifests.cluster());
    api.create(&manifests.kubeconfig_of(&site.cluster));
    api.create(&manifests.fencing_credentials(&site.b.name, &site.b.bmc));
    let machine = api.create(&manifests.machine(&site.b.name));
    let arguments = ["--watch-namespace", NAMESPACE, "--fleet-namespace", "sites"];
    let _tnr = management.tnr().args(&arguments).start();

    site.cluster.set_outage(Some(Outage::Silent));
    api.create(&manifests.remediation(&machine, &json!({})));
    pass(3 * MINUTE);
    assert_eq!(site.b.resets(), [""; 0]);
    site.cluster.set_outage(None);
    site.b.wait_for_resets(&["ForceOff", "On"]);
}

#[test]
fn a_certificate_is_judged_again_once_the_trust_has_changed() {
    let site = Site::start();
    let _tnr = site.tnr().start();
    wait_until("both BMCs to be ready", || {
        site.ledger()["bmcsReady"] == "2/2"
    });
    let other = rcgen::generate_simple_self_signed(["other".into()]).unwrap();
    let mut secret = site.b.secret();
    secret["stringData"]["ca.crt"] = other.cert.pem().into();
    site.api.patch(&path_of(&secret), &secret);
    wait_until("one BMC to fail", || site.ledger()["bmcsReady"] == "1/2");
}

#[test]
#[should_panic = "a task of the simulation panicked"]
fn a_panic_in_a_task_fails_the_test() {
    runtime().spawn(async { panic!("this is expected") });
    pass(MINUTE);
}
