//! A real Prometheus, and promtool.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use url::Url;

use crate::harness::json::items;
use crate::harness::process::{Port, Process, scratch_dir};
use crate::harness::{Tnr, http, tools, wait_until};

/// The alerting rules, relative to the repository.
pub const ALERTS: &str = "deploy/chart/alerts.yaml";

/// Prepares `prometheus` or `promtool` to run in the repository, and installs them if need be.
pub fn command(program: &str) -> Command {
    let mut install = Command::new(tools::repository("e2e/real/deploy/install-prometheus.sh"));
    let folder = tools::stdout_of(install.stderr(Stdio::inherit()));
    let mut command = tools::isolated(&Path::new(folder.trim()).join(program));
    command.current_dir(tools::repository(""));
    command
}

/// A running Prometheus. It stops when dropped.
pub struct Prometheus {
    _process: Process,
    port: Port,
    _files: TempDir,
}

impl Prometheus {
    /// Scrapes these replicas and evaluates the alerts, once a second.
    pub fn start(replicas: &[&Tnr]) -> Self {
        let target = |replica: &&Tnr| format!("127.0.0.1:{}", replica.metrics.number);
        let targets: Value = replicas.iter().map(target).collect();
        Self::with_jobs(&[json!({"job_name": "tnr", "static_configs": [{"targets": targets}]})])
    }

    /// The same with any scrape configurations.
    pub fn with_jobs(jobs: &[Value]) -> Self {
        let port = Port::reserve();
        let files = scratch_dir();
        let configuration = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [tools::repository(ALERTS)],
            "scrape_configs": jobs,
        });
        let file = files.path().join("prometheus.yml");
        fs::write(file, configuration.to_string()).unwrap();
        let process = Process::spawn(
            command("prometheus")
                .current_dir(&files)
                .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
                .arg(format!("--web.listen-address=127.0.0.1:{}", port.number)),
        );
        wait_until("Prometheus to be ready", || {
            process.assert_running();
            http::get(&format!("http://127.0.0.1:{}/-/ready", port.number)).is_ok()
        });
        Self {
            _process: process.quiet(),
            port,
            _files: files,
        }
    }

    /// The series that a query gives now. An invalid query panics.
    pub fn query(&self, expression: &str) -> Vec<Value> {
        let endpoint = format!("http://127.0.0.1:{}/api/v1/query", self.port.number);
        let url = Url::parse_with_params(&endpoint, [("query", expression)]).unwrap();
        let reply: Value =
            serde_json::from_str(&http::get(url.as_str()).expect(expression)).unwrap();
        items(&reply["data"]["result"]).to_vec()
    }

    /// Waits until the query gives at least one series.
    #[track_caller]
    pub fn wait_for(&self, expression: &str) {
        wait_until(expression, || !self.query(expression).is_empty());
    }
}

impl Drop for Prometheus {
    /// Shows a failed test why each target's last scrape failed.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let targets = format!("http://127.0.0.1:{}/api/v1/targets", self.port.number);
            println!("--- Prometheus's targets\n{:?}", http::get(&targets));
        }
    }
}
