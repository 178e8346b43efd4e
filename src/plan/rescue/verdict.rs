//! Why `tnr rescue` acts or waits. Messages give times and never ages, so each is logged once.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use super::RescueHold;
use crate::api::GoDuration;
use crate::plan::format_time;

/// The reason behind a step's action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Something that it needs cannot be used. The text has the cause and the cure.
    Fault(String),
    /// This is no outage that it could end. The holds would apply to one.
    NothingToDo(Vec<RescueHold>),
    Held(Vec<RescueHold>),
    NeedsBmc,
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
    Waking,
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
            Self::Waking => write!(f, "the peer has stayed off, and is due a power-on"),
        }
    }
}
