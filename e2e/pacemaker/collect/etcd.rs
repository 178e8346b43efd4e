//! A real etcd that asks for client certificates, to which a second member can be added.

use std::fs;
use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::process::{Port, Process, scratch_dir};
use crate::harness::{http, tools, wait_for};

/// One member. Tests manage it through a second, plain port.
pub struct Member {
    pub url: String,
    pub process: Process,
    plain_url: String,
    peer_url: String,
    name: String,
    _ports: [Port; 3],
}

/// Makes a folder with `ca.crt`, and `server` and `client` certificates with their keys.
pub fn certificates() -> TempDir {
    let folder = scratch_dir();
    let write = |name: &str, pem: String| fs::write(folder.path().join(name), pem).unwrap();
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "etcd CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    write("ca.crt", ca.pem());
    for name in ["server", "client"] {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        write(
            &format!("{name}.crt"),
            params.signed_by(&key, &ca).unwrap().pem(),
        );
        write(&format!("{name}.key"), key.serialize_pem());
    }
    folder
}

/// The values of `--etcd-ca`, `--etcd-cert` and `--etcd-key` in such a folder.
pub fn client_files(folder: &Path) -> [PathBuf; 3] {
    ["ca.crt", "client.crt", "client.key"].map(|name| folder.join(name))
}

impl Member {
    /// Starts a member in the folder of certificates: alone, or as a learner beside `leader`.
    pub fn start(name: &str, folder: &Path, leader: Option<&Member>) -> Self {
        let ports = [Port::reserve(), Port::reserve(), Port::reserve()];
        let url = format!("https://127.0.0.1:{}", ports[0].number);
        let [plain_url, peer_url] = [1, 2].map(|i| format!("http://127.0.0.1:{}", ports[i].number));
        let mut command = tools::isolated(&tools::tool("etcd"));
        let mut cluster = format!("{name}={peer_url}");
        if let Some(leader) = leader {
            let learner = json!({"peerURLs": [peer_url], "isLearner": true});
            leader.call("cluster/member/add", &learner);
            cluster += &format!(",{}={}", leader.name, leader.peer_url);
            command.arg("--initial-cluster-state=existing");
        }
        command
            .current_dir(folder)
            .args(["--name", name, "--unsafe-no-fsync", "--client-cert-auth"])
            .args(["--cert-file=server.crt", "--key-file=server.key"])
            .arg("--trusted-ca-file=ca.crt")
            .arg(format!("--listen-client-urls={url},{plain_url}"))
            .arg(format!("--advertise-client-urls={url}"))
            .arg(format!("--listen-peer-urls={peer_url}"))
            .arg(format!("--initial-advertise-peer-urls={peer_url}"))
            .arg(format!("--initial-cluster={cluster}"));
        let member = Self {
            url,
            process: Process::spawn(&command).quiet(),
            plain_url,
            peer_url,
            name: name.into(),
            _ports: ports,
        };
        member.id();
        member
    }

    pub fn id(&self) -> u64 {
        let status = self.call("maintenance/status", &json!({}));
        let id = status["header"]["member_id"].as_str().unwrap();
        id.parse().unwrap()
    }

    /// Calls the gateway as soon as etcd is ready for the call.
    pub fn call(&self, method: &str, body: &Value) -> Value {
        let client = http::client(None);
        let reply = wait_for(method, || {
            self.process.assert_running();
            let request = client.post(format!("{}/v3/{method}", self.plain_url));
            http::send(request.body(body.to_string())).ok()
        });
        serde_json::from_str(&reply).unwrap()
    }
}
