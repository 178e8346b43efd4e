//! `tnr rescue` when Pacemaker has given up on a fence.

use crate::harness::json::{items, text};
use crate::harness::wait_until;
use crate::rig::sandbox::sandboxed;
use crate::rig::{QUICK, Rig};

#[test]
fn pacemaker_fences_once_a_busy_bmc_has_recovered() {
    sandboxed(|| {
        let rig = Rig::without_rescue(&[]);
        rig.start_rescue_with_kubeconfig(&[QUICK]);
        rig.stall_fence();
        assert_eq!(rig.fences("success"), 0);
        assert!(!rig.writer.is_up());

        rig.b.bmc.clear_faults();
        rig.wait_for_api();
        assert_eq!(rig.fences("success"), 1);
        wait_until("the Event", || {
            let events = rig.get("/api/v1/events");
            items(&events["items"]).iter().any(|event| {
                event["reason"] == "RescueFenceRetried"
                    && text(&event["involvedObject"]["name"]) == rig.b.name
            })
        });
        rig.wait_for_both_voters();
        assert_eq!(rig.b.resets(), ["pacemaker ForceOff", "pacemaker On"]);
        assert_eq!(rig.a.resets(), [""; 0]);
    });
}
