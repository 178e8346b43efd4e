//! What a guard says.

use jiff::Timestamp;

use super::Reason;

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

/// What a guard's function returns to hold: the message, and when the hold ends by itself. The
/// reason comes from the guard's row in the table.
pub(super) struct Objection(pub String, pub Option<Timestamp>);

impl From<String> for Objection {
    fn from(message: String) -> Self {
        Self(message, None)
    }
}

/// One guard's answer.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Passes,
    Holds(Hold),
    DoesNotApply,
}

impl Verdict {
    pub fn hold(&self) -> Option<&Hold> {
        match self {
            Self::Holds(hold) => Some(hold),
            Self::Passes | Self::DoesNotApply => None,
        }
    }
}
