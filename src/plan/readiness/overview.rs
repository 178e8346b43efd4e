//! One cluster in a few words, for its row in `tnr check --all-contexts`. It goes by what the controller
//! has reported, since one terminal seldom reaches the BMCs of hundreds of sites.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::{is_pause, verdict};
use crate::api::{Ledger, NamespacedName, Readiness};
use crate::plan::facts::{ActivePause, format_time};

/// How many of a hub's sites a row names.
const MAX_NAMED_SITES: usize = 3;

/// How a cluster stands, from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Standing {
    NoAnswer,
    NotReady,
    DryRun,
    Paused,
    Ready,
}

/// How a cluster stands, and why.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Overview {
    pub state: Standing,
    pub reason: String,
    pub message: String,
}

/// What a command has read of one installation.
pub struct InstallationState<'a> {
    pub now: Timestamp,
    /// Its own ledger, which has its flags.
    pub ledger: &'a Ledger,
    pub pause: Option<ActivePause>,
    pub replicas: &'a BTreeSet<String>,
    /// If it is a hub, the ledgers of the sites that it probes.
    pub sites: &'a [(NamespacedName, Ledger)],
}

impl Overview {
    pub fn new(state: Standing, reason: &str, message: impl Into<String>) -> Self {
        let (reason, message) = (reason.into(), message.into());
        Self {
            state,
            reason,
            message,
        }
    }
}

impl InstallationState<'_> {
    /// The worse of the cluster's own standing and, for a hub, that of its sites.
    pub fn overview(&self) -> Overview {
        if self.replicas.is_empty() {
            return Overview::new(Standing::NotReady, "NoReplica", "No replica is running.");
        }
        let own = self
            .ledger
            .readiness
            .as_ref()
            .map(|it| self.of_site(self.ledger, it));
        let reported = own.into_iter().chain(self.of_fleet());
        let Some(worst) = reported.min_by_key(|it| it.state) else {
            let message = "The controller has probed neither this cluster nor any other site.";
            return Overview::new(Standing::NotReady, "NotProbed", message);
        };
        match &self.pause {
            Some(pause) if worst.state >= Standing::Paused => {
                Overview::new(Standing::Paused, "Paused", pause.to_string())
            }
            _ => worst,
        }
    }

    fn of_site(&self, ledger: &Ledger, readiness: &Readiness) -> Overview {
        if let Some(at) = verdict::outdated_probe(ledger, self.ledger.probe_interval, self.now) {
            let message = format!("The controller's last probe was at {}.", format_time(at));
            return Overview::new(Standing::NotReady, "NotProbed", message);
        }
        let state = match readiness.reason.as_str() {
            _ if readiness.ready => Standing::Ready,
            reason if is_pause(reason) => Standing::Paused,
            "DryRun" => Standing::DryRun,
            _ => Standing::NotReady,
        };
        // A pause hides every other obstacle, and a BMC that fails would still be one afterwards.
        let mut probes = readiness
            .nodes
            .keys()
            .filter_map(|name| Some((name, ledger.nodes.get(name)?.probe.as_ref()?)));
        match probes.find(|(_, probe)| state == Standing::Paused && !probe.ready) {
            Some((name, probe)) => {
                let message = format!("{name}: {}", probe.message);
                Overview::new(Standing::NotReady, "BmcUnavailable", message)
            }
            None => Overview::new(state, &readiness.reason, &readiness.message),
        }
    }

    fn of_fleet(&self) -> Option<Overview> {
        let mut sites = Vec::from_iter(self.sites.iter().filter_map(|(name, ledger)| {
            let missing = || {
                Overview::new(
                    Standing::NotReady,
                    "NotProbed",
                    "The hub has lost sight of it.",
                )
            };
            let reported = ledger.readiness.as_ref().map(|it| self.of_site(ledger, it));
            Some((name, reported.or(ledger.probed_at.map(|_| missing()))?))
        }));
        sites.sort_by_key(|(_, it)| it.state);
        let (_, worst) = sites.first()?;
        let others = Vec::from_iter(sites.iter().filter(|(_, it)| it.state != Standing::Ready));
        let ready = sites.len() - others.len();
        let mut message = format!("{ready} of this hub's {} sites are ready.", sites.len());
        for (name, overview) in others.iter().take(MAX_NAMED_SITES) {
            message += &format!(" {name}: {}.", overview.reason);
        }
        Some(Overview::new(worst.state, &worst.reason, message))
    }
}
