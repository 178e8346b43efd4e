//! The report of `tnr check`, laid out for people.

use std::collections::BTreeSet;

use super::console::Line;
use crate::api::{Coverage, CoverageState, Failure, Health};
use crate::check::{Finding, HardwareReport, NodeReport, Report, Severity};
use crate::plan::{Hold, Reason, Verdict};

/// How much of a report is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// What is wrong, and a few lines for each node. A healthy site fits on one screen.
    WhatMatters,
    Everything,
}

/// The whole report as a table.
pub fn report(report: &Report, detail: Detail) -> String {
    let is_verbose = detail == Detail::Everything;
    let mut lines = coverage(report);
    for node in &report.nodes {
        lines.extend(facts(node, detail));
        for guard in &node.guards {
            let name = &guard.name.to_string();
            match &guard.verdict {
                // The coverage and the BMC's steps have said this already.
                Verdict::Holds(hold) if !is_verbose && is_told(report, node, hold) => {}
                Verdict::Holds(hold) => lines.push(row(name, "HOLDS", &hold.message)),
                Verdict::Passes if is_verbose => lines.push(row(name, "ok", "")),
                Verdict::DoesNotApply if is_verbose => lines.push(row(name, "-", "")),
                Verdict::Passes | Verdict::DoesNotApply => {}
            }
        }
        if is_verbose || !node.healthy {
            lines.extend(outlook(node));
        }
        if is_verbose {
            lines.push(String::new());
        }
    }
    if !is_verbose && !report.nodes.is_empty() {
        lines.push(String::new());
    }
    // What could not be checked matters only if something is not covered.
    let shows_unchecked =
        is_verbose || !(report.covered || report.dry_run) || report.nodes.is_empty();
    let is_shown = |it: &&Finding| shows_unchecked || it.severity != Severity::NotChecked;
    for finding in report.findings.iter().filter(is_shown) {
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

fn is_told(report: &Report, node: &NodeReport, hold: &Hold) -> bool {
    let is_in_coverage = cells(report).any(|it| it.message.as_ref() == Some(&hold.message));
    is_in_coverage || (hold.reason == Reason::DryRun && node.healthy)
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
            let cells = failures.map(|it| Some(cell(report, node.coverage.as_ref()?.of(it)?)));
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
    if report.dry_run && !lines.is_empty() {
        let note = "DRY RUN: the controller switches nothing. These are the waits as they would be otherwise.";
        lines.insert(0, note.into());
    }
    let mut told = BTreeSet::new();
    for coverage in cells(report).filter(|it| !(report.dry_run && it.is_dry_run())) {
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

fn cell(report: &Report, coverage: &Coverage) -> String {
    let reason = coverage.reason.as_deref().unwrap_or_default();
    if let Some(minutes) = coverage.minutes
        && (report.dry_run || !coverage.is_dry_run())
    {
        return format!("after about {minutes} min");
    }
    match coverage.state {
        CoverageState::Covered | CoverageState::NotCovered => format!("NOT COVERED: {reason}"),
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
    } else if report.dry_run {
        let otherwise = cells(report).filter(|it| it.has_no_obstacle()).count();
        format!("Without the dry run, {otherwise} of {all} failures would be covered.")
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
            "Remediation can work: {covered} of {all} failures are covered. The others need the hosts' service or a hub."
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
    let mut lines = facts(node, Detail::WhatMatters);
    for hold in node.holds() {
        lines.push(row(&hold.reason.to_string(), "HOLDS", &hold.message));
    }
    lines.join("\n")
}

/// The lines about the node, its remediation and its BMC.
fn facts(node: &NodeReport, detail: Detail) -> Vec<String> {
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
    lines.extend(bmc(node, detail));
    lines.extend(node.hardware.iter().flat_map(|it| hardware(it, detail)));
    let mut working = Vec::new();
    for (name, state) in node.coverage.iter().flat_map(|it| &it.services) {
        let name = Line::new(format!("tnr-{name}"));
        match &state.problem {
            Some(problem) => lines.push(row(&name, "FAILS", problem)),
            None => working.push(format!(
                "{name} {}",
                state.version.as_deref().unwrap_or_default()
            )),
        }
    }
    if !working.is_empty() {
        lines.push(row("Services", "ok", &working.join(", ")));
    }
    lines.extend(node.rescue.iter().map(|note| row("Rescue", "", note)));
    lines
}

/// A line for each step of the way to the BMC, or one for all if they have all succeeded.
fn bmc(node: &NodeReport, detail: Detail) -> Vec<String> {
    let bmc = &node.bmc;
    let steps = [
        ("Credentials", &bmc.credentials),
        ("Connection", &bmc.connection),
        ("TLS", &bmc.tls),
        ("Login", &bmc.login),
        ("Identity", &bmc.identity),
        ("Power state", &bmc.power_state),
    ];
    if let (Detail::WhatMatters, Some(power)) = (detail, &bmc.power_state)
        && steps.iter().all(|(_, step)| step.iter().any(|it| it.ok))
    {
        return vec![row(
            "BMC",
            "ok",
            &format!("the host reads {}", power.message),
        )];
    }
    let mut lines = Vec::new();
    for (name, step) in steps {
        match step {
            Some(check) => lines.push(row(
                name,
                if check.ok { "ok" } else { "FAILS" },
                &check.message,
            )),
            None if detail == Detail::Everything => lines.push(row(name, "-", "not tried")),
            None => {}
        }
        if let ("TLS", Some(fingerprint)) = (name, &bmc.fingerprint) {
            lines.push(row("Fingerprint", "", fingerprint));
        }
    }
    lines
}

/// The lines about the host. What its BMC does not give is left out.
fn hardware(report: &HardwareReport, detail: Detail) -> Vec<String> {
    let is_well = report.may_reset != Some(false)
        && report.health.is_none_or(|it| it == Health::Ok)
        && report.failing_parts.is_empty();
    if is_well && detail == Detail::WhatMatters {
        let stage = report
            .boot_stage
            .as_ref()
            .map(|it| format!("boot stage {it}"));
        let words = Vec::from_iter(report.nameplate.describe().into_iter().chain(stage)).join(", ");
        let verdict = if report.health.is_some() { "ok" } else { "" };
        return Vec::from_iter((!words.is_empty()).then(|| row("Host", verdict, &words)));
    }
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

/// One sentence that says what would happen to the node, if that is known.
fn outlook(node: &NodeReport) -> Option<String> {
    let premise = if node.healthy {
        "If it failed now and had a remediation,"
    } else {
        "For its next attempt,"
    };
    let hold = node.guards.iter().find(|guard| guard.message.is_some());
    Some(match (hold, node.action) {
        (Some(guard), Some(action)) => format!(
            "  {premise} {} would hold it. After that, tnr would {action}.",
            guard.name
        ),
        (Some(guard), None) => format!("  {premise} {} would hold it.", guard.name),
        (None, action) => format!("  {premise} tnr would {}.", action?),
    })
}

fn row(name: &str, verdict: &str, message: &str) -> String {
    let message = Line::new(message);
    format!("  {name:<20} {verdict:<5}  {message}")
        .trim_end()
        .into()
}
