//! Real corosync, Pacemaker, `fence_redfish`, `tnr collect` and `tnr run`. The BMCs and kubelets
//! are simulated, and Pacemaker's kubelet and etcd resources are stand-ins. node-b is the one
//! that fails.

mod api_proxy;
mod cases;
mod cib;
mod host;
mod kubelet;
mod sandbox;

use std::fs;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tnr::pacemaker::View;

use crate::harness::api::collection_path;
use crate::harness::bmc::Power;
use crate::harness::json::{condition, merged, seconds_ago};
use crate::harness::process::scratch_dir;
use crate::harness::remediation::by_hand;
use crate::harness::{API_VERSION, Api, Cluster, ControlPlane, Remediation, Setup, Tnr};
use crate::harness::{
    ETCD_NAMESPACE, NAMESPACE, NODE_A, NODE_B, WAIT_TIMEOUT, crds, wait_until, wait_within,
};
use crate::install::{self, CLUSTER};
use api_proxy::ApiProxy;
use host::RigHost;

/// The address on the hosts' network bridge at which they find the BMCs and the API.
const BRIDGE_IP: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);

/// The BMC accounts, by which the log shows who sent a request.
const PACEMAKER: &str = "pacemaker";
const TNR: &str = "tnr";

/// A two-node Pacemaker cluster with its API server and the controller.
struct Rig {
    a: Arc<RigHost>,
    b: Arc<RigHost>,
    proxy: Arc<ApiProxy>,
    /// The test's own client, which no outage affects.
    api: Api,
    _controller: Option<Tnr>,
    cluster: Cluster,
    folder: TempDir,
}

impl Rig {
    /// A healthy cluster, with the controller on node-a. `agent_options` go to `fence_redfish`.
    fn start(agent_options: &[(&str, &str)]) -> Self {
        let plane = ControlPlane::start_on(Ipv4Addr::LOCALHOST.into(), &[&BRIDGE_IP.to_string()]);
        let setup = Setup {
            external_crds: Vec::new(),
            ..Setup::default()
        };
        let cluster = Cluster::install_on(plane, &setup);
        let folder = scratch_dir();
        let proxy = ApiProxy::start(cluster.address);
        let [a, b] = [NODE_A, NODE_B].map(|name| RigHost::new(name, folder.path(), &proxy));
        let api = cluster.api.clone();
        let mut rig = Self {
            a,
            b,
            proxy,
            api,
            _controller: None,
            cluster,
            folder,
        };
        rig.install(agent_options);
        for host in [&rig.a, &rig.b] {
            host.bmc.host().set_power(Power::On);
        }
        wait_within(2 * WAIT_TIMEOUT, "the cluster to form", || {
            rig.is_healthy().then_some(())
        });
        for host in [&rig.a, &rig.b] {
            rig.register(host);
        }
        rig.restore_api_as_etcd_would();
        rig._controller = Some(rig.cluster.tnr().through(&rig.proxy.url).start());
        rig
    }

    fn install(&self, agent_options: &[(&str, &str)]) {
        crds::install(&self.api, &[install::definition()]);
        let token = install::rbac(&self.cluster);
        let kubeconfig = self
            .cluster
            .kubeconfig_for(&self.proxy.url, &token, ETCD_NAMESPACE);
        let etc = self.folder.path().join("etc");
        fs::create_dir_all(etc.join("uidgid.d")).unwrap();
        fs::write(etc.join("corosync.conf"), include_str!("corosync.conf")).unwrap();
        fs::write(etc.join("bmc.crt"), self.a.bmc.ca_pem()).unwrap();
        fs::write(etc.join("kubeconfig"), kubeconfig.to_string()).unwrap();
        let cib = self.folder.path().join("cib.xml");
        cib::write(&cib, [&self.a, &self.b], agent_options);
        self.a.install(&cib);
        self.b.install(&cib);
        self.api.create(&json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "etcd-endpoints", "namespace": ETCD_NAMESPACE},
            "data": {"8e9e05c52164694a": "10.77.0.11", "8e9e05c52164694b": "10.77.0.12"},
        }));
    }

    fn register(&self, host: &Arc<RigHost>) {
        self.api.create(&install::node(host.name));
        kubelet::start(&self.api, host, &self.proxy);
        self.api.create(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": format!("fencing-credentials-{}", host.name), "namespace": ETCD_NAMESPACE},
            "stringData": merged(json!(host.bmc.secret()), &json!({"username": TNR})),
        }));
    }

    /// Starts a thread that ends each API outage when etcd would regain quorum. The survivor's etcd
    /// goes on alone once Pacemaker has fenced the other voter. Without a fence, quorum returns
    /// only when Pacemaker has started that voter again.
    fn restore_api_as_etcd_would(&self) {
        let a = self.a.clone();
        let b = self.b.clone();
        let proxy = self.proxy.clone();
        thread::spawn(move || {
            let mut fenced = 0;
            loop {
                while proxy.is_up() {
                    thread::sleep(Duration::from_millis(50));
                }
                let died_in_boot = b.boots();
                while !(fences(&a, "success") > fenced
                    || b.boots() > died_in_boot && b.runs("etcd"))
                {
                    thread::sleep(Duration::from_millis(500));
                }
                fenced = fences(&a, "success");
                proxy.end_outage();
            }
        });
    }

    /// What the controller reads.
    fn view(&self) -> Option<View> {
        tnr::pacemaker::read(&self.api.get(CLUSTER)).ok()
    }

    fn is_healthy(&self) -> bool {
        condition(&self.api.get(CLUSTER), "Healthy")["status"] == "True"
    }

    /// node-b's kubelet has been NotReady for an hour, and Pacemaker sees nothing wrong.
    fn lose_kubelet(&self) {
        self.b.state().kubelet_is_stuck = true;
        kubelet::report(&self.api, &self.b, "False", seconds_ago(3600));
    }

    /// Waits until node-b is not Ready and creates its remediation, as a health checker would. Only
    /// the timeouts that a case names can run out.
    fn remediate(&self, changes: Value) -> Remediation {
        wait_until("node-b to be unhealthy", || {
            condition(&self.api.get(&kubelet::node_path(&self.b)), "Ready")["status"] != "True"
        });
        let spec = merged(json!({"timeouts": {"stable": "1s"}}), &changes);
        Remediation::create(&self.api, &by_hand(NODE_B, &spec))
    }

    #[track_caller]
    fn wait_for_resets(&self, expected: &[&str]) {
        wait_until(&format!("{expected:?}"), || {
            self.b.resets().len() >= expected.len()
        });
        assert_eq!(self.b.resets()[..expected.len()], *expected);
    }

    /// Asserts that node-b comes back with these resets and no others, and that node-a is never
    /// touched.
    #[track_caller]
    fn expect_recovery(&self, remediation: &Remediation, resets: &[&str]) {
        self.wait_for_resets(resets);
        remediation.wait_until_gone();
        wait_until("Pacemaker to be healthy", || self.is_healthy());
        assert_eq!(self.b.resets(), resets);
        assert_eq!(self.a.resets(), [""; 0]);
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!(
                "{}\n{}\n{:?}",
                self.a.describe(),
                self.b.describe(),
                self.view()
            );
            for kind in ["TwoNodeRemediation", "PowerLedger"] {
                let objects =
                    self.api
                        .try_get(&collection_path(API_VERSION, kind, Some(NAMESPACE)));
                eprintln!(
                    "{kind}: {:#}",
                    objects.unwrap_or_default()["items"][0]["status"]
                );
            }
        }
    }
}

/// How many fences of node-b have this status, by Pacemaker's own account.
fn fences(observer: &RigHost, status: &str) -> usize {
    let history = observer.run(&[
        "stonith_admin",
        "--history",
        NODE_B,
        "--verbose",
        "--output-as=xml",
    ]);
    history.matches(&format!(r#" status="{status}""#)).count()
}
