//! The report of `tnr check`, laid out for people.

use std::collections::BTreeSet;

use super::console::Line;
use crate::api::{Coverage, CoverageState, Failure, Health};
use crate::check::{HardwareReport, NodeReport, Report, Severity};
use crate::plan::Verdict;

/// The whole report as a table.
pub fn report(report: &Report) -> String {
    let mut lines = coverage(report);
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
        lines.push(format!("{label}: {}", Line::new(&finding.message)));
    }
    lines.extend([conclusion(report), String::new()]);
    lines.join("\n")
}

/// Each kind of failure of each node, with its coverage.
fn cells(report: &Report) -> impl Iterator<Item = &Coverage> {
    let nodes = report.nodes.iter().flat_map(|node| &node.coverage);
    nodes.flat_map(|node| node.by_failure().map(|(_, coverage)| coverage))
}

/// Two tables, with a row for each node and a column for each kind of failure. Below them, each obstacle
/// is explained once.
fn coverage(report: &Report) -> Vec<String> {
    let mut rows = Vec::new();
    for failures in [Failure::OF_A_NODE, Failure::OF_THE_API] {
        let row = |node: &NodeReport| {
            let cells = failures.map(|it| Some(cell(node.coverage.as_ref()?.of(it)?)));
            [Some(node.name.clone())].into_iter().chain(cells).collect()
        };
        let of_nodes: Vec<Vec<String>> = report.nodes.iter().filter_map(row).collect();
        if !of_nodes.is_empty() {
            let heading = failures.map(|failure| failure.words().to_uppercase());
            rows.push([vec!["NODE".into()], heading.into()].concat());
            rows.extend(of_nodes.into_iter().chain([Vec::new()]));
        }
    }
    let mut lines = columns(&rows);
    let mut told = BTreeSet::new();
    for coverage in cells(report) {
        if let (Some(reason), Some(message)) = (&coverage.reason, &coverage.message)
            && told.insert(message)
        {
            lines.push(Line::new(format!("{reason}: {message}")).into());
        }
    }
    if !told.is_empty() {
        lines.push(String::new());
    }
    lines
}

fn cell(coverage: &Coverage) -> String {
    let reason = coverage.reason.as_deref().unwrap_or_default();
    match coverage.state {
        CoverageState::Covered => format!("after about {} min", coverage.minutes.unwrap_or(0)),
        CoverageState::NotCovered => format!("NOT COVERED: {reason}"),
        CoverageState::NotAllowed => format!("not allowed: {reason}"),
        CoverageState::NotInstalled => "not installed".into(),
        CoverageState::Unknown => "not known".into(),
    }
}

/// The last line of the report, which sums up the coverage table.
fn conclusion(report: &Report) -> String {
    let count = |state| cells(report).filter(|it| it.state == state).count();
    let covered = count(CoverageState::Covered);
    let all = cells(report).count();
    if !report.ok {
        "Remediation cannot work until the faults above are mended.".into()
    } else if all == 0 {
        "No node was checked.".into()
    } else if covered == 0 {
        "No failure would be remediated.".into()
    } else if covered == all {
        "Remediation can work: every failure above is covered.".into()
    } else if count(CoverageState::NotCovered) > 0 {
        format!("Only {covered} of {all} failures would be remediated.")
    } else if count(CoverageState::NotAllowed) > 0 {
        format!(
            "Only {covered} of {all} failures would be remediated. The template rules some out."
        )
    } else {
        format!(
            "Remediation can work: {covered} of {all} failures are covered, and no rescue is known for the others."
        )
    }
}

/// Rows as lines, with each column as wide as its longest cell.
pub fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let clean = |row: &Vec<String>| Vec::from_iter(row.iter().map(Line::new));
    let rows = Vec::from_iter(rows.iter().map(clean));
    let width = |column| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        let widths = cells.map(|cell: &Line| cell.chars().count());
        widths.max().unwrap_or(0)
    };
    let line = |row: &Vec<Line>| {
        let cells = row.iter().enumerate();
        let padded = cells.map(|(column, cell)| format!("{cell:<0$}   ", width(column)));
        padded.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// The report on one node that `tnr remediate` shows. It leaves out the guards that pass.
pub fn plan(node: &NodeReport) -> String {
    let mut lines = facts(node);
    for hold in node.holds() {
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
    let title = format!("{} ({health}, under {})", node.name, node.policy);
    let mut lines = vec![Line::new(title).into()];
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
        ("Connection", &bmc.connection),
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
    lines.extend(node.hardware.iter().flat_map(hardware));
    for (name, state) in node.coverage.iter().flat_map(|it| &it.services) {
        let name = Line::new(format!("tnr-{name}"));
        let version = state.version.as_deref().unwrap_or_default();
        lines.push(match &state.problem {
            Some(problem) => row(&name, "FAILS", problem),
            None => row(&name, "ok", &format!("version {version}")),
        });
    }
    lines.extend(node.rescue.iter().map(|note| row("Rescue", "", note)));
    lines
}

/// The lines about the host. What its BMC does not give is left out.
fn hardware(report: &HardwareReport) -> Vec<String> {
    let verdict = match report.may_reset {
        Some(true) => "ok",
        Some(false) => "FAILS",
        None => "-",
    };
    let mut lines = vec![row("Right to reset", verdict, &report.may_reset_message)];
    lines.extend(report.nameplate.describe().map(|it| row("Host", "", &it)));
    if let Some(health) = report.health {
        let verdict = if health == Health::Ok { "ok" } else { "WARNS" };
        lines.push(row("Health", verdict, &health.to_string()));
    }
    for part in &report.failing_parts {
        let message = format!("{}: {}", part.name, part.health);
        lines.push(row("Failing part", "WARNS", &message));
    }
    lines.extend(report.boot_stage.iter().map(|it| row("Boot stage", "", it)));
    lines
}

/// One sentence that says what would happen to the node.
fn outlook(node: &NodeReport) -> String {
    let premise = if node.healthy {
        "If it failed now and had a remediation,"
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
    let message = Line::new(message);
    format!("  {name:<20} {verdict:<5}  {message}")
        .trim_end()
        .into()
}
