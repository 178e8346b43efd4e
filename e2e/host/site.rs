//! What surrounds the guest: an API server, a BMC for each node, and the files that the manual
//! expects an administrator to have at hand.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use crate::harness::bmc::{Bmc, Options, PASSWORD, Tls, USERNAME};
use crate::harness::json::documents;
use crate::harness::process::scratch_dir;
use crate::harness::{
    ControlPlane, ETCD_NAMESPACE, NAMESPACE, NODE_A, NODE_B, block_on, crds, tools,
};
use crate::install;

// The addresses at which the guest finds the servers. Those of the BMCs are in `cluster/cib.xml` too.
const API: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 20);
const OWN_BMC: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 21);
const PEER_BMC: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 22);

/// The servers, with the shipped RBAC applied. The guest is node-a, and its peer is node-b.
pub struct Site {
    pub plane: ControlPlane,
    pub own_bmc: Bmc,
    pub peer_bmc: Bmc,
}

impl Site {
    pub fn start() -> Self {
        let plane = ControlPlane::start_on(Ipv4Addr::LOCALHOST.into(), &[&API.to_string()]);
        let mut tnr = tools::isolated(&tools::tnr_binary());
        let mut definitions = documents(&tools::stdout_of(tnr.arg("crds")));
        definitions.push(install::definition());
        crds::install(&plane.api, &definitions);
        for name in [NODE_A, NODE_B] {
            plane.api.create(&install::node(name));
        }
        plane.api.create_namespace(NAMESPACE);
        plane.api.create_namespace(ETCD_NAMESPACE);
        for manifest in ["deploy/rescue/rbac.yaml", "deploy/collect/voters-rbac.yaml"] {
            let manifest = tools::repository(manifest);
            plane.kubectl(&["apply", "-f", &manifest.to_string_lossy()]);
        }
        let [own_bmc, peer_bmc] = [OWN_BMC, PEER_BMC].map(|address| {
            block_on(Bmc::with(Options {
                tls: Some(Tls::issued_for(address.into())),
                ..Options::default()
            }))
        });
        Self {
            plane,
            own_bmc,
            peer_bmc,
        }
    }

    pub fn routes(&self) -> [(Ipv4Addr, SocketAddr); 3] {
        [
            (API, self.plane.address),
            (OWN_BMC, self.own_bmc.socket()),
            (PEER_BMC, self.peer_bmc.socket()),
        ]
    }

    /// The contents of the guest's `/root`.
    pub fn files(&self) -> TempDir {
        let folder = scratch_dir();
        let path = |name: &str| folder.path().join(name);
        symlink(tools::tnr_binary(), path("tnr")).unwrap();
        symlink(tools::repository("deploy"), path("deploy")).unwrap();
        symlink(tools::repository("e2e/host/cluster"), path("cluster")).unwrap();

        let kubeconfig = |token: String| {
            let url = format!("https://{API}");
            self.plane
                .kubeconfig_for(&url, &token, "default")
                .to_string()
        };
        let rescue_token = self.plane.api.token_of(NAMESPACE, "tnr-rescue");
        let system = self.peer_bmc.host().path();
        fs::create_dir(path("peer")).unwrap();
        for (name, contents) in [
            ("collect.kubeconfig", kubeconfig(install::rbac(&self.plane))),
            ("rescue.kubeconfig", kubeconfig(rescue_token)),
            ("rescue.conf", manual("rescue.md", "Install", "ini")),
            ("bmc-ca.crt", self.peer_bmc.ca_pem().into()),
            (
                "peer/address",
                format!("redfish+https://{PEER_BMC}{system}"),
            ),
            ("peer/username", USERNAME.into()),
            ("peer/password", PASSWORD.into()),
        ] {
            fs::write(path(name), contents).unwrap();
        }
        folder
    }
}

/// The first block of code in that language after a heading of the manual.
pub fn manual(page: &str, heading: &str, language: &str) -> String {
    let text = fs::read_to_string(tools::repository("docs").join(page)).unwrap();
    let (_, rest) = text.split_once(&format!("## {heading}\n")).expect(heading);
    let (_, rest) = rest
        .split_once(&format!("```{language}\n"))
        .expect(language);
    rest.split("```").next().unwrap().into()
}
