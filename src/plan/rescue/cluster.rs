//! The cluster as this host sees it, and which kind of outage that is.

use jiff::Timestamp;

use super::fence_times::FenceTimes;
use crate::pacemaker::cib::Cib;
use crate::pacemaker::crm_mon::Membership;
use crate::plan::facts::is_future;
use crate::text::Name;

/// What `crm_mon` and the CIB say, as far as decisions depend on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub own: Name,
    pub peer: Name,
    /// There is a designated controller, and this host is a member.
    pub has_dc: bool,
    pub has_quorum: bool,
    pub peer_state: PeerState,
    pub is_fence_pending: bool,
    /// By the fence history, which anybody may clear and a wrong clock may put out of order.
    pub has_last_fence_failed: bool,
    /// When Pacemaker last fenced the peer of its own accord.
    pub fenced_at: Option<Timestamp>,
    /// Pacemaker is shutting down on this host.
    pub is_stopping: bool,
    /// What is in maintenance.
    pub maintenance: Option<Name>,
    /// A node that is in standby.
    pub standby: Option<Name>,
    /// A device with which Pacemaker may power this host off when it means the peer.
    pub wrong_switch: Option<Name>,
    /// How long Pacemaker takes to fence this host, and to fence the peer.
    pub own_fence: FenceTimes,
    pub peer_fence: FenceTimes,
}

/// The other node. One that is to be fenced is unclean, even while it is online.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PeerState {
    Online,
    Offline,
    Unclean,
}

/// Where the cluster stands. Only the last two are for `tnr rescue` to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Situation {
    Starting,
    BothOnline,
    PeerAway,
    Fencing,
    StalledFence,
    LoneBoot,
}

impl Cluster {
    /// Fails unless the cluster has two nodes, of which `own` is one.
    pub fn new(
        own: &str,
        membership: &Membership,
        cib: &Cib,
        now: Timestamp,
    ) -> Result<Self, String> {
        let (this, peer) = match membership.nodes.as_slice() {
            [first, second] if first.name == own => (first, second),
            [first, second] if second.name == own => (second, first),
            nodes => {
                let names = Vec::from_iter(nodes.iter().take(5).map(|it| Name::new(&it.name)));
                let names = Vec::from_iter(names.iter().map(Name::as_str));
                return Err(format!(
                    "Pacemaker has the nodes {names:?}, and this is {own:?}; \
                     run tnr rescue on a node of a two-node cluster"
                ));
            }
        };
        let peer_state = match (peer.unclean, peer.online) {
            (true, _) => PeerState::Unclean,
            (false, true) => PeerState::Online,
            (false, false) => PeerState::Offline,
        };
        let fences = membership.fences.iter().filter(|it| it.target == peer.name);
        let last_fence = fences.clone().max_by_key(|it| (it.at, it.succeeded));
        // A fence that a wrong clock has dated ahead would hide every later one.
        let automatic =
            fences.filter(|it| it.succeeded && it.is_automatic && !is_future(it.at, now));
        // After a lone boot `crm_mon` hides the peer's standby, so these come from the CIB.
        let in_standby = cib.nodes.iter().find(|it| it.standby);
        let maintenance = if cib.is_in_maintenance() {
            Some("the cluster".into())
        } else {
            let node = cib.nodes.iter().find(|it| it.maintenance);
            node.map(|it| Name::new(&it.name))
        };
        Ok(Self {
            own: own.into(),
            peer: Name::new(&peer.name),
            has_dc: membership.has_dc && this.online,
            has_quorum: membership.has_quorum,
            peer_state,
            is_fence_pending: !membership.being_fenced.is_empty(),
            has_last_fence_failed: last_fence.is_some_and(|it| !it.succeeded),
            fenced_at: automatic.map(|it| it.at).max(),
            is_stopping: membership.is_daemon_stopping || this.stopping,
            maintenance,
            standby: in_standby.map(|it| Name::new(&it.name)),
            wrong_switch: cib.fencing_of(&peer.name, now).wrong_switch.map(Name::new),
            own_fence: FenceTimes::new(cib, &this.name, now),
            peer_fence: FenceTimes::new(cib, &peer.name, now),
        })
    }

    pub fn situation(&self) -> Situation {
        if !self.has_dc {
            return Situation::Starting;
        }
        match self.peer_state {
            PeerState::Online => Situation::BothOnline,
            _ if self.is_fence_pending => Situation::Fencing,
            _ if !self.has_quorum => Situation::LoneBoot,
            PeerState::Offline => Situation::PeerAway,
            PeerState::Unclean => Situation::StalledFence,
        }
    }

    /// The situation in words.
    pub fn describe(&self) -> String {
        let Self { own, peer, .. } = self;
        match self.situation() {
            Situation::Starting => format!("{own} has no designated controller (DC) yet"),
            Situation::BothOnline => format!("{own} and {peer} are online"),
            Situation::PeerAway => format!("{own} has quorum, and {peer} is offline and clean"),
            Situation::Fencing => format!("Pacemaker is fencing {peer}"),
            Situation::StalledFence => {
                format!("stalled fence: {peer} is unclean, and no fence is pending")
            }
            Situation::LoneBoot => format!("lone boot: {own} has no quorum without {peer}"),
        }
    }
}
