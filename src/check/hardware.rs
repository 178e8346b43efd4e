//! What `tnr check` shows of a host's hardware, and of the account's right to reset it.

use serde::Serialize;

use crate::api::{FailingPart, Health, Nameplate, NodeRecord};
use crate::bmc::BmcSession;
use crate::clock;
use crate::observe::Observed;
use crate::plan::NodeFacts;

/// The hardware of one host. None of it decides a cut, and only `mayReset` can fail the check.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HardwareReport {
    #[serde(flatten)]
    pub nameplate: Nameplate,
    pub health: Option<Health>,
    pub failing_parts: Vec<FailingPart>,
    pub boot_stage: Option<String>,
    /// Whether the account may reset the host. `None` if the BMC does not say.
    pub may_reset: Option<bool>,
    /// The evidence for that.
    pub may_reset_message: String,
}

/// Reads the hardware, and enters the account's rights in the snapshot, so that the coverage goes by them.
pub async fn read(observed: &mut Observed, session: &mut BmcSession) -> Option<HardwareReport> {
    let (name, reading) = (session.node.name.clone(), session.reading());
    let system = reading.system().ok()?;
    let (checkup, single_parts) = session.inspect(observed.store.node_record(&name)).await?;
    let snapshot = &mut observed.snapshot;
    let node = NodeFacts {
        name: name.clone(),
        ..snapshot.target.clone().unwrap_or_default()
    };
    snapshot.ledger.record_system(&node, system, clock::wall());
    snapshot.ledger.record_checkup(&name, system, &checkup);
    if !checkup.links.refused.is_empty() {
        // Nobody should ask for these links again. If the write fails, a probe learns that by itself.
        let store = &mut observed.store;
        let _ =
            (store.update(|ledger, _| ledger.record_links(&name, system, &checkup.links))).await;
    }

    let (may_reset, may_reset_message) = right_to_reset(&name, snapshot.ledger.nodes.get(&name));
    let hardware = &system.hardware;
    let mut failing_parts = hardware.failing_parts.clone();
    let is_new = |part: &FailingPart| hardware.failing_parts.iter().all(|it| it.name != part.name);
    failing_parts.extend(single_parts.into_iter().filter(is_new));
    Some(HardwareReport {
        nameplate: hardware.nameplate.clone(),
        health: hardware.health,
        failing_parts,
        boot_stage: hardware.boot_stage(),
        may_reset,
        may_reset_message,
    })
}

fn right_to_reset(node: &str, record: Option<&NodeRecord>) -> (Option<bool>, String) {
    if let Some(obstacle) = record.and_then(|it| it.reset_obstacle(node)) {
        return (Some(false), obstacle);
    }
    match record.and_then(|it| it.hardware.as_ref()?.rights.as_ref()) {
        Some(rights) if rights.resets_anyway => (Some(true), "a reset has been accepted".into()),
        Some(rights) if rights.may_reset.is_some() => {
            let message = format!("the account has the role \"{}\"", rights.role);
            (Some(true), message)
        }
        _ => {
            let message =
                "unknown: the BMC does not show the account's rights, so only a drill can tell";
            (None, message.into())
        }
    }
}
