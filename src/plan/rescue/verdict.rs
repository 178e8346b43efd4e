//! Why `tnr rescue` acts or waits. Messages give times and never ages, so each is logged once.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use super::RescueHold;
use crate::api::GoDuration;
use crate::plan::facts::format_time;

/// The reason behind a step's action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Something that it needs cannot be used. The text has the cause and the cure.
    Fault(String),
    /// This is no outage that it could end. The holds would apply to one.
    NothingToDo(Vec<RescueHold>),
    Held(Vec<RescueHold>),
    NeedsBmc,
    /// Pacemaker may be about to begin a fence without help.
    WatchingPacemaker(Duration),
    /// The peer may be alive behind a network split, and would then go first.
    PeerGoesFirst {
        since: Timestamp,
        wait: Duration,
    },
    AwaitingTurn,
    Retrying,
    RetrySpaced {
        retries: u32,
        spacing: Duration,
    },
    RetriesSpent(u32),
    PeerIsNotOff,
    TimingOff {
        since: Timestamp,
        after: Duration,
    },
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

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |holds: &[RescueHold]| {
            Vec::from_iter(holds.iter().map(RescueHold::to_string)).join(". ")
        };
        match self {
            Self::Fault(why) => write!(f, "{why}"),
            Self::NothingToDo(holds) if holds.is_empty() => write!(f, "nothing to do"),
            Self::NothingToDo(holds) => {
                write!(f, "nothing to do, and would hold for {}", list(holds))
            }
            Self::Held(holds) => write!(f, "holding for {}", list(holds)),
            Self::NeedsBmc => write!(f, "waiting for the peer's BMC to answer a login"),
            Self::WatchingPacemaker(span) => write!(
                f,
                "giving Pacemaker {} to begin a fence by itself",
                GoDuration(*span)
            ),
            Self::PeerGoesFirst { since, wait } => write!(
                f,
                "the peer's BMC has answered since {}, and the retry waits {} after that, because \
                 the peer goes first if this is a network split",
                format_time(*since),
                GoDuration(*wait)
            ),
            Self::AwaitingTurn => write!(
                f,
                "the retry waits for this host's turn, in case the peer is alive and retries too"
            ),
            Self::Retrying => write!(f, "the peer's BMC answers, so the fence is worth a retry"),
            Self::RetrySpaced { retries, spacing } => write!(
                f,
                "the next retry waits until {} after retry {retries}",
                GoDuration(*spacing)
            ),
            Self::RetriesSpent(retries) => write!(
                f,
                "{retries} retries did not help, so the next is left to Pacemaker's own recheck; \
                 see why with `stonith_admin --history '*' --verbose`"
            ),
            Self::PeerIsNotOff => write!(f, "the peer is not off, so waiting for it to join"),
            Self::TimingOff { since, after } => write!(
                f,
                "the peer has read Off since {}, and is due a power-on {} after that",
                format_time(*since),
                GoDuration(*after)
            ),
            Self::PoweringOn => write!(f, "the peer has stayed off, and is due a power-on"),
        }
    }
}
