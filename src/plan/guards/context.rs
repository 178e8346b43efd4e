//! The facts that the guards share.

use jiff::Timestamp;

use super::Purpose;
use crate::api::{AttemptRecord, Cut, LiveMember, NodeRecord};
use crate::pacemaker::{NodeView, View};
use crate::plan::facts::{NodeFacts, Policy, Power, Snapshot, health};

/// A snapshot whose target is known, with what several guards derive from it.
pub(super) struct GuardContext<'a> {
    pub snapshot: &'a Snapshot,
    pub policy: &'a Policy,
    pub purpose: Purpose,
    pub target: &'a NodeFacts,
    pub failed_at: Option<Timestamp>,
    /// The failure is only supposed, so no sample can be expected to show it.
    pub hypothetical: bool,
    /// The question is whether the Machine may be replaced, and the BMC plays no part.
    pub replaces: bool,
    /// The target is a worker that the policy lets us power-cycle although Pacemaker does not report on
    /// it.
    pub exempt: bool,
    /// `None` only for an exempt worker, or when `PacemakerUnknown` holds.
    pub pair: Option<Pair<'a>>,
}

/// The target and its peer in Pacemaker's sample.
pub(super) struct Pair<'a> {
    pub view: &'a View,
    pub target: &'a NodeView,
    pub peer: &'a NodeView,
}

/// The attempts that a guard applies to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// Also the power-on of a host that is found off.
    All,
    /// Only those that take power away.
    Cut,
    /// Only those that take power from a member of the Pacemaker cluster.
    CutOfMember,
}

/// What a guard's function returns to hold: the message, and when the hold ends by itself. The
/// reason comes from the guard's row in the table.
pub(super) struct Objection(pub String, pub Option<Timestamp>);

impl From<String> for Objection {
    fn from(message: String) -> Self {
        Self(message, None)
    }
}

impl<'a> GuardContext<'a> {
    pub fn new(
        target: &'a NodeFacts,
        snapshot: &'a Snapshot,
        policy: &'a Policy,
        purpose: Purpose,
    ) -> Self {
        let view = snapshot.sample();
        Self {
            snapshot,
            policy,
            purpose,
            target,
            failed_at: health::failed_at(snapshot, policy),
            hypothetical: false,
            replaces: false,
            exempt: health::is_exempt(snapshot, policy),
            pair: view.and_then(|view| Pair::find(view, &target.name)),
        }
    }

    /// Whether the host would be taken down, as opposed to only powered on.
    pub fn powers_off(&self) -> bool {
        self.replaces || self.snapshot.power() == Some(Power::On)
    }

    pub fn is_member(&self) -> bool {
        self.pair.as_ref().is_some_and(|it| it.target.is_member())
    }

    pub fn is_in(&self, scope: Scope) -> bool {
        match scope {
            Scope::All => true,
            Scope::Cut => self.powers_off(),
            Scope::CutOfMember => self.powers_off() && self.is_member(),
        }
    }

    /// The power-off request that would be sent. `LiveMember` holds it where the policy forbids that.
    pub fn cut(&self) -> Cut {
        let prefers_graceful = match self.policy.live_member {
            LiveMember::Force => false,
            LiveMember::GracefulThenForce => self.offers_graceful(),
            LiveMember::GracefulOnly | LiveMember::Never => true,
        };
        let is_graceful = self.snapshot.remediation.drill || (self.is_member() && prefers_graceful);
        match self.purpose {
            Purpose::Start if is_graceful => Cut::GracefulShutdown,
            Purpose::Refused(cut) => cut,
            Purpose::Start | Purpose::Escalate | Purpose::Ignored => Cut::ForceOff,
        }
    }

    pub fn offers_graceful(&self) -> bool {
        self.snapshot.system().is_some_and(|it| it.offers_graceful)
    }

    /// The target's record in the ledger.
    pub fn record(&self) -> Option<&'a NodeRecord> {
        self.snapshot.node_record(&self.target.name)
    }

    pub fn peer_ready_since(&self) -> Option<Timestamp> {
        let since = self.snapshot.peer.as_ref().ok()?.ready()?.since?;
        Some(self.snapshot.believed(since))
    }

    /// The attempt after which the target is owed a power-on.
    pub fn owed(&self) -> Option<&'a AttemptRecord> {
        self.record()?.owed.as_ref()
    }

    /// Pacemaker's last fence of a node, from the Events or from the sample's own history. One that
    /// failed may still have cycled the host, so it counts. It is an error if the Events cannot be read.
    pub fn last_fence(&self, node: &NodeView) -> Result<Option<Timestamp>, &'a String> {
        self.snapshot.fences.as_ref()?;
        let fences = self.snapshot.fences_of(&node.name).into_iter();
        Ok(fences.map(|it| self.snapshot.believed(it.at)).max())
    }
}

impl<'a> Pair<'a> {
    fn find(view: &'a View, name: &str) -> Option<Self> {
        match view.nodes.as_slice() {
            [target, peer] | [peer, target] if target.name == name => {
                Some(Self { view, target, peer })
            }
            _ => None,
        }
    }

    /// The target if it passes the test, or else the peer if that does.
    pub fn either(&self, test: impl Fn(&NodeView) -> bool) -> Option<&'a NodeView> {
        [self.target, self.peer].into_iter().find(|node| test(node))
    }
}
