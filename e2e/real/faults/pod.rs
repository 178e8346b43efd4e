//! A replica's pod: its proxy and its state directory outlast each of its processes.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::faults::history::{Journal, ProcessInfo};
use crate::faults::proxy::Proxy;
use crate::harness::process::scratch_dir;
use crate::harness::{Launcher, Site, Tnr, wait_until};

/// What a replica logs when it stops driving an attempt.
pub const STOPS_DRIVING: &str = "stops driving it";

/// One replica, whose process can be killed and restarted. It dereferences to the current process.
pub struct Pod {
    /// Every process so far. The last is the current one, and the others are kept for their logs.
    processes: Vec<Tnr>,
    pub proxy: Proxy,
    pub launcher: Launcher,
    pub state_dir: TempDir,
    pub uses_state_dir: bool,
    node: String,
}

impl Pod {
    pub fn new(site: &Site, node: &str, journal: Arc<Mutex<Journal>>) -> Self {
        let proxy = Proxy::start(site, journal);
        Self {
            processes: Vec::new(),
            launcher: site.tnr().on_node(node).through(&proxy.api_url),
            proxy,
            state_dir: scratch_dir(),
            uses_state_dir: true,
            node: node.into(),
        }
    }

    /// Starts a process, without waiting for it.
    pub fn spawn(&mut self) {
        self.proxy.update_sender(|sender| {
            *sender = ProcessInfo {
                id: fastrand::u64(..),
                node: self.node.clone(),
                stopping: false,
            }
        });
        let mut launcher = self.launcher.clone();
        if self.uses_state_dir {
            launcher = launcher.state_dir(self.state_dir.path());
        }
        self.processes.push(launcher.spawn());
    }

    /// Sends SIGTERM, and marks later requests as coming from a process that is stopping.
    pub fn terminate(&self) {
        self.proxy.update_sender(|sender| sender.stopping = true);
        self.signal("TERM");
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        wait_until(&format!("tnr to log {words:?}"), || {
            self.log().contains(words)
        });
    }

    /// The files in the state directory, apart from the replica's name.
    pub fn saved_debts(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.state_dir.path()).expect("the state directory");
        let paths = entries.flatten().map(|entry| entry.path());
        paths.filter(|path| !path.ends_with("replica")).collect()
    }
}

impl Deref for Pod {
    type Target = Tnr;

    fn deref(&self) -> &Tnr {
        self.processes.last().expect("a process was started")
    }
}
