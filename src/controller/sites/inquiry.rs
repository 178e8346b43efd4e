//! Reads the hardware log for each incident that asks for it, at every site. The replicas race for the
//! claim on a reading, so each is made once.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::api::{Ledger, NodeId};
use crate::bmc::{self, credentials};
use crate::clock;
use crate::controller::context::Context;
use crate::controller::events;
use crate::kubernetes::Error;
use crate::observe::checkers::Checkers;
use crate::observe::site_secrets;
use crate::observe::survey::SiteVisit;
use crate::plan::facts::{Findings, SystemReading};
use crate::plan::ledger::incident;
use crate::plan::readiness::inquiry::{self, Claim};
use crate::store::LedgerStore;

const INTERVAL: Duration = Duration::from_secs(1);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(5);
/// A storm can end the incidents of hundreds of sites together.
const MAX_STARTS_PER_INTERVAL: usize = 4;
const MAX_AT_ONCE: usize = 32;

pub async fn run(context: Arc<Context>) {
    let running = Rc::new(RefCell::new(BTreeSet::<NodeId>::new()));
    while !context.is_stopping() {
        let (now, mut due) = (clock::wall(), BTreeSet::new());
        context.cache.for_each_ledger(|site, ledger| {
            due.extend(inquiry::due(ledger, now).map(|node| site.node(node)));
        });
        due.retain(|node| !running.borrow().contains(node));
        let room = MAX_AT_ONCE.saturating_sub(running.borrow().len());
        for node in due.into_iter().take(room.min(MAX_STARTS_PER_INTERVAL)) {
            running.borrow_mut().insert(node.clone());
            let (context, running) = (context.clone(), running.clone());
            spawn_local(async move {
                if let Err(error) = Box::pin(inquire(&context, &node)).await {
                    let action = "record the cause of an incident";
                    context.metrics.api_failed(action, &error);
                    sleep(RETRY_AFTER_ERROR).await;
                }
                running.borrow_mut().remove(&node);
            });
        }
        sleep(INTERVAL).await;
    }
}

async fn inquire(context: &Arc<Context>, node: &NodeId) -> Result<(), Error> {
    let mut store = LedgerStore::new(context.management(), &node.site);
    let claim = |ledger: &mut Ledger| inquiry::claim(ledger, &node.name, clock::wall());
    let Some(claim) = update(context, node, &mut store, claim).await? else {
        return Ok(());
    };
    let result = read(context, node, &mut store, &claim).await?;
    let record = |ledger: &mut Ledger| {
        let result = result.as_ref().map(|(system, findings)| (system, findings));
        if let Ok((system, findings)) = result {
            ledger.record_links(&node.name, system, &findings.links);
        }
        let result = result.map_err(String::as_str);
        inquiry::record(ledger, &claim, result, clock::wall());
    };
    update(context, node, &mut store, record).await
}

/// Logs in and reads the evidence. The inner error says why the BMC could not be read.
async fn read(
    context: &Context,
    node: &NodeId,
    store: &mut LedgerStore,
    claim: &Claim,
) -> Result<Result<(SystemReading, Findings), String>, Error> {
    let secret = credentials::reread(context.management(), &node.site, claim.access.clone()).await;
    let secret = secret.map_err(credentials::Missing::Unreadable);
    let opened = bmc::open_found(store, node.clone(), secret, &context.observer.bmc, None).await?;
    let (system, mut session) = match (opened.reading.system(), opened.session) {
        (Ok(system), Some(session)) => (system.clone(), session),
        (system, _) => return Ok(Err(system.err().unwrap_or_default().into())),
    };
    let record = store.node_record(&node.name).cloned();
    let look = session.investigate(record.as_ref(), claim.log_end.as_ref());
    let findings = store.wait_for(look).await?;
    let another_host = || "The BMC controls another system than the Node's.".into();
    Ok(findings.map(|it| (system, it)).ok_or_else(another_host))
}

/// Changes the ledger, and reports any cause that this has found.
async fn update<T>(
    context: &Arc<Context>,
    node: &NodeId,
    store: &mut LedgerStore,
    change: impl Fn(&mut Ledger) -> T,
) -> Result<T, Error> {
    let written = store.update(|ledger, _| {
        let before = ledger.incidents.clone();
        let result = change(ledger);
        let concluded = inquiry::concluded(&before, ledger);
        (result, incident::events(&before, ledger), concluded)
    });
    let (result, notes, concluded) = written.await?;
    for cause in concluded {
        context.metrics.incident_concluded(cause);
    }
    if !notes.is_empty() {
        let mut visit = SiteVisit::new(&context.observer, &node.site, Checkers::default());
        // Only a Cluster owns its ledger.
        if node.site.remote && store.owners.is_empty() {
            visit.secret = site_secrets::find_secrets(context.management(), &node.site).await?;
        }
        events::publish_on_nodes(context, &visit.connect().await, notes);
    }
    Ok(result)
}
