//! An inspection, laid out for people.

use crate::check::{NodeReport, Report, Severity};

pub fn report(report: &Report) -> String {
    let mut lines = Vec::new();
    for node in &report.nodes {
        lines.extend(facts(node));
        lines.extend(
            node.guards
                .iter()
                .map(|guard| match (guard.verdict, &guard.message) {
                    (_, Some(message)) => row(&guard.name, "HOLDS", message),
                    ("Passes", None) => row(&guard.name, "ok", ""),
                    _ => row(&guard.name, "-", ""),
                }),
        );
        lines.extend([outlook(node), String::new()]);
    }
    lines.extend(
        report
            .findings
            .iter()
            .map(|finding| match finding.severity {
                Severity::Error => format!("ERROR: {}", finding.message),
                Severity::Warning => format!("Warning: {}", finding.message),
                Severity::NotChecked => format!("Not checked: {}", finding.message),
            }),
    );
    lines.push(
        if report.ok {
            "Remediation can work.\n"
        } else {
            "Remediation cannot work until the faults above are mended.\n"
        }
        .into(),
    );
    lines.join("\n")
}

/// The same for one node, without the guards that pass.
pub fn plan(node: &NodeReport) -> String {
    let holds = node
        .guards
        .iter()
        .filter_map(|guard| Some(row(&guard.name, "HOLDS", guard.message.as_ref()?)));
    facts(node)
        .into_iter()
        .chain(holds)
        .collect::<Vec<_>>()
        .join("\n")
}

fn facts(node: &NodeReport) -> Vec<String> {
    let mut lines = vec![format!(
        "{} ({}, under {})",
        node.name,
        if node.healthy {
            "healthy"
        } else {
            "not healthy"
        },
        node.policy
    )];
    if let Some(open) = &node.remediation {
        let status = open
            .phase
            .zip(open.message.as_ref())
            .map(|(phase, message)| format!("{phase}: {message}"));
        lines.push(row(
            "Remediation",
            "",
            &status.unwrap_or("no replica has looked at it yet".into()),
        ));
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
        lines.extend(
            bmc.fingerprint
                .iter()
                .filter(|_| name == "TLS")
                .map(|fingerprint| row("Fingerprint", "", fingerprint)),
        );
    }
    lines
}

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
