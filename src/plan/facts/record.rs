//! Questions that the ledger answers, such as who holds the lock.

use std::time::Duration;

use crate::api::ledger::{AttemptRecord, Cut, Ledger, NodeRecord, Stage};
use crate::api::status::Phase;

/// A driver that has not renewed for this long, on the observer's monotonic clock, is replaced.
pub(crate) const LEASE_DURATION: Duration = Duration::from_secs(10);

/// What a ledger's metadata says.
#[derive(Clone, Debug, Default)]
pub struct LedgerFacts {
    /// `None` while the ledger does not exist.
    pub uid: Option<String>,
    pub is_paused: bool,
}

impl AttemptRecord {
    /// Whether the attempt is in flight. That is all there is to the lock: the guards start no
    /// attempt while a record says this. Afterwards the record only watches for a late power-off.
    pub fn holds_lock(&self) -> bool {
        self.stage != Stage::Watching
    }

    /// Whether a power-off request of this attempt may still take the host down.
    pub(crate) fn may_go_off(&self) -> bool {
        self.pending_force_offs > 0 || self.pending_shutdown
    }

    /// The phase that the remediation shows at this stage.
    pub fn phase(&self) -> Phase {
        match (self.stage, self.cut) {
            (Stage::GoingDown, Some(Cut::GracefulShutdown)) => Phase::ShuttingDown,
            (Stage::GoingDown, _) => Phase::PoweringOff,
            (Stage::HandedOff, _) => Phase::HandedOff,
            (Stage::PoweringOn, _) => Phase::PoweringOn,
            (Stage::Watching, _) => Phase::Booting,
        }
    }

    /// The last problem as an addition to a message; empty if there is none.
    pub(crate) fn problem_note(&self) -> String {
        let problem = self.problem.as_ref();
        problem.map_or_else(String::new, |problem| format!(" Last problem: {problem}"))
    }
}

impl NodeRecord {
    /// Whether a sample has listed this node.
    pub fn is_pacemaker_node(&self) -> bool {
        self.seen.online.is_some()
    }
}

impl Ledger {
    /// Each node that is owed a power-on, with the attempt that owes it.
    pub fn owed(&self) -> impl Iterator<Item = (&str, &AttemptRecord)> {
        self.nodes
            .iter()
            .filter_map(|(node, record)| Some((node.as_str(), record.owed.as_ref()?)))
    }
}
