//! One read of a site's ledger and sample, for all the remediations of a crowd.

use std::time::Duration;

use parking_lot::Mutex;

use super::Site;
use super::pacemaker::{self, SampleRead};
use crate::clock;
use crate::kubernetes::{Error, KubeClient};
use crate::plan::Uptime;
use crate::store::LedgerStore;

const MAX_AGE: Duration = Duration::from_secs(1);

/// Where a snapshot's ledger and sample come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Reads {
    /// Reads of its own.
    Own,
    /// Reads that may be a second old. Such a snapshot shows whether there is anything to do, and
    /// nothing that it leads to may be written without a precondition on the node's record.
    Shared,
}

/// The latest shared reads of one site.
#[derive(Default)]
pub struct SharedReads {
    latest: tokio::sync::Mutex<Option<Latest>>,
    expired_at: Mutex<Uptime>,
}

struct Latest {
    began: Uptime,
    ended: Uptime,
    store: LedgerStore,
    sample: SampleRead,
}

impl SharedReads {
    /// Ends the use of every read that has begun, because the ledger is known to have changed.
    pub fn expire(&self) {
        *self.expired_at.lock() = clock::uptime();
    }
}

impl Site {
    pub(super) async fn ledger_and_sample(
        &self,
        management: &KubeClient,
        workload: &Result<KubeClient, String>,
        reads: Reads,
    ) -> Result<(LedgerStore, SampleRead), Error> {
        let read = async {
            let began = clock::uptime();
            let (store, sample) = tokio::join!(
                LedgerStore::open(management, &self.id),
                pacemaker::sample(workload, self)
            );
            let store = store?;
            self.record_ledger(&store, began);
            Ok::<_, Error>((store, sample))
        };
        if reads == Reads::Own {
            return read.await;
        }
        let expired_at = *self.shared.expired_at.lock();
        let mut latest = self.shared.latest.lock().await;
        let began = clock::uptime();
        if let Some(latest) = &*latest
            && latest.began >= expired_at
            && began < latest.ended + MAX_AGE
        {
            return Ok((latest.store.clone(), latest.sample.clone()));
        }
        let (mut store, sample) = read.await?;
        if let Some(earlier) = &*latest {
            store.share_memory_with(&earlier.store);
        }
        *latest = Some(Latest {
            began,
            ended: clock::uptime(),
            store: store.clone(),
            sample: sample.clone(),
        });
        Ok((store, sample))
    }
}
