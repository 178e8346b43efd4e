//! A management cluster with the chart's rights, and a site that it manages.

use std::cell::Cell;
use std::time::Duration;

use serde_json::Value;

use crate::harness::api::{collection_path, path_of};
use crate::harness::cluster_api::{self, Manifests};
use crate::harness::json::items;
use crate::harness::{
    API_VERSION, Api, Cluster, Host, Launcher, ManagedHost, NAMESPACE, Setup, Site,
};

/// The namespace of the tests' Clusters.
pub const SITES: &str = "sites";
/// Another of the chart's `clusterAPI.namespaces`.
pub const NEIGHBOURS: &str = "neighbours";
/// The default of `--probe-interval`.
pub const PROBE_INTERVAL: Duration = Duration::from_mins(5);
/// How long a host takes to boot. No test here is about that, and simulated time costs CPU time.
pub const BOOT_TIME: Duration = Duration::from_secs(30);

/// One test's management cluster. A failing test prints its remediations and ledgers.
pub struct Management {
    pub cluster: Cluster,
    pub api: Api,
    /// Every Cluster's kubeconfig leads to this site, unless the test changes it.
    pub site: Site,
    workers: Cell<usize>,
    version: &'static str,
}

impl Management {
    pub fn start() -> Self {
        Self::on(&cluster_api::management(&[SITES.into(), NEIGHBOURS.into()]))
    }

    /// The same with a further value of the chart.
    pub fn start_with(value: &str) -> Self {
        Self::on(&cluster_api::management(&[SITES.into(), NEIGHBOURS.into()]).with_value(value))
    }

    fn on(setup: &Setup) -> Self {
        let cluster = Cluster::pooled(setup);
        let site = Site::start();
        site.a.set_boot_time(BOOT_TIME);
        site.b.set_boot_time(BOOT_TIME);
        Self {
            api: cluster.api.clone(),
            cluster,
            site,
            workers: Cell::new(0),
            version: "v1beta2",
        }
    }

    /// A management cluster from before v1beta2.
    pub fn serving_only_v1beta1() -> Self {
        let mut management = Self::start();
        for definition in cluster_api::definitions_before_v1beta2() {
            management.api.delete(&path_of(&definition));
            management.api.create(&definition);
        }
        management.version = "v1beta1";
        management
    }

    /// A builder for the objects of that Cluster.
    pub fn manifests(&self, cluster: &str) -> Manifests {
        Manifests {
            version: self.version,
            namespace: SITES.into(),
            cluster: cluster.into(),
        }
    }

    /// Makes a host of the site a Machine of that Cluster.
    pub fn manage(&self, cluster: &str, host: &Host) -> ManagedHost {
        ManagedHost::create(&self.api, self.manifests(cluster), &self.site, host)
    }

    /// Makes node-a and node-b the Machines of Cluster `edge`.
    pub fn members(&self) -> [ManagedHost; 2] {
        [&self.site.a, &self.site.b].map(|host| self.manage("edge", host))
    }

    /// Adds a healthy worker to that Cluster.
    pub fn worker_of(&self, cluster: &str) -> ManagedHost {
        self.workers.set(self.workers.get() + 1);
        let host = self
            .site
            .add_worker(&format!("worker-{}", self.workers.get()));
        host.set_boot_time(BOOT_TIME);
        self.manage(cluster, &host)
    }

    /// Adds a worker that has hung to that Cluster.
    pub fn hung_worker_of(&self, cluster: &str) -> ManagedHost {
        let worker = self.worker_of(cluster);
        worker.host.hang();
        worker
    }

    /// Adds a worker that has hung to Cluster `edge`.
    pub fn hung_worker(&self) -> ManagedHost {
        self.hung_worker_of("edge")
    }

    /// Creates the template, and a MachineHealthCheck for that Cluster.
    pub fn add_checker(&self, cluster: &str, spec: &Value) -> Value {
        let manifests = self.manifests(cluster);
        self.api.apply(&manifests.template(spec));
        self.api.create(&manifests.health_check())
    }

    /// Prepares a `tnr` that has the chart's rights and arguments.
    pub fn tnr(&self) -> Launcher {
        self.cluster.tnr().on_node("manager").args(&[
            &format!("--watch-namespace={NAMESPACE},{SITES},{NEIGHBOURS}"),
            &format!("--fleet-namespace={SITES},{NEIGHBOURS}"),
        ])
    }

    /// Runs a command. Returns whether it succeeded, and all that it printed.
    pub fn run(&self, arguments: &[&str]) -> (bool, String) {
        // The chart does not let the controller create remediations here.
        let launcher = match arguments[0] {
            "remediate" => self.cluster.tnr().admin(),
            _ => self.cluster.tnr(),
        };
        launcher.run(arguments)
    }
}

impl Drop for Management {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for kind in ["TwoNodeRemediation", "PowerLedger"] {
            let list = self
                .api
                .get(&collection_path(API_VERSION, kind, Some(SITES)));
            for object in items(&list["items"]) {
                let name = &object["metadata"]["name"];
                eprintln!("{kind} {name}: {}", object["status"]);
            }
        }
    }
}
