//! Would remediation work? Asks everything that the controller would ask, and sends no power request.
//! The serialised [`Report`] is the output of `tnr check -o json`.

mod bmc;
mod checkers;
mod inventory;
mod node;
mod subjects;

use serde::Serialize;

pub use self::inventory::Inventory;
pub use self::node::{NodeReport, Supposed, check_node};
use self::subjects::Subject;
use crate::observe::Observer;

/// All that `tnr check` says.
#[derive(Serialize)]
pub struct Report {
    /// False if remediation could not work.
    pub ok: bool,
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
    let subjects = inventory.subjects(observer, node).await?;
    let mut findings = inventory.findings(&observer.namespace);
    let checked = checkers::check(&observer.management, &inventory, &subjects).await;
    findings.extend(checked.findings);
    if let Some(template) = &checked.template {
        inventory.prefer_template(template);
    }
    if subjects.is_empty() {
        findings.push(Severity::Error.of("There is no node to check: Pacemaker lists none, and none is control-plane. Name one to check it."));
    }
    let mut nodes = Vec::new();
    for subject in subjects {
        nodes.push(check_node(observer, &inventory, subject, Supposed::Failure).await?);
    }
    let ok = nodes.iter().all(|node| node.ok)
        && findings
            .iter()
            .all(|finding| finding.severity != Severity::Error);
    Ok(Report {
        ok,
        nodes,
        findings,
    })
}
