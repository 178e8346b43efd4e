//! Repeats a round of collection, and logs how it ended.

use std::time::Duration;

use anyhow::Result;
use tracing::{info, warn};

/// The delay after a failed round. It is short because the failure is often an API outage, after
/// which the controller is waiting for a sample.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// How a round ended, if it did not fail, with the line that says so.
#[derive(PartialEq, derive_more::Display)]
pub enum Outcome {
    /// It is not logged. Both nodes collect, so it is normal that the other node's write wins.
    Routine(String),
    Info(String),
    /// Something else publishes. It is logged like `Info`.
    StandingDown(String),
    /// It is logged like `Info`, and the next round starts after the short delay of a failure.
    Waiting(String),
    Warning(String),
}

impl Outcome {
    /// `what` was written. The warnings say what the user should correct nonetheless.
    pub(super) fn published(what: &str, warnings: &[String]) -> Self {
        match warnings {
            [] => Self::Info(format!("published {what}")),
            _ => Self::Warning(format!("published {what}; {}", warnings.join("; "))),
        }
    }
}

/// Runs a round every `interval`, and never returns. Logs only when the result changes.
pub async fn repeat(interval: Duration, round: impl AsyncFn() -> Result<Outcome>) {
    let mut last_logged = None;
    loop {
        let result = round().await;
        let delay = match result {
            Err(_) | Ok(Outcome::Waiting(_)) => interval.min(RETRY_DELAY),
            Ok(_) => interval,
        };
        let outcome = result.unwrap_or_else(|error| Outcome::Warning(format!("{error:#}")));
        if !matches!(outcome, Outcome::Routine(_)) && last_logged.as_ref() != Some(&outcome) {
            match outcome {
                Outcome::Warning(_) => warn!("{outcome}"),
                _ => info!("{outcome}"),
            }
            last_logged = Some(outcome);
        }
        tokio::time::sleep(delay).await;
    }
}
