//! Repeats a round of collection, and logs how it ended.

use std::time::Duration;

use anyhow::Result;
use tracing::{info, warn};

/// The delay after a failed round. It is short because the failure is often an API outage, after
/// which the controller is waiting for a sample.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// How a round ended, if it did not fail.
pub struct Outcome {
    level: LogLevel,
    pub line: String,
}

impl Outcome {
    pub(super) fn new(level: LogLevel, line: impl Into<String>) -> Self {
        let line = line.into();
        Self { level, line }
    }

    /// `what` was written. The warnings say what the user should correct nonetheless.
    pub(super) fn published(what: &str, warnings: &[String]) -> Self {
        if warnings.is_empty() {
            return Self::new(LogLevel::Info, format!("published {what}"));
        }
        let warnings = warnings.join("; ");
        Self::new(LogLevel::Warning, format!("published {what}; {warnings}"))
    }
}

/// How an outcome is logged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LogLevel {
    /// It is not logged. Both nodes collect, so it is normal that the other node's write wins.
    Routine,
    Info,
    /// It is logged like `Info`, and the next round starts after the short delay of a failure.
    Waiting,
    Warning,
}

/// Runs a round every `interval`, and never returns. Logs only when the result changes.
pub async fn repeat(interval: Duration, round: impl AsyncFn() -> Result<Outcome>) {
    let mut last_logged = String::new();
    loop {
        let result = round().await;
        let (level, line) = match &result {
            Ok(outcome) => (outcome.level, outcome.line.clone()),
            Err(error) => (LogLevel::Warning, format!("{error:#}")),
        };
        if level != LogLevel::Routine && line != last_logged {
            match level {
                LogLevel::Warning => warn!("{line}"),
                _ => info!("{line}"),
            }
            last_logged = line;
        }
        let delay = if result.is_err() || level == LogLevel::Waiting {
            interval.min(RETRY_DELAY)
        } else {
            interval
        };
        tokio::time::sleep(delay).await;
    }
}
