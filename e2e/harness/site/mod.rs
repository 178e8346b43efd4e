//! A simulated two-node site: hosts with BMCs and kubelets, and what Pacemaker publishes of them.

mod host;
mod machines;
mod report;
mod sample;
mod simulation;
mod world;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use jiff::Timestamp;
use serde_json::{Value, json};

pub use host::Host;
pub use sample::Part;
pub use simulation::PACEMAKER_ACCOUNT;

use super::api::{Api, path};
use super::remediation::{Remediation, by_hand, quick_spec};
use super::{API_VERSION, ETCD_NAMESPACE, NAMESPACE, NODE_A, NODE_B};
use super::{Cluster, Foreign, Launcher, Setup, Shape, wait_until};
use world::World;

/// When a method here or on [`Host`] returns, the API already shows its effect.
pub struct Site {
    pub a: Host,
    pub b: Host,
    /// A client with every right.
    pub api: Api,
    world: Arc<World>,
    ticker: Option<JoinHandle<()>>,
    pub cluster: Cluster,
}

impl Site {
    /// Two nodes that have been healthy voters for hours, on a pooled cluster.
    pub fn start() -> Self {
        Self::on(Cluster::pooled(&Setup::default()))
    }

    pub fn on(cluster: Cluster) -> Self {
        let shape = cluster.setup().foreign.iter().find_map(|kind| match kind {
            Foreign::PacemakerCluster(shape) => Some(*shape),
            _ => None,
        });
        let world = Arc::new(World::new(cluster.api.clone()));
        let [a, b] = [NODE_A, NODE_B].map(|name| Host::add(&world, name, true));
        let site = Self {
            a,
            b,
            api: cluster.api.clone(),
            ticker: Some(thread::spawn({
                let world = world.clone();
                move || world.run()
            })),
            world,
            cluster,
        };
        site.set_voters(&[&site.a, &site.b]);
        site.publish_as(shape);
        site
    }

    /// A Node that is not control-plane and that Pacemaker does not list.
    pub fn add_worker(&self, name: &str) -> Host {
        Host::add(&self.world, name, false)
    }

    /// Prepares a `tnr` process on node-a with the chart's rights.
    pub fn tnr(&self) -> Launcher {
        self.cluster.tnr()
    }

    /// Creates a remediation by hand, with `changes` merged into [`quick_spec`].
    #[track_caller]
    pub fn remediate(&self, host: &Host, changes: Value) -> Remediation {
        Remediation::create(&self.api, &by_hand(&host.name, &quick_spec(&changes)))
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
        self.world.change(&mut |state| state.fences = fences);
    }

    /// Publishes a successful fence that completed at that time.
    pub fn announce_fence(&self, host: &Host, at: Timestamp) {
        self.world
            .change(&mut |state| state.hosts[host.index].fences.push(at));
    }

    /// Sets the shape to publish, whose CRD must be installed. `None` pauses the publisher and
    /// leaves its last sample to grow stale.
    pub fn publish_as(&self, shape: Option<Shape>) {
        self.world.change(&mut |state| {
            state.shape = shape;
            state.sample = Value::Null;
        });
    }

    /// Edits the `status` of every sample from now on.
    pub fn override_samples(&self, edit: impl Fn(&mut Value) + Send + 'static) {
        let mut edit: Option<world::Edit> = Some(Box::new(edit));
        self.world
            .change(&mut |state| state.edits.extend(edit.take()));
    }

    /// Overrides one condition of the `v1` and `v1alpha1` shapes.
    pub fn set_condition(&self, part: Part, kind: &'static str, holds: bool) {
        self.override_samples(move |status| sample::set_condition(status, part, kind, holds));
    }

    pub fn clear_overrides(&self) {
        self.world.change(&mut |state| state.edits.clear());
    }

    /// Waits until this many samples with new timestamps have been published. Each one makes a
    /// controller decide again, so this is how to give it the chance to do something wrong.
    pub fn wait_for_samples(&self, count: u32) {
        let enough = self.world.state().samples + count;
        wait_until("more samples", || self.world.state().samples >= enough);
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.world.state().stopped = true;
        let ticker = self.ticker.take().map(JoinHandle::join);
        if thread::panicking() {
            eprintln!("{}", report::describe(&self.api, &self.world.state()));
        } else {
            assert!(matches!(ticker, Some(Ok(()))), "the simulation panicked");
        }
    }
}
