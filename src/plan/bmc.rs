//! What is known of a BMC before an attempt.

use std::time::Duration;

use jiff::Timestamp;

use super::step::Step;
use super::time::after;
use super::{Policy, Preflight, Snapshot, Uptime};
use crate::api::ledger::BmcAccess;
use crate::api::spec::Timeouts;
use crate::api::{GoDuration, NodeId};

/// How long a BMC reading can sustain a hold, so that a busy cluster does not keep its BMC busy.
const READING_LIFETIME: Duration = Duration::from_secs(5);
/// Added at random, because replicas wake together and some BMCs fail under two requests.
const READING_JITTER: Duration = Duration::from_secs(4);

/// A BMC that takes longer than this is not read again between a new sample and the cut.
const SLOW_READING: Duration = Duration::from_secs(2);
/// How long an open connection is still good for when it is due to be replaced.
const CONNECTION_GRACE: Duration = Duration::from_secs(10);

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
    pub(super) fn timeout(self, timeouts: &Timeouts) -> GoDuration {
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

    pub(super) fn transition(&self) -> Option<Transition> {
        match self.reading {
            BmcReading::Read { transition, .. } => transition,
            _ => None,
        }
    }

    /// Lets a passing state count as on.
    pub(super) fn count_as_on(&mut self) {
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

impl Snapshot {
    /// Whether the BMC's session is kept after this step, and how.
    pub(super) fn session_to_keep(&self, step: &Step, policy: &Policy) -> Option<KeptSession> {
        let bmc = self.bmc.as_ref().filter(|bmc| bmc.took > SLOW_READING)?;
        let time_to_sample = self.samples.time_to_next(self.now.wall);
        matches!(step, Step::Hold(hold) if hold.awaits_sample).then(|| KeptSession {
            until: bmc.read_at + policy.timeouts.stale.0,
            renews_connection: time_to_sample.is_none_or(|it| it > CONNECTION_GRACE),
        })
    }

    /// Times a passing state in the remediation's progress, and lets it count as on once it has
    /// outlasted its timeout.
    pub(super) fn time_transition(&mut self, timeouts: &Timeouts, now: Timestamp) {
        let uid = &self.remediation.id.uid;
        let mut all = self
            .ledger
            .nodes
            .values_mut()
            .flat_map(|it| &mut it.remediation);
        let Some(progress) = all.find(|progress| progress.uid == *uid) else {
            return;
        };
        let was_changing = progress.changing_since.is_some();
        if let Some(bmc) = &self.bmc
            && let BmcReading::Read { transition, .. } = bmc.reading
        {
            progress.changing_since = transition.map(|_| progress.changing_since.unwrap_or(now));
        }
        for bmc in self.bmc.iter_mut().chain(&mut self.earlier_bmc) {
            if let (Some(state), Some(since)) = (bmc.transition(), progress.changing_since)
                && now >= after(since, state.timeout(timeouts))
            {
                bmc.count_as_on();
            }
        }
        // A host that was on its way on or off, and is on now, has probably just started.
        let has_arrived = was_changing && progress.changing_since.is_none();
        if let (true, Some(Power::On), Ok(target)) = (has_arrived, self.power(), &self.target) {
            self.ledger.node_mut(&target.name).seen.changed_at = Some(now);
        }
    }
}
