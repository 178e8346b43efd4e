//! When a BMC's session and reading are kept for the next reconcile, which may then start an attempt
//! without reading the BMC again.

use std::time::Duration;

use super::step::Step;
use crate::plan::facts::{KeptSession, Policy, Snapshot};

/// A BMC that takes longer than this is not read again between a new sample and the power-off.
const SLOW_READING: Duration = Duration::from_secs(2);
/// How long an open connection is still good for when it is due to be replaced.
const CONNECTION_GRACE: Duration = Duration::from_secs(10);
/// How long a reading stays good for another try at recording the attempt that it permitted.
const TIME_TO_RECORD: Duration = Duration::from_secs(3);

impl Snapshot {
    /// Whether the BMC's session is kept after this step, and how.
    pub(crate) fn session_to_keep(&self, step: &Step, policy: &Policy) -> Option<KeptSession> {
        let bmc = self.bmc.as_ref()?;
        match step {
            // The write that starts the attempt fails if somebody wrote to the ledger while the BMC
            // was being read. The next try reads only the API, and so is over much sooner.
            Step::Start(_) => Some(KeptSession {
                until: if bmc.has_session {
                    bmc.expires_at
                } else {
                    bmc.read_at + TIME_TO_RECORD
                },
                renews_connection: false,
            }),
            // Reading a slow BMC after the sample would take longer than the sample stays good.
            Step::Hold(hold) if hold.awaits_sample && bmc.took > SLOW_READING => {
                let time_to_sample = self.samples.time_to_next(self.now.wall);
                Some(KeptSession {
                    until: bmc.read_at + policy.timeouts.stale.0,
                    renews_connection: time_to_sample.is_none_or(|it| it > CONNECTION_GRACE),
                })
            }
            _ => None,
        }
    }
}
