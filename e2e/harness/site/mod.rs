//! A simulated two-node site: hosts with BMCs and kubelets, and what Pacemaker publishes of them.

mod fence_agent;
mod host;
mod host_state;
mod machines;
mod report;
mod sample;
mod simulator;

use std::sync::Arc;
use std::thread;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

pub use fence_agent::PACEMAKER_ACCOUNT;
pub use host::Host;
pub use host_state::random_uuid;
pub use sample::SamplePart;

use super::api::{Api, path};
use super::remediation::{Remediation, by_hand};
use super::time::PACE;
use super::{
    API_VERSION, Cluster, ETCD_NAMESPACE, ExternalCrd, Launcher, NAMESPACE, NODE_A, NODE_B, Setup,
    Shape, runtime, wait_until,
};
use host_state::Role;
use simulator::Simulator;

/// A cluster with two simulated hosts, node-a and node-b, and a simulated Pacemaker. When a method
/// here or on [`Host`] returns, the API already shows its effect.
pub struct Site {
    pub a: Host,
    pub b: Host,
    /// A client with every right.
    pub api: Api,
    simulator: Arc<Simulator>,
    simulation: JoinHandle<()>,
    pub cluster: Cluster,
}

impl Site {
    /// Starts a site on a pooled cluster. Both nodes have been healthy voters for hours.
    pub fn start() -> Self {
        Self::on(Cluster::pooled(&Setup::default()))
    }

    /// Starts a site on this cluster, and publishes PacemakerCluster in the shape that the cluster
    /// has a CRD for.
    pub fn on(cluster: Cluster) -> Self {
        let shape = cluster
            .setup()
            .external_crds
            .iter()
            .find_map(|kind| match kind {
                ExternalCrd::PacemakerCluster(shape) => Some(*shape),
                _ => None,
            });
        let simulator = Arc::new(Simulator::new(cluster.api.clone()));
        let [a, b] = [NODE_A, NODE_B].map(|name| Host::add(&simulator, name, Role::Member));
        let site = Self {
            a,
            b,
            api: cluster.api.clone(),
            simulation: runtime().spawn(simulator.clone().run()),
            simulator,
            cluster,
        };
        site.set_voters(&[&site.a, &site.b]);
        site.publish_as(shape);
        site
    }

    /// Adds a host whose Node is not control-plane and that Pacemaker does not list.
    pub fn add_worker(&self, name: &str) -> Host {
        Host::add(&self.simulator, name, Role::Worker)
    }

    /// Prepares a `tnr` process on node-a with the chart's rights.
    pub fn tnr(&self) -> Launcher {
        self.cluster.tnr()
    }

    /// Creates a remediation by hand, with `changes` merged into the spec of [`PACE`].
    #[track_caller]
    pub fn remediate(&self, host: &Host, changes: Value) -> Remediation {
        Remediation::create(&self.api, &by_hand(&host.name, &(PACE.spec)(&changes)))
    }

    pub fn ledger_path(&self) -> String {
        path(API_VERSION, "PowerLedger", NAMESPACE, "cluster")
    }

    /// The ledger's status, or null.
    pub fn ledger(&self) -> Value {
        self.api.get(&self.ledger_path())["status"].take()
    }

    /// The Events on our kinds, oldest first.
    pub fn events(&self) -> Vec<Value> {
        let mut events = self.api.list("/api/v1/events");
        events.retain(|event| event["involvedObject"]["apiVersion"] == API_VERSION);
        events.sort_by_key(|event| event["eventTime"].to_string());
        events
    }

    /// Lists these hosts in `etcd-endpoints`, which otherwise does not change.
    pub fn set_voters(&self, voters: &[&Host]) {
        let entries = voters.iter().map(|host| (host.member_id(), &*host.address));
        self.set_etcd_endpoints(entries.collect());
    }

    /// Replaces the data of the `etcd-endpoints` ConfigMap.
    pub fn set_etcd_endpoints(&self, data: Value) {
        self.api.apply(&json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "etcd-endpoints", "namespace": ETCD_NAMESPACE},
            "data": data,
        }));
    }

    /// Lets Pacemaker fence a member that went down uncleanly, as [`PACEMAKER_ACCOUNT`].
    /// Otherwise that member stays unclean until it has booted again.
    pub fn let_pacemaker_fence(&self, fences: bool) {
        self.simulator
            .change(&mut |state| state.pacemaker_fences = fences);
    }

    /// Publishes a successful fence that completed at that time.
    pub fn publish_fence(&self, host: &Host, at: Timestamp) {
        self.simulator
            .change(&mut |state| state.hosts[host.index].fences.push(at));
    }

    /// Sets the shape to publish, whose CRD must be installed. `None` stops publishing and leaves
    /// the last sample to grow stale.
    pub fn publish_as(&self, shape: Option<Shape>) {
        self.simulator.change(&mut |state| {
            state.shape = shape;
            state.sample = Value::Null;
        });
    }

    /// Edits the `status` of every sample from now on.
    pub fn override_samples(&self, edit: impl Fn(&mut Value) + Send + 'static) {
        let mut edit: Option<simulator::Edit> = Some(Box::new(edit));
        self.simulator
            .change(&mut |state| state.edits.extend(edit.take()));
    }

    /// Overrides one condition of the `v1` and `v1alpha1` shapes.
    pub fn set_condition(&self, part: SamplePart, kind: &'static str, is_true: bool) {
        self.override_samples(move |status| sample::set_condition(status, part, kind, is_true));
    }

    /// Undoes [`override_samples`](Self::override_samples) and
    /// [`set_condition`](Self::set_condition).
    pub fn clear_overrides(&self) {
        self.simulator.change(&mut |state| state.edits.clear());
    }

    /// Publishes a sample now, without waiting for the collector's next run.
    pub fn take_sample(&self) {
        self.simulator.change(&mut |_| {});
    }

    /// Waits until this many samples with new timestamps have been published. Each one makes a
    /// controller decide again, so this is how to give it the chance to do something wrong.
    pub fn wait_for_samples(&self, count: u32) {
        let enough = self.simulator.state().samples + count;
        wait_until("more samples", || self.simulator.state().samples >= enough);
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let has_panicked = self.simulation.is_finished();
        self.simulator.state().stopped = true;
        self.simulator.wake.notify_one();
        if thread::panicking() {
            eprintln!("{}", report::describe(&self.api, &self.simulator.state()));
        } else {
            assert!(!has_panicked, "the simulation panicked");
        }
    }
}
