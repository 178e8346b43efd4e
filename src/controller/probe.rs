//! The task that reads each BMC of our own cluster now and then, so that a fault is found before a
//! failure.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Controller;
use crate::bmc;
use crate::bmc::credentials::{self, Missing};
use crate::kubernetes::Error;
use crate::observe::Target;
use crate::plan::{BmcReading, probe};
use crate::platform::node;
use crate::store::LedgerStore;

const TICK: Duration = Duration::from_secs(1);
const TICK_UNTIL_NODES_ARE_LISTED: Duration = Duration::from_millis(100);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(10);

pub async fn run(controller: Arc<Controller>) {
    let mut due: HashMap<String, Instant> = HashMap::new();
    while !controller.is_stopping() {
        let nodes = controller.cache.node_facts();
        due.retain(|name, _| nodes.iter().any(|node| node.name == *name));
        for node in nodes {
            if due.get(&node.name).is_some_and(|at| Instant::now() < *at) {
                continue;
            }
            let result = Box::pin(probe(&controller, &node.name)).await;
            let interval = result.unwrap_or_else(|error| {
                controller.api_failed("record a BMC probe", &error);
                RETRY_AFTER_ERROR
            });
            // The jitter lets one replica see that the other has just probed.
            let interval = interval.mul_f64(1.0 + fastrand::f64() / 20.0);
            due.insert(node.name, Instant::now() + interval);
        }
        // Not on each change, which would wake both replicas together.
        let tick = if due.is_empty() {
            TICK_UNTIL_NODES_ARE_LISTED
        } else {
            TICK
        };
        tokio::time::sleep(tick).await;
    }
}

/// Returns how long the node's next probe can wait.
async fn probe(controller: &Controller, name: &str) -> Result<Duration, Error> {
    let client = controller.management();
    let site = controller.local_site();
    let mut store = LedgerStore::open(client, &site).await?;
    let Some(node) = client.all().get(name).await? else {
        return Ok(probe::INTERVAL);
    };
    let mut target = Target::new(site.clone(), Ok(name.into()));
    let machine_found = target.find_machine(client, Some(&node)).await;
    let host = machine_found.and(target.host(client).await);
    let secret = credentials::find(client, &site, Some(&node), host.as_ref()).await;

    let record = store.node_record(name);
    let version = secret.as_ref().ok().map(|secret| secret.version.as_str());
    if let Some(delay) = probe::postponement(record, version, Timestamp::now()) {
        return Ok(delay);
    }
    let reading = match secret {
        Ok(secret) => {
            let opened = bmc::open(&mut store, site.node(name), secret, &controller.metrics);
            opened.await?.reading
        }
        Err(Missing::NoneExist(_)) if !probe::expects_credentials(record) => {
            return Ok(probe::WHILE_NOT_READY);
        }
        Err(missing) => BmcReading::NoCredentials(missing.to_string()),
    };
    let facts = node::facts(&node);
    let recorded =
        store.update(|ledger, _| probe::record(ledger, &facts, &reading, Timestamp::now()));
    recorded.await
}
