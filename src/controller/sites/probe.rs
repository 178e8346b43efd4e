//! The task that reads each BMC of our own cluster now and then, so that a fault is found before a
//! failure. Each probe is a task of its own, so a silent BMC delays no control-plane node's.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::task::JoinSet;

use crate::bmc::credentials::{self, Missing};
use crate::bmc::{self};
use crate::clock;
use crate::controller::Controller;
use crate::kubernetes::Error;
use crate::observe::Target;
use crate::plan::readiness::probe::{self, ProbeSchedule};
use crate::plan::readiness::replicas;
use crate::platform::node;
use crate::store::{LedgerStore, WritePacer};

/// The pace of the workers' probes. Starting on each change instead would wake both replicas together.
const TICK: Duration = Duration::from_secs(1);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(10);

pub async fn run(controller: Arc<Controller>) {
    let mut schedule = ProbeSchedule::default();
    let mut running = JoinSet::new();
    let pacer = Arc::new(WritePacer::default());
    let site = controller.local_site();
    controller.cache.nodes_are_known().await;
    while !controller.is_stopping() {
        while let Some(Ok((name, next_at))) = running.try_join_next() {
            schedule.ended(name, next_at);
        }
        let names = controller.cache.node_names().into_iter();
        let (control_plane, workers): (BTreeSet<_>, _) =
            names.partition(|name| controller.cache.is_control_plane(&site, name));
        for name in schedule.start(
            &control_plane,
            &workers,
            clock::uptime(),
            fastrand::usize(..),
        ) {
            let pacer = workers.contains(&name).then(|| pacer.clone());
            let controller = controller.clone();
            running.spawn_local(async move {
                let result = probe(&controller, &name, pacer).await;
                let interval = result.unwrap_or_else(|error| {
                    controller.api_failed("record a BMC probe", &error);
                    RETRY_AFTER_ERROR
                });
                // The jitter lets one replica see that the other has just probed.
                let interval = interval.mul_f64(1.0 + fastrand::f64() / 20.0);
                (name, clock::uptime() + interval)
            });
        }
        tokio::time::sleep(TICK).await;
    }
    // A login that was claimed is still to be counted.
    running.detach_all();
}

/// Returns how long the node's next probe can wait.
async fn probe(
    controller: &Controller,
    name: &str,
    pacer: Option<Arc<WritePacer>>,
) -> Result<Duration, Error> {
    let client = controller.management();
    let site = controller.local_site();
    let interval = controller.probe_interval;
    let Some(node) = client.all().get(name).await? else {
        return Ok(interval);
    };
    let mut target = Target::new(site.clone(), Ok(name.into()));
    let facts = node::facts(&node);
    let is_pacemakers = controller.cache.is_pacemakers(&site, name);
    // A worker has a BareMetalHost whether or not anybody wants it remediated.
    let is_wanted =
        facts.control_plane || is_pacemakers || controller.allows_workers.load(Ordering::Relaxed);
    let mut host = Ok(None);
    if is_wanted {
        let machine_found = target.find_machine(client, Some(&node)).await;
        host = machine_found.and(target.host(client).await);
    }
    let secret = credentials::find(client, &site, Some(&node), host.as_ref()).await;

    // The ledger may be large, so it is not read for a node that may well have no BMC.
    let cached = controller.cache.node_record(&site, name);
    let is_expected = is_pacemakers || (is_wanted && probe::expects_credentials(cached.as_ref()));
    let unprobed = probe::next_in(None, None, interval);
    match (&secret, &host) {
        (Err(Missing::NoneExist(_)), _) if !is_expected => {
            if cached.is_some_and(|it| it.probe.is_some()) {
                let mut store = LedgerStore::new(client, &site);
                store
                    .update(|ledger, _| probe::forget(ledger, name))
                    .await?;
            }
            return Ok(unprobed);
        }
        (Err(missing), Err(_)) if !is_expected => {
            controller.api_failed(&format!("probe the BMC of {name}"), missing);
            return Ok(unprobed);
        }
        _ => {}
    }
    let mut store = LedgerStore::open(client, &site).await?;
    store.pacer = pacer;
    let ledger = store.ledger();
    if !facts.control_plane && !ledger.has_room_for(name) {
        return Ok(interval);
    }
    let parsed = secret.as_ref().ok().map(credentials::parse);
    let key = parsed.and_then(Result::ok).map(|it| it.login_key());
    let between = probe::interval_on(controller.observer.is_own_node_name(name), interval);
    let now = clock::wall();
    if let Some(delay) = probe::postponement(&ledger, name, key.as_deref(), between, now) {
        return Ok(delay);
    }
    // A slow BMC must not keep a copy of a large ledger in memory.
    drop(ledger);
    let opened = bmc::open_found(&mut store, site.node(name), secret, &controller.bmc);
    let reading = opened.await?.reading;
    let recorded = store.update(|ledger, _| {
        let now = clock::wall();
        if probe::record(ledger, &facts, &reading, now) {
            replicas::answer(ledger, controller.replica_name(), interval, now);
        }
        probe::next_in(ledger.nodes.get(name), Some(&reading), between)
    });
    recorded.await
}
