//! A replica's pod: its link and its state directory outlast each of its processes.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::faults::history::Journal;
use crate::faults::step;
use crate::harness::link::Breakpoint;
use crate::harness::process::scratch_dir;
use crate::harness::{Launcher, Link, Moment, Site, Tnr};

/// What a replica logs when it leaves an attempt to another.
pub const STOPS_DRIVING: &str = "stops driving it";

/// One replica, whose process can be killed and restarted. It dereferences to the current process.
pub struct Pod {
    /// Every process so far. The last is the current one, and the others are kept for their logs.
    processes: Vec<Tnr>,
    pub link: Link,
    launcher: Launcher,
    pub state_dir: TempDir,
    pub uses_state_dir: bool,
    /// The steps that a server has accepted.
    steps: Arc<Mutex<BTreeSet<String>>>,
}

impl Pod {
    pub fn new(site: &Site, node: &str, journal: Arc<Mutex<Journal>>) -> Self {
        let link = Link::default();
        let steps = Arc::<Mutex<BTreeSet<_>>>::default();
        let accepted = steps.clone();
        link.observe(move |moment, request| {
            journal.lock().unwrap().record(moment, request);
            if moment == Moment::After {
                accepted.lock().unwrap().extend(step::names(request));
            }
        });
        Self {
            processes: Vec::new(),
            launcher: site.tnr().on_node(node).through(&link),
            link,
            state_dir: scratch_dir(),
            uses_state_dir: true,
            steps,
        }
    }

    /// Starts a process, without waiting for it.
    pub fn spawn(&mut self) {
        let mut launcher = self.launcher.clone();
        if self.uses_state_dir {
            launcher = launcher.state_dir(self.state_dir.path());
        }
        self.processes.push(launcher.spawn());
    }

    /// Stops the next request that is this step.
    pub fn set_breakpoint(&self, moment: Moment, step: &'static str) -> Breakpoint {
        self.link.set_breakpoint(moment, move |request| {
            step::names(request).iter().any(|it| it == step)
        })
    }

    /// Returns the steps that a server has accepted since the last call.
    pub fn take_steps(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.steps.lock().unwrap())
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
