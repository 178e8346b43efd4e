//! Finds out whether remediation would work. It reads all that the controller would read, but sends no
//! power request.
//!
//! The serialised [`Report`] is the output of `tnr check -o json`.

mod bmc;
mod checkers;
mod controller;
mod hardware;
mod inventory;
mod node;
pub mod overview;
mod pauses;
mod replicas;

use std::collections::BTreeSet;

use serde::Serialize;

pub use self::hardware::HardwareReport;
pub use self::inventory::{Inventory, Supposed};
pub use self::node::{NodeReport, check_node};
use crate::api::{Coverage, CoverageState, NodeCoverage};
use crate::observe::{Observer, supposed};

use crate::plan::readiness::coverage;
use anyhow::Context;

/// The result of `tnr check`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// False if remediation could not work.
    pub ok: bool,
    /// Every failure that the template allows is covered, and there is no pause or dry run.
    pub covered: bool,
    /// The nodes that have a running replica; `None` if that is not known.
    pub replicas: Option<BTreeSet<String>>,
    /// The controller runs with `--dry-run`.
    pub dry_run: bool,
    pub nodes: Vec<NodeReport>,
    pub findings: Vec<Finding>,
}

/// A problem with the installation as a whole, rather than with one node.
#[derive(Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub message: String,
}

/// How much a finding matters. Only an error fails the check.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Severity {
    Error,
    Warning,
    NotChecked,
}

impl Severity {
    fn of(self, message: impl Into<String>) -> Finding {
        let (severity, message) = (self, message.into());
        Finding { severity, message }
    }
}

/// Checks a site, or one node of it.
pub async fn check(
    observer: &Observer,
    mut inventory: Inventory,
    node: Option<&str>,
    is_strict: bool,
) -> anyhow::Result<Report> {
    let mut findings = inventory.findings();
    let (visit, subjects) = inventory.visit(observer, node).await?;
    match &subjects {
        None => findings.push(Severity::NotChecked.of("This is a hub, with no Pacemaker of its own. Check a site with --cluster NAMESPACE/NAME, or see them all: kubectl get powerledgers -A")),
        Some(none) if none.is_empty() => findings.push(Severity::Error.of("There is no node to check: Pacemaker lists none, and none is control-plane. Name one to check it.")),
        Some(_) => {}
    }
    findings.extend(inventory.site_secret_findings(&visit).await);
    let subjects = subjects.unwrap_or_default();
    // Observe the nodes once for their labels. Those decide which health checker selects them, and so
    // which template we check them against.
    let mut first_looks = Vec::new();
    for subject in &subjects {
        first_looks.push(node::observe(&visit, subject, supposed()).await?);
    }
    findings.extend(pauses::findings(&first_looks));
    let checkers = &visit.checkers;
    if !subjects.is_empty() && visit.secret.is_none() {
        findings.extend(checkers::findings(checkers, &first_looks));
    }
    if let Some(template) = checkers::template(checkers, &first_looks) {
        inventory.prefer_template(template);
    }
    let mut replicas = None;
    // If the controller has never run, the inventory has reported that already.
    if !inventory.flags.watch_namespaces.is_empty() {
        replicas = replicas::find(observer, &mut findings).await;
    }
    let flags = &inventory.flags;
    let intervals = [flags.probe_interval, flags.rescue_after];
    let wakes_after = intervals.iter().flatten().map(|it| it.0).sum();
    let services = visit.list_services().await;
    let installation = visit
        .installation(replicas, services, flags.dry_run, wakes_after)
        .await;

    let mut nodes = Vec::new();
    for subject in &subjects {
        let (mut report, observed) =
            check_node(&visit, &inventory, subject, Supposed::Failure).await?;
        let reading = observed.snapshot.bmc.as_ref().map(|it| it.reading.clone());
        let node = visit.node_survey(subject, &observed, reading);
        report.coverage = Some(coverage::of_node(&node, &installation));
        nodes.push(report);
    }
    let consulted = controller::consult(
        &visit,
        &installation,
        flags.probe_interval,
        is_strict,
        &mut nodes,
    )
    .await;
    findings.extend(consulted.context("cannot read the ledger")?);
    let workers = match (node, inventory.site.remote) {
        (None, false) => uncovered_workers(&inventory, &nodes),
        _ => Vec::new(),
    };
    let are_workers_covered = workers.is_empty();
    findings.extend(workers);
    let has_error = findings.iter().any(|it| it.severity == Severity::Error);
    let is_covered = |node: &NodeReport| {
        let coverage = node.coverage.as_ref();
        coverage.is_some_and(|it| !it.paused && first_gap(it).is_none())
    };
    Ok(Report {
        ok: !has_error && nodes.iter().all(|node| node.ok),
        covered: !nodes.is_empty()
            && !installation.dry_run
            && are_workers_covered
            && nodes.iter().all(is_covered),
        dry_run: installation.dry_run,
        replicas: installation.replicas,
        nodes,
        findings,
    })
}

/// Warns of each worker that the controller's last probe found not covered. `tnr check` itself looks
/// at a worker only when the user names it.
fn uncovered_workers(inventory: &Inventory, checked: &[NodeReport]) -> Vec<Finding> {
    let all = inventory.flags.readiness.iter().flat_map(|it| &it.nodes);
    let workers = all.filter(|(name, _)| checked.iter().all(|it| it.name != **name));
    let finding = |(name, coverage): (&String, &NodeCoverage)| {
        let reason = first_gap(coverage)
            .filter(|it| !it.is_dry_run())?
            .reason
            .as_ref()?;
        Some(Severity::Warning.of(format!(
            "The last probe found worker {name} not covered: {reason}. See why: tnr check {name}"
        )))
    };
    workers.filter_map(finding).collect()
}

/// The first kind of failure that the template allows, but that would not be remediated.
fn first_gap(node: &NodeCoverage) -> Option<&Coverage> {
    let mut cells = node.by_failure().map(|(_, cell)| cell);
    cells.find(|cell| cell.state == CoverageState::NotCovered)
}
