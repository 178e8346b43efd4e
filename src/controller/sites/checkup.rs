//! The second half of a probe, for a node that is healthy: where its hardware log ends, and what the
//! account may do. The probe has been recorded by then, so a slow or broken log cannot fail it.

use jiff::Timestamp;

use crate::api::Ledger;
use crate::bmc::BmcSession;
use crate::plan::facts::{BmcReading, NodeFacts};
use crate::plan::ledger::hardware::Checkup;
use crate::plan::readiness::probe;

/// A checkup that is due.
pub struct DueCheckup {
    session: BmcSession,
    start: probe::CheckupStart,
    seen_at: Timestamp,
}

/// One that has been made.
pub struct MadeCheckup {
    node: String,
    reading: BmcReading,
    checkup: Checkup,
    seen_at: Timestamp,
}

impl DueCheckup {
    /// `None` unless one is due. `node` is as it was read at `seen_at`, and `ledger` has the probe.
    pub fn of(
        session: Option<BmcSession>,
        ledger: &Ledger,
        node: &NodeFacts,
        seen_at: Timestamp,
    ) -> Option<Self> {
        let session = session?;
        Some(Self {
            start: probe::checkup_start(ledger, node, &session.reading(), seen_at)?,
            session,
            seen_at,
        })
    }

    pub async fn make(mut self) -> Option<MadeCheckup> {
        let probe::CheckupStart { links, rights } = self.start;
        Some(MadeCheckup {
            checkup: Box::pin(self.session.check_up(links, rights.as_ref())).await?,
            node: self.session.node.name.clone(),
            reading: self.session.reading(),
            seen_at: self.seen_at,
        })
    }
}

impl MadeCheckup {
    pub fn record(&self, ledger: &mut Ledger) {
        if let Ok(system) = self.reading.system() {
            ledger.record_checkup(&self.node, system, &self.checkup);
            let log_end = self.checkup.log_end.clone();
            ledger.record_baseline(&self.node, system, log_end, self.seen_at);
        }
    }
}
