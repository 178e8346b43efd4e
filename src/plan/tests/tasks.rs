//! The decisions that concern no one remediation: the probe, the trigger and the ledger's upkeep.

use super::*;
use crate::api::{GoDuration, LoginMethod, LoginRecord, Phase};
use crate::plan::readiness::ledger_sync::{ClusterSnapshot, Flags, sync};
use crate::plan::readiness::probe;
use crate::plan::remediation::trigger::{TriggerTimer, remediation_name};

const INTERVAL: Duration = Duration::from_mins(5);

#[test]
fn a_good_probe_stands_until_the_interval_ends_or_the_secret_changes() {
    let mut ledger = Ledger::default();
    let target = node(TARGET, ConditionStatus::True);
    ledger.node_mut(TARGET).login = Some(LoginRecord {
        secret_version: "v1".into(),
        method: Some(LoginMethod::Basic),
        ..LoginRecord::default()
    });
    let postponed = |ledger: &Ledger, version, now| {
        probe::postponement(ledger, TARGET, Some(version), INTERVAL, at(now))
    };
    for now in [-300, 0] {
        probe::record(&mut ledger, &target, &reading(Power::On), None, at(now));
    }
    assert_eq!(
        postponed(&ledger, "v1", 100),
        Some(Duration::from_secs(200))
    );
    assert_eq!(postponed(&ledger, "v1", 301), None);
    assert_eq!(postponed(&ledger, "v2", 100), None);

    let silent = BmcReading::unavailable("silent");
    probe::record(&mut ledger, &target, &silent, None, at(1));
    assert_eq!(postponed(&ledger, "v1", 2), None);
    assert_eq!(ledger.bmcs_ready.as_deref(), Some("0/1"));
    let reasons: Vec<&str> = ledger.history.iter().map(|entry| &*entry.reason).collect();
    assert_eq!(reasons, ["BmcNotReady"]);
}

#[test]
fn a_probe_leaves_a_host_under_an_attempt_alone() {
    let mut snapshot = hung();
    snapshot.begin();
    let mut ledger = snapshot.ledger.clone();
    let target = node(TARGET, ConditionStatus::Unknown);
    assert!(probe::postponement(&ledger, TARGET, None, INTERVAL, at(0)).is_some());
    probe::record(&mut ledger, &target, &reading(Power::Off), None, at(0));
    assert_eq!(ledger, snapshot.ledger);
}

#[test]
fn a_probe_leaves_a_bmc_alone_for_two_minutes_while_a_cut_waits_for_its_sample() {
    let waiting = hung().with(|s| s.sample_appeared(50)).plan().ledger;
    let is_postponed = |ledger: &Ledger, node, now| {
        probe::postponement(ledger, node, None, INTERVAL, at(now)).is_some()
    };
    assert_eq!(
        [0, 119, 120].map(|now| is_postponed(&waiting, TARGET, now)),
        [true, true, false]
    );
    assert!(!is_postponed(&waiting, PEER, 0));

    let held_otherwise = hung().with(|s| s.replica.dry_run = true).plan().ledger;
    assert!(!is_postponed(&held_otherwise, TARGET, 0));
}

#[test]
fn the_trigger_counts_from_the_failure_unless_its_time_is_missing_or_ahead() {
    let policy = &Policy::default();
    let due_at = |ready, since: Option<i64>| {
        let mut target = node(TARGET, ready);
        target.conditions[0].since = since.map(at);
        let mut timer = TriggerTimer::new(GoDuration::minutes(5));
        (0..1000).find(|now| {
            timer.observe(std::slice::from_ref(&target), policy, at(*now));
            timer.is_due(&target, policy, at(*now))
        })
    };
    assert_eq!(due_at(ConditionStatus::True, Some(-100)), None);
    assert_eq!(due_at(ConditionStatus::False, Some(-100)), Some(200));
    assert_eq!(due_at(ConditionStatus::Unknown, None), Some(300));
    assert_eq!(due_at(ConditionStatus::Unknown, Some(DAY)), Some(300));
}

#[test]
fn the_trigger_makes_no_remediation_for_a_node_that_has_or_may_have_one() {
    let name = |change: fn(&mut duplicate::RemediationSummary)| {
        let mut existing = summary(TARGET, 0);
        change(&mut existing);
        remediation_name(&[existing], &site(), TARGET)
    };
    assert_eq!(remediation_name(&[], &site(), TARGET).unwrap(), TARGET);
    assert_eq!(name(|_| ()), None);
    assert_eq!(name(|it| it.deleting = true), None);
    assert_eq!(name(|it| it.node = None), None);
    let finished_drill = name(|it| {
        it.drill = true;
        it.phase = Some(Phase::Recovered);
    });
    assert_eq!(finished_drill.unwrap(), "node-b-failed");
}

fn cluster(ledger: Ledger, node: NodeFacts) -> ClusterSnapshot {
    ClusterSnapshot {
        now: at(0),
        site: site(),
        ledger,
        ledger_facts: hung().ledger_facts,
        nodes: vec![node],
        sample: None,
        remediations: Some(Vec::new()),
        has_published_flags: true,
    }
}

#[test]
fn a_taint_that_nobody_is_working_on_goes_even_if_the_ledger_is_new() {
    let healthy = NodeFacts {
        taint: TaintState::Ours,
        ..node(TARGET, ConditionStatus::True)
    };
    let untaints = |ledger: &Ledger, remediations| {
        let mut snapshot = cluster(ledger.clone(), healthy.clone());
        snapshot.remediations = remediations;
        sync(&snapshot, &usual_flags()).untaint == [TARGET]
    };
    let mut snapshot = hung();
    assert!(untaints(&Ledger::default(), Some(vec![])));
    snapshot.begin();
    assert!(!untaints(&snapshot.ledger, Some(vec![])));
    snapshot.entry().owed = None;
    assert!(untaints(&snapshot.ledger, Some(vec![])));
    assert!(!untaints(&snapshot.ledger, Some(vec![summary(TARGET, 0)])));
    assert!(!untaints(&snapshot.ledger, None));
}

#[test]
fn flags_are_written_once_except_that_a_replica_that_can_act_overrules_a_dry_run() {
    let flags = |namespace: &str, dry_run| Flags {
        watch_namespaces: vec![namespace.into()],
        dry_run,
        ..usual_flags()
    };
    let target = node(TARGET, ConditionStatus::True);
    let mut snapshot = cluster(Ledger::default(), target);
    let mut publish = |flags: Flags, has_published_flags| {
        snapshot.has_published_flags = has_published_flags;
        snapshot.ledger = sync(&snapshot, &flags).ledger;
        snapshot.ledger.watch_namespaces.concat()
    };
    assert_eq!(publish(flags("a", false), true), "a");
    assert_eq!(publish(flags("b", true), true), "a");
    assert_eq!(publish(flags("b", true), false), "b");
    assert_eq!(publish(flags("a", false), true), "a");
}
