//! What a reconcile adds to the incident of its remediation.

use super::status;
use super::step::Step;
use crate::api::{GoDuration, Ledger, Phase};
use crate::plan::facts::{Hardware, Policy, Snapshot, after, health, is_future};
use crate::plan::ledger::incident;

/// A hold often ends at once, and the attempt should then have the BMC and the ledger to itself. So the
/// hardware log is read only once a hold has lasted this long.
const PASSING_HOLD: GoDuration = GoDuration::seconds(15);

/// Enters what a reconcile has come to. The steps of an attempt come through [`Ledger::log`].
pub(crate) fn record_step(step: &Step, snapshot: &mut Snapshot, policy: &Policy) {
    let now = snapshot.now.wall;
    let summary = status::to_report(step, snapshot, policy);
    if summary.is_none() && !matches!(step, Step::Start(_)) {
        return;
    }
    let is_final = summary.as_ref().is_some_and(|it| it.phase.is_final());
    if !is_final || is_final_at_first_look(snapshot) {
        incident::open(snapshot, policy);
    }
    let mut fences = snapshot.target_fences();
    fences.retain(|it| !is_future(it.at, now));
    let before_cut = matches!(step, Step::Start(permit) if permit.cut().is_some());
    let report = before_cut.then(|| host_report(snapshot));
    let knows_bmc = snapshot
        .target_record()
        .is_some_and(|it| it.hardware.is_some());
    let system = snapshot.system().filter(|it| !it.is_another_host);
    let hardware = system.map(|it| it.hardware.clone());
    let Some(incident) = snapshot.ledger.incident_of(&snapshot.remediation.id.uid) else {
        return;
    };
    if let Some(hardware) = &hardware {
        incident.note_hardware(hardware);
    }
    fences.iter().for_each(|fence| incident.add_fence(fence));
    if let Some(report) = report {
        incident.end_wait(now);
        incident.add(now, "BmcReport", &report);
    }
    match summary {
        Some(it) if is_final => incident.close(now, &it.reason, &it.message),
        Some(it) if matches!(it.phase, Phase::Holding | Phase::Booting) => {
            let is_hold = it.phase == Phase::Holding;
            let read_at = if is_hold {
                after(now, PASSING_HOLD)
            } else {
                now
            };
            incident.wait(now, &it.reason, &it.message, knows_bmc.then_some(read_at));
        }
        _ => {}
    }
}

/// Ends the incident of a remediation that is being deleted.
pub(crate) fn record_deletion(ledger: &mut Ledger, snapshot: &Snapshot, policy: &Policy) {
    let Some(incident) = ledger.incident_of(&snapshot.remediation.id.uid) else {
        return;
    };
    let has_failed = health::failed_at(snapshot, policy).is_some();
    let healthy = if has_failed { None } else { snapshot.node() };
    let is_gone = snapshot.node_is_gone || snapshot.is_machine_going();
    incident.close_unattended(healthy, is_gone, snapshot.now.wall);
}

/// Whether a remediation that ends now has had no incident, as when it only observes.
fn is_final_at_first_look(snapshot: &Snapshot) -> bool {
    let remediation = &snapshot.remediation;
    let mut incidents = snapshot.ledger.incidents.iter();
    !remediation.status.phase.is_some_and(Phase::is_final)
        && !incidents.any(|it| it.is_of(&remediation.id.uid))
}

fn host_report(snapshot: &Snapshot) -> String {
    let hardware = snapshot.system().map(|it| &it.hardware);
    let health = hardware.and_then(|it| Some(it.health?.to_string()));
    let progress = hardware.and_then(Hardware::boot_stage);
    let [health, progress] = [health, progress].map(|it| it.unwrap_or("not given".into()));
    format!("Before the power-off, Status.Health is {health}, and BootProgress is {progress}.")
}
