//! Names each write and each power request by what it does.

use http::Method;
use serde_json::Value;

use crate::harness::json::{items, text};
use crate::harness::link::Sent;
use crate::harness::{NODE_B, POWER_RECORD};

pub const FINALIZER_ADDED: &str = "finalizer added";
pub const FINALIZER_REMOVED: &str = "finalizer removed";
pub const TAINT: &str = "taint added";
pub const UNTAINT: &str = "taint removed";
pub const CLAIM: &str = "Node claimed";
pub const NODE_RECORD: &str = "Node's record updated";
pub const DELETE: &str = "remediation deleted";
pub const EVENT: &str = "Event";
pub const SIGN_OF_LIFE: &str = "replica's Lease renewed";
pub const HOLDING: &str = "status: Holding";
pub const BOOTING: &str = "status: Booting";

pub const OBSERVATION: &str = "ledger: observation";
pub const RENEWAL: &str = "ledger: renewal";
pub const RECORD: &str = "ledger: AttemptStarted";
pub const RECORD_ESCALATION: &str = "ledger: Escalating";
pub const SHUTDOWN_SENT: &str = "ledger: GracefulShutdown sent";
pub const FORCE_OFF_SENT: &str = "ledger: ForceOff sent";
pub const HOST_OFF: &str = "ledger: HostOff";
pub const HAND_OFF_ENDED: &str = "ledger: hand-off ended";
pub const ON_SENT: &str = "ledger: PowerOnSent";
pub const HOST_ON: &str = "ledger: HostOn";
/// Only where it is a write of its own, after [`HOST_ON`].
pub const SETTLED: &str = "ledger: settled";

pub const SHUTDOWN: &str = "BMC: GracefulShutdown";
pub const FORCE_OFF: &str = "BMC: ForceOff";
pub const ON: &str = "BMC: On";

/// The name of the step that writes this phase to the remediation's status.
fn status(phase: &Value) -> String {
    format!("status: {}", text(phase))
}

/// The status that a write to the ledger replaces, as its writer had read it.
pub fn replaced_status(request: &Sent) -> &Value {
    let replaced = request.based_on.as_ref();
    replaced.map_or(&Value::Null, |ledger| &ledger.value["status"])
}

/// The steps that a request takes; none for a read. One write to the ledger can be several steps.
pub fn names(request: &Sent) -> Vec<String> {
    let Sent {
        method, path, body, ..
    } = request;
    let about = |plural: &str| path.split('/').any(|part| part == plural);
    let finalizers = &body["metadata"]["finalizers"];
    let taints = &body["spec"]["taints"];
    let either = |list: &Value, added: &str, removed: &str| {
        String::from(if items(list).is_empty() {
            removed
        } else {
            added
        })
    };
    vec![match *method {
        Method::GET => return Vec::new(),
        Method::PUT if about("powerledgers") => {
            return ledger_steps(replaced_status(request), &body["status"]);
        }
        _ if about("leases") => SIGN_OF_LIFE.into(),
        Method::POST if about("Actions") => format!("BMC: {}", text(&body["ResetType"])),
        Method::POST if about("events") => EVENT.into(),
        Method::PATCH if about("nodes") && taints.is_array() => either(taints, TAINT, UNTAINT),
        Method::PATCH if about("nodes") => node_step(body).into(),
        Method::DELETE if about("twonoderemediations") => DELETE.into(),
        Method::PATCH if about("twonoderemediations") && finalizers.is_array() => {
            either(finalizers, FINALIZER_ADDED, FINALIZER_REMOVED)
        }
        Method::PATCH if about("twonoderemediations") && about("status") => {
            status(&body["status"]["phase"])
        }
        _ => format!("{method} {path}"),
    }]
}

fn node_step(patch: &Value) -> &'static str {
    let record = text(&patch["metadata"]["annotations"][POWER_RECORD]);
    if record.contains(r#""lock""#) {
        CLAIM
    } else {
        NODE_RECORD
    }
}

fn ledger_steps(old: &Value, new: &Value) -> Vec<String> {
    let is_new = |entry: &&Value| !items(&old["history"]).contains(entry);
    let name = |entry: &Value| match text(&entry["reason"]) {
        "PowerOffSent" if text(&entry["message"]).contains("ForceOff") => FORCE_OFF_SENT.into(),
        "PowerOffSent" => SHUTDOWN_SENT.into(),
        reason => format!("ledger: {reason}"),
    };
    let entries = items(&new["history"]).iter();
    let mut names: Vec<String> = entries.filter(is_new).map(name).collect();
    let [before, after] = [old, new].map(|ledger| &ledger["nodes"][NODE_B]["owed"]);
    if before["stage"] == "HandedOff" && after["stage"] == "PoweringOn" {
        names.push(HAND_OFF_ENDED.into());
    }
    if names.is_empty() {
        names.push(String::from(match after {
            _ if before == after => OBSERVATION,
            Value::Null => SETTLED,
            _ => RENEWAL,
        }));
    }
    names
}
