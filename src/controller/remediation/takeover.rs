//! The task that notices attempts which nobody is driving, and takes them over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::spawn_local;

use super::driver::{self, DriverSlot, Drivers};
use crate::api::NodeId;
use crate::clock;
use crate::plan::{LeaseTimer, Replica};
use crate::store::LedgerStore;

const INTERVAL: Duration = Duration::from_millis(250);

/// A try at a takeover is a task of its own, which reports to the timer when it ends.
type SharedTimer = Arc<Mutex<LeaseTimer>>;

pub async fn run(drivers: Arc<Drivers>) {
    let context = &drivers.context;
    let mut timers: BTreeMap<NodeId, SharedTimer> = BTreeMap::new();
    while !context.is_stopping() {
        let now = clock::uptime();
        let mut earlier = std::mem::take(&mut timers);
        context.cache.for_each_ledger(|site, ledger| {
            for (name, owed) in ledger.owed() {
                let node = site.node(name);
                let timer = match earlier.remove(&node) {
                    Some(timer) if timer.lock().is_for(owed) => timer,
                    _ => Arc::new(Mutex::new(LeaseTimer::new(owed, now))),
                };
                timers.insert(node, timer);
            }
        });
        for (node, timer) in &timers {
            let on_target = context.observer.is_own_node_name(&node.name);
            let replica = context.observer.replica(on_target);
            if timer.lock().is_due(&replica, now)
                && let Some(slot) = driver::take_slot(&drivers, node.clone())
            {
                spawn_local(take_over(slot, replica, timer.clone()));
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn take_over(slot: DriverSlot, replica: Replica, timer: SharedTimer) {
    let node = &slot.node.name;
    let mut store = LedgerStore::new(slot.drivers.context.management(), &slot.node.site);
    let began = clock::uptime();
    let taken =
        store.update(|ledger, _| timer.lock().take_over(ledger, node, &replica, clock::now()));
    match taken.await {
        Ok(Some(attempt)) => {
            let from = timer.lock().watched.driver.clone();
            tracing::warn!(node, from, "took over a power-on that is owed");
            driver::start(slot, attempt, store, began, None);
        }
        Ok(None) => {}
        Err(error) => {
            let action = "take over a power-on that is owed";
            slot.drivers.context.metrics.api_failed(action, &error);
            timer.lock().api_failed(clock::uptime());
        }
    }
}
