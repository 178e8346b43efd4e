//! Reads each BMC of our own cluster now and then, so that a fault is found before a failure.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Controller;
use super::contact::{self, Contact};
use super::ledger::Handle;
use crate::kubernetes::Error;
use crate::observe::credentials::{self, Missing};
use crate::observe::target::Target;
use crate::observe::{machine, node};
use crate::plan::probe::{self, INTERVAL};

const TICK: Duration = Duration::from_secs(1);
const UNTIL_NODES_ARE_LISTED: Duration = Duration::from_millis(100);
const WHEN_PUT_OFF: Duration = Duration::from_secs(10);

pub async fn run(controller: Arc<Controller>) {
    let mut due: HashMap<String, Instant> = HashMap::new();
    while !controller.is_stopping() {
        let nodes = controller.cache.nodes();
        due.retain(|name, _| nodes.iter().any(|node| node.name == *name));
        for node in nodes {
            if due.get(&node.name).is_some_and(|at| Instant::now() < *at) {
                continue;
            }
            let pause = Box::pin(probe(&controller, &node.name))
                .await
                .unwrap_or_else(|error| {
                    controller.api_failed("record a BMC probe", &error);
                    WHEN_PUT_OFF
                });
            // The jitter lets one replica see that the other has just been.
            due.insert(
                node.name,
                Instant::now() + pause.mul_f64(1.0 + fastrand::f64() / 20.0),
            );
        }
        // Not on each change, which would wake both replicas together.
        tokio::time::sleep(if due.is_empty() {
            UNTIL_NODES_ARE_LISTED
        } else {
            TICK
        })
        .await;
    }
}

/// Returns how long the node's next probe can wait.
async fn probe(controller: &Controller, name: &str) -> Result<Duration, Error> {
    let (home, site) = (controller.home(), controller.local_site());
    let mut ledger = Handle::new(home, site.clone());
    ledger.read().await?;
    let Some(node) = node::read(home, name).await.map_err(Error::Unreachable)? else {
        return Ok(INTERVAL);
    };
    let mut target = Target::new(site.clone(), Ok(name.into()));
    let host = match target.find_machine(home, Some(&node)).await {
        Ok(()) => machine::host(home, target.machine.as_ref())
            .await
            .unwrap_or_default(),
        Err(_) => None,
    };
    let secret = credentials::find(&controller.observer, &site, &node, host.as_ref()).await;
    let status = ledger.status();
    let record = status.nodes.get(name);
    if let Some(pause) = probe::put_off(
        record,
        secret.as_ref().ok().map(|secret| secret.version.as_str()),
        Timestamp::now(),
    ) {
        return Ok(pause);
    }
    let contact = match secret {
        Ok(secret) => contact::open(&mut ledger, name, secret, &controller.metrics).await?,
        Err(Missing::NoneExist(_)) if !probe::expects_credentials(record) => {
            return Ok(WHEN_PUT_OFF * 6);
        }
        Err(missing) => Contact::failed(missing.to_string()),
    };
    let (facts, reading) = (node.facts(), contact.for_planner());
    ledger
        .update(|ledger, _| probe::record(ledger, &facts, &reading, Timestamp::now()))
        .await
}
