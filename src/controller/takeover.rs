//! Notices debts that nobody is driving, and takes them over.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Controller;
use super::driver::{self, Claim};
use super::ledger::Handle;
use crate::api::ledger::Lease;
use crate::observe::site::SiteId;
use crate::plan::lease::{self, LAPSE, Replica};
use crate::sync::Locked;

const TICK: Duration = Duration::from_millis(250);
const AFTER_ERROR: Duration = Duration::from_secs(1);
/// When the API comes back, the driver was cut off just as we were. It gets this long to renew.
const AFTER_OUTAGE: Duration = Duration::from_secs(6);

/// A lease as this replica first saw it.
#[derive(Clone)]
struct Sighting {
    lease: Lease,
    /// What the watch showed, which lags if the watch has gone silent.
    watched: Lease,
    since: Instant,
    not_before: Instant,
    api_was_down: bool,
}

impl Sighting {
    fn new(lease: Lease) -> Self {
        let now = Instant::now();
        Self {
            watched: lease.clone(),
            lease,
            since: now,
            not_before: now,
            api_was_down: false,
        }
    }
}

pub async fn run(controller: Arc<Controller>) {
    let mut sightings: BTreeMap<(SiteId, String), Arc<Mutex<Sighting>>> = BTreeMap::new();
    while !controller.is_stopping() {
        let leases = controller.cache.leases();
        sightings.retain(|key, sighting| leases.get(key) == Some(&sighting.locked().watched));
        for ((site, node), lease) in leases {
            let shared = sightings
                .entry((site.clone(), node.clone()))
                .or_insert_with(|| Arc::new(Mutex::new(Sighting::new(lease))));
            let sighting = shared.locked().clone();
            let due = Instant::now() >= sighting.not_before
                && lease::is_up_for_taking(
                    &sighting.lease,
                    sighting.since.elapsed(),
                    me(&controller, &node),
                );
            if let Some(claim) = due
                .then(|| driver::claim(&controller, &site, &node))
                .flatten()
            {
                tokio::spawn(try_to_take(
                    controller.clone(),
                    claim,
                    site,
                    node,
                    shared.clone(),
                ));
            }
        }
        tokio::time::sleep(TICK).await;
    }
}

async fn try_to_take(
    controller: Arc<Controller>,
    claim: Claim,
    site: SiteId,
    node: String,
    shared: Arc<Mutex<Sighting>>,
) {
    let sighting = shared.locked().clone();
    let mut ledger = Handle::new(controller.home(), site);
    let me = me(&controller, &node);
    let waits_for_driver =
        sighting.api_was_down && !lease::is_up_for_taking(&sighting.lease, Duration::ZERO, me);
    let writing_at = Instant::now();
    let taken = ledger.update(|ledger, _| {
        (!waits_for_driver)
            .then(|| lease::take_over(ledger, &node, &sighting.lease, me, controller.now()))
            .flatten()
    });
    let taken = taken.await;
    let mut next = shared.locked();
    match taken {
        Ok(Some(drive)) => {
            tracing::warn!(
                node,
                from = sighting.lease.driver,
                "took over a power-on that is owed"
            );
            driver::start(claim, drive, ledger, writing_at, None);
        }
        Ok(None) => match ledger
            .status()
            .nodes
            .remove(&node)
            .and_then(|record| record.owed)
        {
            Some(debt) if debt.lease != sighting.lease => {
                *next = Sighting {
                    watched: sighting.watched,
                    ..Sighting::new(debt.lease)
                }
            }
            Some(_) => {
                (next.not_before, next.api_was_down) = (Instant::now() + AFTER_OUTAGE, false)
            }
            None => next.not_before = Instant::now() + LAPSE,
        },
        Err(error) => {
            controller.api_failed("take over a power-on that is owed", &error);
            (next.not_before, next.api_was_down) = (Instant::now() + AFTER_ERROR, true);
        }
    }
}

fn me<'a>(controller: &'a Controller, node: &str) -> Replica<'a> {
    Replica {
        id: &controller.replica,
        on_target: controller.observer.is_own_node_name(node),
    }
}
