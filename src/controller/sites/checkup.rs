//! The second half of a probe. For a healthy node it reads where the hardware log ends and what the account
//! may do, and for one that has its time to boot it looks for work on the host. The probe has been recorded
//! by then, so a slow or broken log cannot fail it.

use jiff::Timestamp;

use crate::api::Ledger;
use crate::bmc::BmcSession;
use crate::clock;
use crate::plan::facts::{Activity, BmcReading, NodeFacts};
use crate::plan::ledger::hardware::Checkup;
use crate::plan::readiness::probe::{self, FurtherLook};

/// A checkup that is due.
pub struct DueCheckup {
    session: BmcSession,
    look: FurtherLook,
    seen_at: Timestamp,
}

/// One that has been made.
pub struct MadeCheckup {
    node: String,
    reading: BmcReading,
    found: Found,
    seen_at: Timestamp,
}

enum Found {
    OfHealthyNode(Checkup),
    Work(Activity),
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
            look: probe::further_look(ledger, node, &session.reading(), seen_at)?,
            session,
            seen_at,
        })
    }

    pub async fn make(self) -> Option<MadeCheckup> {
        let mut session = self.session;
        let found = match self.look {
            FurtherLook::AtHealthyNode(links, rights) => {
                Found::OfHealthyNode(Box::pin(session.check_up(links, rights.as_ref())).await?)
            }
            FurtherLook::ForWork(links) => Found::Work(Box::pin(session.watch_work(links)).await?),
        };
        Some(MadeCheckup {
            node: session.node.name.clone(),
            reading: session.reading(),
            found,
            seen_at: self.seen_at,
        })
    }
}

impl MadeCheckup {
    pub fn record(&self, ledger: &mut Ledger) {
        let (node, Ok(system)) = (&self.node, self.reading.system()) else {
            return;
        };
        match &self.found {
            Found::OfHealthyNode(checkup) => {
                ledger.record_checkup(node, system, checkup);
                ledger.record_baseline(node, system, checkup.log_end.clone(), self.seen_at);
            }
            Found::Work(activity) => {
                probe::record_work(ledger, node, system, activity, clock::wall())
            }
        }
    }
}
