//! What Pacemaker's fence agent does to a BMC.

use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use crate::harness::bmc::{self, Bmc, Power};
use crate::harness::json::{base64, text};

/// Pacemaker's own account on every BMC, so that the log shows who sent a request.
pub const PACEMAKER_ACCOUNT: &str = "pacemaker";
const DEADLINE: Duration = Duration::from_secs(10);

pub enum FenceResult {
    Fenced,
    StillOn,
}

/// Power-cycles the host. Like `fence_redfish`, this reports success even if the `On` fails.
pub async fn reboot(bmc: &Bmc) -> FenceResult {
    if bmc.host().power() == Power::On {
        reset(bmc, "ForceOff").await;
    }
    if bmc.host().power() == Power::On {
        return FenceResult::StillOn;
    }
    reset(bmc, "On").await;
    FenceResult::Fenced
}

async fn reset(bmc: &Bmc, reset_type: &str) {
    let credentials = base64(format!("{PACEMAKER_ACCOUNT}:{}", bmc::PASSWORD).as_bytes());
    let request = http::Request::post(bmc.host().path() + "/Actions/ComputerSystem.Reset")
        .header("authorization", format!("Basic {}", text(&credentials)))
        .header("content-type", "application/json")
        .body(json!({"ResetType": reset_type}).to_string());
    let peer = (Ipv4Addr::LOCALHOST, 0).into();
    // The reply is ignored, because the agent checks only the power state.
    let _ = timeout(DEADLINE, bmc.server().handle(request.unwrap(), peer)).await;
}
