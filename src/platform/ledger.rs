//! The facts that a PowerLedger gives beside its record.

use kube::ResourceExt;

use super::pause;
use crate::api::PowerLedger;
use crate::plan::{LedgerFacts, Pause};

/// The facts of a ledger, which need not exist.
pub fn facts(ledger: Option<&PowerLedger>) -> LedgerFacts {
    LedgerFacts {
        uid: ledger.and_then(PowerLedger::uid),
        pause: ledger.and_then(pause::of),
        pause_by_flag: ledger.and_then(|it| it.status.paused.as_ref().map(Pause::because)),
    }
}
