//! What surrounds the guest: an API server with the chart, and a BMC for each node.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::harness::bmc::{Bmc, Options, Tls};
use crate::harness::process::{Process, scratch_dir};
use crate::harness::{ControlPlane, NODE_A, NODE_B, block_on, tools};
use crate::install::{self, administer};

// The addresses at which the guest finds the servers. The first is that of the Service `kubernetes`, and
// those of the BMCs are in `cluster/cib.xml` too.
const API: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 129);
const OWN_BMC: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 21);
pub const PEER_BMC: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 22);

/// The servers. The guest is node-a, and its peer is node-b.
pub struct Site {
    pub plane: ControlPlane,
    pub own_bmc: Bmc,
    pub peer_bmc: Bmc,
    /// What the guest will find in `/root`.
    pub files: TempDir,
    _controller_manager: Process,
}

impl Site {
    /// Installs the chart with these values. Nothing runs its Deployment.
    pub fn start(values: &str) -> Self {
        let plane = ControlPlane::start_on(Ipv4Addr::LOCALHOST.into(), &[&API.to_string()]);
        plane.api.create(&install::node(NODE_A));
        // It has no kubelet, so a pod for it would hold up every rollout.
        (plane.api)
            .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE_B}}));
        let install = "helm install two-node-remediation deploy/chart -n two-node-remediation --create-namespace";
        administer(&plane, &format!("{install} --set {values}"));
        let [own_bmc, peer_bmc] = [OWN_BMC, PEER_BMC].map(|address| {
            block_on(Bmc::with(Options {
                tls: Some(Tls::issued_for(address.into())),
                ..Options::default()
            }))
        });
        let site = Self {
            _controller_manager: plane.start_controller_manager_with(",daemonset"),
            plane,
            own_bmc,
            peer_bmc,
            files: scratch_dir(),
        };
        // The emulated CPU copies and hashes every byte of it.
        let mut strip = Command::new("strip");
        tools::stdout_of(
            strip
                .arg(tools::tnr_binary())
                .arg("-o")
                .arg(site.file("tnr")),
        );
        symlink(tools::repository("e2e/host/cluster"), site.file("cluster")).unwrap();
        site.write_kubeconfig("admin.kubeconfig", &site.plane.api.token);
        site
    }

    pub fn routes(&self) -> [(Ipv4Addr, SocketAddr); 3] {
        [
            (API, self.plane.address),
            (OWN_BMC, self.own_bmc.socket()),
            (PEER_BMC, self.peer_bmc.socket()),
        ]
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    pub fn write_kubeconfig(&self, name: &str, token: &str) {
        let kubeconfig = (self.plane).kubeconfig_for(&format!("https://{API}"), token, "default");
        fs::write(self.file(name), kubeconfig.to_string()).unwrap();
    }
}
