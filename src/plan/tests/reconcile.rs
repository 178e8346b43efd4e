//! The plan as a whole: which reading counts, the finalizer, the taint, Events and the requeue.

use super::*;
use crate::api::{Phase, ReleaseWorkloads};

fn decide(snapshot: &Snapshot) -> Decision {
    crate::plan::reconcile(snapshot, &Policy::default())
}

fn reads_the_bmc(snapshot: &Snapshot) -> bool {
    matches!(decide(snapshot), Decision::ReadBmc(node) if node == site().node(TARGET))
}

fn cordoned() -> Snapshot {
    hung().with(|s| s.target_mut().cordoned = true)
}

/// Held by `StillBooting` for ten more minutes, on the reading of an earlier reconcile.
fn booting_on_earlier_reading() -> Snapshot {
    hung().with(|s| {
        s.fence(TARGET, -600);
        s.earlier_bmc = s.bmc.take();
    })
}

/// The snapshot that the next reconcile would see once the plan has been applied.
fn applied(mut snapshot: Snapshot) -> Snapshot {
    let plan = snapshot.plan();
    snapshot.ledger = plan.ledger;
    snapshot.remediation.status = plan.status.unwrap().status;
    snapshot.remediation.has_finalizer |= plan.finalizer == Some(FinalizerChange::Add);
    snapshot
}

#[test]
fn planning_again_writes_nothing() {
    for snapshot in [hung(), member(), cordoned(), recovered()] {
        let snapshot = applied(snapshot);
        let plan = snapshot.plan();
        assert_eq!(plan.ledger, snapshot.ledger);
        assert_eq!(
            (plan.start, plan.status, plan.finalizer),
            (None, None, None)
        );
    }
}

#[test]
fn another_nodes_reading_starts_nothing() {
    let other_site = SiteId::remote("site", "other").node(TARGET);
    for node in [site().node(PEER), other_site] {
        let mut snapshot = hung();
        snapshot.bmc.as_mut().unwrap().node = node;
        assert!(reads_the_bmc(&snapshot));
        assert_eq!(snapshot.recheck(Purpose::Ignored), Recheck::Withdrawn);
    }
}

#[test]
fn a_further_off_needs_the_same_remediation() {
    assert!(matches!(
        hung().recheck(Purpose::Ignored),
        Recheck::Permitted(_)
    ));
    let deleting = hung().with(|s| s.remediation.deleting = true);
    let replaced = hung().with(|s| s.remediation.id.uid = "uid-2".into());
    for snapshot in [deleting, replaced] {
        assert_eq!(snapshot.recheck(Purpose::Ignored), Recheck::Withdrawn);
    }
}

#[test]
fn an_earlier_reading_sustains_a_hold_until_it_expires_and_never_starts_an_attempt() {
    let at_second = |second| booting_on_earlier_reading().with(|s| s.advance_to(second));
    assert_eq!(at_second(4).plan().requeue, Some(Duration::from_secs(1)));
    assert!(reads_the_bmc(&at_second(5)));
    assert!(reads_the_bmc(
        &hung().with(|s| s.earlier_bmc = s.bmc.take())
    ));
}

#[test]
fn a_reading_lasts_five_to_nine_seconds_or_as_long_as_the_bmc_asks() {
    let lifetime = |reading, jitter| {
        let observation = BmcObservation::new(site().node(TARGET), reading, Uptime::ZERO, jitter);
        observation.expires_at.as_secs()
    };
    assert_eq!(
        [0.0, 1.0].map(|it| lifetime(reading(Power::On), it)),
        [5, 9]
    );
    let busy = BmcReading::Unavailable {
        why: "503".into(),
        retry_after: Duration::from_secs(30),
    };
    assert_eq!(lifetime(busy, 0.0), 30);
    assert_eq!(lifetime(BmcReading::Busy, 1.0), 0);
    assert_eq!(lifetime(BmcReading::NoCredentials("none".into()), 1.0), 0);
}

#[test]
fn evidence_from_before_a_slow_bmc_is_read_again_but_only_once() {
    let bmc_took = |seconds| {
        hung().with(|s| {
            s.now = moment(seconds);
            s.bmc.as_mut().unwrap().read_at = uptime(seconds);
        })
    };
    assert!(bmc_took(3).plan().start.is_some());
    assert!(matches!(decide(&bmc_took(4)), Decision::Observe));
    let observed_again = bmc_took(4).with(|s| {
        s.observed_at = uptime(4);
        s.now = moment(8);
    });
    assert!(observed_again.plan().start.is_some());
}

#[test]
fn a_sample_is_new_only_if_this_replica_lately_read_an_older_one() {
    let max_age = |reads: &[(i64, u64)]| {
        let mut history = SampleHistory::default();
        for (sampled_at, read_at) in reads {
            history.record(at(*sampled_at), uptime(*read_at));
        }
        history.max_age(at(60), moment(70)).map(|age| age.as_secs())
    };
    assert_eq!(max_age(&[(60, 65)]), None);
    assert_eq!(max_age(&[(0, 50), (0, 58), (60, 62), (60, 69)]), Some(12));
    assert_eq!(
        max_age(&[(0, 58), (60, 62), (0, 61)]),
        Some(12),
        "a slow reply"
    );
    assert_eq!(
        max_age(&[(120, 58), (60, 62)]),
        None,
        "a clock that went back"
    );
    assert_eq!(
        max_age(&[(0, 50), (60, 58), (120, 62)]),
        None,
        "another sample"
    );
}

#[test]
fn only_an_older_open_remediation_of_the_same_node_makes_a_duplicate() {
    type Change = fn(&mut duplicate::RemediationSummary);
    let is_duplicate = |change: Change| {
        let mut other = summary("other", -DAY - 1);
        change(&mut other);
        let snapshot = hung().with(|s| s.related = vec![summary(TARGET, -DAY), other]);
        snapshot.held_by() == Some(Reason::Duplicate)
    };
    assert!(is_duplicate(|_| ()));
    assert!(is_duplicate(|it| it.drill = true));
    assert!(is_duplicate(
        |it| *it = summary("a-name-that-sorts-first", -DAY)
    ));
    let exceptions: [Change; 5] = [
        |it| it.created_at = at(-DAY),
        |it| it.deleting = true,
        |it| it.node = Some(PEER.into()),
        |it| it.site = SiteId::remote("site", "other"),
        |it| {
            it.drill = true;
            it.phase = Some(Phase::Exhausted);
        },
    ];
    for (index, change) in exceptions.into_iter().enumerate() {
        assert!(!is_duplicate(change), "exception {index}");
    }
}

#[test]
fn a_late_off_reopens_a_finished_drill_only_while_it_still_has_the_node() {
    let mut snapshot = member().with(Snapshot::make_drill);
    snapshot.begin();
    snapshot.remediation.status.phase = Some(Phase::Exhausted);
    snapshot.remediation.status.attempts = Some(1);
    assert_eq!(snapshot.step(), Step::Follow);
    snapshot.entry().remediation.as_mut().unwrap().uid = "uid-2".into();
    assert_eq!(snapshot.step(), Step::Wait);
}

#[test]
fn the_finalizer_is_added_only_when_there_will_be_something_to_undo() {
    assert_eq!(cordoned().plan().finalizer, None);
    assert_eq!(hung().plan().finalizer, Some(FinalizerChange::Add));
    let with_machine =
        cordoned().with(|s| s.machine.insert(MachineFacts::default()).cluster_api = true);
    assert_eq!(with_machine.plan().finalizer, Some(FinalizerChange::Add));
}

#[test]
fn a_deleted_remediation_stays_while_its_attempt_holds_the_lock_and_its_target_exists() {
    let deleted = || applied(hung()).with(|s| s.remediation.deleting = true);
    assert_eq!(deleted().plan().finalizer, None);
    let removal = |counts_recovery| Some(FinalizerChange::Remove { counts_recovery });
    for gone in [
        deleted().with(|s| s.node_is_gone = true),
        deleted().with(|s| s.machine_is_gone = true),
    ] {
        let plan = gone.plan();
        assert_eq!(plan.finalizer, removal(false));
        assert_eq!(
            plan.ledger.nodes, gone.ledger.nodes,
            "the power-on is still owed"
        );
        assert!(!plan.ledger.incidents[0].is_open());
    }
    let finalizer = |it: Snapshot| it.with(|s| s.remediation.deleting = true).plan().finalizer;
    assert_eq!(finalizer(recovered()), removal(true));
    assert_eq!(finalizer(applied(recovered())), removal(false));
}

#[test]
fn the_finalizer_waits_for_the_site_only_if_our_taint_may_outlive_it() {
    let deleted = || cycled().with(|s| s.remediation.deleting = true);
    assert_eq!(deleted().plan().taint, Some(TaintChange::Remove));
    assert_eq!(
        deleted().with(|s| s.remediation.drill = true).plan().taint,
        None
    );
    let machine_is_gone = deleted().with(|s| s.machine_is_gone = true);
    assert_eq!(machine_is_gone.plan().taint, Some(TaintChange::TryRemove));
    let never_taints = Policy {
        release_workloads: ReleaseWorkloads::None,
        ..Policy::default()
    };
    assert_eq!(
        deleted().plan_under(&never_taints).taint,
        Some(TaintChange::TryRemove)
    );
}

#[test]
fn a_taint_that_the_driver_missed_is_added_and_ours_goes_on_recovery() {
    let mut read_off = cycled().with(|s| s.target_mut().cordoned = true);
    assert_eq!(read_off.plan().taint, None);
    read_off.entry().remediation.as_mut().unwrap().off_boot_id = Some("first".into());
    assert_eq!(read_off.plan().taint, Some(TaintChange::Add));

    let change = |taint| {
        recovered()
            .with(|s| s.target_mut().taint = taint)
            .plan()
            .taint
    };
    assert_eq!(change(TaintState::Ours), Some(TaintChange::Remove));
    assert_eq!(change(TaintState::Foreign), None);
}

#[test]
fn a_recovery_is_counted_once_and_then_the_remediation_is_deleted() {
    let plan = recovered().plan();
    assert!(plan.delete && plan.status.unwrap().counts_recovery);
    assert!(
        !recovered()
            .with(|s| s.remediation.drill = true)
            .plan()
            .delete
    );
}

#[test]
fn an_event_marks_a_new_reason_and_not_a_new_message() {
    let event = cordoned().plan().status.unwrap().event.unwrap();
    assert_eq!((event.is_warning, &*event.reason), (true, "NodeCordoned"));
    let paused = applied(hung().with(|s| s.remediation.pause = Some(Pause::because("one"))));
    let reworded = paused.with(|s| s.remediation.pause = Some(Pause::because("another")));
    assert_eq!(reworded.plan().status.unwrap().event, None);
}

#[test]
fn a_replica_that_cannot_read_the_bmc_does_not_talk_over_one_that_can() {
    let silent =
        |snapshot| applied(snapshot).with(|s| s.bmc = says(BmcReading::unavailable("silent")));
    assert_eq!(silent(booting_on_earlier_reading()).plan().status, None);
    let updating = hung().with(|s| s.target_mut().updating = true);
    let update_is_over = silent(updating).with(|s| s.target_mut().updating = false);
    assert!(update_is_over.plan().status.is_some());
}

#[test]
fn the_requeue_is_the_next_deadline_or_nine_seconds_or_thirty_at_a_remote_site() {
    let millis = |snapshot: Snapshot| snapshot.plan().requeue.unwrap().as_millis();
    let remote = |s: &mut Snapshot| {
        s.site.remote = true;
        s.bmc.as_mut().unwrap().node.site.remote = true;
    };
    assert_eq!(millis(hung()), 9000);
    assert_eq!(millis(hung().with(remote)), 30_000);
    assert_eq!(millis(cordoned().with(remote).with(|s| s.bmc = None)), 9000);
    assert_eq!(millis(hung().with(|s| s.fence(TARGET, 2 - BOOT))), 2010);
}

#[test]
fn the_check_and_the_controller_find_the_same_first_hold() {
    for (reason, hazard) in super::guards::HAZARDS.iter().copied() {
        // A healthy node is supposed to have failed, which is the point of the check.
        if reason == Reason::NodeLooksHealthy {
            continue;
        }
        let mut snapshot = member();
        snapshot.step();
        hazard(&mut snapshot);
        let verdicts = evaluate_all(&snapshot, &Policy::default()).verdicts;
        let first = verdicts.iter().find_map(|(_, verdict)| verdict.hold());
        assert_eq!(first.unwrap().reason, reason);
        assert_eq!(first.cloned(), snapshot.hold());
    }
}
