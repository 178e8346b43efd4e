//! A test's handle on one simulated host.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::PACEMAKER_ACCOUNT;
use super::host_state::{HostState, Membership, OsState, Role, random_uuid};
use super::simulator::Simulator;
use crate::harness::api::cluster_scoped_path;
use crate::harness::bmc::{Bmc, Power};
use crate::harness::json::{items, text};
use crate::harness::{ETCD_NAMESPACE, NAMESPACE, POWER_RECORD, block_on, wait_until};

/// A simulated host of a [`Site`](super::Site), with its BMC, its Node and its Secret.
/// [`hang`](Self::hang), [`stay_off`](Self::stay_off) and [`lose_kubelet`](Self::lose_kubelet) date
/// a first failure back by `PACE.failed_for`, so a shorter `boot` has already passed if `tnr` starts
/// afterwards.
#[derive(Clone)]
pub struct Host {
    pub name: String,
    /// Its IP address, from a range for documentation. Nothing contacts it.
    pub address: String,
    pub bmc: Arc<Bmc>,
    pub(super) index: usize,
    role: Role,
    simulator: Arc<Simulator>,
}

impl Host {
    /// Starts a host's BMC, creates its Node and its Secret, and adds it to the simulation.
    pub(super) fn add(simulator: &Arc<Simulator>, name: &str, role: Role) -> Self {
        let index = simulator.state().hosts.len();
        let host = Self {
            name: name.into(),
            address: format!("192.0.2.{}", 10 + index),
            bmc: Arc::new(block_on(Bmc::start())),
            index,
            role,
            simulator: simulator.clone(),
        };
        let label = match role {
            Role::Member => "control-plane",
            Role::Worker => "worker",
        };
        let labels = json!({format!("node-role.kubernetes.io/{label}"): ""});
        let metadata = json!({"name": name, "labels": labels});
        simulator
            .api
            .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
        simulator.api.create(&host.secret());
        simulator.change(&mut |state| {
            let new = HostState::new(
                name,
                &host.address,
                role,
                host.bmc.clone(),
                simulator.wake.clone(),
            );
            state.hosts.push(new);
        });
        host
    }

    /// Its fencing Secret as first created: in OpenShift's etcd namespace for a member, and in the
    /// controller's for a worker.
    pub fn secret(&self) -> Value {
        let namespace = if self.role == Role::Member {
            ETCD_NAMESPACE
        } else {
            NAMESPACE
        };
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": format!("fencing-credentials-{}", self.name), "namespace": namespace},
            "stringData": self.bmc.secret(),
        })
    }

    /// Fails the host as if Pacemaker had fenced it and it had hung while booting: powered on,
    /// offline and clean. Its Node's last sign of life comes just after that fence, so that only an
    /// `Off` or a later fence justifies a taint.
    pub fn hang(&self) {
        self.change(&|host| {
            let at = host.backdate_failure();
            host.os = OsState::Down;
            host.membership = Membership::Offline;
            if host.role == Role::Member {
                host.fences.push(at - Duration::from_secs(1));
            }
        });
    }

    /// Fails the host as if Pacemaker had fenced it and the power-on had failed: powered off,
    /// offline and clean.
    pub fn stay_off(&self) {
        self.hang();
        self.change(&|host| host.bmc.host().set_power(Power::Off));
    }

    /// Makes its kubelet NotReady until the next boot. Pacemaker sees nothing wrong.
    pub fn lose_kubelet(&self) {
        self.change(&|host| {
            host.backdate_failure();
            host.kubelet_works = false;
        });
    }

    /// Makes its kubelet Ready again, without a boot.
    pub fn restart_kubelet(&self) {
        self.change(&|host| host.kubelet_works = true);
    }

    /// Stops its operating system now with the power on, which makes a member unclean.
    pub fn crash(&self) {
        self.change(&HostState::crash);
    }

    /// Shuts the host down cleanly and powers it off, as a person would.
    pub fn shut_down(&self) {
        self.change(&HostState::shut_down);
    }

    /// Makes a powered host healthy again, with a new boot ID.
    pub fn recover(&self) {
        self.change(&|host| {
            // A power-on that the simulation has yet to see would start a boot over this.
            let pacemaker_fences = false;
            host.advance(pacemaker_fences);
            host.come_up();
        });
    }

    /// Makes this many of its next boots hang. `u32::MAX` is a host that never returns.
    pub fn hang_on_boot(&self, times: u32) {
        self.change(&|host| host.boots_to_hang = times);
    }

    /// Sets how long a boot takes. The default is `PACE.boot`.
    pub fn set_boot_time(&self, time: Duration) {
        self.change(&|host| host.boot_time = time);
    }

    /// Makes the host ignore `GracefulShutdown`, which by default it obeys at once.
    pub fn ignore_shutdown(&self) {
        self.change(&|host| host.obeys_shutdown = false);
    }

    /// Sets when the Node's Ready condition last changed.
    pub fn set_last_transition(&self, at: Timestamp) {
        self.change(&|host| host.since = at);
    }

    /// Puts another machine in its place: the BMC and the Node both report a new UUID.
    pub fn replace_hardware(&self) {
        self.change(&|host| {
            host.system_uuid = random_uuid();
            host.bmc.host().set_uuid(&host.system_uuid);
        });
    }

    pub fn node_path(&self) -> String {
        cluster_scoped_path("v1", "Node", &self.name)
    }

    pub fn node(&self) -> Value {
        self.simulator.api.get(&self.node_path())
    }

    /// The record that `tnr` keeps on the Node, or null.
    pub fn power_record(&self) -> Value {
        let annotations = &self.node()["metadata"]["annotations"];
        serde_json::from_str(text(&annotations[POWER_RECORD])).unwrap_or_default()
    }

    /// Whether the Node has the out-of-service taint, whoever put it there.
    pub fn is_out_of_service(&self) -> bool {
        let is_it = |taint: &Value| taint["key"] == "node.kubernetes.io/out-of-service";
        items(&self.node()["spec"]["taints"]).iter().any(is_it)
    }

    pub fn power(&self) -> Power {
        self.bmc.host().power()
    }

    /// The type of each reset that its BMC received. Those from the simulated Pacemaker have a
    /// prefix, as in `pacemaker On`.
    pub fn resets(&self) -> Vec<String> {
        let requests = self.bmc.requests().into_iter();
        let resets = requests.filter_map(|request| match (request.reset_type?, request.user) {
            (reset, Some(user)) if user == PACEMAKER_ACCOUNT => Some(format!("{user} {reset}")),
            (reset, _) => Some(reset),
        });
        resets.collect()
    }

    /// Waits until its BMC has received at least this many resets, and asserts that they begin with
    /// these.
    #[track_caller]
    pub fn wait_for_resets(&self, expected: &[&str]) {
        let what = format!("the BMC of {} to receive {expected:?}", self.name);
        wait_until(&what, || self.resets().len() >= expected.len());
        assert_eq!(self.resets()[..expected.len()], *expected);
    }

    /// Its etcd member ID, which is its key in `etcd-endpoints`.
    pub(super) fn member_id(&self) -> String {
        format!("8e9e05c52164694{:x}", self.index)
    }

    fn change(&self, change: &dyn Fn(&mut HostState)) {
        self.simulator
            .change(&mut |state| change(&mut state.hosts[self.index]));
    }
}
