//! The findings of a round, and a log that reports each of them only when it changes.

use std::collections::BTreeMap;

use tracing::{info, warn};

use crate::api::ServiceReport;
use crate::plan::Uptime;
use crate::plan::rescue::{Device, Finding};

/// The findings of one round.
#[derive(Default)]
pub struct Report {
    /// What the service sees, and why it acts or waits.
    pub status: String,
    pub is_outage: bool,
    /// What keeps the service from working at all.
    pub fault: Option<String>,
    /// Why a fence device of the peer is known to lead to another machine.
    pub wrong_system: Option<String>,
    /// The answers of the devices that were asked, in order.
    pub findings: Vec<(Device, Finding)>,
    pub api_problem: Option<String>,
    /// What was done, or would be in a dry run.
    pub action: Option<String>,
    pub warnings: Vec<String>,
    /// What the service would do in an outage.
    pub(super) prospects: ServiceReport,
    pub(super) look_again_at: Option<Uptime>,
}

impl Report {
    /// Adds these warnings, without duplicates.
    pub(super) fn warn(&mut self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    /// A line for each finding, and whether that line is a warning.
    pub fn bmc_lines(&self) -> impl Iterator<Item = (String, bool)> {
        (self.findings.iter()).map(|(device, finding)| bmc_line(device, finding))
    }

    /// Why a rescue could not work, if it could not. One device that works is enough, but none may
    /// lead to another machine.
    pub fn failure(&self) -> Option<String> {
        let of_peer = || self.findings.iter().filter(|(device, _)| !device.is_own);
        let wrong = of_peer().find(|(_, it)| matches!(it, Finding::WrongSystem(_)));
        let works = of_peer().any(|(_, it)| matches!(it, Finding::Reads(_)));
        let failed = if works { None } else { of_peer().next() };
        let line = |(device, finding): &(Device, Finding)| bmc_line(device, finding).0;
        (self.fault.clone())
            .or(wrong.map(line))
            .or(self.wrong_system.clone())
            .or(failed.map(line))
    }
}

fn bmc_line(device: &Device, finding: &Finding) -> (String, bool) {
    let name = &device.name;
    let line = match (finding, device.is_own) {
        (Finding::Reads(state), false) => format!("the peer's BMC reads {state} ({name})"),
        (Finding::Reads(_), true) => format!("this host's BMC answers ({name})"),
        (Finding::Failed(why), false) => format!("cannot use the peer's BMC: {why} ({name})"),
        (Finding::Failed(why), true) => {
            format!("cannot compare this host's system with the peer's: {why} ({name})")
        }
        (Finding::WrongSystem(why), _) => why.clone(),
    };
    (line, !matches!(finding, Finding::Reads(_)))
}

/// The lines that were logged last.
#[derive(Default)]
pub struct Log {
    status: Option<String>,
    /// The last line about each device, by the device's name.
    bmc: BTreeMap<String, Option<String>>,
    /// Why no device of the peer worked when they were last asked.
    bmc_failure: Option<String>,
    api: Option<String>,
    action: Option<String>,
    warnings: Vec<String>,
}

impl Log {
    /// Logs what differs from the previous round.
    pub fn changes(&mut self, report: Report) {
        for (device, finding) in &report.findings {
            let (line, is_warning) = bmc_line(device, finding);
            let last = self.bmc.entry(device.name.to_string()).or_default();
            log_change(last, Some(line), is_warning);
        }
        if report.fault.is_none() && report.findings.iter().any(|(it, _)| !it.is_own) {
            self.bmc_failure = report.failure().filter(|it| !report.status.contains(it));
        }
        let is_warning =
            report.is_outage || report.fault.is_some() || report.wrong_system.is_some();
        let status = match report.fault {
            Some(fault) => format!("doing nothing: {fault}"),
            None => report.status,
        };
        log_change(&mut self.status, Some(status), is_warning);
        log_change(&mut self.api, report.api_problem, true);
        log_change(&mut self.action, report.action, true);
        for warning in report.warnings {
            if !self.warnings.contains(&warning) {
                warn!("{warning}");
                self.warnings.push(warning);
            }
        }
    }

    /// The status, followed by the problems that have not gone away.
    pub fn summary(&self) -> String {
        let lines = [&self.status, &self.bmc_failure, &self.api].into_iter();
        Vec::from_iter(lines.flatten().map(String::as_str)).join("; ")
    }
}

fn log_change(last: &mut Option<String>, line: Option<String>, is_warning: bool) {
    match &line {
        Some(text) if line != *last && is_warning => warn!("{text}"),
        Some(text) if line != *last => info!("{text}"),
        _ => {}
    }
    *last = line;
}
