//! Whose sample stands when there is more than one writer.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::fixture::{CollectorFixture, assert_output, sample, wait_for_log};
use crate::harness::api::path_of;
use crate::harness::json::{seconds_ago, timestamp};
use crate::harness::process::{Process, scratch_dir};
use crate::harness::{wait_for, wait_until};
use crate::install::CLUSTER;

/// Replaces the file in one step, as written at that time.
fn rewrite(path: &Path, name: &str, at: Timestamp) {
    let next = path.with_extension("next");
    fs::copy(sample(name), &next).unwrap();
    File::open(&next).unwrap().set_modified(at.into()).unwrap();
    fs::rename(next, path).unwrap();
}

/// Replaces the sample with one that `tnr collect` did not write.
fn publish_as_another(fixture: &CollectorFixture, at: Timestamp) {
    let status = json!({"lastUpdated": timestamp(at), "conditions": [], "nodes": []});
    fixture.plane.api.delete(CLUSTER);
    fixture.plane.api.create(&json!({
        "apiVersion": "etcd.openshift.io/v1",
        "kind": "PacemakerCluster",
        "metadata": {"name": "cluster"},
        "status": status,
    }));
}

#[test]
fn of_two_collectors_the_one_with_the_later_sample_wins() {
    let fixture = CollectorFixture::shared();
    let folder = scratch_dir();
    let inputs = ["a", "b"].map(|name| folder.path().join(name));
    for input in &inputs {
        rewrite(input, "healthy", seconds_ago(100));
    }
    let collectors = inputs.each_ref().map(|input| fixture.start(input));
    for (turn, name) in ["standby", "fenced", "healthy"].into_iter().enumerate() {
        let at = seconds_ago(30 - 10 * turn as i64);
        rewrite(&inputs[turn % 2], name, at);
        let view = wait_for(name, || {
            fixture
                .view()
                .filter(|it| timestamp(it.sampled_at) == timestamp(at))
        });
        assert_eq!(view.nodes[1].standby, name == "standby");
        assert_eq!(view.nodes[1].online, name != "fenced");
    }
    for collector in &collectors {
        collector.assert_running();
        assert!(!collector.log().contains("WARN"), "{}", collector.log());
    }
}

/// A collector whose `crm_mon` prints the sample only once the file `go` is in the folder.
fn slow_collector(fixture: &CollectorFixture, folder: &Path, name: &str) -> Process {
    let script = format!(
        "#!/bin/sh\ncd \"${{0%/*}}\"; touch asked; until [ -e go ]; do sleep 0.1; done; cat '{}'\n",
        sample(name).display()
    );
    let program = folder.join("crm_mon");
    fs::write(&program, script).unwrap();
    fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", folder.display());
    let collector = Process::spawn(fixture.command().arg("--once").env("PATH", path));
    wait_until("crm_mon to be run", || folder.join("asked").exists());
    collector
}

#[test]
fn a_slow_sample_is_dated_by_its_start() {
    let fixture = CollectorFixture::shared();
    let folder = scratch_dir();
    let collector = slow_collector(&fixture, folder.path(), "healthy");
    let asked = Timestamp::now();
    wait_until("the next second", || {
        Timestamp::now().as_second() > asked.as_second()
    });
    File::create(folder.path().join("go")).unwrap();
    assert!(collector.wait_for_exit().success());
    assert!(fixture.view().unwrap().sampled_at <= asked);
}

#[test]
fn an_overtaken_sample_is_dropped_even_if_its_clock_is_ahead() {
    let fixture = CollectorFixture::shared();
    let folder = scratch_dir();
    let late = slow_collector(&fixture, folder.path(), "healthy");
    let input = folder.path().join("other");
    rewrite(&input, "fenced", seconds_ago(20));
    wait_for_log(&fixture.start(&input), "published PacemakerCluster");
    File::create(folder.path().join("go")).unwrap();
    late.wait_for_exit();
    assert!(late.log().contains("another collector has a newer sample"));
    assert!(!fixture.view().unwrap().nodes[1].online);
}

#[test]
fn a_sample_from_the_future_is_kept_and_explained() {
    let fixture = CollectorFixture::shared();
    fixture.once(&sample("healthy")).unwrap();
    let future = json!({"lastUpdated": timestamp(seconds_ago(-3600))});
    fixture.plane.api.patch_status(CLUSTER, &future);
    assert_output(fixture.once(&sample("fenced")), Err("correct the clocks"));
    assert!(fixture.view().unwrap().nodes[1].online);
}

#[test]
fn it_stands_down_while_openshifts_cron_job_exists() {
    let fixture = CollectorFixture::shared();
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "collector", "image": "none"}]});
    let job = fixture.plane.api.create(&json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": "pacemaker-status-collector", "namespace": "openshift-etcd"},
        "spec": {"schedule": "* * * * *", "jobTemplate": {"spec": {"template": {"spec": pod}}}},
    }));
    let collector = fixture.start(&sample("fenced"));
    wait_for_log(&collector, "standing down: OpenShift's CronJob");
    assert_eq!((fixture.object(), fixture.fences()), (Value::Null, vec![]));
    fixture.plane.api.delete(&path_of(&job));
    wait_for("the collector to take over", || fixture.view());
}

#[test]
fn it_stands_down_for_another_writer_until_that_one_falls_silent() {
    let fixture = CollectorFixture::shared();
    publish_as_another(&fixture, seconds_ago(60));
    let theirs = fixture.object();
    assert_output(fixture.once(&sample("fenced")), Ok("standing down"));
    assert_eq!((fixture.object(), fixture.fences()), (theirs, vec![]));

    publish_as_another(&fixture, seconds_ago(600));
    assert_output(
        fixture.once(&sample("fenced")),
        Ok("published PacemakerCluster"),
    );
}
