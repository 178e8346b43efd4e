//! The guards, in the order in which they are evaluated. This is the only list of their reasons.
//!
//! They run before an attempt, and again before each further power-off request in it, where a hold on
//! an escalation fails the attempt. Three conditions in `mod.rs` hold under a reason from here without
//! having a row: a power-off waits for a new sample, and neither a drill nor a remediation that was
//! told to stop gets a further power-off request.

use derive_more::{Display, FromStr};
use jiff::Timestamp;

use self::Property::{BlocksRelease, BlocksReplacement, IsFault, NeedsPreflight, NeedsSample};
use super::context::{GuardContext, Objection, Scope};
use super::{bmc, host, lock, pacemaker, peer, record, remediation};

/// Makes [`Reason`] and [`GUARDS`] from one row for each guard.
macro_rules! guards {
    ($($reason:ident: $scope:ident, $properties:expr, $check:expr;)*) => {
        /// A guard's public name, which is the reason of the `Permitted` condition while it holds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, FromStr, serde::Serialize)]
        pub enum Reason { $($reason),* }

        pub(crate) const GUARDS: &[Guard] = &[$(Guard {
            reason: Reason::$reason,
            scope: Scope::$scope,
            properties: &$properties,
            check: $check,
        }),*];
    };
}

guards! {
    // Reason            Scope        Properties                                                Function
    Paused:              All,         [BlocksRelease, BlocksReplacement],                       remediation::paused;
    // The other guards need the Node, so `context_for` holds for this one.
    NodeUnknown:         All,         [BlocksRelease, BlocksReplacement, IsFault],              |_| None;
    Duplicate:           All,         [BlocksRelease, BlocksReplacement],                       lock::duplicate;
    NodeLooksHealthy:    All,         [BlocksRelease, BlocksReplacement],                       remediation::looks_healthy;
    OwnNode:             All,         [BlocksRelease, BlocksReplacement],                       remediation::own_node;
    OtherNodeInProgress: All,         [BlocksReplacement],                                      lock::other_node;
    OtherInstallation:   All,         [BlocksReplacement],                                      lock::other_installation;
    PacemakerUnknown:    All,         [BlocksRelease, BlocksReplacement, IsFault],              pacemaker::unknown;
    PacemakerStale:      All,         [BlocksRelease, BlocksReplacement, IsFault, NeedsSample], pacemaker::stale;
    InMaintenance:       All,         [BlocksRelease, BlocksReplacement],                       pacemaker::maintenance;
    InStandby:           All,         [BlocksRelease, BlocksReplacement, NeedsSample],          pacemaker::standby;
    PacemakerFencing:    All,         [BlocksRelease, BlocksReplacement, NeedsSample],          pacemaker::fencing;
    NodeUpdating:        All,         [BlocksRelease, BlocksReplacement],                       host::updating;
    NodeCordoned:        All,         [BlocksRelease, BlocksReplacement],                       host::cordoned;
    CannotRecord:        All,         [IsFault],                                                record::cannot_record;
    // The BMC is read here, before the first guard whose scope depends on the power state.
    PeerUnhealthy:       Cut,         [BlocksReplacement, NeedsSample],                         peer::unhealthy;
    LedgerUnreadable:    All,         [BlocksReplacement, IsFault],                             record::unreadable;
    PeerNotVoter:        Cut,         [BlocksReplacement, NeedsSample],                         peer::not_voter;
    FencingUnavailable:  CutOfMember, [],                                                       pacemaker::cannot_fence;
    LiveMember:          CutOfMember, [],                                                       pacemaker::live_member;
    // Its wait for `boot` holds only a power-off. Its wait for an earlier request holds a power-on too.
    StillBooting:        All,         [],                                                       host::still_booting;
    BudgetSpent:         Cut,         [],                                                       host::budget_spent;
    BmcUnavailable:      All,         [IsFault],                                                bmc::unavailable;
    WrongMachine:        All,         [IsFault, NeedsPreflight],                                bmc::wrong_machine;
    HostBusy:            Cut,         [NeedsPreflight],                                         bmc::host_busy;
    ShutDownOnPurpose:   All,         [BlocksReplacement],                                      host::shut_down_on_purpose;
    DryRun:              All,         [BlocksRelease, BlocksReplacement],                       remediation::dry_run;
}

/// Why an attempt waits.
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

/// One row of the table.
pub(crate) struct Guard {
    pub reason: Reason,
    pub(super) scope: Scope,
    properties: &'static [Property],
    check: fn(&GuardContext) -> Option<Objection>,
}

#[derive(PartialEq)]
pub(super) enum Property {
    /// It also holds the release of workloads after a fence by Pacemaker.
    BlocksRelease,
    /// It also holds the replacement of a Machine, which takes the host down too.
    BlocksReplacement,
    /// Its hold means that the installation is broken, not that the cluster is busy, so it fails
    /// `tnr check`.
    IsFault,
    /// It has nothing to judge unless Pacemaker's sample lists the target.
    NeedsSample,
    /// The `Preflight` is made only when this guard is reached. All are then asked again with it.
    NeedsPreflight,
}

impl Guard {
    pub(super) fn applies(&self, context: &GuardContext) -> bool {
        context.is_in(self.scope)
            && (context.pair.is_some() || !self.properties.contains(&NeedsSample))
            && (!context.replaces || self.properties.contains(&BlocksReplacement))
    }

    /// This guard's hold, if it has one. The controller and `tnr check` both come through here.
    pub(super) fn hold(&self, context: &GuardContext) -> Option<Hold> {
        if !self.applies(context) {
            return None;
        }
        let Objection(message, until) = (self.check)(context)?;
        Some(Hold {
            until,
            ..Hold::new(self.reason, message)
        })
    }
}

impl Reason {
    /// Whether this hold means that the installation is broken, and not that the cluster is busy.
    pub fn is_fault(self) -> bool {
        self.has(IsFault)
    }

    pub(super) fn has(self, property: Property) -> bool {
        let mut guards = GUARDS.iter();
        guards.any(|guard| guard.reason == self && guard.properties.contains(&property))
    }

    /// Whether this guard is reached only after the BMC has been asked.
    pub(crate) fn comes_after_bmc(self) -> bool {
        let mut later = GUARDS.iter().skip_while(|guard| guard.scope == Scope::All);
        later.any(|guard| guard.reason == self)
    }
}
