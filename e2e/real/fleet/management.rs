//! The servers that the tests share. Each test has a namespace, a `tnr` and its Nodes to itself.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};

use serde_json::Value;

use crate::harness::api::collection_path;
use crate::harness::cluster_api::{self, Manifests};
use crate::harness::json::items;
use crate::harness::{
    API_VERSION, Api, Cluster, ExternalCrd, Host, Launcher, Setup, Shape, Site, crds,
};

/// How many namespaces the shared management cluster has for tests.
const MAX_TESTS: usize = 40;

static MANAGEMENT: LazyLock<Cluster> = LazyLock::new(|| {
    let namespaces = Vec::from_iter((0..MAX_TESTS).map(|index| format!("sites-{index}")));
    Cluster::fresh(&cluster_api::management(&namespaces))
});

/// The site of every test that needs no more than a worker.
pub static WORKERS: LazyLock<Site> = LazyLock::new(two_node_site);

/// Starts a site that has only PacemakerCluster of the other projects' CRDs.
pub fn two_node_site() -> Site {
    Site::on(Cluster::fresh(&Setup {
        external_crds: vec![ExternalCrd::PacemakerCluster(Shape::V1)],
        chart_values: Vec::new(),
    }))
}

/// Adds a healthy worker with a new name to [`WORKERS`].
pub fn new_worker() -> Host {
    // A site takes one new host at a time.
    static COUNT: Mutex<usize> = Mutex::new(0);
    let mut count = COUNT.lock().unwrap();
    *count += 1;
    WORKERS.add_worker(&format!("worker-{count}"))
}

/// One test's namespace on a management cluster, from the chart's `clusterAPI.namespaces`. A
/// failing test prints its remediations and ledgers.
pub struct Namespace {
    pub name: String,
    pub api: Api,
    pub management: Cluster,
    version: &'static str,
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
        let definitions = ExternalCrd::CLUSTER_API.map(|kind| {
            let mut definition = kind.definition();
            let mut versions = items(&definition["spec"]["versions"]).to_vec();
            versions.retain(|version| version["name"] != "v1beta2");
            versions[0]["storage"] = true.into();
            definition["spec"]["versions"] = Value::Array(versions);
            definition
        });
        crds::install(&management.api, &definitions);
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

    /// A builder for the objects of that Cluster in this namespace.
    pub fn manifests(&self, cluster: &str) -> Manifests {
        Manifests {
            version: self.version,
            namespace: self.name.clone(),
            cluster: cluster.into(),
        }
    }

    /// Prepares a `tnr` process that has this namespace as its own too, and so has its flags and its
    /// replicas to itself. It probes every second.
    pub fn probing_tnr(&self) -> Launcher {
        self.tnr()
            .args(&["-n", &self.name, "--probe-interval=1s", "--rescue-after=2s"])
    }

    /// Runs a command against the controller of [`Self::probing_tnr`]. Returns whether it succeeded,
    /// and all that it printed.
    pub fn run(&self, arguments: &[&str]) -> (bool, String) {
        // With every right, a check would report the other tests' remediations.
        let launcher = match arguments[0] {
            "remediate" => self.management.tnr().admin(),
            _ => self.management.tnr(),
        };
        let output = launcher.output(&[arguments, &["-n", &self.name]].concat());
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.success(), printed)
    }

    /// Creates the template, and a MachineHealthCheck for that Cluster.
    pub fn add_checker(&self, cluster: &str, spec: &Value) -> Value {
        let manifests = self.manifests(cluster);
        self.api.apply(&manifests.template(spec));
        self.api.create(&manifests.health_check())
    }

    /// Prepares a `tnr` process that has the chart's rights and watches this namespace.
    pub fn tnr(&self) -> Launcher {
        self.management
            .tnr()
            .args(&["--watch-namespace", &self.name])
            .args(&["--fleet-namespace", &self.name])
    }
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
