//! Tests each step of reaching a node's BMC. Failed logins count against the controller's allowance.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::hardware::{self, HardwareReport};
use crate::bmc::{self, LoginSteps, Opened, credentials};
use crate::clock;
use crate::observe::{Observed, Observer};
use crate::plan::{BmcObservation, BmcReading};

const BUSY_INTERVAL: Duration = Duration::from_millis(500);
const MAX_BUSY_WAITS: usize = 80;

/// Reads the node's BMC into the snapshot, and returns how each step went and what it says of the host.
pub async fn read(
    observer: &Observer,
    observed: &mut Observed,
    node: &Node,
) -> anyhow::Result<(LoginSteps, Option<HardwareReport>)> {
    let (mut steps, mut hardware) = (LoginSteps::default(), None);
    let Opened { reading, session } = log_in(observer, observed, node, &mut steps).await?;
    if let (Ok(system), Some(mut session)) = (reading.system(), session) {
        steps.finish(&session, system);
        let record = observed.store.node_record(&session.node.name);
        session.look_for_work(record).await;
        observer.add_session(observed, &session).await;
        hardware = hardware::read(observed, &mut session).await;
        session.close().await;
    } else {
        steps.fail(reading.system().err().unwrap_or_default());
        let node = observed.site.id.node(&node.name_any());
        observed.snapshot.bmc = Some(BmcObservation::new(node, reading, clock::uptime(), 0.0));
    }
    Ok((steps, hardware))
}

/// Opens a session, and waits for its turn if the controller is trying the same credentials.
async fn log_in(
    observer: &Observer,
    observed: &mut Observed,
    node: &Node,
    steps: &mut LoginSteps,
) -> anyhow::Result<Opened> {
    let site = &observed.site.id;
    let host = observed.host.as_ref();
    let store = &mut observed.store;
    let found = credentials::find(&observer.management, site, Some(node), host).await;
    for _ in 0..MAX_BUSY_WAITS {
        let node = site.node(&node.name_any());
        match bmc::open_found(store, node, found.clone(), &observer.bmc, Some(steps)).await {
            Ok(opened) if opened.reading == BmcReading::Busy => {}
            Ok(opened) => return Ok(opened),
            Err(error) => {
                let why = format!(
                    "A login must be counted in the ledger, which cannot be written: {error}."
                );
                return Ok(BmcReading::unavailable(why).into());
            }
        }
        tokio::time::sleep(BUSY_INTERVAL).await;
        store.read().await?;
    }
    let why = "The controller is trying these credentials just now. Try again.";
    Ok(BmcReading::unavailable(why).into())
}
