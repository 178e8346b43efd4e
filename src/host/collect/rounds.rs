//! Repeats a round of collection, and gives each step a deadline.

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, Result};
use tracing::{info, warn};

/// The deadline for each step of a round, such as reading the object, taking a sample or writing it.
const STEP_DEADLINE: Duration = Duration::from_secs(10);

/// The delay after a failed round. It is short because the failure is often an API outage, after
/// which the controller is waiting for a sample.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// How a round ended, if it did not fail.
pub trait Outcome: Display {
    fn log_level(&self) -> LogLevel;
}

/// How an outcome is logged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogLevel {
    /// It is not logged. Both nodes collect, so it is normal that the other node's write wins.
    Routine,
    Info,
    /// It is logged like `Info`, and the next round starts after the short delay of a failure.
    Waiting,
    Warning,
}

/// Runs a round every `interval`, and never returns. Logs only when the result changes.
pub async fn repeat<T: Outcome>(interval: Duration, round: impl AsyncFn() -> Result<T>) {
    let mut last_logged = String::new();
    loop {
        let result = round().await;
        let (level, line) = match &result {
            Ok(outcome) => (outcome.log_level(), outcome.to_string()),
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

/// Runs a step under `STEP_DEADLINE`. The error for a timeout names `callee`.
pub async fn within_deadline<T>(callee: &str, step: impl Future<Output = Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(STEP_DEADLINE, step).await.ok();
    result.with_context(|| format!("{callee} did not answer within {STEP_DEADLINE:?}"))?
}
