//! What a look at a whole site has found of its API server and of each node.

use super::{BmcReading, Checker, Snapshot, SystemReading};

/// How a site's API server answered.
#[derive(Clone, Debug, PartialEq)]
pub enum SiteApi {
    Answers,
    /// It gave no answer, or a server error. The site is unreachable.
    Down(String),
    /// It could not be asked, or would not have us. It may well be up.
    Unusable(String),
}

/// One node of a survey.
#[derive(Clone, Debug)]
pub struct NodeSurvey {
    pub name: String,
    pub snapshot: Snapshot,
    /// The checkers that select it.
    pub checkers: Vec<Checker>,
    /// What its BMC has just said. Without that, the latest probe counts.
    pub reading: Option<BmcReading>,
}

impl NodeSurvey {
    /// The node's system, if its BMC has just been read.
    pub(crate) fn system(&self) -> Option<&SystemReading> {
        self.reading.as_ref()?.system().ok()
    }
}
