//! `tnr collect` against a real API server, fed with output of a real `crm_mon`.

mod by_hand;
mod etcd;
mod fencing;
mod fixture;
mod voters;
mod writers;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tnr::pacemaker::NodeView;

use crate::harness::json::{condition, seconds_ago, timestamp};
use crate::harness::process::scratch_dir;
use crate::harness::{ExternalCrd, Shape, crds, tools};
use crate::install::{self, EVENTS};
use fixture::{CollectorFixture, assert_output, run_to_end, sample};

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

fn problems(node: &NodeView) -> String {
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
    let present = all.iter().filter(|(is_present, _)| *is_present);
    let present: Vec<_> = present.map(|(_, name)| *name).collect();
    present.join(" ")
}

fn publish_every_sample(fixture: &CollectorFixture) {
    for (name, expected, fences) in SAMPLES {
        fixture.plane.api.delete(EVENTS);
        fixture.once(&sample(name)).expect(name);
        let view = fixture.view().expect(name);
        assert_eq!(problems(&view.nodes[1]), expected, "{name}");
        assert_eq!(view.in_maintenance, name.starts_with("cluster-"), "{name}");
        assert!(
            view.nodes[0].online && view.nodes[0].etcd.is_running(),
            "{name}"
        );
        let addresses = format!("{:?}", [&view.nodes[0].addresses, &view.nodes[1].addresses]);
        assert_eq!(addresses, "[[192.0.2.1], [2001:db8::2]]");
        let healthy = condition(&fixture.object(), "Healthy")["status"] == "True";
        assert_eq!(healthy, expected.is_empty(), "{name}");
        assert_eq!(fixture.fences().len(), fences, "{name}");
    }
}

/// A sample with one text replaced, in the folder.
fn edited(folder: &Path, name: &str, old: &str, new: &str) -> PathBuf {
    let path = folder.join("edited.xml");
    let xml = fs::read_to_string(sample(name)).unwrap();
    assert!(xml.contains(old), "{old}");
    fs::write(&path, xml.replace(old, new)).unwrap();
    path
}

#[test]
fn every_sample_reaches_the_controller_through_our_crd() {
    publish_every_sample(&CollectorFixture::shared());
}

#[test]
#[ignore = "needs TNR_SHARED"]
fn conformance_openshifts_crd_accepts_every_sample() {
    assert!(tools::shared().is_some(), "set TNR_SHARED");
    let fixture = CollectorFixture::with(ExternalCrd::PacemakerCluster(Shape::V1).definition());
    publish_every_sample(&fixture);
    let folder = scratch_dir();
    let no_devices = edited(folder.path(), "healthy", "_redfish", "-bmc");
    assert_output(
        fixture.once(&no_devices),
        Ok("no fence device is called node-a_"),
    );
}

#[test]
fn each_missing_step_of_the_install_is_named() {
    let fixture = CollectorFixture::bare();
    let api = &fixture.plane.api;
    let input = sample("fenced");
    assert_output(
        fixture.once(&input),
        Err("kubectl create namespace openshift-etcd"),
    );
    install::rbac(&fixture.plane);
    assert_output(fixture.once(&input), Err("tnr crds --pacemaker"));
    crds::install(api, &[install::definition()]);

    api.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "other", "namespace": "default"}}));
    fixture.use_token(&api.token_of("default", "other"));
    assert_output(fixture.once(&input), Err("hosts.enabled=true"));

    let _issuer = fixture.plane.start_controller_manager();
    let token = api.wait_for_token_in("openshift-etcd", "tnr-collect-token");
    fixture.use_token(&token);
    assert_output(fixture.once(&input), Ok("published PacemakerCluster"));
    let secrets = api
        .with_token(&token)
        .try_get("/api/v1/namespaces/openshift-etcd/secrets");
    assert_eq!(secrets.unwrap_err().code, 403);
}

#[test]
fn unusable_input_leaves_the_last_sample_as_it_was() {
    let fixture = CollectorFixture::shared();
    let folder = scratch_dir();
    fixture.once(&sample("healthy")).unwrap();
    let before = fixture.object();
    for (old, new, cause) in [
        ("</pacemaker-result>", "", "not XML"),
        (
            r#"with_quorum="true""#,
            r#"with_quorum="false""#,
            "no quorum",
        ),
        ("node-b", "node-c", "node-c has no address"),
    ] {
        assert_output(
            fixture.once(&edited(folder.path(), "fenced", old, new)),
            Err(cause),
        );
    }
    assert_output(fixture.once(&sample("absent")), Err("absent.xml"));
    assert_output(fixture.once(Path::new("/dev/zero")), Err("4 MiB"));
    let without_pacemaker = run_to_end(fixture.command().arg("--once").env("PATH", folder.path()));
    assert_output(without_pacemaker, Err("crm_mon is not on the PATH"));
    assert_output(
        run_to_end(fixture.command().arg("--interval=0s")),
        Err("is not a duration from 1s"),
    );
    assert_eq!((fixture.object(), fixture.fences()), (before, vec![]));
}

#[test]
fn fencing_enabled_may_have_its_new_name() {
    let fixture = CollectorFixture::shared();
    let folder = scratch_dir();
    for (new, expected) in [
        (r#"fencing-enabled="true""#, ""),
        (r#"fencing-enabled="true" stonith-enabled="true""#, ""),
        (r#"fencing-enabled="false""#, "unfenceable"),
        (r#"fencing-enabled="1""#, ""),
    ] {
        let input = edited(folder.path(), "healthy", r#"stonith-enabled="true""#, new);
        fixture.once(&input).expect(new);
        assert_eq!(
            problems(&fixture.view().unwrap().nodes[1]),
            expected,
            "{new}"
        );
    }
}

#[test]
fn an_exit_reason_may_hold_any_bytes() {
    let fixture = CollectorFixture::shared();
    let folder = scratch_dir();
    let xml = fs::read_to_string(sample("failed-fence-device")).unwrap();
    let (before, after) = xml.split_once(r#"exitreason=""#).unwrap();
    let input = folder.path().join("bytes.xml");
    let parts = [
        before.as_bytes(),
        b"exitreason=\"\x1b[31m\xe9",
        after.as_bytes(),
    ];
    fs::write(&input, parts.concat()).unwrap();
    fixture.once(&input).unwrap();
    assert_eq!(problems(&fixture.view().unwrap().nodes[1]), "unfenceable");
}

#[test]
fn pacemaker_may_spell_a_node_in_capitals() {
    let fixture = CollectorFixture::shared();
    let folder = scratch_dir();
    let input = edited(folder.path(), "fenced", "node-b", "NODE-B");
    fixture.once(&input).unwrap();
    assert_eq!(fixture.object()["status"]["nodes"][1]["nodeName"], "node-b");
    assert_eq!(fixture.fences()[0].target, "node-b");
}

#[test]
fn resources_may_have_other_names() {
    let fixture = CollectorFixture::shared();
    let folder = scratch_dir();
    let input = edited(folder.path(), "healthy", "\"kubelet", "\"k8s");
    assert_output(fixture.once(&input), Ok("set --kubelet-resource"));
    assert_eq!(problems(&fixture.view().unwrap().nodes[0]), "stopped");
    let arguments = ["--once", "--kubelet-resource=k8s", "--input"];
    run_to_end(fixture.command().args(arguments).arg(input)).unwrap();
    assert_eq!(problems(&fixture.view().unwrap().nodes[0]), "");
}

#[test]
fn a_fence_is_one_event_that_outlives_its_expiry() {
    let fixture = CollectorFixture::shared();
    let api = &fixture.plane.api;
    let announce = || {
        fixture.once(&sample("fenced")).unwrap();
        let [event]: [Value; 1] = api.list(EVENTS).try_into().unwrap();
        event
    };
    let first = announce();
    assert_eq!(first["reason"], "PacemakerFencingEvent");
    assert_eq!(fixture.fences()[0].at.to_string(), "2026-12-25T02:39:19Z");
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
