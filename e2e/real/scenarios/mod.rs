//! The scenarios that need a real API server or a real process. The others are in `simulated`.

mod api;
mod attempts;
mod kubeconfigs;
mod kubectl;
mod process;
mod proxy;
mod test_harness;

use serde_json::{Value, json};

use crate::harness::Host;
use crate::harness::bmc::{Effect, Fault, When};

/// Changes to a spec under which no deadline passes, however slow the machine.
fn long_timeouts() -> Value {
    let timeouts = json!({
        "boot": "5m", "gracefulShutdown": "5m", "powerOff": "5m", "powerOn": "5m", "handoff": "5m",
    });
    json!({"timeouts": timeouts})
}

/// Keeps a host off, and its attempt open, until the BMC's faults are cleared.
fn refuse_power_on(host: &Host) {
    host.bmc
        .inject(Fault::new(When::Reset("On"), Effect::refuse(500)));
}
