//! Finding out from their Leases which replicas are running.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;

use super::{Finding, Severity};
use crate::clock;
use crate::kubernetes::Error;
use crate::observe::Observer;
use crate::plan::readiness::replicas::{RENEWED_WITHIN, Replicas};
use crate::platform::lease;

const POLL: Duration = Duration::from_millis(250);

/// The nodes that have a running replica, or `None` if that cannot be told, and what to say of it.
pub async fn find(observer: &Observer) -> (Option<BTreeSet<String>>, Option<Finding>) {
    let namespace = &observer.namespace;
    match watch_leases(observer).await {
        Ok(running) if running.is_empty() => {
            let message =
                format!("No replica is running. See why: kubectl -n {namespace} get pods");
            (Some(running), Some(Severity::Error.of(message)))
        }
        Ok(running) => (Some(running), None),
        Err(error) => {
            let message =
                format!("Whether a replica runs: cannot list the Leases in {namespace}: {error}.");
            (None, Some(Severity::NotChecked.of(message)))
        }
    }
}

/// Lists the Leases. If one looks old, or there is none, a running replica gets the time to renew.
async fn watch_leases(observer: &Observer) -> Result<BTreeSet<String>, Error> {
    let api = observer.management.namespaced(&observer.namespace);
    let mut replicas = Replicas::default();
    let deadline = clock::uptime() + RENEWED_WITHIN;
    loop {
        lease::record(&lease::list(&api).await?, &mut replicas);
        if !replicas.is_in_doubt() || clock::uptime() >= deadline {
            return Ok(replicas.running(clock::uptime()));
        }
        sleep(POLL).await;
    }
}
