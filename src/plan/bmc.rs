//! What is known of a BMC before an attempt.

use std::time::Duration;

use super::Uptime;
use crate::api::NodeId;
use crate::api::ledger::BmcAccess;

/// How long a BMC reading can sustain a hold, so that a busy cluster does not keep its BMC busy.
const READING_LIFETIME: Duration = Duration::from_secs(5);
/// Added at random, because replicas wake together and some BMCs fail under two requests.
const READING_JITTER: Duration = Duration::from_secs(4);

/// A BMC's reading, with the node and the time that it belongs to.
#[derive(Clone, Debug)]
pub struct BmcObservation {
    pub node: NodeId,
    pub reading: BmcReading,
    pub read_at: Uptime,
    pub expires_at: Uptime,
}

/// The result of logging in to a BMC and reading its system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BmcReading {
    /// Another replica or a probe is trying the credentials just now.
    Busy,
    /// The BMC was not asked, so looking again costs it nothing.
    NoCredentials(String),
    Unavailable {
        why: String,
        retry_after: Option<Duration>,
    },
    Read {
        power: Power,
        offers_graceful: bool,
        /// The BMC's UUID, if it is known to differ from the Node's.
        other_uuid: Option<String>,
        access: BmcAccess,
    },
}

/// The two power states that `tnr` acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Power {
    On,
    Off,
}

impl BmcObservation {
    /// Dates a reading that has just been taken. `jitter` is a random number from 0 to 1.
    pub fn new(node: NodeId, reading: BmcReading, now: Uptime, jitter: f64) -> Self {
        let jitter = READING_JITTER.mul_f64(jitter);
        let lifetime = match &reading {
            BmcReading::Busy | BmcReading::NoCredentials(_) => Duration::ZERO,
            BmcReading::Unavailable { retry_after, .. } => {
                READING_LIFETIME.max(retry_after.unwrap_or_default()) + jitter
            }
            BmcReading::Read { .. } => READING_LIFETIME + jitter,
        };
        Self {
            node,
            reading,
            read_at: now,
            expires_at: now + lifetime,
        }
    }
}

impl BmcReading {
    /// A failure after which the BMC may be asked again at any time.
    pub fn unavailable(why: impl Into<String>) -> Self {
        Self::Unavailable {
            why: why.into(),
            retry_after: None,
        }
    }
}
