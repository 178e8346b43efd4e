//! Whole remediations of node-b by `tnr run`.

use std::time::Duration;

use serde_json::json;

use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::json::text;
use crate::harness::{wait_for, wait_until};
use crate::install::EVENTS;
use crate::rig::sandbox::sandboxed;
use crate::rig::{PACEMAKER, Rig};

fn refuse_pacemaker(rig: &Rig, when: When) {
    rig.b
        .bmc
        .inject(Fault::new(when, Effect::refuse(500)).for_user(PACEMAKER));
}

#[test]
#[ignore = "in make verify"]
fn a_fenced_host_that_pacemaker_could_not_power_on_is_powered_on() {
    sandboxed(|| {
        // Without a timeout of its own the agent would wait for On until the fence had failed.
        let rig = Rig::start(&[("disable_timeout", "false"), ("power_timeout", "3")]);
        refuse_pacemaker(&rig, When::Reset("On"));
        rig.b.crash();
        let remediation = rig.remediate(json!({}));
        rig.expect_recovery(
            &remediation,
            &["pacemaker ForceOff", "pacemaker On", "tnr On"],
        );
        assert_eq!(rig.fences("success"), 1);
        assert!(rig.writer.failed_writes() > 0);
    });
}

#[test]
#[ignore = "in make verify"]
fn a_host_that_hangs_while_booting_is_cycled_after_boot_and_not_before() {
    sandboxed(|| {
        let rig = Rig::start(&[]);
        rig.b.state().hangs_on_next_boot = true;
        rig.b.crash();
        let remediation = rig.remediate(json!({"maxAttempts": 1}));
        remediation.wait_for_hold("StillBooting");
        remediation.patch_spec(&json!({"timeouts": {"boot": "15s"}}));
        let resets = [
            "pacemaker ForceOff",
            "pacemaker On",
            "tnr ForceOff",
            "tnr On",
        ];
        rig.expect_recovery(&remediation, &resets);

        let resets = rig.b.timed_resets();
        let booted_for = resets[2].1 - resets[1].1;
        // The API keeps whole seconds.
        assert!(booted_for >= Duration::from_secs(14), "{booted_for:?}");

        // The hosts' clocks are at UTC+5:30.
        let fence = tnr::pacemaker::fence(text(&rig.api.list(EVENTS)[0]["message"])).unwrap();
        let age = jiff::Timestamp::now().duration_since(fence.at);
        assert!(
            fence.succeeded && (0..15).contains(&age.as_mins()),
            "{fence:?}"
        );
    });
}

#[test]
fn a_member_with_a_dead_kubelet_leaves_without_a_fence_or_an_outage() {
    sandboxed(|| {
        let rig = Rig::start(&[]);
        rig.lose_kubelet();
        let remediation = rig.remediate(json!({}));
        rig.expect_recovery(&remediation, &["tnr GracefulShutdown", "tnr On"]);
        assert_eq!(rig.fences("success"), 0);
        assert_eq!(rig.writer.failed_writes(), 0);
    });
}

#[test]
#[ignore = "in make verify"]
fn a_member_that_ignores_the_shutdown_is_cut_once_and_pacemaker_powers_it_on() {
    sandboxed(|| {
        let rig = Rig::start(&[]);
        rig.b.state().ignores_shutdown = true;
        rig.lose_kubelet();
        let remediation = rig.remediate(json!({"timeouts": {"gracefulShutdown": "3s"}}));
        rig.expect_recovery(
            &remediation,
            &["tnr GracefulShutdown", "tnr ForceOff", "pacemaker On"],
        );
        assert_eq!(rig.fences("success"), 1);
        assert!(rig.writer.failed_writes() > 0);
    });
}

#[test]
fn a_cut_member_that_pacemaker_cannot_fence_is_powered_on_with_the_api_down() {
    sandboxed(|| {
        let rig = Rig::start(&[]);
        rig.b.state().hangs_on_next_boot = true;
        rig.lose_kubelet();
        let remediation =
            rig.remediate(json!({"liveMember": "Force", "timeouts": {"handoff": "15s"}}));
        rig.b.wait_for_resets(&["tnr ForceOff"]);
        refuse_pacemaker(&rig, When::Always);
        rig.b.wait_for_resets(&["tnr ForceOff", "tnr On"]);
        assert!(!rig.writer.is_up());

        // The worst order: Pacemaker has given up before the host is back.
        wait_until("Pacemaker to give up", || rig.fences("failed") >= 2);
        rig.b.resume_boot();
        rig.wait_for_both_voters();
        rig.wait_for_api();
        remediation.wait_until_gone();
        assert_eq!(rig.b.resets(), ["tnr ForceOff", "tnr On"]);
        assert_eq!(rig.a.resets(), [""; 0]);
        assert_eq!(rig.fences("success"), 0);
    });
}

/// Each hazard begins before the last one ends, so there is no moment at which to act.
#[test]
#[ignore = "in make verify"]
fn maintenance_standby_and_a_failed_fence_device_each_hold_the_cut() {
    sandboxed(|| {
        let rig = Rig::start(&[]);
        let pacemaker = |line: &str| rig.a.run(&line.split(' ').collect::<Vec<_>>());
        let sampled = |what, predicate: fn(&tnr::pacemaker::View) -> bool| {
            wait_for(what, || rig.view().filter(predicate))
        };

        pacemaker("crm_attribute --name maintenance-mode --update true");
        sampled("maintenance", |view| view.in_maintenance);
        rig.lose_kubelet();
        let remediation = rig.remediate(json!({}));
        remediation.wait_for_hold("InMaintenance");

        pacemaker("crm_attribute --node node-b --name standby --update on");
        pacemaker("crm_attribute --name maintenance-mode --delete");
        remediation.wait_for_hold("InStandby");

        // A changed device is restarted, which makes Pacemaker try the BMC.
        refuse_pacemaker(&rig, When::Always);
        pacemaker(
            "crm_resource --resource node-b_redfish --set-parameter power_wait --parameter-value 0",
        );
        sampled("a failed device", |view| {
            view.nodes[1].fencing_available == Some(false)
        });
        pacemaker("crm_attribute --node node-b --name standby --delete");
        remediation.wait_for_hold("FencingUnavailable");
        sampled("node-b's services", |view| view.nodes[1].etcd.is_running());
        assert_eq!(rig.b.resets(), [""; 0]);

        // Nothing but those hazards was holding it.
        rig.b.bmc.clear_faults();
        pacemaker("crm_resource --cleanup --resource node-b_redfish");
        rig.b.wait_for_resets(&["tnr GracefulShutdown"]);
    });
}
