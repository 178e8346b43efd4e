//! A host: a set of namespaces that lives for as long as its BMC says On.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use serde_json::Value;

use super::{BRIDGE_IP, PACEMAKER, TNR};
use crate::harness::bmc::{Bmc, HostEvent, LoggedRequest, Options, PASSWORD, Power};
use crate::harness::process::Process;
use crate::harness::tools::{self, stdout_of};
use crate::harness::{block_on, wait_until};

pub const RESCUE_RECORD: &str = "rescue.json";

/// A host that runs real corosync, Pacemaker, etcd and kube-apiserver, behind a simulated BMC.
pub struct RigHost {
    pub name: &'static str,
    pub ip: &'static str,
    pub bmc: Bmc,
    folder: PathBuf,
    state: Mutex<RigHostState>,
}

/// A host's boots so far, and the faults that a test has set on it.
#[derive(Default)]
pub struct RigHostState {
    /// Each boot's `unshare`, kept for its output. The last one may be running.
    systems: Vec<Arc<Process>>,
    pub hangs_on_next_boot: bool,
    pub ignores_shutdown: bool,
    /// The kubelet stays NotReady until the next boot. Pacemaker does not see it.
    pub kubelet_is_stuck: bool,
}

impl RigHost {
    /// A host that is off.
    pub fn new(name: &'static str, ip: &'static str, rig: &Path) -> Arc<Self> {
        let bind = (BRIDGE_IP, 0).into();
        let bmc = block_on(Bmc::with(Options {
            bind,
            ..Options::default()
        }));
        bmc.host().set_power(Power::Off);
        for account in [PACEMAKER, TNR] {
            bmc.set_account(account, PASSWORD);
        }
        let mut events = bmc.host().subscribe();
        let host = Arc::new(Self {
            name,
            ip,
            bmc,
            folder: rig.join(name),
            state: Mutex::default(),
        });
        let hardware = host.clone();
        thread::spawn(move || {
            while let Ok(event) = events.blocking_recv() {
                match event {
                    HostEvent::PoweredOn => hardware.boot(),
                    HostEvent::PoweredOff => hardware.crash(),
                    HostEvent::ShutdownRequested => hardware.shut_down(),
                }
            }
        });
        host
    }

    /// Creates the host's directories, and gives it this CIB.
    pub fn install(&self, cib: &Path) {
        for folder in
            "run corosync disk/rescue pacemaker/cib pacemaker/pengine pacemaker/cores".split(' ')
        {
            fs::create_dir_all(self.folder.join(folder)).unwrap();
        }
        fs::copy(cib, self.folder.join("pacemaker/cib/cib.xml")).unwrap();
        let chown = |arguments: &[&str]| {
            stdout_of(
                Command::new("chown")
                    .current_dir(&self.folder)
                    .args(arguments),
            )
        };
        chown(&["-R", "hacluster:haclient", "disk", "pacemaker"]);
        chown(&["nobody:nogroup", "disk/rescue"]);
    }

    pub fn state(&self) -> MutexGuard<'_, RigHostState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn system(&self) -> Option<Arc<Process>> {
        let last = self.state().systems.last().cloned();
        last.filter(|system| system.exit_status().is_none())
    }

    /// How many times the host has booted.
    pub fn boots(&self) -> usize {
        self.state().systems.len()
    }

    pub fn is_running(&self) -> bool {
        self.system().is_some()
    }

    /// Whether Pacemaker has started the kubelet in this boot.
    pub fn runs_kubelet(&self) -> bool {
        self.is_running() && self.folder.join("run/kubelet.pid").exists()
    }

    /// A file in the state directory of `tnr rescue`.
    pub fn rescue_file(&self, name: &str) -> PathBuf {
        self.folder.join("disk/rescue").join(name)
    }

    /// The record of `tnr rescue`, if it has written one.
    pub fn rescue_record(&self) -> Option<Value> {
        serde_json::from_slice(&fs::read(self.rescue_file(RESCUE_RECORD)).ok()?).ok()
    }

    /// The process ID of a subcommand of `tnr`, as this host numbers it.
    pub fn process_of(&self, subcommand: &str) -> String {
        let pattern = format!("^/run/tnr {subcommand}");
        self.run(&["pgrep", "--full", &pattern]).trim().into()
    }

    /// Sends a signal, by name, to one of this host's processes.
    pub fn signal(&self, process: &str, name: &str) {
        self.run(&["kill", "-s", name, process]);
    }

    /// Powers the host on, with no request to its BMC, and waits until it is Pacemaker's DC.
    pub fn boot_until_elected(&self) {
        let elections = || {
            self.log("pacemaker")
                .matches("S_ELECTION -> S_INTEGRATION")
                .count()
        };
        let earlier = elections();
        self.bmc.host().set_power(Power::On);
        wait_until("an election", || elections() > earlier);
    }

    /// Waits until the configuration would survive a power loss. Pacemaker saves it in the
    /// background.
    pub fn wait_until_cib_is_saved(&self) {
        let epoch = |xml: &str| {
            let cib = roxmltree::Document::parse(xml).ok()?;
            cib.root_element().attribute("epoch")?.parse::<u64>().ok()
        };
        let live = epoch(&self.run(&["cibadmin", "--query"])).unwrap();
        wait_until("the CIB to be saved", || {
            let saved = fs::read_to_string(self.folder.join("pacemaker/cib/cib.xml"));
            epoch(&saved.unwrap_or_default()) >= Some(live)
        });
    }

    /// Whether Pacemaker has given up on a fence, and is doing nothing else.
    pub fn has_given_up(&self) -> bool {
        let is_idle = || {
            self.run(&["crmadmin", "--status", self.name])
                .contains("S_IDLE")
        };
        self.log("pacemaker").contains("giving up") && is_idle()
    }

    /// A program's log, over all boots.
    pub fn log(&self, program: &str) -> String {
        let bytes = fs::read(self.folder.join(format!("disk/{program}.log")));
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    fn boot(&self) {
        let mut state = self.state();
        let run = self.folder.join("run");
        fs::rename(&run, run.with_extension(state.systems.len().to_string())).unwrap();
        fs::create_dir(&run).unwrap();
        if std::mem::take(&mut state.hangs_on_next_boot) {
            File::create(run.join("hung")).unwrap();
        }
        state.kubelet_is_stuck = false;
        self.set_link("up");
        let system = Process::spawn(
            Command::new("nsenter")
                .arg(format!("--net=/run/netns/{}", self.name))
                .args(
                    "unshare --mount --pid --uts --ipc --fork --kill-child --mount-proc".split(' '),
                )
                .arg(tools::repository("e2e/pacemaker/rig/node.sh"))
                .arg(self.name)
                .args([&self.folder, &tools::tnr_binary()]),
        );
        state.systems.push(Arc::new(system));
    }

    /// Lets a hung boot go on.
    pub fn resume_boot(&self) {
        wait_until("a hung boot", || {
            fs::remove_file(self.folder.join("run/hung")).is_ok()
        });
    }

    /// Kills the host's processes and its network link. The BMC's power state does not change.
    pub fn crash(&self) {
        self.set_link("down");
        if let Some(system) = self.system() {
            system.kill();
        }
    }

    /// Presses the power button.
    pub fn shut_down(self: &Arc<Self>) {
        if self.state().ignores_shutdown {
            return;
        }
        let Some(system) = self.system() else {
            return;
        };
        self.run(&["sh", "-c", "kill -s USR1 1"]);
        let host = self.clone();
        thread::spawn(move || {
            // A system that was killed meanwhile has no exit code.
            if system.wait_for_exit().code().is_some() {
                host.bmc.host().set_power(Power::Off);
            }
        });
    }

    /// Drops corosync's traffic to the other host. The BMCs stay within reach.
    pub fn lose_route_to(&self, other: &Self) {
        self.run(&["ip", "route", "add", "blackhole", other.ip]);
    }

    fn set_link(&self, state: &str) {
        stdout_of(Command::new("ip").args(["link", "set", self.name, state]));
    }

    /// Runs a command on the host, which must succeed.
    pub fn run(&self, arguments: &[&str]) -> String {
        let system = self.system().expect("a running host");
        let namespaces = [
            ("mount", "mnt"),
            ("net", "net"),
            ("ipc", "ipc"),
            ("uts", "uts"),
            ("pid", "pid_for_children"),
        ];
        let enter =
            namespaces.map(|(flag, file)| format!("--{flag}=/proc/{}/ns/{file}", system.id()));
        stdout_of(Command::new("nsenter").args(enter).args(arguments))
    }

    /// Each reset that the BMC received, with its sender, as in `tnr ForceOff`.
    pub fn timed_resets(&self) -> Vec<(String, Instant)> {
        let requests = self.bmc.requests().into_iter();
        let resets =
            requests.filter_map(|it| Some((format!("{} {}", sender(&it), it.reset_type?), it.at)));
        resets.collect()
    }

    /// How many requests of `tnr rescue` the BMC has answered with a document.
    pub fn answers_to_rescue(&self) -> usize {
        let requests = self.bmc.requests().into_iter();
        let answered = requests.filter(|it| sender(it) == "rescue" && it.status == Some(200));
        answered.count()
    }

    pub fn resets(&self) -> Vec<String> {
        self.timed_resets().into_iter().map(|it| it.0).collect()
    }

    /// Waits for these resets, which must be the first.
    #[track_caller]
    pub fn wait_for_resets(&self, expected: &[&str]) {
        wait_until(&format!("{expected:?}"), || {
            self.resets().len() >= expected.len()
        });
        assert_eq!(self.resets()[..expected.len()], *expected);
    }

    /// The host's resets and the end of its logs, for a failed test to print.
    pub fn describe(&self) -> String {
        let consoles: String = self.state().systems.iter().map(|it| it.log()).collect();
        let mut text = format!(
            "--- {}: {:?}\n{}",
            self.name,
            self.resets(),
            tail(&consoles)
        );
        for program in ["pacemaker", "etcd-agent", "collect", "rescue", "run"] {
            text += &format!(
                "\n--- {}: {program}\n{}",
                self.name,
                tail(&self.log(program))
            );
        }
        text
    }
}

/// Who sent a request: `pacemaker`, `tnr` for the controller, or `rescue`, which has Pacemaker's
/// account.
fn sender(request: &LoggedRequest) -> &'static str {
    match (
        request.user.as_deref(),
        request.user_agent.starts_with("tnr/"),
    ) {
        (Some(PACEMAKER), false) => PACEMAKER,
        (Some(PACEMAKER), true) => "rescue",
        (Some(TNR), true) => TNR,
        _ => "unknown",
    }
}

/// The last lines of a log, without the routine ones.
fn tail(log: &str) -> String {
    let is_noise = |line: &str| {
        ["info:", " info ", "[SERV", "operation "]
            .iter()
            .any(|it| line.contains(it))
    };
    let lines: Vec<_> = log.lines().filter(|line| !is_noise(line)).collect();
    lines[lines.len().saturating_sub(30)..].join("\n")
}
