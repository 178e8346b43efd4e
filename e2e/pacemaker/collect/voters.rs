//! `tnr collect --etcd-endpoint` against a real etcd, and what the controller makes of its list.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tnr::pacemaker::LISTED_AT;

use super::etcd::{Member, certificates, client_files};
use super::fixture::{CollectorFixture, VOTERS, assert_output, run_to_end, sample, wait_for_log};
use crate::harness::json::{seconds_ago, timestamp};
use crate::harness::process::{Port, Process};
use crate::harness::{NODE_A, NODE_B, Site, crds, wait_for, wait_until};
use crate::install::{self, CLUSTER};

fn collector(fixture: &CollectorFixture, url: &str, files: &[PathBuf]) -> Command {
    let mut command = fixture.command();
    command.arg("--input").arg(sample("healthy"));
    command.args(["--etcd-endpoint", url]);
    for (flag, file) in ["--etcd-ca", "--etcd-cert", "--etcd-key"].iter().zip(files) {
        command.arg(flag).arg(file);
    }
    command
}

fn once(fixture: &CollectorFixture, url: &str, files: &[PathBuf]) -> Result<String, String> {
    run_to_end(collector(fixture, url, files).arg("--once"))
}

fn key(member: &Member) -> String {
    format!("{:016x}", member.id())
}

#[test]
fn only_voters_are_listed_and_only_with_quorum() {
    let folder = certificates();
    let files = client_files(folder.path());
    let a = Member::start(NODE_A, folder.path(), None);
    let b = Member::start(NODE_B, folder.path(), Some(&a));
    // This test waits for etcd's timeouts, and so would keep the others from the shared server.
    let fixture = CollectorFixture::with(install::definition());
    fixture.allow_voters();
    let api = &fixture.plane.api;
    assert_output(once(&fixture, &b.url, &files), Err("is a learner"));
    assert_output(once(&fixture, &a.url, &files), Ok("voters: [node-a]"));
    assert_eq!(api.get(VOTERS)["data"], json!({key(&a): "192.0.2.1"}));

    a.call("cluster/member/promote", &json!({"ID": b.id().to_string()}));
    let start =
        |it: &Member| Process::spawn(collector(&fixture, &it.url, &files).arg("--interval=1s"));
    let collectors = [start(&a), start(&b)];
    for collector in &collectors {
        wait_for_log(collector, "voters: [node-a, node-b]");
    }
    drop(collectors);
    let both = json!({key(&a): "192.0.2.1", key(&b): "2001:db8::2"});
    assert_eq!(api.get(VOTERS)["data"], both);

    b.process.kill();
    let members = a.call("cluster/member/list", &json!({}));
    assert!(members["members"][1].is_object(), "etcd still lists both");
    let before = api.get(VOTERS);
    assert_output(once(&fixture, &a.url, &files), Err("quorum"));
    assert_eq!(api.get(VOTERS), before);
}

#[test]
fn each_mistake_about_etcd_is_one_line_and_the_sample_is_still_published() {
    let (folder, other) = (certificates(), certificates());
    let etcd = Member::start(NODE_A, folder.path(), None);
    let [ca, cert, key] = &client_files(folder.path());
    let [other_ca, other_cert, other_key] = &client_files(other.path());
    let absent = &folder.path().join("absent");
    let unused = Port::reserve();
    let closed = format!("https://127.0.0.1:{}", unused.number);
    let by_name = etcd.url.replace("127.0.0.1", "localhost");
    let with_password = etcd.url.replace("//", "//root:hunter2@");
    let plain = etcd.url.replace("https", "http");
    let fixture = CollectorFixture::shared();
    let api = &fixture.plane.api;
    let cases: [(&str, &[&PathBuf], &str); 13] = [
        (&etcd.url, &[ca, other_cert, other_key], "--trusted-ca-file"),
        (&etcd.url, &[ca], "refused the client certificate"),
        (&etcd.url, &[other_ca, cert, key], "set --etcd-ca"),
        (&etcd.url, &[ca, cert, other_key], "is not the key of"),
        (&etcd.url, &[ca, cert, absent], "cannot read --etcd-key"),
        (&etcd.url, &[ca, cert, cert], "holds no private key"),
        (&etcd.url, &[key, cert, key], "holds no certificate"),
        (&by_name, &[ca, cert, key], "does not name this host"),
        (&closed, &[ca, cert, key], "check that it runs"),
        (&with_password, &[ca, cert, key], "set --etcd-endpoint"),
        (&plain, &[ca, cert, key], "write https://"),
        (&plain, &[], "set --etcd-endpoint"),
        ("127.0.0.1", &[], "set --etcd-endpoint"),
    ];
    for (url, files, expected) in cases {
        api.delete(CLUSTER);
        let files = Vec::from_iter(files.iter().map(PathBuf::from));
        let error = once(&fixture, url, &files).expect_err(expected);
        assert!(error.contains(expected), "{expected}: {error}");
        assert!(error.lines().count() == 1 && !error.contains("hunter2"));
        assert!(fixture.view().is_some() && api.get(VOTERS).is_null());
    }

    let running = Process::spawn(collector(&fixture, &closed, &[]).arg("--interval=1s"));
    wait_for_log(&running, "published no voters");
    api.delete(CLUSTER);
    wait_for("another sample", || fixture.view());
    assert_eq!(running.log().matches("published no voters").count(), 1);
}

#[test]
fn a_list_never_replaces_one_that_was_written_meanwhile() {
    let folder = certificates();
    let files = client_files(folder.path());
    let etcd = Member::start(NODE_A, folder.path(), None);
    let fixture = CollectorFixture::shared();
    let api = &fixture.plane.api;
    once(&fixture, &etcd.url, &files).unwrap();

    // The collector reads its files after the ConfigMap, so a pipe stops it between the two.
    let pipe = folder.path().join("pipe");
    run_to_end(Command::new("mkfifo").arg(&pipe)).unwrap();
    let slow_files = [pipe.clone(), files[1].clone(), files[2].clone()];
    let slow = Process::spawn(collector(&fixture, &etcd.url, &slow_files).arg("--once"));
    let mut writer = std::fs::File::create(pipe).unwrap();
    let later = api.patch(VOTERS, &json!({"data": {"8e9e05c52164694d": "192.0.2.2"}}));
    std::io::copy(&mut std::fs::File::open(&files[0]).unwrap(), &mut writer).unwrap();
    drop(writer);
    slow.wait_for_exit();
    assert!(slow.log().contains("has a newer list"), "{}", slow.log());
    assert_eq!(api.get(VOTERS), later);
}

#[test]
fn another_writers_list_is_kept_and_on_openshift_none_is_made() {
    let fixture = CollectorFixture::with(install::definition());
    let api = &fixture.plane.api;
    let url = &fixture.plane.etcd.url;
    assert_output(once(&fixture, url, &[]), Err("hosts.enabled=true"));
    fixture.allow_voters();
    assert_output(once(&fixture, url, &[]), Ok("left out member default"));

    api.annotate(VOTERS, LISTED_AT, None);
    let theirs = api.get(VOTERS);
    assert_output(once(&fixture, url, &[]), Err("delete configmap"));
    assert_eq!(api.get(VOTERS), theirs);

    api.delete(VOTERS);
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let operator = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "etcds.operator.openshift.io"},
        "spec": {
            "group": "operator.openshift.io",
            "scope": "Cluster",
            "names": {"kind": "Etcd", "plural": "etcds"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    crds::install(api, &[operator]);
    wait_until("discovery", || {
        !api.get("/apis/operator.openshift.io/v1").is_null()
    });
    assert_output(once(&fixture, url, &[]), Ok("OpenShift lists the voters"));
    assert_eq!(api.get(VOTERS), Value::Null);
}

#[test]
fn the_controller_holds_until_a_stale_list_is_renewed() {
    let site = Site::start();
    let date = |age| {
        site.api
            .annotate(VOTERS, LISTED_AT, Some(&timestamp(seconds_ago(age))))
    };
    date(3600);
    site.b.lose_kubelet();
    let _tnr = site.tnr().start();
    let remediation = site.remediate(&site.b, json!({"timeouts": {"stale": "5m"}}));
    let message = remediation.wait_for_hold("PeerNotVoter");
    assert!(message.contains("tnr collect --etcd-endpoint"), "{message}");
    assert_eq!(site.b.resets(), [""; 0]);
    date(0);
    site.b.wait_for_resets(&["GracefulShutdown"]);
}

#[test]
fn the_installed_certificates_are_used_unless_the_endpoint_has_no_tls() {
    let folder = certificates();
    let etcd = Member::start(NODE_A, folder.path(), None);
    let fixture = CollectorFixture::shared();
    let installed = |url: &str| {
        let names = ["TNR_ETCD_CA", "TNR_ETCD_CERT", "TNR_ETCD_KEY"];
        let files = names.into_iter().zip(client_files(folder.path()));
        run_to_end(collector(&fixture, url, &[]).envs(files).arg("--once"))
    };
    assert_output(installed(&etcd.url), Ok("voters: [node-a]"));
    assert_output(installed(&fixture.plane.etcd.url), Ok("etcd's voters"));
}
