//! A whole site: two hosts, each with real corosync, Pacemaker, `fence_redfish`, etcd,
//! kube-apiserver and `tnr`. Only the BMCs and kubelets are simulated.

mod cib;
pub mod etcd;
pub mod host;
mod kubelet;
pub mod sandbox;
mod writer;

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tnr::pacemaker::View;

use crate::harness::api::{collection_path, path};
use crate::harness::bmc::{Effect, Fault, Power, When};
use crate::harness::json::{condition, documents, merged, seconds_ago};
use crate::harness::process::scratch_dir;
use crate::harness::remediation::by_hand;
use crate::harness::{
    API_VERSION, Api, ETCD_NAMESPACE, NAMESPACE, NODE_A, NODE_B, Remediation, Setup, WAIT_TIMEOUT,
    crds, tools, wait_until, wait_within, write_keys,
};
use crate::install::{self, CLUSTER};
use host::RigHost;
use writer::Writer;

/// The address on the hosts' network bridge at which they find the BMCs.
const BRIDGE_IP: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);
const IP_A: &str = "10.77.0.11";
const IP_B: &str = "10.77.0.12";

/// The BMC accounts of the fence devices and of the controller.
pub const PACEMAKER: &str = "pacemaker";
const TNR: &str = "tnr";

/// An API server that takes longer than this counts as down.
const API_TIMEOUT: Duration = Duration::from_secs(5);

const COLLECTOR: &str = "two-node-remediation-collect";

const ADMIN_TOKEN: &str = "admin-of-the-rig";

/// The `--after` of `tnr rescue`, in seconds.
pub const RESCUE_AFTER: u64 = 5;

/// The flag that makes `tnr rescue` look ten times as often as by default.
pub const QUICK: &str = "--interval=1s";

/// A two-node site.
pub struct Rig {
    pub a: Arc<RigHost>,
    pub b: Arc<RigHost>,
    /// An administrator's client of node-a's API server.
    pub api: Api,
    pub writer: Writer,
    folder: TempDir,
}

impl Rig {
    /// A healthy site with all of `tnr` on both hosts. `agent_options` go to `fence_redfish`.
    pub fn start(agent_options: &[(&str, &str)]) -> Self {
        let rig = Self::without_rescue(agent_options);
        rig.start_rescue(&[QUICK]);
        rig
    }

    /// A healthy site with `tnr collect` and `tnr run` on both hosts.
    pub fn without_rescue(agent_options: &[(&str, &str)]) -> Self {
        let folder = scratch_dir();
        let etc = folder.path().join("etc");
        fs::create_dir_all(etc.join("uidgid.d")).unwrap();
        let authority = write_keys(&etc, &["127.0.0.1", IP_A, IP_B]);
        let rig = Self {
            a: RigHost::new(NODE_A, IP_A, folder.path()),
            b: RigHost::new(NODE_B, IP_B, folder.path()),
            api: Api::new(&format!("https://{IP_A}:6443"), &authority, ADMIN_TOKEN),
            writer: Writer::default(),
            folder,
        };
        rig.install_hosts(agent_options);
        for host in rig.hosts() {
            host.bmc.host().set_power(Power::On);
        }
        rig.wait_for_both_voters();
        etcd::make_leader(&rig.a, &rig.b);
        for host in rig.hosts() {
            let url = format!("https://{}:6443", host.ip);
            let api = Api::new(&url, &authority, ADMIN_TOKEN);
            wait_until("kube-apiserver", || api.try_get("/readyz").is_ok());
        }
        rig.install_tnr();
        wait_until("Pacemaker to be healthy", || rig.is_healthy());
        rig.writer.start(&rig.api);
        rig
    }

    pub fn hosts(&self) -> [&Arc<RigHost>; 2] {
        [&self.a, &self.b]
    }

    /// A file that both hosts have under `/etc/corosync`.
    fn etc(&self, name: &str) -> PathBuf {
        self.folder.path().join("etc").join(name)
    }

    fn install_hosts(&self, agent_options: &[(&str, &str)]) {
        fs::write(self.etc("corosync.conf"), include_str!("corosync.conf")).unwrap();
        let accounts = format!("{ADMIN_TOKEN},admin,admin,system:masters\n");
        fs::write(self.etc("tokens.csv"), accounts).unwrap();
        let cib = self.folder.path().join("cib.xml");
        cib::write(&cib, [&self.a, &self.b], agent_options);
        for host in self.hosts() {
            host.install(&cib);
        }
    }

    fn install_tnr(&self) {
        let setup = Setup {
            external_crds: Vec::new(),
            ..Setup::default()
        };
        let setup = setup.with_value("hosts.enabled=true");
        setup.install(&self.api);
        crds::install(&self.api, &[install::definition()]);
        for host in self.hosts() {
            self.register(host);
        }
        // The controller's rights are those for OpenShift, where the chart lets nobody write the voters.
        self.api.apply(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "voters", "namespace": ETCD_NAMESPACE},
            "roleRef": {"kind": "Role", "name": "tnr-collect-voters"},
            "subjects": [{"kind": "ServiceAccount", "name": COLLECTOR, "namespace": NAMESPACE}],
        }));
        self.apply("deploy/collect/voters-rbac.yaml");
        let collector = self.kubeconfig(NAMESPACE, COLLECTOR);
        let etcd = "--etcd-endpoint=http://127.0.0.1:2379";
        self.enable("collect", &[&collector, "--interval=2s", etcd]);
        let controller = self.kubeconfig(NAMESPACE, NAMESPACE);
        self.enable("run", &[&controller, "--state-dir=/run/tnr-run"]);
    }

    /// Starts `tnr rescue` on both hosts, and waits until each has seen its peer and logged in to
    /// its BMC.
    pub fn start_rescue(&self, arguments: &[&str]) {
        let after = format!("--after={RESCUE_AFTER}s");
        let usual = ["--state-dir=/run/disk/rescue", &after];
        self.enable("rescue", &[&usual, arguments].concat());
        for host in self.hosts() {
            wait_until("the record of tnr rescue", || {
                host.rescue_record()
                    .is_some_and(|it| it["peer"].is_string() && it["login"]["method"].is_string())
            });
        }
    }

    /// Starts `tnr rescue` with the chart's account, so that it sees pauses and reports.
    pub fn start_rescue_with_kubeconfig(&self, arguments: &[&str]) {
        let kubeconfig = self.kubeconfig(NAMESPACE, "two-node-remediation-rescue");
        self.start_rescue(&[arguments, &[&kubeconfig]].concat());
    }

    /// What a command of `tnr` prints on node-a, with the controller's account.
    pub fn tnr(&self, arguments: &[&str]) -> String {
        let kubeconfig = format!("--kubeconfig=/etc/corosync/{NAMESPACE}");
        self.a
            .run(&[&["/run/tnr", &kubeconfig], arguments].concat())
    }

    /// The controller's ledger, or null while the API is down.
    pub fn ledger(&self) -> Value {
        self.get(&path(API_VERSION, "PowerLedger", NAMESPACE, "cluster"))["status"].take()
    }

    /// Applies a manifest of this repository.
    fn apply(&self, manifest: &str) {
        for object in documents(&fs::read_to_string(tools::repository(manifest)).unwrap()) {
            self.api.apply(&object);
        }
    }

    /// Gives the hosts a kubeconfig with this ServiceAccount, each for its own API server. Returns
    /// the flag that names it.
    fn kubeconfig(&self, namespace: &str, account: &str) -> String {
        let cluster = json!({
            "server": "https://127.0.0.1:6443",
            "certificate-authority": "/etc/corosync/ca.crt",
        });
        let context = json!({"cluster": "rig", "user": "rig", "namespace": namespace});
        let kubeconfig = json!({
            "current-context": "rig",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": "rig", "user": {"token": self.api.token_of(namespace, account)}}],
            "contexts": [{"name": "rig", "context": context}],
        });
        fs::write(self.etc(account), kubeconfig.to_string()).unwrap();
        format!("--kubeconfig=/etc/corosync/{account}")
    }

    /// Makes both hosts run this subcommand of `tnr`, now and at every boot.
    fn enable(&self, subcommand: &str, arguments: &[&str]) {
        let draft = self.etc("draft");
        fs::write(&draft, arguments.join("\n")).unwrap();
        fs::rename(draft, self.etc(&format!("{subcommand}.args"))).unwrap();
    }

    fn register(&self, host: &Arc<RigHost>) {
        self.api.create(&install::node(host.name));
        let addresses = json!({"addresses": [{"type": "InternalIP", "address": host.ip}]});
        self.api.patch_status(&kubelet::node_path(host), &addresses);
        kubelet::start(&self.api, host);
        self.api.create(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": format!("fencing-credentials-{}", host.name), "namespace": ETCD_NAMESPACE},
            "stringData": merged(json!(host.bmc.secret()), &json!({"username": TNR})),
        }));
    }

    /// Returns the object, or null if there is none or the API is down.
    pub fn get(&self, path: &str) -> Value {
        let reply = self.api.with_timeout(API_TIMEOUT).try_get(path);
        reply.unwrap_or_default()
    }

    /// What the controller reads.
    pub fn view(&self) -> Option<View> {
        tnr::pacemaker::read(&self.get(CLUSTER)).ok()
    }

    fn is_healthy(&self) -> bool {
        condition(&self.get(CLUSTER), "Healthy")["status"] == "True"
    }

    /// Waits until both hosts vote in etcd, and its agent has recorded that.
    pub fn wait_for_both_voters(&self) {
        wait_within(2 * WAIT_TIMEOUT, "two voters", || {
            let both = self.hosts().iter().all(|host| etcd::voters(host) == 2);
            (both && !self.has_standalone_node()).then_some(())
        });
    }

    fn has_standalone_node(&self) -> bool {
        let properties = self.a.run(&["cibadmin", "--query", "--scope=crm_config"]);
        properties.contains("standalone_node")
    }

    /// Waits until node-a's API server takes writes.
    pub fn wait_for_api(&self) {
        wait_within(2 * WAIT_TIMEOUT, "the API", || {
            self.writer.is_up().then_some(())
        });
    }

    /// node-b's kubelet has been NotReady for an hour, and Pacemaker sees nothing wrong.
    pub fn lose_kubelet(&self) {
        self.b.state().kubelet_is_stuck = true;
        let status = kubelet::status(&self.b, "False", seconds_ago(3600));
        self.api.patch_status(&kubelet::node_path(&self.b), &status);
    }

    /// Takes the power from both hosts at once, and waits until the API is down.
    pub fn lose_power(&self) {
        for host in self.hosts() {
            host.bmc.host().set_power(Power::Off);
        }
        wait_until("the site to be down", || {
            !self.a.is_running() && !self.b.is_running() && !self.writer.is_up()
        });
    }

    /// Crashes node-b while its BMC answers only 503, and waits until Pacemaker has given up.
    pub fn stall_fence(&self) {
        self.b
            .bmc
            .inject(Fault::new(When::Always, Effect::refuse(503)));
        self.b.crash();
        wait_until("the API to be down", || !self.writer.is_up());
        // That write to the CIB makes Pacemaker try once more.
        wait_until("etcd to miss its peer", || self.has_standalone_node());
        wait_until("Pacemaker to give up", || self.a.has_given_up());
    }

    /// How many fences of node-b have this status, by Pacemaker's own account.
    pub fn fences(&self, status: &str) -> usize {
        let command = [
            "stonith_admin",
            "--history",
            NODE_B,
            "--verbose",
            "--output-as=xml",
        ];
        let history = self.a.run(&command);
        history.matches(&format!(r#" status="{status}""#)).count()
    }

    /// Waits until node-b is not Ready and creates its remediation, as a health checker would. Only
    /// the timeouts that a case names can run out.
    pub fn remediate(&self, changes: Value) -> Remediation {
        wait_until("node-b to be unhealthy", || {
            let node = self.get(&kubelet::node_path(&self.b));
            !node.is_null() && condition(&node, "Ready")["status"] != "True"
        });
        let spec = merged(json!({"timeouts": {"stable": "1s"}}), &changes);
        Remediation::create(&self.api, &by_hand(NODE_B, &spec))
    }

    /// Asserts that node-b comes back with these resets and no others, and that node-a is never
    /// touched.
    #[track_caller]
    pub fn expect_recovery(&self, remediation: &Remediation, resets: &[&str]) {
        self.b.wait_for_resets(resets);
        self.wait_for_both_voters();
        self.wait_for_api();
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
                let objects = self.get(&collection_path(API_VERSION, kind, Some(NAMESPACE)));
                eprintln!("{kind}: {:#}", objects["items"][0]["status"]);
            }
        }
    }
}
