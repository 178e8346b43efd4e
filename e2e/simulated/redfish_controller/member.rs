//! A live Pacemaker member whose BMC has no graceful shutdown.

use serde_json::json;

use super::case::site;
use crate::harness::bmc::{Effect, Fault, When};

#[test]
fn without_graceful_shutdown_a_member_is_forced_off_only_if_that_is_allowed() {
    let site = site();
    let action = json!({
        "target": site.b.bmc.host().path() + "/Actions/ComputerSystem.Reset",
        "ResetType@Redfish.AllowableValues": ["On", "ForceOff", "Off"],
    });
    let patch = Effect::Patch(json!({"Actions": {"#ComputerSystem.Reset": action}}));
    site.b.bmc.inject(Fault::new(When::Read, patch));
    site.let_pacemaker_fence(true);
    site.b.lose_kubelet();
    let _tnr = site.tnr().start();

    let spec = json!({"liveMember": "GracefulOnly"});
    let remediation = site.remediate(&site.b, spec);
    remediation.wait_until("a hold that names the missing reset type", &|it| {
        it["status"]["phase"] == "Holding" && it["status"].to_string().contains("GracefulShutdown")
    });
    site.wait_for_samples(2);
    assert!(site.b.resets().is_empty());

    remediation.patch_spec(&json!({"liveMember": "GracefulThenForce"}));
    remediation.wait_until_gone();
    assert_eq!(site.b.resets()[0], "ForceOff");
    assert!(!site.b.bmc.resets().contains(&"GracefulShutdown".into()));
}
