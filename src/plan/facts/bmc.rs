//! What is known of a BMC before an attempt.

use std::time::Duration;

use super::{Preflight, Uptime};
use crate::api::ledger::BmcAccess;
use crate::api::spec::Timeouts;
use crate::api::{GoDuration, NodeId};

/// How long a BMC reading can sustain a hold, so that a busy cluster does not keep its BMC busy.
const READING_LIFETIME: Duration = Duration::from_secs(5);
/// Added at random, because replicas wake together and some BMCs fail under two requests.
const READING_JITTER: Duration = Duration::from_secs(4);

/// A BMC's reading, with the node and the time that it belongs to.
#[derive(Clone, Debug)]
pub struct BmcObservation {
    pub node: NodeId,
    pub reading: BmcReading,
    pub report: HostReport,
    /// `None` until the guards ask for it.
    pub preflight: Option<Preflight>,
    /// When the BMC last answered.
    pub read_at: Uptime,
    pub expires_at: Uptime,
    /// How long the reading and its preflight took.
    pub took: Duration,
    /// Its session is still open, so it can start an attempt in a later reconcile.
    pub has_session: bool,
}

/// The order to keep a slow BMC's session and reading while a cut waits for its sample. Reading it
/// after the sample would take longer than the sample lasts.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct KeptSession {
    pub until: Uptime,
    /// Keep the connection for the Off open too. It is not replaced when a sample is about to come,
    /// which a slow handshake would miss.
    pub renews_connection: bool,
}

/// What the BMC says of the host apart from its power. It is only recorded, since a cut destroys it.
#[derive(Clone, Debug, Default)]
pub struct HostReport {
    pub health: Option<String>,
    pub boot_progress: Option<String>,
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
        /// Set while `power` is not to be believed, because the host is on its way on or off.
        transition: Option<Transition>,
        offers_graceful: bool,
        /// The BMC's UUID, if it is known to differ from the Node's.
        other_uuid: Option<String>,
        access: Box<BmcAccess>,
    },
}

/// The two power states that `tnr` acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Power {
    On,
    Off,
}

/// A power state that should pass. One that outlasts its timeout counts as on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transition {
    PoweringOn,
    PoweringOff,
    /// The host has stopped and still has power, as some do when they are asked to shut down.
    Paused,
}

impl Transition {
    pub(crate) fn timeout(self, timeouts: &Timeouts) -> GoDuration {
        match self {
            Self::PoweringOn => timeouts.power_on,
            Self::PoweringOff | Self::Paused => timeouts.power_off,
        }
    }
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
            report: HostReport::default(),
            preflight: None,
            read_at: now,
            expires_at: now + lifetime,
            took: Duration::ZERO,
            has_session: false,
        }
    }

    /// Adds the preflight that has just ended.
    pub fn add_preflight(&mut self, preflight: Preflight, now: Uptime) {
        self.preflight = Some(preflight);
        let took = now.saturating_sub(self.read_at);
        self.took += took;
        self.expires_at += took;
        self.read_at = now;
    }

    /// Records what the plan has said about the session.
    pub fn keep(&mut self, kept: Option<KeptSession>) {
        if self.has_session || kept.is_some() {
            self.expires_at = kept.map_or(Uptime::ZERO, |it| it.until);
        }
        self.has_session = kept.is_some();
    }

    pub(crate) fn transition(&self) -> Option<Transition> {
        match self.reading {
            BmcReading::Read { transition, .. } => transition,
            _ => None,
        }
    }

    /// Lets a passing state count as on.
    pub(crate) fn count_as_on(&mut self) {
        if let BmcReading::Read { transition, .. } = &mut self.reading {
            *transition = None;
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

/// One read of the host's power state.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PowerReading {
    On,
    Off,
    Passing(Transition),
    /// Any other state, or none. It proves nothing.
    Other(String),
    Failed {
        why: String,
        retry_after: Option<Duration>,
    },
}

impl PowerReading {
    /// A failure after which the BMC may be asked again at any time.
    pub fn failed(why: String) -> Self {
        let retry_after = None;
        Self::Failed { why, retry_after }
    }
}

/// What came of a power request. Only a later reading proves that it acted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Accepted,
    /// It may or may not have reached the BMC.
    Unknown(String),
    /// The BMC said that it did nothing.
    Refused {
        why: String,
        retry_after: Option<Duration>,
        for_good: bool,
    },
    NotSent(String),
}

impl Reply {
    /// Whether the BMC may act on the request. Only such a request spends a budget.
    pub fn may_have_landed(&self) -> bool {
        matches!(self, Self::Accepted | Self::Unknown(_))
    }
}
