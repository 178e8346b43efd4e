//! An API server set up for the collector, and ways to run it there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use tnr::pacemaker::{Fence, View};

use crate::harness::json::text;
use crate::harness::process::Process;
use crate::harness::{Cluster, ETCD_NAMESPACE, NODE_A, NODE_B, crds, tools, wait_until};
use crate::install::{self, CLUSTER, EVENTS};

/// The path of the CronJob that runs OpenShift's own collector.
pub const CRON_JOB: &str =
    "/apis/batch/v1/namespaces/openshift-etcd/cronjobs/pacemaker-status-collector";

/// The path of the list of voters.
pub const VOTERS: &str = "/api/v1/namespaces/openshift-etcd/configmaps/etcd-endpoints";

/// A control plane with two Nodes, and a kubeconfig for running `tnr collect` against it.
pub struct CollectorFixture {
    pub plane: Cluster,
}

/// The path of a recorded output of `crm_mon`.
pub fn sample(name: &str) -> PathBuf {
    tools::repository(&format!("e2e/pacemaker/samples/{name}.xml"))
}

impl CollectorFixture {
    /// Takes a server with two Nodes and nothing else. The collector has every right.
    pub fn bare() -> Self {
        let plane = Cluster::empty();
        for (name, address) in [(NODE_A, "192.0.2.1"), (NODE_B, "2001:DB8:0::2")] {
            let mut node = install::node(name);
            node["status"] = json!({"addresses": [
                {"type": "ExternalIP", "address": "198.51.100.1"},
                {"type": "InternalIP", "address": address},
            ]});
            plane.api.create(&node);
        }
        let fixture = Self { plane };
        fixture.use_token(&fixture.plane.api.token);
        fixture
    }

    /// Takes a server with this PacemakerCluster CRD. The collector has the shipped rights and no
    /// others.
    pub fn with(definition: Value) -> Self {
        let fixture = Self::bare();
        crds::install(&fixture.plane.api, &[definition]);
        fixture.use_token(&install::rbac(&fixture.plane));
        fixture
    }

    /// Locks the one server with our CRD, which the tests use in turns, and deletes what was
    /// published on it.
    pub fn shared() -> MutexGuard<'static, Self> {
        static FIXTURE: LazyLock<Mutex<CollectorFixture>> = LazyLock::new(|| {
            let fixture = CollectorFixture::with(install::definition());
            fixture.allow_voters();
            Mutex::new(fixture)
        });
        let fixture = FIXTURE.lock().unwrap_or_else(PoisonError::into_inner);
        for path in [CLUSTER, EVENTS, CRON_JOB, VOTERS] {
            fixture.plane.api.delete(path);
        }
        fixture
    }

    /// Applies the shipped rights for `--etcd-endpoint`.
    pub fn allow_voters(&self) {
        let manifest = tools::repository("deploy/collect/voters-rbac.yaml");
        self.plane
            .kubectl(&["apply", "-f", &manifest.to_string_lossy()]);
    }

    /// Makes later collectors authenticate with this token.
    pub fn use_token(&self, token: &str) {
        let plane = &self.plane;
        let kubeconfig = plane.kubeconfig_for(&plane.api.url, token, ETCD_NAMESPACE);
        fs::write(plane.file("collector"), kubeconfig.to_string()).unwrap();
    }

    /// Prepares `tnr collect` with the fixture's kubeconfig.
    pub fn command(&self) -> Command {
        let mut command = tools::isolated(&tools::tnr_binary());
        command
            .args(["collect", "--kubeconfig"])
            .arg(self.plane.file("collector"));
        command
    }

    /// Runs `tnr collect --once` on this file. The result is as for [`run_to_end`].
    pub fn once(&self, input: &Path) -> Result<String, String> {
        run_to_end(self.command().args(["--once", "--input"]).arg(input))
    }

    /// Starts a collector that reads this file every second.
    pub fn start(&self, input: &Path) -> Process {
        Process::spawn(self.command().args(["--interval=1s", "--input"]).arg(input))
    }

    /// The PacemakerCluster, or null.
    pub fn object(&self) -> Value {
        self.plane.api.get(CLUSTER)
    }

    /// The PacemakerCluster as the controller would read it, if it can.
    pub fn view(&self) -> Option<View> {
        tnr::pacemaker::read(&self.object()).ok()
    }

    /// The fences that the published Events report.
    pub fn fences(&self) -> Vec<Fence> {
        let read = |event: &Value| tnr::pacemaker::fence(text(&event["message"])).unwrap();
        self.plane.api.list(EVENTS).iter().map(read).collect()
    }
}

/// Runs a command, and returns its output if it succeeds or its error output if it fails.
pub fn run_to_end(command: &mut Command) -> Result<String, String> {
    let output = tools::output_of(command);
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

#[track_caller]
pub fn wait_for_log(collector: &Process, line: &str) {
    wait_until(line, || {
        collector.assert_running();
        collector.log().contains(line)
    });
}

/// Asserts that a command succeeded or failed as expected, and that its output contains the
/// expected text.
#[track_caller]
pub fn assert_output(result: Result<String, String>, expected: Result<&str, &str>) {
    match (&result, expected) {
        (Ok(text), Ok(part)) | (Err(text), Err(part)) if text.contains(part) => {}
        _ => panic!("expected {expected:?}, got {result:?}"),
    }
}
