//! Work on a host that somebody else has begun: Metal3's, a person's cordon, an exclusion.

use super::*;
use crate::api::{GoDuration, WhenExhausted};
use crate::plan::remediation::step::Exhaustion;
use crate::plan::remediation::trigger::TriggerTimer;

type HostChange = fn(&mut HostFacts);

/// What Metal3 is doing, with the words that the hold must have.
const UNDER_WAY: [(HostChange, &str); 2] = [
    (|it| it.servicing = true, "operationalStatus: servicing"),
    (
        |it| it.busy_state = Some("deprovisioning".into()),
        "deprovisioning",
    ),
];
/// What it is going to do.
const TO_COME: [(HostChange, &str); 3] = [
    (|it| it.deleting = true, "being deleted"),
    (|it| it.servicing_failed = true, "servicing error"),
    (
        |it| it.reboot_annotation = Some("reboot.metal3.io/bios".into()),
        "reboot.metal3.io/bios",
    ),
];

fn with_host(snapshot: Snapshot, changes: &[HostChange]) -> Snapshot {
    let mut host = HostFacts::default();
    for change in changes {
        change(&mut host);
    }
    snapshot.with(|s| s.host = Ok(Some(host)))
}

#[test]
fn metal3s_work_holds_a_cut_and_a_power_on_and_is_named() {
    for (work, words) in UNDER_WAY.into_iter().chain(TO_COME) {
        for power in [Power::On, Power::Off] {
            let snapshot = with_host(hung(), &[work]).with(|s| s.bmc = reads(power));
            let hold = snapshot.hold().expect(words);
            assert_eq!((hold.reason, hold.until), (Reason::InMaintenance, None));
            assert!(hold.message.contains(words), "{}", hold.message);
        }
    }
}

#[test]
fn metal3s_work_holds_an_escalation() {
    let mut ignored = member();
    ignored.begin();
    ignored.advance_to(600);
    let recheck =
        |changes: &[HostChange]| with_host(ignored.clone(), changes).recheck(Purpose::Escalate);
    assert!(matches!(recheck(&[]), Recheck::Permitted(_)));
    for (work, words) in UNDER_WAY.into_iter().chain(TO_COME) {
        let Recheck::Held(hold) = recheck(&[work]) else {
            panic!("not held by {words}");
        };
        assert_eq!(hold.reason, Reason::InMaintenance);
    }
}

#[test]
fn metal3s_work_holds_a_replacement() {
    let policy = Policy {
        max_attempts: 1,
        when_exhausted: WhenExhausted::ReplaceMachine,
        ..Policy::default()
    };
    let spent = cycled().with(|s| s.machine.insert(MachineFacts::default()).cluster_api = true);
    let step = |changes: &[HostChange]| next_step(&with_host(spent.clone(), changes), &policy);
    assert_eq!(step(&[]), Step::Exhausted(Exhaustion::ReplaceMachine));
    for (work, words) in UNDER_WAY.into_iter().chain(TO_COME) {
        let Step::Exhausted(Exhaustion::ReplacementHeld(hold)) = step(&[work]) else {
            panic!("not held by {words}");
        };
        assert_eq!(hold.reason, Reason::InMaintenance);
    }
}

#[test]
fn a_detached_host_is_held_only_while_metal3_finishes_what_it_has_begun() {
    let annotated: HostChange = |it| it.detached = true;
    let reported: HostChange = |it| it.detach_is_complete = true;
    let is_held = |changes: &[HostChange]| with_host(hung(), changes).hold().is_some();
    for (work, words) in UNDER_WAY {
        assert!(is_held(&[work, annotated]), "{words}");
        assert!(!is_held(&[work, annotated, reported]), "{words}");
    }
    for (work, words) in TO_COME {
        assert!(!is_held(&[work, annotated]), "{words}");
    }
    // Without the annotation, Metal3 is about to take the host back.
    for (work, words) in UNDER_WAY.into_iter().chain(TO_COME) {
        assert!(is_held(&[work, reported]), "{words}");
    }
}

#[test]
fn a_cordon_is_the_updaters_only_while_an_update_has_asked_for_a_drain() {
    for (updating, updater_drains, expected) in [
        (true, true, None),
        (true, false, Some(Reason::NodeCordoned)),
        (false, true, Some(Reason::NodeCordoned)),
    ] {
        let mut snapshot = hung();
        snapshot.target_mut().cordoned = true;
        snapshot.target_mut().updating = updating;
        snapshot.target_mut().updater_drains = updater_drains;
        snapshot.entry().seen.updating_since = Some(at(-DAY));
        assert_eq!(snapshot.held_by(), expected, "{updating} {updater_drains}");
    }
}

#[test]
fn the_trigger_skips_an_excluded_node_and_reports_each_failure_of_it_once() {
    let policy = Policy::default();
    let mut timer = TriggerTimer::new(GoDuration::minutes(5));
    let excluded = |ready| NodeFacts {
        excluded: true,
        ..node(TARGET, ready)
    };
    let failed = ConditionStatus::Unknown;
    assert!(timer.is_due(&node(TARGET, failed), &policy, at(0)));
    assert!(!timer.is_due(&excluded(failed), &policy, at(0)));

    let mut reports = |node| timer.newly_skipped(&[node], &policy) == [TARGET];
    assert!(!reports(node(TARGET, failed)));
    assert!(reports(excluded(failed)));
    assert!(!reports(excluded(failed)));
    assert!(!reports(excluded(ConditionStatus::True)));
    assert!(reports(excluded(failed)));
}
