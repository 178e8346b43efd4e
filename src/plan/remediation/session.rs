//! Keeping the session of a slow BMC while a power-off waits for a new Pacemaker sample.

use std::time::Duration;

use super::step::Step;
use crate::plan::facts::{KeptSession, Policy, Snapshot};

/// A BMC that takes longer than this is not read again between a new sample and the cut.
const SLOW_READING: Duration = Duration::from_secs(2);
/// How long an open connection is still good for when it is due to be replaced.
const CONNECTION_GRACE: Duration = Duration::from_secs(10);

impl Snapshot {
    /// Whether the BMC's session is kept after this step, and how.
    pub(crate) fn session_to_keep(&self, step: &Step, policy: &Policy) -> Option<KeptSession> {
        let bmc = self.bmc.as_ref().filter(|bmc| bmc.took > SLOW_READING)?;
        let time_to_sample = self.samples.time_to_next(self.now.wall);
        matches!(step, Step::Hold(hold) if hold.awaits_sample).then(|| KeptSession {
            until: bmc.read_at + policy.timeouts.stale.0,
            renews_connection: time_to_sample.is_none_or(|it| it > CONNECTION_GRACE),
        })
    }
}
