//! The verdict that a command gives. Only the controller knows what it can do with its own rights and
//! routes, so a failure is covered only if the controller says so too.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::checker::API_REFUSES;
use super::coverage::Installation;
use super::{MAX_NODES, coverage, summarise};
use crate::api::{Coverage, CoverageState, Failure, GoDuration, Ledger, NodeCoverage, Readiness};
use crate::plan::facts::after;
use crate::plan::guards::Reason;

/// The failures that the controller ends. The other two are the report of a host's service, whoever asks.
pub const BY_THE_CONTROLLER: [Failure; 4] = [
    Failure::HostOff,
    Failure::HostHung,
    Failure::KubeletDead,
    Failure::BothOff,
];

/// A report is out of date when so many probes in a row have not renewed it.
const MISSED_PROBES: u32 = 3;

/// The time of the ledger's last probe, if that is too long ago for its report to count.
pub fn outdated_probe(
    ledger: &Ledger,
    interval: Option<GoDuration>,
    now: Timestamp,
) -> Option<Timestamp> {
    let lifetime = GoDuration(interval.unwrap_or(GoDuration::minutes(5)).0 * MISSED_PROBES);
    ledger.probed_at.filter(|at| after(*at, lifetime) < now)
}

/// Whether the controller's readiness contradicts what a command has found for a node. If so, it is worth
/// asking the controller to look again.
pub fn is_disputed(node: &str, found: &NodeCoverage, readiness: Option<&Readiness>) -> bool {
    combine(node, found, readiness, Report::Confirmed) != *found
}

/// Whether the controller would answer a request for a probe of the site with this ledger. During an
/// attempt it has better things to do.
pub fn can_be_asked(ledger: &Ledger, installation: &Installation) -> bool {
    installation.replicas.iter().any(|it| !it.is_empty()) && ledger.owed().next().is_none()
}

/// How recent the controller's word on a node is.
#[derive(Clone, Copy, PartialEq)]
pub enum Report {
    /// It may be as old as the probe interval.
    Earlier,
    /// The controller has read the node's BMC since the command did.
    Confirmed,
}

/// The node's coverage, given what a command has found and what the controller says.
///
/// An obstacle that either has found stands, unless the controller has looked since and knows better. That
/// is so for a BMC which only the command could not use, as from a laptop that has no route to it, and for a
/// hub's rescue, which goes by what the probes have stored.
pub fn combine(
    node: &str,
    found: &NodeCoverage,
    readiness: Option<&Readiness>,
    report: Report,
) -> NodeCoverage {
    let reported = readiness.and_then(|it| it.nodes.get(node));
    let mut combined = found.clone();
    if reported.is_none() && readiness.is_some_and(|it| it.nodes.len() >= MAX_NODES) {
        return combined;
    }
    for failure in BY_THE_CONTROLLER {
        let Some(cell) = combined.of_mut(failure) else {
            continue;
        };
        match reported.and_then(|it| it.of(failure)) {
            None if cell.has_no_obstacle() => {
                let message =
                    format!("The controller has no current report on {node}. Its log says why.");
                *cell = Coverage::with_obstacle(CoverageState::NotCovered, "NotProbed", &message);
            }
            Some(theirs) if cell.has_no_obstacle() && !theirs.has_no_obstacle() => {
                let message = theirs.message.as_deref().unwrap_or_default();
                *cell = Coverage {
                    message: Some(format!(
                        "The controller, with its own rights, finds: {message}"
                    )),
                    ..theirs.clone()
                };
            }
            Some(theirs)
                if report == Report::Confirmed
                    && theirs.has_no_obstacle()
                    && (is_bmc_unavailable(cell) || cell.reason.as_deref() == Some("NoRescue")) =>
            {
                *cell = theirs.clone();
            }
            _ => {}
        }
    }
    combined
}

pub fn is_bmc_unavailable(cell: &Coverage) -> bool {
    cell.reason == Some(Reason::BmcUnavailable.to_string())
}

/// Whether a cell's obstacle means that the installation is broken, and not that the cluster is busy.
pub fn is_fault(cell: &Coverage) -> bool {
    let guard = cell.reason.as_ref().and_then(|it| it.parse().ok());
    guard.is_some_and(Reason::is_fault) || cell.reason.as_deref() == Some(API_REFUSES)
}

/// Takes from a stored readiness what these replicas, which are all that run now, could not do. A
/// controller cannot report its own absence.
pub fn restrict_to_replicas(
    readiness: &mut Readiness,
    failures: &[Failure],
    replicas: &BTreeSet<String>,
    is_remote: bool,
) {
    let mut nodes = readiness.nodes.clone();
    for (name, node) in &mut nodes {
        for failure in failures {
            if let Some(cell) = node.of_mut(*failure) {
                coverage::restrict_to_replicas(cell, name, replicas, is_remote);
            }
        }
    }
    if nodes != readiness.nodes && readiness.unreachable_since.is_none() {
        *readiness = Readiness {
            probe_request: readiness.probe_request.take(),
            unknown: std::mem::take(&mut readiness.unknown),
            ..summarise(nodes)
        };
    }
}
