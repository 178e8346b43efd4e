//! Why an attempt waits.

use std::fmt;

use jiff::Timestamp;

/// The guards' public names, in the order in which they are evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    Paused,
    NodeUnknown,
    Duplicate,
    NodeLooksHealthy,
    OwnNode,
    OtherNodeInProgress,
    PacemakerUnknown,
    PacemakerStale,
    InMaintenance,
    InStandby,
    PacemakerFencing,
    NodeUpdating,
    NodeCordoned,
    PeerUnhealthy,
    PeerNotVoter,
    FencingUnavailable,
    LiveMember,
    StillBooting,
    BudgetSpent,
    BmcUnavailable,
    WrongMachine,
    DryRun,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub reason: Reason,
    /// The evidence, and what would end the hold.
    pub message: String,
    /// When it ends by itself, if it does.
    pub until: Option<Timestamp>,
    /// Nothing is wrong: the cut only waits for Pacemaker's next sample.
    pub awaits_sample: bool,
}

impl Hold {
    pub(super) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            until: None,
            awaits_sample: false,
        }
    }
}
