//! Why `tnr rescue` acts or waits. Messages give times and never ages, so each is logged once.

use std::time::Duration;

use jiff::Timestamp;

use super::RescueHold;
use crate::api::GoDuration;
use crate::plan::facts::format_time;

/// The reason behind a step's action.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Verdict {
    /// Something that it needs cannot be used. The text has the cause and the cure.
    #[error("{0}")]
    Fault(String),
    /// This is no outage that it could end. The holds would apply to one.
    #[error("nothing to do{}", would_hold(.0))]
    NothingToDo(Vec<RescueHold>),
    #[error("holding for {}", list(.0))]
    Held(Vec<RescueHold>),
    #[error("waiting for the peer's BMC to answer a login")]
    NeedsBmc,
    /// Pacemaker may be about to begin a fence without help.
    #[error("giving Pacemaker {} to begin a fence by itself", GoDuration(*.0))]
    WatchingPacemaker(Duration),
    /// The peer may be alive behind a network split, and would then go first.
    #[error(
        "the peer's BMC has answered since {}, and the retry waits {} after that, because the peer \
         goes first if this is a network split",
        format_time(*.since),
        GoDuration(*.wait)
    )]
    PeerGoesFirst { since: Timestamp, wait: Duration },
    #[error("the retry waits for this host's turn, in case the peer is alive and retries too")]
    AwaitingTurn,
    #[error("the peer's BMC answers, so the fence is worth a retry")]
    Retrying,
    #[error("the next retry waits until {} after retry {retries}", GoDuration(*.spacing))]
    RetrySpaced { retries: u32, spacing: Duration },
    #[error(
        "{0} retries did not help, so the next is left to Pacemaker's own recheck; see why with \
         `stonith_admin --history '*' --verbose`"
    )]
    RetriesSpent(u32),
    #[error("the peer is not off, so waiting for it to join")]
    PeerIsNotOff,
    #[error(
        "the peer has read Off since {}, and is due a power-on {} after that",
        format_time(*.since),
        GoDuration(*.after)
    )]
    TimingOff { since: Timestamp, after: Duration },
    #[error("the peer has stayed off, and is due a power-on")]
    PoweringOn,
}

impl Verdict {
    /// Why a fence device of the peer may lead to another machine, if that is among the holds.
    pub fn wrong_system(&self) -> Option<&str> {
        let (Self::NothingToDo(holds) | Self::Held(holds)) = self else {
            return None;
        };
        holds.iter().find_map(|hold| match hold {
            RescueHold::WrongSystem(why) => Some(why.as_str()),
            _ => None,
        })
    }
}

fn would_hold(holds: &[RescueHold]) -> String {
    if holds.is_empty() {
        return String::new();
    }
    format!(", and would hold for {}", list(holds))
}

fn list(holds: &[RescueHold]) -> String {
    Vec::from_iter(holds.iter().map(RescueHold::to_string)).join(". ")
}
