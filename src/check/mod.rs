//! Would remediation work? Asks everything that the controller would ask, and sends no power request.
//! The serialised [`Report`] is the output of `tnr check -o json`.

mod bmc;
mod checkers;
mod inventory;
mod node;
mod replicas;
mod subjects;

use std::collections::BTreeSet;

use serde::Serialize;

pub use self::inventory::Inventory;
pub use self::node::{NodeReport, Supposed, check_node};
use crate::api::readiness::{CoverageState, NodeCoverage};
use crate::observe::{Observer, supposed};
use crate::plan::readiness::coverage::{self, Installation};

/// All that `tnr check` says.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// False if remediation could not work.
    pub ok: bool,
    /// Every failure that the template allows is covered, and there is no pause or dry run.
    pub covered: bool,
    /// The nodes that have a running replica; `None` if that is not known.
    pub replicas: Option<BTreeSet<String>>,
    pub nodes: Vec<NodeReport>,
    pub findings: Vec<Finding>,
}

/// Something about the installation that concerns no one node.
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
        Finding {
            severity: self,
            message: message.into(),
        }
    }
}

/// Checks a site, or one node of it.
pub async fn check(
    observer: &Observer,
    mut inventory: Inventory,
    node: Option<&str>,
) -> anyhow::Result<Report> {
    let mut findings = inventory.findings();
    let (visit, subjects) = inventory.visit(observer, node).await?;
    match &subjects {
        None => findings.push(Severity::NotChecked.of("This is a Cluster API management cluster, with no Pacemaker of its own. Check a site with --cluster NAMESPACE/NAME, or see them all: kubectl get powerledgers -A")),
        Some(none) if none.is_empty() => findings.push(Severity::Error.of("There is no node to check: Pacemaker lists none, and none is control-plane. Name one to check it.")),
        Some(_) => {}
    }
    let subjects = subjects.unwrap_or_default();
    // The nodes' labels say which checkers select them, and so which template they are judged by.
    let mut first_looks = Vec::new();
    for subject in &subjects {
        first_looks.push(node::observe(&visit, subject, supposed(&Default::default())).await?);
    }
    let checkers = &visit.checkers;
    if !subjects.is_empty() {
        findings.extend(checkers::findings(checkers, &first_looks));
    }
    if let Some(template) = checkers::template(checkers, &first_looks) {
        inventory.prefer_template(template);
    }
    // The inventory reports a controller that has never run.
    let has_run = !inventory.flags.watch_namespaces.is_empty();
    let (replicas, finding) = if has_run {
        replicas::find(observer).await
    } else {
        (None, None)
    };
    findings.extend(finding);
    let installation = Installation {
        replicas,
        dry_run: inventory.flags.dry_run,
        unlisted_checkers: checkers.unlisted.clone(),
    };

    let mut nodes = Vec::new();
    for subject in &subjects {
        let (mut report, observed) =
            check_node(&visit, &inventory, subject, Supposed::Failure).await?;
        let selecting = checkers.selecting(observed.labels());
        report.coverage = Some(coverage::of_node(
            &observed.snapshot,
            &selecting,
            &installation,
        ));
        nodes.push(report);
    }
    let workers = match (node, inventory.site.remote) {
        (None, false) => uncovered_workers(&inventory, &nodes),
        _ => Vec::new(),
    };
    let are_workers_covered = workers.is_empty();
    findings.extend(workers);
    let ok = nodes.iter().all(|node| node.ok)
        && findings
            .iter()
            .all(|finding| finding.severity != Severity::Error);
    let is_covered = |node: &NodeReport| {
        node.coverage.as_ref().is_some_and(|coverage| {
            let mut cells = coverage.by_failure().into_iter();
            !coverage.paused && cells.all(|(_, it)| it.state != CoverageState::NotCovered)
        })
    };
    Ok(Report {
        ok,
        covered: !nodes.is_empty()
            && !installation.dry_run
            && are_workers_covered
            && nodes.iter().all(is_covered),
        replicas: installation.replicas,
        nodes,
        findings,
    })
}

/// What the controller's probes say of the workers, which are checked only by name.
fn uncovered_workers(inventory: &Inventory, checked: &[NodeReport]) -> Vec<Finding> {
    let all = inventory.flags.readiness.iter().flat_map(|it| &it.nodes);
    let workers = all.filter(|(name, _)| checked.iter().all(|it| it.name != **name));
    let finding = |(name, coverage): (&String, &NodeCoverage)| {
        let mut cells = coverage.by_failure().into_iter();
        let (_, cell) = cells.find(|(_, it)| it.state == CoverageState::NotCovered)?;
        let reason = cell.reason.as_ref()?;
        Some(Severity::Warning.of(format!(
            "The last probe found worker {name} not covered: {reason}. See why: tnr check {name}"
        )))
    };
    workers.filter_map(finding).collect()
}
