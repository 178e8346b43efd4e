//! What a round has to say, and the log that says each thing once.

use tracing::{info, warn};

/// The findings of one round.
#[derive(Default)]
pub struct Report {
    /// What it sees, and why it acts or waits.
    pub status: String,
    pub is_outage: bool,
    /// What keeps it from working at all.
    pub fault: Option<String>,
    /// The power state, or why the BMC gave none.
    pub bmc: Option<Result<String, String>>,
    pub api_problem: Option<String>,
    /// What was done, or would be in a dry run.
    pub action: Option<String>,
    pub fence_warnings: Vec<String>,
}

impl Report {
    pub fn bmc_line(&self) -> Option<String> {
        Some(match self.bmc.as_ref()? {
            Ok(state) => format!("the peer's BMC reads {state}"),
            Err(why) => format!("cannot use the peer's BMC: {why}"),
        })
    }
}

/// The lines that were logged last.
#[derive(Default)]
pub struct Log {
    status: Option<String>,
    bmc: Option<String>,
    api: Option<String>,
    action: Option<String>,
    fence_warnings: Vec<String>,
}

impl Log {
    /// Logs what differs from the previous round.
    pub fn changes(&mut self, report: Report) {
        if let Some(line) = report.bmc_line() {
            let is_warning = matches!(report.bmc, Some(Err(_)));
            log_change(&mut self.bmc, Some(line), is_warning);
        }
        let is_warning = report.is_outage || report.fault.is_some();
        let status = match report.fault {
            Some(fault) => format!("doing nothing: {fault}"),
            None => report.status,
        };
        log_change(&mut self.status, Some(status), is_warning);
        log_change(&mut self.api, report.api_problem, true);
        log_change(&mut self.action, report.action, true);
        for warning in report.fence_warnings {
            if !self.fence_warnings.contains(&warning) {
                warn!("{warning}");
                self.fence_warnings.push(warning);
            }
        }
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
