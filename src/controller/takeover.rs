//! The task that notices attempts which nobody is driving, and takes them over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Controller;
use super::driver::{self, Claim};
use crate::api::NodeId;
use crate::clock;
use crate::plan::{LeaseObserver, Replica};
use crate::store::LedgerStore;

const INTERVAL: Duration = Duration::from_millis(250);

/// A try at a takeover is a task of its own, which reports to the observer when it ends.
type SharedObserver = Arc<Mutex<LeaseObserver>>;

pub async fn run(controller: Arc<Controller>) {
    let mut observers: BTreeMap<NodeId, SharedObserver> = BTreeMap::new();
    while !controller.is_stopping() {
        let now = clock::uptime();
        let mut earlier = std::mem::take(&mut observers);
        controller.cache.for_each_ledger(|site, ledger| {
            for (name, owed) in ledger.owed() {
                let node = site.node(name);
                let observer = match earlier.remove(&node) {
                    Some(observer) if observer.lock().watched == owed.lease => observer,
                    _ => Arc::new(Mutex::new(LeaseObserver::new(owed.lease.clone(), now))),
                };
                observers.insert(node, observer);
            }
        });
        for (node, observer) in &observers {
            let on_target = controller.observer.is_own_node_name(&node.name);
            let replica = controller.observer.replica(on_target);
            if observer.lock().is_due(&replica, now)
                && let Some(claim) = driver::claim(&controller, node.clone())
            {
                tokio::spawn(take_over(claim, replica, observer.clone()));
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn take_over(claim: Claim, replica: Replica, observer: SharedObserver) {
    let node = &claim.node.name;
    let mut store = LedgerStore::new(claim.controller.management(), &claim.node.site);
    let began = clock::uptime();
    let taken = store.update(|ledger, _| {
        observer
            .lock()
            .take_over(ledger, node, &replica, clock::now())
    });
    match taken.await {
        Ok(Some(machine)) => {
            let from = observer.lock().watched.driver.clone();
            tracing::warn!(node, from, "took over a power-on that is owed");
            driver::start(claim, machine, store, began, None);
        }
        Ok(None) => {}
        Err(error) => {
            let action = "take over a power-on that is owed";
            claim.controller.api_failed(action, &error);
            observer.lock().api_failed(clock::uptime());
        }
    }
}
