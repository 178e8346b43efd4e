//! `tnr collect` against a real API server, fed with output of a real `crm_mon`.

mod desk;
mod writers;

use std::fs;
use std::path::{Path, PathBuf};

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tnr::pacemaker::NodeView;

use crate::harness::json::{condition, seconds_ago, timestamp};
use crate::harness::process::scratch_dir;
use crate::harness::{Foreign, Shape, crds, tools, wait_for};
use crate::install::{self, EVENTS};
use desk::{Desk, assert_says, finish, sample};

/// Each sample, with what is wrong with node-b in it and how many fences it reports.
const SAMPLES: [(&str, &str, usize); 12] = [
    ("healthy", "", 0),
    ("rejoined-with-history", "", 1),
    ("standby", "standby stopped", 0),
    ("node-maintenance", "maintenance", 0),
    ("cluster-maintenance", "maintenance", 0),
    (
        "cluster-maintenance-node-lost",
        "offline unclean maintenance",
        0,
    ),
    ("failed-fence-device", "unfenceable", 0),
    ("unclean-pending-fence", "offline unclean", 0),
    ("unclean-fence-failed", "offline unclean unfenceable", 1),
    ("fenced", "offline stopped", 1),
    ("fenced-rebooting", "offline stopped unfenceable", 1),
    ("fenced-manual-confirm", "offline stopped unfenceable", 11),
];

fn troubles(node: &NodeView) -> String {
    let all = [
        (!node.online, "offline"),
        (!node.clean, "unclean"),
        (node.standby, "standby"),
        (node.in_maintenance, "maintenance"),
        (
            !node.kubelet.is_running() || !node.etcd.is_running(),
            "stopped",
        ),
        (node.fencing_available != Some(true), "unfenceable"),
    ];
    let present: Vec<_> = all.iter().filter(|it| it.0).map(|it| it.1).collect();
    present.join(" ")
}

fn publish_every_sample(desk: &Desk) {
    for (name, expected, fences) in SAMPLES {
        desk.plane.api.delete(EVENTS);
        desk.once(&sample(name)).expect(name);
        let view = desk.view().expect(name);
        assert_eq!(troubles(&view.nodes[1]), expected, "{name}");
        assert_eq!(view.in_maintenance, name.starts_with("cluster-"), "{name}");
        assert!(
            view.nodes[0].online && view.nodes[0].etcd.is_running(),
            "{name}"
        );
        let addresses = format!("{:?}", [&view.nodes[0].addresses, &view.nodes[1].addresses]);
        assert_eq!(addresses, "[[192.0.2.1], [2001:db8::2]]");
        let healthy = condition(&desk.object(), "Healthy")["status"] == "True";
        assert_eq!(healthy, expected.is_empty(), "{name}");
        assert_eq!(desk.fences().len(), fences, "{name}");
    }
}

/// A sample with one text replaced, in the folder.
fn edited(folder: &Path, name: &str, old: &str, new: &str) -> PathBuf {
    let (path, xml) = (
        folder.join("edited.xml"),
        fs::read_to_string(sample(name)).unwrap(),
    );
    assert!(xml.contains(old), "{old}");
    fs::write(&path, xml.replace(old, new)).unwrap();
    path
}

#[test]
fn every_sample_reaches_the_controller_through_our_crd() {
    publish_every_sample(&Desk::shared());
}

#[test]
#[ignore = "needs TNR_SHARED"]
fn conformance_openshifts_crd_accepts_every_sample() {
    assert!(tools::shared().is_some(), "set TNR_SHARED");
    let desk = Desk::with(Foreign::PacemakerCluster(Shape::V1).definition());
    publish_every_sample(&desk);
    let folder = scratch_dir();
    let no_devices = edited(folder.path(), "healthy", "_redfish", "-bmc");
    assert_says(
        desk.once(&no_devices),
        Ok("no fence device is called node-a_"),
    );
}

#[test]
fn each_missing_step_of_the_install_is_named() {
    let desk = Desk::bare();
    let (api, input) = (&desk.plane.api, sample("fenced"));
    assert_says(
        desk.once(&input),
        Err("kubectl create namespace openshift-etcd"),
    );
    install::rbac(&desk.plane);
    assert_says(desk.once(&input), Err("tnr crds --pacemaker"));
    crds::install(api, &[install::definition()]);

    api.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "other", "namespace": "default"}}));
    desk.use_token(&api.token_of("default", "other"));
    assert_says(desk.once(&input), Err("deploy/collect/rbac.yaml"));

    let _issuer = desk.plane.start_controller_manager();
    let token = wait_for("the shipped Secret to get its token", || {
        let mut secret = api.get("/api/v1/namespaces/openshift-etcd/secrets/tnr-collect-token");
        let token: ByteString = serde_json::from_value(secret["data"]["token"].take()).ok()?;
        String::from_utf8(token.0).ok()
    });
    desk.use_token(&token);
    assert_says(desk.once(&input), Ok("published PacemakerCluster"));
    let secrets = api
        .with_token(&token)
        .try_get("/api/v1/namespaces/openshift-etcd/secrets");
    assert_eq!(secrets.unwrap_err().code, 403);
}

#[test]
fn unusable_input_leaves_the_last_sample_as_it_was() {
    let (desk, folder) = (Desk::shared(), scratch_dir());
    desk.once(&sample("healthy")).unwrap();
    let before = desk.object();
    for (old, new, cause) in [
        ("</pacemaker-result>", "", "not XML"),
        (
            r#"with_quorum="true""#,
            r#"with_quorum="false""#,
            "no quorum",
        ),
        ("node-b", "node-c", "node-c has no address"),
    ] {
        assert_says(
            desk.once(&edited(folder.path(), "fenced", old, new)),
            Err(cause),
        );
    }
    assert_says(desk.once(&sample("absent")), Err("absent.xml"));
    assert_says(desk.once(Path::new("/dev/zero")), Err("4 MiB"));
    let without_pacemaker = finish(desk.command().arg("--once").env("PATH", folder.path()));
    assert_says(without_pacemaker, Err("cannot run crm_mon"));
    assert_says(
        finish(desk.command().arg("--interval=0s")),
        Err("1s or more"),
    );
    assert_eq!((desk.object(), desk.fences()), (before, vec![]));
}

#[test]
fn resources_may_have_other_names() {
    let (desk, folder) = (Desk::shared(), scratch_dir());
    let input = edited(folder.path(), "healthy", "\"kubelet", "\"k8s");
    assert_says(desk.once(&input), Ok("set --kubelet-resource"));
    assert_eq!(troubles(&desk.view().unwrap().nodes[0]), "stopped");
    let arguments = ["--once", "--kubelet-resource=k8s", "--input"];
    finish(desk.command().args(arguments).arg(input)).unwrap();
    assert_eq!(troubles(&desk.view().unwrap().nodes[0]), "");
}

#[test]
fn a_fence_is_one_event_that_outlives_its_expiry() {
    let desk = Desk::shared();
    let api = &desk.plane.api;
    let announce = || {
        desk.once(&sample("fenced")).unwrap();
        let [event]: [Value; 1] = api.list(EVENTS).try_into().unwrap();
        event
    };
    let first = announce();
    assert_eq!(first["reason"], "PacemakerFencingEvent");
    assert_eq!(desk.fences()[0].at.to_string(), "2026-12-25T02:39:19Z");
    assert_eq!(announce(), first, "a recent Event is not written again");

    let path = format!("{EVENTS}/{}", first["metadata"]["name"].as_str().unwrap());
    let old = json!(timestamp(seconds_ago(1800)));
    api.patch(&path, &json!({"lastTimestamp": old}));
    assert_ne!(
        announce()["lastTimestamp"],
        old,
        "an ageing Event is renewed"
    );
    api.delete(&path);
    assert_eq!(announce()["message"], first["message"]);
}
