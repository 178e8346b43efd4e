//! Asking the replicas, through the ledger, whether they are running.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;

use super::{Finding, Inventory, Severity};
use crate::api::SiteId;
use crate::clock;
use crate::kubernetes::Error;
use crate::observe::Observer;
use crate::plan::readiness::replicas;
use crate::store::LedgerStore;

/// How long a replica has to answer. Only one that is missing makes the check wait so long.
const DEADLINE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

/// The nodes that have a running replica, or `None` if that cannot be told, and what to say of it.
pub async fn run(
    observer: &Observer,
    inventory: &Inventory,
) -> (Option<BTreeSet<String>>, Option<Finding>) {
    let flags = &inventory.flags;
    let Some(interval) = flags.probe_interval else {
        // The inventory reports a controller that has never run.
        let message = "Whether a replica runs: the controller is older than this command.";
        let has_run = !flags.watch_namespaces.is_empty();
        return (None, has_run.then(|| Severity::NotChecked.of(message)));
    };
    let (running, doubt) = match call(observer).await {
        Ok(running) => (running, None),
        Err(error) => (
            replicas::recent(flags, interval.0, clock::wall()),
            Some(Severity::NotChecked.of(format!(
                "Whether the replicas that the ledger lists still run: cannot call the roll: {error}."
            ))),
        ),
    };
    let namespace = &observer.namespace;
    let none = running.is_empty().then(|| {
        Severity::Error.of(format!(
            "No replica is running. See why: kubectl -n {namespace} get pods"
        ))
    });
    (Some(running), none.or(doubt))
}

/// Waits for every replica that the ledger lists, and strikes off those that do not answer.
async fn call(observer: &Observer) -> Result<BTreeSet<String>, Error> {
    let mut store = LedgerStore::new(&observer.management, &SiteId::local(&observer.namespace));
    let roll_call = store
        .update(|ledger, _| replicas::call_roll(ledger))
        .await?;
    let deadline = clock::instant() + DEADLINE;
    while clock::instant() < deadline {
        sleep(POLL).await;
        store.read().await?;
        let ledger = store.ledger();
        let answered = replicas::answered(&ledger, roll_call);
        if !answered.is_empty() && answered.len() == ledger.replicas.len() {
            return Ok(answered);
        }
    }
    store
        .update(|ledger, _| replicas::end_roll_call(ledger, roll_call))
        .await
}
