//! Logs a lasting problem once, rather than for every request that runs into it.

use std::fmt::Display;

use parking_lot::Mutex;

/// The latest error of one operation.
#[derive(Debug)]
pub(super) struct ProblemLog {
    message: &'static str,
    latest: Mutex<Option<String>>,
}

impl ProblemLog {
    pub fn new(message: &'static str) -> Self {
        let latest = Mutex::new(None);
        Self { message, latest }
    }

    /// Returns the value, or else logs the error unless the previous call had the same error.
    pub fn note<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        let problem = result.as_ref().err().map(ToString::to_string);
        let mut latest = self.latest.lock();
        if let Some(error) = &problem
            && problem != *latest
        {
            tracing::warn!(%error, "{}", self.message);
        }
        *latest = problem;
        result.ok()
    }
}
