//! A real kube-apiserver on its own etcd, with nothing installed.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::api::{Api, cluster_scoped_path, path};
use super::etcd::Etcd;
use super::json::base64;
use super::process::{Port, Process, scratch_dir};
use super::{WAIT_TIMEOUT, tools, wait_until, wait_within};

/// The controllers that kube-controller-manager runs. `nodelifecycle` is among them because taint
/// eviction finds no pods without an index that it adds.
const CONTROLLERS: &str = "garbagecollector,namespace,serviceaccount,serviceaccount-token,\
    root-ca-cert-publisher,clusterrole-aggregation,nodelifecycle,taint-eviction-controller,podgc";

/// API groups that no test uses. Each group that is served adds to the CPU time of a start.
const UNUSED_APIS: &str = "autoscaling/v1=false,autoscaling/v2=false,certificates.k8s.io/v1=false,\
    flowcontrol.apiserver.k8s.io/v1=false,resource.k8s.io/v1=false";

/// A running kube-apiserver and its etcd. Both stop when this is dropped.
pub struct ControlPlane {
    /// A client with every right.
    pub api: Api,
    pub address: SocketAddr,
    pub authority_pem: String,
    /// The kube-apiserver process. Send it `STOP` and `CONT` for an outage.
    pub api_server: Process,
    pub etcd: Etcd,
    files: TempDir,
    _port: Port,
}

impl ControlPlane {
    pub fn start() -> Self {
        Self::start_on(Ipv4Addr::LOCALHOST.into(), &[])
    }

    /// Starts a control plane that listens on `ip`. Its certificate is valid for that address,
    /// loopback and the extra names or addresses.
    pub fn start_on(ip: IpAddr, extra_names: &[&str]) -> Self {
        let etcd = Etcd::start();
        let port = Port::reserve();
        let files = scratch_dir();
        let address = SocketAddr::new(ip, port.number);
        let own_name = ip.to_string();
        let names = [&[&own_name, "127.0.0.1", "localhost"], extra_names].concat();
        let authority_pem = write_keys(files.path(), &names);
        let token = random_token();
        let accounts = format!("{token},admin,admin,system:masters\n");
        fs::write(files.path().join("tokens.csv"), accounts).expect("a scratch file");

        let mut command = tools::isolated(&tools::tool("kube-apiserver"));
        command
            .current_dir(&files)
            // Collecting garbage less often saves much of the CPU time of a start.
            .env("GOGC", "300")
            .arg(format!("--etcd-servers={}", etcd.url))
            .arg(format!("--bind-address={ip}"))
            .arg(format!("--advertise-address={ip}"))
            .arg(format!("--secure-port={}", port.number))
            .arg(format!("--runtime-config={UNUSED_APIS}"))
            .args([
                // etcd 3.4 cannot serve streaming lists.
                "--feature-gates=WatchList=false",
                "--endpoint-reconciler-type=none",
                "--enable-priority-and-fairness=false",
                // The first address is that of the Service `kubernetes`, which a QEMU guest must reach.
                "--service-cluster-ip-range=192.0.2.128/25",
                "--tls-cert-file=tls.crt",
                "--tls-private-key-file=tls.key",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--allow-privileged",
                "--service-account-issuer=https://localhost",
                "--service-account-key-file=accounts.pub",
                "--service-account-signing-key-file=accounts.key",
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
                // No controller would remove its not-ready taint from a new Node.
                "--disable-admission-plugins=TaintNodesByCondition",
            ]);
        let api = Api::new(&format!("https://{address}"), &authority_pem, &token);
        let api_server = spawn_api_server(&command, &api);
        let plane = Self {
            api,
            address,
            authority_pem,
            api_server,
            etcd,
            files,
            _port: port,
        };
        let admin = plane.kubeconfig_for(&plane.api.url, &token, "default");
        fs::write(plane.kubeconfig(), admin.to_string()).expect("a scratch file");
        plane
    }

    /// Starts kube-controller-manager, which runs until the result is dropped. It is slow to notice
    /// CRDs that are installed later.
    pub fn start_controller_manager(&self) -> Process {
        self.start_controller_manager_with("")
    }

    /// The same with further controllers, each after a comma.
    pub fn start_controller_manager_with(&self, further: &str) -> Process {
        let process = Process::spawn(
            tools::isolated(&tools::tool("kube-controller-manager"))
                .current_dir(&self.files)
                .arg(format!("--controllers={CONTROLLERS}{further}"))
                .args([
                    "--kubeconfig=kubeconfig",
                    "--leader-elect=false",
                    "--secure-port=0",
                    // The simulated kubelets send no heartbeats, and report their own failures.
                    "--node-monitor-grace-period=24h",
                    "--service-account-private-key-file=accounts.key",
                    "--root-ca-file=ca.crt",
                    "--flex-volume-plugin-dir=flex",
                ]),
        );
        let account = path("v1", "ServiceAccount", "default", "default");
        wait_until("kube-controller-manager to work", || {
            process.assert_running();
            !self.api.get(&account).is_null()
        });
        process.quiet()
    }

    /// The path of a file in the server's directory, such as `ca.crt`, or `tls.crt` and `tls.key`,
    /// which a proxy may use too.
    pub fn file(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.file("kubeconfig")
    }

    /// The contents of a self-contained kubeconfig. The URL may be a proxy's.
    pub fn kubeconfig_for(&self, url: &str, token: &str, namespace: &str) -> Value {
        let authority = base64(self.authority_pem.as_bytes());
        let cluster = json!({"server": url, "certificate-authority-data": authority});
        let context = json!({"cluster": "test", "user": "test", "namespace": namespace});
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
        })
    }

    /// Prepares a kubectl or helm command that runs as the administrator.
    pub fn command(&self, tool: &str) -> Command {
        let mut command = tools::isolated(&tools::tool(tool));
        command.env("HOME", self.files.path());
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// The output of a kubectl command that must succeed.
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        tools::stdout_of(self.command("kubectl").args(arguments))
    }
}

fn spawn_api_server(command: &Command, api: &Api) -> Process {
    let api_server = Process::spawn(command);
    wait_within(3 * WAIT_TIMEOUT, "kube-apiserver to be ready", || {
        api_server.assert_running();
        api.try_get("/readyz").ok()?;
        api.try_get(&cluster_scoped_path("v1", "Namespace", "default"))
            .ok()
    });
    api_server.quiet()
}

/// Writes a new CA, a server certificate for these names and the ServiceAccount keys. Returns the
/// CA's certificate.
pub fn write_keys(folder: &Path, names: &[&str]) -> String {
    let new_key = || KeyPair::generate().expect("a key");
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, new_key()).expect("an authority");
    let server_key = new_key();
    let accounts_key = new_key();
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let server = CertificateParams::new(names).and_then(|it| it.signed_by(&server_key, &authority));
    for (name, contents) in [
        ("ca.crt", authority.pem()),
        ("tls.crt", server.expect("a certificate").pem()),
        ("tls.key", server_key.serialize_pem()),
        ("accounts.key", accounts_key.serialize_pem()),
        ("accounts.pub", accounts_key.public_key_pem()),
    ] {
        fs::write(folder.join(name), contents).expect("a scratch file");
    }
    authority.pem()
}

fn random_token() -> String {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).expect("random bytes");
    format!("{:032x}", u128::from_le_bytes(bytes))
}
