//! What a BMC has said: one [`BmcReading`] for each read, and one [`Reply`] for each power request.

use std::time::Duration;

use derive_more::{Display, From};

use super::hardware::Hardware;
use super::preflight::Preflight;
use super::time::Uptime;
use crate::api::{BmcAccess, GoDuration, NodeId, SystemId, Timeouts};
use crate::identity::{IdentityMatch, compare};

/// How long a BMC reading can sustain a hold, so that a busy cluster does not keep its BMC busy.
const READING_LIFETIME: Duration = Duration::from_secs(5);
/// Added at random, because replicas reconcile at the same moment and some BMCs fail under two requests.
const READING_JITTER: Duration = Duration::from_secs(4);

/// The result of logging in to a BMC and reading the host's system. The guards, the probes, an
/// attempt and both rescues all go by this.
#[derive(Clone, Debug, PartialEq, Eq, Hash, From)]
pub enum BmcReading {
    /// Another replica or a probe is trying the credentials just now.
    Busy,
    /// The BMC was not asked, so looking again costs it nothing.
    NoCredentials(String),
    Unavailable {
        why: String,
        /// How long the BMC asked us to wait; zero if it did not.
        retry_after: Duration,
    },
    #[from(SystemReading)]
    Read(Box<SystemReading>),
}

/// All that a BMC has said of the host's system.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SystemReading {
    pub power: Power,
    pub hardware: Hardware,
    /// Whether `GracefulShutdown` is allowed. Also true when the BMC lists no reset types.
    pub offers_graceful: bool,
    /// Whether a list of reset types has ever named `ForceOn`. Some BMCs list by power state.
    pub offers_force_on: bool,
    pub id: SystemId,
    /// Its UUID is known to differ from the Node's.
    pub is_another_host: bool,
    /// How to reach this system again.
    pub access: BmcAccess,
    /// Identifies the credentials with which it was read.
    pub login_key: String,
}

/// The power state of a system. `tnr` acts only on `On` and `Off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
pub enum Power {
    On,
    Off,
    Passing(Transition),
    /// Any other state, or none. It proves nothing.
    Other(&'static str),
}

/// A power state that should pass. One that outlasts its timeout counts as on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
pub enum Transition {
    PoweringOn,
    PoweringOff,
    /// The host has stopped and still has power, as some do when they are asked to shut down.
    Paused,
}

impl BmcReading {
    /// A failure after which the BMC may be asked again at any time.
    pub fn unavailable(why: impl Into<String>) -> Self {
        Self::Unavailable {
            why: why.into(),
            retry_after: Duration::ZERO,
        }
    }

    /// The system, or why it was not read.
    pub fn system(&self) -> Result<&SystemReading, &str> {
        match self {
            Self::Read(system) => Ok(system),
            Self::Unavailable { why, .. } | Self::NoCredentials(why) => Err(why),
            Self::Busy => Err("The BMC has not been read yet."),
        }
    }

    /// The same, except that a power state which proves nothing is a failure too.
    pub fn usable_system(&self) -> Result<&SystemReading, String> {
        let system = self.system()?;
        match system.power {
            Power::Other(state) => Err(format!(
                "The BMC gives the power state as {state}, and tnr acts only on On or Off."
            )),
            _ => Ok(system),
        }
    }

    pub fn power(&self) -> Option<Power> {
        self.system().ok().map(|system| system.power)
    }

    /// How long the BMC asked us to wait; zero if it did not.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Unavailable { retry_after, .. } => *retry_after,
            _ => Duration::ZERO,
        }
    }
}

impl SystemReading {
    /// A system of which only the power state is known.
    pub fn new(power: Power) -> Self {
        Self {
            power,
            hardware: Hardware::default(),
            offers_graceful: true,
            offers_force_on: false,
            id: SystemId::default(),
            is_another_host: false,
            access: BmcAccess::default(),
            login_key: String::new(),
        }
    }

    /// The system's UUID, if it is known to differ from the Node's.
    pub fn other_uuid(&self) -> Option<&str> {
        self.is_another_host.then_some(self.id.uuid.as_deref()?)
    }
}

impl SystemId {
    /// Compares by UUID, and by URL where that says nothing. One system may have several URLs.
    pub(crate) fn compare(&self, other: &Self) -> IdentityMatch {
        let [own_uuid, other_uuid] = [self, other].map(|it| it.uuid.as_deref().unwrap_or_default());
        match compare(own_uuid, other_uuid) {
            IdentityMatch::CannotTell if self.url == other.url => IdentityMatch::Match,
            result => result,
        }
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.compare(other) == IdentityMatch::Match
    }
}

impl Transition {
    pub(crate) fn timeout(self, timeouts: &Timeouts) -> GoDuration {
        match self {
            Self::PoweringOn => timeouts.power_on,
            Self::PoweringOff | Self::Paused => timeouts.power_off,
        }
    }
}

/// A BMC's reading, with the node and the time that it belongs to.
#[derive(Clone, Debug)]
pub struct BmcObservation {
    pub node: NodeId,
    pub reading: BmcReading,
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

/// The decision to keep a slow BMC's session and reading while a power-off waits for Pacemaker's next
/// sample. A read after the sample would take longer than the sample is good for.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct KeptSession {
    pub until: Uptime,
    /// Keep the connection for the power-off request open too. It is not replaced when a sample is
    /// about to come, because a slow handshake would miss that sample.
    pub renews_connection: bool,
}

impl BmcObservation {
    /// Dates a reading that has just been taken. `jitter` is a random number from 0 to 1.
    pub fn new(node: NodeId, reading: BmcReading, now: Uptime, jitter: f64) -> Self {
        let lifetime = match &reading {
            BmcReading::Busy | BmcReading::NoCredentials(_) => Duration::ZERO,
            _ => READING_LIFETIME.max(reading.retry_after()) + READING_JITTER.mul_f64(jitter),
        };
        Self {
            node,
            reading,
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
        match self.reading.power()? {
            Power::Passing(transition) => Some(transition),
            _ => None,
        }
    }

    /// Lets a passing state count as on.
    pub(crate) fn count_as_on(&mut self) {
        if let BmcReading::Read(system) = &mut self.reading
            && matches!(system.power, Power::Passing(_))
        {
            system.power = Power::On;
        }
    }
}

/// The two Redfish requests that power a host on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum PowerOn {
    #[default]
    On,
    ForceOn,
}

/// What came of a power request. Only a later reading proves that the BMC acted on it.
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
    pub fn may_take_effect(&self) -> bool {
        matches!(self, Self::Accepted | Self::Unknown(_))
    }

    /// What went wrong, unless the request was accepted.
    pub fn problem(&self) -> Option<&str> {
        match self {
            Self::Accepted => None,
            Self::NotSent(why) | Self::Unknown(why) | Self::Refused { why, .. } => Some(why),
        }
    }

    /// How long the BMC asked us to wait; zero if it did not.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Refused { retry_after, .. } => retry_after.unwrap_or_default(),
            _ => Duration::ZERO,
        }
    }
}
