//! Reconciling at a site that has many remediations. Those of control-plane nodes go at once. The
//! others take turns, share their reads of the ledger and the sample, and share writes.
//!
//! Shared reads only tell whether there is anything to do. Whatever is then written to a
//! remediation or a Node, and every attempt, comes from an ordinary reconcile.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::reconcile::{self, add_preflight, read_bmc};
use crate::api::SiteId;
use crate::api::ledger::{Ledger, NamespacedName};
use crate::clock;
use crate::controller::queue::cache::CachedRemediation;
use crate::controller::queue::scheduler::{ReconcileState, with_remote_slot};
use crate::controller::{Controller, events};
use crate::kubernetes::{Error, MetadataExt};
use crate::observe::{Observed, Reads, Target};
use crate::plan::ledger::incident;
use crate::plan::remediation::batch::RecordChange;
use crate::plan::{self, Decision};
use crate::store::{LedgerStore, WritePacer};

const MAX_TURNS: usize = 4;
/// A slower reconcile is waiting for its BMC, and gives its turn to the next.
const TURN_DURATION: Duration = Duration::from_secs(10);
/// How long no turn begins after a control-plane node's reconcile has.
const HEAD_START: Duration = Duration::from_millis(150);
const MAX_MACHINE_READS: usize = 8;
/// How long a change to a record waits for others to share its write.
const BATCH_DELAY: Duration = Duration::from_millis(500);
/// How long a BMC's reading is still good for once its turn has come, however long that took.
const READING_GRACE: Duration = Duration::from_secs(3);

/// What the remediations of one crowded site share.
pub struct Crowd {
    site: SiteId,
    turns: Semaphore,
    machine_reads: Semaphore,
    yields_until: Mutex<Instant>,
    pacer: Arc<WritePacer>,
    batch: Mutex<Vec<RecordChange>>,
}

/// What a plan on shared reads has shown.
enum Preview {
    /// Nothing is to be written before this requeue.
    Unchanged(Option<Duration>),
    /// A reconcile is needed, and would first make this change to the ledger.
    Changed(Option<Box<(RecordChange, LedgerStore)>>),
}

impl Crowd {
    pub fn new(site: SiteId) -> Arc<Self> {
        Arc::new(Self {
            site,
            turns: Semaphore::new(MAX_TURNS),
            machine_reads: Semaphore::new(MAX_MACHINE_READS),
            yields_until: Mutex::new(clock::instant()),
            pacer: Arc::default(),
            batch: Mutex::default(),
        })
    }

    /// Whether this is the remediation that is acted on for a control-plane node. If so, the others
    /// make way for it.
    pub async fn gives_way_to(&self, controller: &Controller, cached: &CachedRemediation) -> bool {
        controller.cache.nodes_are_known().await;
        let name = cached.namespaced_name();
        let index = &controller.scheduler.index;
        let is_new =
            (index.lock().summary(&name)).is_some_and(|it| it.node.is_none() && it.phase.is_none());
        if let (true, Ok(remediation)) = (is_new, &cached.0) {
            let _permit = self.machine_reads.acquire().await;
            let target = Box::pin(Target::of(&controller.observer, remediation)).await;
            if let Ok(node) = target.node_name {
                index.lock().locate(&name, &target.site, &node);
            }
        }
        let index = index.lock();
        let goes_first = index.summary(&name).is_some_and(|summary| {
            summary.node.as_ref().is_some_and(|node| {
                controller.cache.is_control_plane(&summary.site, node)
                    && index.active(&summary.site, node).as_ref() == Some(&name)
            })
        });
        if goes_first {
            *self.yields_until.lock() = clock::instant() + HEAD_START;
        }
        goes_first
    }

    /// Reconciles one of the others, if a preview shows that there is anything to write.
    pub async fn reconcile(
        &self,
        controller: &Arc<Controller>,
        name: &NamespacedName,
        state: &mut ReconcileState,
    ) -> Result<Option<Duration>, Error> {
        let began = clock::uptime();
        match Box::pin(self.preview(controller, name, state)).await? {
            Preview::Unchanged(requeue) => return Ok(requeue),
            Preview::Changed(Some(write)) => {
                let (change, store) = *write;
                self.record(controller, change, store).await?;
            }
            Preview::Changed(None) => {}
        }
        let reconcile = async {
            keep_reading(state, began);
            Box::pin(reconcile::reconcile(controller, name, state)).await
        };
        self.in_turn(controller, reconcile).await
    }

    /// Plans on shared reads. The BMC is read between turns, so a silent one delays nobody.
    async fn preview(
        &self,
        controller: &Controller,
        name: &NamespacedName,
        state: &mut ReconcileState,
    ) -> Result<Preview, Error> {
        let began = clock::uptime();
        let mut has_read_bmc = false;
        loop {
            let observe = controller.observe_from(name, Reads::Shared);
            let Some(mut observed) = self.in_turn(controller, observe).await? else {
                return Ok(Preview::Unchanged(None));
            };
            if observed.site.id != self.site {
                return Ok(Preview::Changed(None));
            }
            keep_reading(state, began);
            observed.snapshot.earlier_bmc = state.bmc.clone();
            let mut decision = decide(&observed);
            if let (Decision::ReadBmc(node), false) = (&decision, has_read_bmc) {
                // Else each remediation that waits for its BMC would hold a copy of every record.
                observed.snapshot.ledger = Ledger::default();
                observed.store.pacer = Some(self.pacer.clone());
                let mut session =
                    Box::pin(read_bmc(controller, &mut observed, node.clone())).await?;
                has_read_bmc = true;
                decision = decide(&observed);
                if let Decision::Preflight { cuts } = decision {
                    Box::pin(add_preflight(
                        controller,
                        &mut observed,
                        session.as_mut(),
                        cuts,
                    ))
                    .await;
                    decision = decide(&observed);
                }
                state.bmc = observed.snapshot.bmc.clone();
            }
            let snapshot = &observed.snapshot;
            return Ok(match decision {
                Decision::Observe => continue,
                Decision::ReadBmc(_) | Decision::Preflight { .. } => Preview::Changed(None),
                Decision::Apply(plan) if plan.changes_nothing(snapshot) => {
                    Preview::Unchanged(plan.requeue)
                }
                Decision::Apply(plan) => {
                    let mut store = LedgerStore::new(controller.management(), &self.site);
                    store.owners = observed.store.owners;
                    let change = RecordChange::of(&plan, snapshot);
                    Preview::Changed(change.map(|change| Box::new((change, store))))
                }
            });
        }
    }

    /// Returns once a write has been tried with this change, and all others that were waiting.
    async fn record(
        &self,
        controller: &Arc<Controller>,
        change: RecordChange,
        mut store: LedgerStore,
    ) -> Result<(), Error> {
        self.batch.lock().push(change);
        sleep(BATCH_DELAY).await;
        let write = async {
            let batch = std::mem::take(&mut *self.batch.lock());
            if batch.is_empty() {
                return Ok(Vec::new());
            }
            let update = store.update(|ledger, _| {
                let before = ledger.incidents.clone();
                batch.iter().for_each(|it| it.apply_to(ledger));
                incident::events(&before, ledger)
            });
            Box::pin(update).await
        };
        let notes = self.pacer.run(write).await?;
        if !notes.is_empty() {
            let site = controller.observer.sites.get(&self.site);
            events::publish_on_nodes(
                controller,
                &site.connect(controller.management()).await,
                notes,
            );
        }
        Ok(())
    }

    async fn in_turn<T>(&self, controller: &Controller, work: impl Future<Output = T>) -> T {
        let turn = self.turns.acquire().await;
        let yields_until = *self.yields_until.lock();
        sleep_until(yields_until).await;
        let mut work = Box::pin(with_remote_slot(controller, &self.site, work));
        if let Ok(result) = timeout(TURN_DURATION, &mut work).await {
            return result;
        }
        drop(turn);
        work.await
    }
}

fn decide(observed: &Observed) -> Decision {
    plan::reconcile(&observed.snapshot, &observed.remediation.spec)
}

/// Keeps a reading that was taken after `began` from expiring in the queue, where it would be taken
/// again and again. It can sustain a hold, but never start an attempt.
fn keep_reading(state: &mut ReconcileState, began: plan::Uptime) {
    if let Some(bmc) = state
        .bmc
        .as_mut()
        .filter(|bmc| bmc.read_at > began && !bmc.has_session)
    {
        bmc.expires_at = bmc.expires_at.max(clock::uptime() + READING_GRACE);
    }
}
