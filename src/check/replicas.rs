//! Finds out from their Leases which replicas are running.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;

use super::{Finding, Severity};
use crate::clock;
use crate::kubernetes::Error;
use crate::observe::Observer;
use crate::plan::readiness::replicas::{RENEWED_WITHIN, Replicas};
use crate::platform::lease::replica;

const POLL: Duration = Duration::from_millis(250);

/// The nodes that have a running replica, or `None` if the Leases cannot be read. Adds a finding
/// unless a replica is known to run.
pub async fn find(observer: &Observer, findings: &mut Vec<Finding>) -> Option<BTreeSet<String>> {
    let namespace = &observer.namespaces.own;
    let running = watch_leases(observer).await;
    match &running {
        Ok(running) if running.is_empty() => findings.push(Severity::Error.of(format!(
            "No replica is running. See why: kubectl -n {namespace} get pods"
        ))),
        Ok(_) => {}
        Err(error) => findings.push(Severity::NotChecked.of(format!(
            "Whether a replica runs: cannot list the Leases in {namespace}: {error}."
        ))),
    }
    running.ok()
}

/// Lists the Leases. If one looks old, or there is none, waits until a running replica would have
/// renewed its Lease.
pub async fn watch_leases(observer: &Observer) -> Result<BTreeSet<String>, Error> {
    let api = observer.management.namespaced(&observer.namespaces.own);
    let mut replicas = Replicas::default();
    let deadline = clock::uptime() + RENEWED_WITHIN;
    loop {
        replica::record(&api.list().await?, &mut replicas);
        if !replicas.is_in_doubt() || clock::uptime() >= deadline {
            return Ok(replicas.running(clock::uptime()));
        }
        sleep(POLL).await;
    }
}
