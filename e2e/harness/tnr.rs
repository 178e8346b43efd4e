//! The binary under test, as a process.

use std::fs;
use std::ops::Deref;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::Arc;

use tempfile::TempDir;

use super::cluster::Cluster;
use super::process::{Port, Process, scratch_dir};
use super::requests::sum_of_series;
use super::{NAMESPACE, NODE_A, http, tools, wait_until};

/// A builder for `tnr` processes. By default they have the chart's rights and run on node-a.
#[derive(Clone)]
pub struct Launcher {
    cluster: Cluster,
    url: String,
    token: String,
    node: String,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
    files: Arc<TempDir>,
}

impl Launcher {
    pub(super) fn new(cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.clone(),
            url: cluster.api.url.clone(),
            token: cluster.service_account_token().into(),
            node: NODE_A.into(),
            arguments: Vec::new(),
            variables: Vec::new(),
            files: Arc::new(scratch_dir()),
        }
    }

    pub fn on_node(mut self, name: &str) -> Self {
        self.node = name.into();
        self
    }

    /// Adds arguments for `tnr run`.
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments
            .extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn state_dir(self, folder: &Path) -> Self {
        self.args(&["--state-dir", &folder.to_string_lossy()])
    }

    /// Reaches the API through another URL, such as a proxy's.
    pub fn through(mut self, url: &str) -> Self {
        self.url = url.into();
        self
    }

    /// Gives the process every right instead of the chart's.
    pub fn admin(mut self) -> Self {
        self.token = self.cluster.api.token.clone();
        self
    }

    /// Prepares any subcommand, with a kubeconfig that lasts as long as this launcher.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let contents = self
            .cluster
            .kubeconfig_for(&self.url, &self.token, NAMESPACE);
        let kubeconfig = self.files.path().join(fastrand::u64(..).to_string());
        fs::write(&kubeconfig, contents.to_string()).expect("a scratch file");
        let mut command = tools::isolated(&tools::tnr_binary());
        command.args(arguments).env("KUBECONFIG", kubeconfig);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Runs a subcommand to its end.
    pub fn output(&self, arguments: &[&str]) -> Output {
        tools::output_of(&mut self.command(arguments))
    }

    /// Starts `tnr run` without waiting for it.
    pub fn spawn(&self) -> Tnr {
        let metrics = Port::reserve();
        let health = Port::reserve();
        let process = Process::spawn(
            self.command(&["run"])
                .env("POD_NAMESPACE", NAMESPACE)
                .env("NODE_NAME", &self.node)
                .arg(format!(
                    "--metrics-bind-address=127.0.0.1:{}",
                    metrics.number
                ))
                .arg(format!(
                    "--health-probe-bind-address=127.0.0.1:{}",
                    health.number
                ))
                .args(&self.arguments),
        );
        Tnr {
            process,
            metrics,
            health,
            _launcher: self.clone(),
        }
    }

    /// Starts `tnr run` and waits until it is ready.
    pub fn start(&self) -> Tnr {
        let tnr = self.spawn();
        wait_until("tnr to be ready", || {
            tnr.assert_running();
            tnr.probe("/readyz") == 200
        });
        tnr
    }
}

/// A running controller. [`Process`] has its log and signals.
pub struct Tnr {
    process: Process,
    pub metrics: Port,
    pub health: Port,
    /// Keeps the cluster from going to another test while this process can write to it.
    _launcher: Launcher,
}

impl Tnr {
    /// The HTTP status of `/healthz` or `/readyz`, or 0 when nothing answers.
    pub fn probe(&self, path: &str) -> u16 {
        let reply = http::get(&format!("http://127.0.0.1:{}{path}", self.health.number));
        reply.map_or_else(|error| error.code, |_| 200)
    }

    pub fn metrics_text(&self) -> String {
        let url = format!("http://127.0.0.1:{}/metrics", self.metrics.number);
        http::get(&url).expect("tnr serves its metrics")
    }

    /// The sum of the series that have this name and these labels, if there is one.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        sum_of_series(&self.metrics_text(), name, labels)
    }
}

impl Deref for Tnr {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
