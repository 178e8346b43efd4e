//! Names each write and each power request by what it does.

use http::Method;
use serde_json::Value;

use crate::harness::json::{items, text};
use crate::harness::{NODE_B, POWER_RECORD};

pub const FINALIZER_ADDED: &str = "finalizer added";
pub const FINALIZER_REMOVED: &str = "finalizer removed";
pub const TAINT: &str = "taint added";
pub const UNTAINT: &str = "taint removed";
pub const CLAIM: &str = "Node claimed";
pub const NODE_RECORD: &str = "Node's record updated";
pub const DELETE: &str = "remediation deleted";
pub const EVENT: &str = "Event";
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

/// When a breakpoint stops a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// The request has left `tnr`, and the server has not seen it.
    Before,
    /// The server has accepted it, and `tnr` has not seen the reply.
    After,
}

/// The name of the step that writes this phase to the remediation's status.
pub fn status(phase: &Value) -> String {
    format!("status: {}", text(phase))
}

/// The steps that a request takes; none for a read. One write to the ledger can be several steps,
/// and `ledger` is the status that it replaces.
pub fn names(method: &Method, path: &str, body: &Value, ledger: &Value) -> Vec<String> {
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
        Method::PUT if about("powerledgers") => return ledger_steps(ledger, &body["status"]),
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
