//! Would remediation work? Asks everything that the controller would ask, and sends no power request.
//! The serialised [`Report`] is the output of `tnr check -o json`.

mod bmc;
mod checkers;
mod node;
mod scope;
mod subjects;

use serde::Serialize;

pub use self::node::{NodeReport, inspect_node};
pub use self::scope::Scope;
use self::subjects::Subject;
use crate::observe::Observer;

#[derive(Serialize)]
pub struct Report {
    /// False if remediation could not work.
    pub ok: bool,
    pub nodes: Vec<NodeReport>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub message: String,
}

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

pub async fn inspect(
    observer: &Observer,
    mut scope: Scope,
    node: Option<&str>,
) -> anyhow::Result<Report> {
    let subjects = scope.subjects(observer, node).await?;
    let mut findings = scope.findings(&observer.namespace);
    let checked = checkers::inspect(&observer.home, &scope, &subjects).await;
    findings.extend(checked.findings);
    scope.prefer_template(checked.template);
    if subjects.is_empty() {
        findings.push(Severity::Error.of("There is no node to check: Pacemaker lists none, and none is control-plane. Name one to check it."));
    }
    let mut nodes = Vec::new();
    for subject in subjects {
        nodes.push(inspect_node(observer, &scope, subject, false).await?);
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
