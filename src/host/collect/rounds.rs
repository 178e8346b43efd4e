//! Repeats a round of collection, and bounds its steps.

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
    fn report(&self) -> Report;
}

/// How an outcome is logged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Report {
    /// Not at all. Both nodes collect, so losing to the other is no change.
    Routine,
    Info,
    /// As `Info`, and the next round comes as soon as after a failure.
    Waiting,
    Warning,
}

/// Runs a round every `interval`, and never returns. Logs only when the result changes.
pub async fn repeat<T: Outcome>(interval: Duration, round: impl AsyncFn() -> Result<T>) {
    let mut last_logged = String::new();
    loop {
        let result = round().await;
        let (report, line) = match &result {
            Ok(outcome) => (outcome.report(), outcome.to_string()),
            Err(error) => (Report::Warning, format!("{error:#}")),
        };
        if report != Report::Routine && line != last_logged {
            match report {
                Report::Warning => warn!("{line}"),
                _ => info!("{line}"),
            }
            last_logged = line;
        }
        let delay = if result.is_err() || report == Report::Waiting {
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
