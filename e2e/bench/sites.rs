//! A management cluster, and one more API server that stands in for all of its sites, with a worker
//! each.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::api::{cluster_scoped_path, collection_path, path_of};
use crate::harness::bmc::Bmc;
use crate::harness::cluster_api::{self, Manifests};
use crate::harness::json::{merged, seconds_ago, timestamp};
use crate::harness::{
    API_VERSION, Cluster, ControlPlane, ExternalCrd, POWER_RECORD, Shape, Tnr, block_on, crds,
};
use crate::two_nodes::time_to_go_off;
use crate::usage;

pub const NAMESPACE: &str = "sites";
const THREADS: usize = 8;

/// The two API servers, and the sites that they hold.
pub struct Fleet {
    pub management: Cluster,
    pub workload: ControlPlane,
    pub sites: Vec<FleetSite>,
}

/// One Cluster with one worker, its BMC, and the remediation that a run creates for it.
pub struct FleetSite {
    pub index: usize,
    pub bmc: Bmc,
    pub manifests: Manifests,
    node: String,
    remediation: Value,
}

impl Fleet {
    pub fn start(size: usize) -> Self {
        let mut fleet = Self {
            management: Cluster::fresh(&cluster_api::management(&[NAMESPACE.into()])),
            workload: ControlPlane::start(),
            sites: Vec::new(),
        };
        let pacemaker = ExternalCrd::PacemakerCluster(Shape::V1).definition();
        crds::install(&fleet.workload.api, &[pacemaker]);
        fleet.sites = in_parallel(&Vec::from_iter(0..size), |index| fleet.add_site(*index));
        fleet.sites.sort_by_key(|site| site.index);
        fleet
    }

    fn add_site(&self, index: usize) -> FleetSite {
        let api = &self.management.api;
        let node = format!("worker-{index}");
        let bmc = block_on(Bmc::start());
        bmc.equip();
        bmc.host()
            .set_delays(time_to_go_off(index as u32), Duration::ZERO);
        let manifests = Manifests {
            version: "v1beta2",
            namespace: NAMESPACE.into(),
            cluster: format!("site-{index}"),
        };
        let detached =
            json!({"metadata": {"annotations": {"baremetalhost.metal3.io/detached": ""}}});
        for object in [
            manifests.cluster(),
            manifests.kubeconfig_of(&self.workload),
            manifests.fencing_credentials(&node, &bmc),
            manifests.metal3_machine(&node),
            merged(manifests.bare_metal_host(&node, &bmc), &detached),
        ] {
            api.create(&object);
        }
        let machine = api.create(&manifests.machine(&node));
        let metadata = json!({"name": node});
        self.workload
            .api
            .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
        let spec = json!({"pacemaker": "OptionalForWorkers"});
        FleetSite {
            index,
            bmc,
            node,
            remediation: manifests.remediation(&machine, &spec),
            manifests,
        }
    }

    /// Starts two replicas that serve the fleet, with these further flags.
    pub fn start_replicas(&self, flags: &[&str]) -> [Tnr; 2] {
        ["manager-a", "manager-b"].map(|node| {
            let launcher = self.management.tnr().on_node(node).args(flags);
            launcher.args(&["--watch-namespace", NAMESPACE]).start()
        })
    }

    /// Deletes every ledger and every Node's record, so that a run does not count against the next
    /// one's budget, or profit from its logins.
    pub fn forget_earlier_runs(&self) {
        in_parallel(&self.sites, |site| {
            let node = cluster_scoped_path("v1", "Node", &site.node);
            self.workload.api.annotate(&node, POWER_RECORD, None);
        });
        self.management.api.delete(&collection_path(
            API_VERSION,
            "PowerLedger",
            Some(NAMESPACE),
        ));
    }

    /// Reports the site's Node as not Ready for the last ten minutes.
    pub fn fail_node(&self, site: &FleetSite) {
        self.report(site, "Unknown", seconds_ago(600));
    }

    pub fn ask_for_remediation(&self, site: &FleetSite) {
        self.management.api.create(&site.remediation);
    }

    /// Reports the Node as Ready and deletes the remediation, as the kubelet and the health checker
    /// would.
    pub fn recover(&self, site: &FleetSite) {
        self.report(site, "True", Timestamp::now());
        self.management.api.delete(&path_of(&site.remediation));
    }

    pub fn has_remediations(&self) -> bool {
        let all = collection_path(API_VERSION, "TwoNodeRemediation", Some(NAMESPACE));
        !self
            .management
            .api
            .list(&format!("{all}?limit=1"))
            .is_empty()
    }

    pub fn report(&self, site: &FleetSite, ready: &str, since: Timestamp) {
        // A new boot ID at a failure would give the host its time to boot.
        let boot = site.bmc.host().transitions().len();
        let status = json!({
            "nodeInfo": {"bootID": boot.to_string(), "systemUUID": site.bmc.host().uuid()},
            "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": timestamp(since)}],
        });
        self.workload
            .api
            .patch_status(&cluster_scoped_path("v1", "Node", &site.node), &status);
    }
}

/// CPU seconds and API requests so far.
pub struct ResourceUsage {
    pub tnr_cpu: f64,
    pub server_cpu: f64,
    pub requests: f64,
}

impl ResourceUsage {
    pub fn so_far(fleet: &Fleet, replicas: &[Tnr]) -> Self {
        let servers = [&*fleet.management, &fleet.workload];
        Self {
            tnr_cpu: replicas.iter().map(|it| usage::cpu_seconds(it.id())).sum(),
            server_cpu: servers
                .iter()
                .map(|it| usage::cpu_seconds(it.api_server.id()))
                .sum(),
            requests: servers
                .iter()
                .flat_map(|it| usage::requests(&it.api).into_values())
                .sum(),
        }
    }
}

/// Calls `work` on each item from several threads. The results are in no particular order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || items.get(next.fetch_add(1, Ordering::Relaxed));
    thread::scope(|scope| {
        let spawn = |_| scope.spawn(|| std::iter::from_fn(take).map(&work).collect::<Vec<_>>());
        let threads: Vec<_> = (0..THREADS.min(items.len())).map(spawn).collect();
        threads
            .into_iter()
            .flat_map(|it| it.join().expect("a worker"))
            .collect()
    })
}
