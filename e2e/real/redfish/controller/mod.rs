//! What needs the controller to be a process: its log, its environment, its memory and its sockets.
//! The table of BMC faults is in `simulated/redfish_controller`.

mod resources;
mod secrets;
mod sushy;

use serde_json::{Value, json};

use crate::harness::bmc::{Bmc, Power};
use crate::harness::json::merged;
use crate::harness::{Remediation, Site, wait_until};

/// Remediates node-b, with time to spare on a slow machine.
fn remediate(site: &Site) -> Remediation {
    let timeouts = json!({"boot": "5m", "powerOff": "5m", "powerOn": "5m"});
    site.remediate(&site.b, json!({ "timeouts": timeouts }))
}

/// Makes node-b's fencing Secret what it was at first, with these keys changed.
fn set_keys(site: &Site, keys: &Value) {
    let secret = merged(site.b.secret(), &json!({ "stringData": keys }));
    site.api.apply(&secret);
}

/// Waits for the remediation to go. Asserts one cycle, one request at a time, and a logout.
fn assert_cycled(bmc: &Bmc, remediation: &Remediation) {
    remediation.wait_until_gone();
    assert_eq!(bmc.host().history(), [Power::Off, Power::On]);
    assert_eq!(bmc.max_concurrent(), 1);
    wait_until("the logout", || bmc.open_sessions().is_empty());
}
