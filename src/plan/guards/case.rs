//! The facts that the guards share.

use jiff::Timestamp;

use super::{Purpose, request};
use crate::api::ledger::{Cut, NodeRecord};
use crate::api::spec::LiveMember;
use crate::pacemaker::{NodeView, View};
use crate::plan::{Bmc, Hold, NodeFacts, Policy, Power, Reason, Snapshot, health};

pub(super) struct Case<'a> {
    pub snapshot: &'a Snapshot,
    pub policy: &'a Policy,
    pub purpose: Purpose,
    pub target: &'a NodeFacts,
    pub failed_at: Option<Timestamp>,
    /// The failure is only supposed, so no sample can be expected to show it.
    pub imagined: bool,
    /// The question is whether the Machine may be replaced, and the BMC plays no part.
    pub replaces: bool,
    pub exempt: bool,
    /// `None` only for an exempt worker, or when `PacemakerUnknown` holds.
    pub pair: Option<Pair<'a>>,
}

pub(super) struct Pair<'a> {
    pub view: &'a View,
    pub target: &'a NodeView,
    pub peer: &'a NodeView,
}

impl<'a> Case<'a> {
    pub fn open(
        snapshot: &'a Snapshot,
        policy: &'a Policy,
        purpose: Purpose,
    ) -> Result<Self, Hold> {
        request::pause(snapshot).map_or_else(|| Self::new(snapshot, policy, purpose), Err)
    }

    pub fn imagine(snapshot: &'a Snapshot, policy: &'a Policy) -> Result<Self, Hold> {
        let case = Self::new(snapshot, policy, Purpose::Start)?;
        // Without a remediation nobody has been counting samples.
        Ok(Self {
            imagined: case.failed_at.is_none() || snapshot.progress().is_none(),
            ..case
        })
    }

    fn new(snapshot: &'a Snapshot, policy: &'a Policy, purpose: Purpose) -> Result<Self, Hold> {
        let target = snapshot
            .target
            .as_ref()
            .map_err(|why| Hold::new(Reason::NodeUnknown, why))?;
        if snapshot
            .machine
            .as_ref()
            .is_some_and(|machine| machine.deleting)
        {
            let message = format!(
                "The Machine of {} is being deleted, so the node is not coming back.",
                target.name
            );
            return Err(Hold::new(Reason::NodeUnknown, message));
        }
        let exempt = health::is_exempt(snapshot, policy, target);
        let pair = snapshot
            .pacemaker
            .as_ref()
            .ok()
            .and_then(|view| match view.nodes.as_slice() {
                [first, peer] | [peer, first] if first.name == target.name => Some(Pair {
                    view,
                    target: first,
                    peer,
                }),
                _ => None,
            });
        let failed_at = health::failed_at(snapshot, policy, target);
        Ok(Self {
            snapshot,
            policy,
            purpose,
            target,
            failed_at,
            imagined: false,
            replaces: false,
            exempt,
            pair,
        })
    }

    pub fn cuts(&self) -> bool {
        self.snapshot.power() == Some(Power::On)
    }

    pub fn is_member(&self) -> bool {
        self.pair
            .as_ref()
            .is_some_and(|pair| pair.target.is_member())
    }

    /// The Off that would be sent. `LiveMember` holds it where the policy forbids that.
    pub fn cut(&self) -> Cut {
        let prefers_graceful = match self.policy.live_member {
            LiveMember::Force => false,
            LiveMember::GracefulThenForce => self.offers_graceful(),
            LiveMember::GracefulOnly | LiveMember::Never => true,
        };
        match self.purpose {
            Purpose::Start
                if self.snapshot.request.drill || (self.is_member() && prefers_graceful) =>
            {
                Cut::GracefulShutdown
            }
            Purpose::Refused(cut) => cut,
            Purpose::Start | Purpose::Escalate | Purpose::Ignored => Cut::ForceOff,
        }
    }

    pub fn offers_graceful(&self) -> bool {
        matches!(
            self.snapshot.bmc,
            Bmc::Read {
                offers_graceful: true,
                ..
            }
        )
    }

    pub fn record(&self) -> Option<&'a NodeRecord> {
        self.snapshot.record(&self.target.name)
    }

    /// Pacemaker's last fence of a node, from the Events or from the sample's own history.
    pub fn last_fence(&self, node: &NodeView) -> Result<Option<Timestamp>, &'a String> {
        Ok(self
            .snapshot
            .fences
            .as_ref()?
            .get(&node.name)
            .copied()
            .max(node.last_fence))
    }
}

impl<'a> Pair<'a> {
    pub fn either(&self, test: impl Fn(&NodeView) -> bool) -> Option<&'a NodeView> {
        [self.target, self.peer].into_iter().find(|node| test(node))
    }
}
