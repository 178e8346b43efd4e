//! The report of `tnr check`, laid out for people.

use crate::check::{NodeReport, Report, Severity};
use crate::plan::Verdict;

/// The whole report as a table.
pub fn report(report: &Report) -> String {
    let mut lines = Vec::new();
    for node in &report.nodes {
        lines.extend(facts(node));
        for guard in &node.guards {
            let name = &guard.name.to_string();
            lines.push(match &guard.verdict {
                Verdict::Holds(hold) => row(name, "HOLDS", &hold.message),
                Verdict::Passes => row(name, "ok", ""),
                Verdict::DoesNotApply => row(name, "-", ""),
            });
        }
        lines.extend([outlook(node), String::new()]);
    }
    for finding in &report.findings {
        let label = match finding.severity {
            Severity::Error => "ERROR",
            Severity::Warning => "Warning",
            Severity::NotChecked => "Not checked",
        };
        lines.push(format!("{label}: {}", finding.message));
    }
    let conclusion = if report.ok {
        "Remediation can work.\n"
    } else {
        "Remediation cannot work until the faults above are mended.\n"
    };
    lines.push(conclusion.into());
    lines.join("\n")
}

/// The same for one node, without the guards that pass.
pub fn plan(node: &NodeReport) -> String {
    let mut lines = facts(node);
    for hold in node.guards.iter().filter_map(|it| it.verdict.hold()) {
        lines.push(row(&hold.reason.to_string(), "HOLDS", &hold.message));
    }
    lines.join("\n")
}

/// The lines about the node, its remediation and its BMC.
fn facts(node: &NodeReport) -> Vec<String> {
    let health = if node.healthy {
        "healthy"
    } else {
        "not healthy"
    };
    let mut lines = vec![format!("{} ({health}, under {})", node.name, node.policy)];
    if let Some(open) = &node.remediation {
        let status = match (open.phase, &open.message) {
            (Some(phase), Some(message)) => format!("{phase}: {message}"),
            _ => "no replica has looked at it yet".into(),
        };
        lines.push(row("Remediation", "", &status));
    }
    let bmc = &node.bmc;
    for (name, step) in [
        ("Credentials", &bmc.credentials),
        ("TLS", &bmc.tls),
        ("Login", &bmc.login),
        ("Identity", &bmc.identity),
        ("Power state", &bmc.power_state),
    ] {
        lines.push(match step {
            Some(check) => row(name, if check.ok { "ok" } else { "FAILS" }, &check.message),
            None => row(name, "-", "not tried"),
        });
        if let ("TLS", Some(fingerprint)) = (name, &bmc.fingerprint) {
            lines.push(row("Fingerprint", "", fingerprint));
        }
    }
    lines
}

/// The sentence on what would happen to the node.
fn outlook(node: &NodeReport) -> String {
    let premise = if node.healthy {
        "If it failed now,"
    } else {
        "For its next attempt,"
    };
    let hold = node.guards.iter().find(|guard| guard.message.is_some());
    match (hold, node.action) {
        (Some(guard), Some(action)) => format!(
            "  {premise} {} would hold it. After that, tnr would {action}.",
            guard.name
        ),
        (Some(guard), None) => format!("  {premise} {} would hold it.", guard.name),
        (None, action) => format!("  {premise} tnr would {}.", action.unwrap_or("do nothing")),
    }
}

fn row(name: &str, verdict: &str, message: &str) -> String {
    format!("  {name:<20} {verdict:<5}  {message}")
        .trim_end()
        .into()
}
