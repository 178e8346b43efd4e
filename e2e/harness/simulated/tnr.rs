//! The commands of `tnr`, started from their real flags inside the test's thread.

use std::cell::RefCell;
use std::fs;
use std::ops::Deref;
use std::path::Path;
use std::process::{ExitCode, Output};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;
use tnr::cli::{self, Networks, Replica};
use tracing::Level;

use super::link::{Link, Sender};
use super::process::scratch_dir;
use super::requests::sum_of_series;
use super::{Cluster, NAMESPACE, NODE_A, Program, network, wait_until};

/// A builder for `tnr` programs. By default they have the chart's rights and run on node-a.
#[derive(Clone)]
pub struct Launcher {
    cluster: Cluster,
    link: Option<Link>,
    token: String,
    node: String,
    arguments: Vec<String>,
    log_level: Level,
    /// What takes the place of the kubeconfig for `cluster` and `token`.
    kubeconfig: Option<Value>,
    files: Arc<TempDir>,
}

impl Launcher {
    pub(super) fn new(cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.clone(),
            link: None,
            token: cluster.service_account_token().into(),
            node: NODE_A.into(),
            arguments: Vec::new(),
            log_level: Level::INFO,
            kubeconfig: None,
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

    /// Does what `RUST_LOG` does.
    pub fn log_level(mut self, level: Level) -> Self {
        self.log_level = level;
        self
    }

    pub fn state_dir(self, folder: &Path) -> Self {
        self.args(&["--state-dir", &folder.to_string_lossy()])
    }

    /// Sends all that its programs send through this link. Otherwise each has one of its own.
    pub fn through(mut self, link: &Link) -> Self {
        self.link = Some(link.clone());
        self
    }

    pub fn with_token(mut self, token: &str) -> Self {
        self.token = token.into();
        self
    }

    pub fn with_kubeconfig(mut self, contents: Value) -> Self {
        self.kubeconfig = Some(contents);
        self
    }

    /// Gives the program every right instead of the chart's.
    pub fn admin(self) -> Self {
        let token = self.cluster.api.token.clone();
        self.with_token(&token)
    }

    /// Starts a command such as `tnr check` or `tnr remediate --yes`, without waiting for it.
    pub fn spawn_command(&self, arguments: &[&str]) -> Program {
        let arguments = self.command_line(arguments);
        let (sender, networks) = self.connect();
        let files = self.files.clone();
        Program::spawn(sender, Level::ERROR, |console, _| async move {
            let _keeps_the_kubeconfig = files;
            cli::execute(&arguments, networks, console).await
        })
    }

    /// Runs one of those commands to its end.
    #[track_caller]
    pub fn output(&self, arguments: &[&str]) -> Output {
        self.spawn_command(arguments).wait_for_output()
    }

    /// Runs one to its end. Returns whether it succeeded, and all that it printed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> (bool, String) {
        let output = self.output(arguments);
        let printed = String::from_utf8([output.stdout, output.stderr].concat());
        (output.status.success(), printed.expect("text"))
    }

    /// Starts `tnr run` without waiting for it.
    pub fn spawn(&self) -> Tnr {
        let mut arguments = self.command_line(&[
            "run",
            &format!("--node-name={}", self.node),
            "--metrics-bind-address=0",
            "--health-probe-bind-address=0",
        ]);
        arguments.extend(self.arguments.iter().cloned());
        let (sender, networks) = self.connect();
        let link = sender.link.clone();
        let replica = Rc::new(RefCell::new(Weak::new()));
        let started = replica.clone();
        let program = Program::spawn(
            sender,
            self.log_level,
            |mut console, terminate| async move {
                let run = async {
                    let replica = Rc::new(cli::start_replica(&arguments, networks).await?);
                    started.replace(Rc::downgrade(&replica));
                    terminate.notified().await;
                    replica.stop().await
                };
                let Err(error) = run.await else {
                    return ExitCode::SUCCESS;
                };
                writeln!(console.err, "tnr: {error:#}").expect("text in memory");
                ExitCode::FAILURE
            },
        );
        Tnr {
            program,
            link,
            replica,
            _launcher: self.clone(),
        }
    }

    /// Starts `tnr run` and waits until it is ready.
    #[track_caller]
    pub fn start(&self) -> Tnr {
        let tnr = self.spawn();
        wait_until("tnr to be ready", || {
            tnr.assert_running();
            tnr.is_ready()
        });
        tnr
    }

    /// The arguments with a kubeconfig, which lasts as long as this launcher.
    fn command_line(&self, arguments: &[&str]) -> Vec<String> {
        let cluster = &self.cluster;
        let usual = || cluster.kubeconfig_for(&cluster.api.url, &self.token, NAMESPACE);
        let contents = self.kubeconfig.clone().unwrap_or_else(usual);
        let kubeconfig = self.files.path().join(fastrand::u64(..).to_string());
        fs::write(&kubeconfig, contents.to_string()).expect("a scratch file");
        let head = ["tnr", "--kubeconfig", &kubeconfig.to_string_lossy()];
        head.iter()
            .chain(arguments)
            .map(ToString::to_string)
            .collect()
    }

    fn connect(&self) -> (Arc<Sender>, Networks) {
        let sender = Sender::new(self.link.clone().unwrap_or_default(), &self.node);
        (sender.clone(), network::as_seen_by(sender))
    }
}

/// A running controller. [`Program`] has its log, its clock and its signals.
pub struct Tnr {
    program: Program,
    /// What all its requests pass through.
    pub link: Link,
    /// Its main task owns the replica, so that a kill drops it and frees its `--state-dir`.
    replica: Rc<RefCell<Weak<Replica>>>,
    _launcher: Launcher,
}

impl Tnr {
    /// Whether `/readyz` would succeed.
    pub fn is_ready(&self) -> bool {
        let replica = self.replica.borrow().upgrade();
        replica.is_some_and(|it| it.is_ready())
    }

    #[track_caller]
    pub fn metrics_text(&self) -> String {
        let replica = self.replica.borrow().upgrade().expect("tnr is running");
        let text = self.program.enter(|| replica.render_metrics());
        text.expect("tnr renders its metrics")
    }

    /// The sum of the series that have this name and these labels, if there is one.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        sum_of_series(&self.metrics_text(), name, labels)
    }
}

impl Deref for Tnr {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}
