//! The management cluster that the tests share. Each has a namespace, a `tnr` and a site to itself.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::api::collection_path;
use crate::harness::cluster_api::{self, Manifests};
use crate::harness::json::items;
use crate::harness::{
    API_VERSION, Api, Cluster, Host, Launcher, ManagedHost, Setup, Site, crds, wait_until,
};

pub const HARD_CYCLE: &[&str] = &["ForceOff", "On"];
/// How many namespaces the shared management cluster has for tests.
const MAX_TESTS: usize = 5;

/// It is outside the pool, since each test takes its site from there.
static MANAGEMENT: LazyLock<Cluster> = LazyLock::new(|| {
    let namespaces = Vec::from_iter((0..MAX_TESTS).map(|index| format!("sites-{index}")));
    Cluster::fresh(&cluster_api::management(&namespaces))
});

/// One test's namespace on a management cluster, from the chart's `clusterAPI.namespaces`. A
/// failing test prints its remediations and ledgers.
pub struct Namespace {
    pub name: String,
    pub api: Api,
    pub management: Cluster,
    pub version: &'static str,
}

impl Namespace {
    /// Takes the next free namespace of the shared management cluster.
    pub fn unused() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let index = COUNT.fetch_add(1, Ordering::Relaxed);
        assert!(index < MAX_TESTS, "raise MAX_TESTS");
        Self::of(MANAGEMENT.clone(), format!("sites-{index}"), "v1beta2")
    }

    /// Starts a management cluster from before v1beta2, and returns its one namespace.
    pub fn serving_only_v1beta1() -> Self {
        let management = Cluster::fresh(&Setup {
            external_crds: Vec::new(),
            ..cluster_api::management(&["sites".into()])
        });
        crds::install(&management.api, &cluster_api::definitions_before_v1beta2());
        Self::of(management, "sites".into(), "v1beta1")
    }

    fn of(management: Cluster, name: String, version: &'static str) -> Self {
        let api = management.api.clone();
        Self {
            name,
            api,
            management,
            version,
        }
    }

    /// Makes a host of that site a Machine of Cluster `edge`.
    pub fn manage(&self, site: &Site, host: &Host) -> ManagedHost {
        ManagedHost::create(&self.api, self.manifests(), site, host)
    }

    /// Adds a worker that has hung to that site, and makes it a Machine of Cluster `edge`.
    pub fn hung_worker(&self, site: &Site, name: &str) -> ManagedHost {
        let host = site.add_worker(name);
        host.hang();
        self.manage(site, &host)
    }

    /// Creates the template, and a MachineHealthCheck for Cluster `edge`.
    pub fn add_checker(&self) {
        self.api.create(&self.manifests().template(&json!({})));
        self.api.create(&self.manifests().health_check());
    }

    /// Prepares a `tnr` process that has the chart's rights and watches this namespace.
    pub fn tnr(&self) -> Launcher {
        self.management
            .tnr()
            .on_node("manager")
            .args(&["--watch-namespace", &self.name])
            .args(&["--fleet-namespace", &self.name])
    }

    /// Waits for `predicate`, and meanwhile annotates the host's remediation to cause reconciles.
    /// Sites and Machines are polled, not watched, so the test would otherwise wait for the next poll.
    #[track_caller]
    pub fn reconcile_until(
        &self,
        host: &ManagedHost,
        what: &str,
        mut predicate: impl FnMut() -> bool,
    ) {
        let mut due = Instant::now();
        let mut interval = Duration::from_millis(500);
        wait_until(what, || {
            if Instant::now() >= due {
                let touch = json!({"metadata": {"annotations": {"touched": fastrand::u64(..).to_string()}}});
                // The remediation may be gone.
                let _ = self.api.try_patch(&host.remediation.path, &touch);
                // Each touch makes a running reconcile conflict, so back off for a slow machine.
                due = Instant::now() + interval;
                interval = interval.mul_f64(1.3);
            }
            predicate()
        });
    }

    fn manifests(&self) -> Manifests {
        Manifests {
            version: self.version,
            namespace: self.name.clone(),
            cluster: "edge".into(),
        }
    }
}

/// A spec with time to spare on a slow machine.
pub fn patient_spec() -> Value {
    json!({"timeouts": {"boot": "5m", "powerOff": "5m", "powerOn": "5m"}})
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for kind in ["TwoNodeRemediation", "PowerLedger"] {
            let list = self
                .api
                .try_get(&collection_path(API_VERSION, kind, Some(&self.name)));
            for object in items(&list.unwrap_or_default()["items"]) {
                eprintln!(
                    "{kind} {}: {}",
                    object["metadata"]["name"], object["status"]
                );
            }
        }
    }
}
