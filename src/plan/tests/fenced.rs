//! The taint after a fence by Pacemaker.

use super::*;
use crate::api::ReleaseWorkloads;

/// A host that was last heard of 100 s ago, and hangs at boot after a fence 60 s ago.
fn fenced() -> Snapshot {
    hung().with(|s| {
        s.target_mut().last_heartbeat = Some(at(-100));
        s.fence(TARGET, -60);
    })
}

fn taints(snapshot: &Snapshot) -> bool {
    snapshot.plan().taint == Some(TaintChange::Add)
}

#[test]
fn the_taint_comes_at_once_and_the_host_keeps_its_time_to_boot() {
    let plan = fenced().plan();
    assert_eq!(plan.taint, Some(TaintChange::Add));
    assert_eq!(
        (plan.start, plan.finalizer),
        (None, Some(FinalizerChange::Add))
    );
    assert_eq!(
        plan.status.unwrap().status.next_action_time,
        Some(at(BOOT - 60))
    );
    assert!(taints(
        &fenced().with(|s| s.bmc = says(BmcReading::unavailable("silent")))
    ));
}

#[test]
fn it_needs_a_successful_fence_of_this_node_since_its_last_sign_of_life() {
    let changes: [fn(&mut Snapshot); 9] = [
        |s| s.target_mut().last_heartbeat = Some(at(-60)),
        |s| s.target_mut().last_heartbeat = None,
        |s| s.entry().seen.rebooted_at = Some(at(-30)),
        |s| {
            s.fences = Ok([Fence {
                succeeded: false,
                ..fence(TARGET, -60)
            }]
            .into())
        },
        |s| s.fences = Err("forbidden".into()),
        |s| s.fence(TARGET, DAY),
        |s| s.view().nodes[1].pending = true,
        |s| s.target_mut().taint = TaintState::Overruled,
        |s| s.remediation.drill = true,
    ];
    for (index, change) in changes.into_iter().enumerate() {
        assert!(!taints(&fenced().with(change)), "{index}");
    }
    let mut remote = fenced().with(|s| s.entry().seen.rebooted_at = Some(at(0)));
    remote.site.remote = true;
    remote.bmc.as_mut().unwrap().node.site.remote = true;
    assert!(taints(&remote));
    let mut of_peer = fenced().with(|s| s.fence(PEER, -60));
    of_peer.entry().last_power_request = Some(at(-60));
    assert!(!taints(&of_peer));
}

#[test]
fn a_pause_somebodys_work_and_the_policy_hold_it() {
    use Reason::*;
    let holds = [
        Paused,
        Duplicate,
        OwnNode,
        PacemakerStale,
        InMaintenance,
        InStandby,
        PacemakerFencing,
        NodeUpdating,
        NodeCordoned,
        DryRun,
    ];
    for (reason, hazard) in guards::HAZARDS.iter().filter(|it| holds.contains(&it.0)) {
        assert!(!taints(&fenced().with(hazard)), "{reason}");
    }
    for policy in [
        Policy {
            max_attempts: 0,
            ..Policy::default()
        },
        Policy {
            release_workloads: ReleaseWorkloads::None,
            ..Policy::default()
        },
    ] {
        assert_eq!(fenced().plan_under(&policy).taint, None);
    }
}

#[test]
fn it_goes_with_a_remediation_that_never_had_an_attempt() {
    let mut deleted = fenced();
    deleted.ledger = deleted.plan().ledger;
    deleted.remediation.deleting = true;
    deleted.remediation.has_finalizer = true;
    assert_eq!(deleted.plan().taint, Some(TaintChange::Remove));

    deleted.ledger = Ledger::default();
    assert_eq!(deleted.plan().taint, None);
    deleted.target_mut().taint = TaintState::Ours;
    assert_eq!(deleted.plan().taint, Some(TaintChange::Remove));
}
