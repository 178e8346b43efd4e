//! What keeps many nodes cheap: the ledger's limit, workers that stay out of it, wake-ups and the probes' pace.

use std::collections::BTreeSet;

use super::*;
use crate::api::RemediationProgress;
use crate::api::{PacemakerUse, Phase};
use crate::plan::readiness::ledger_sync::drop_departed;
use crate::plan::readiness::probe::{self, ProbeSchedule};
use crate::plan::remediation::wake::{self, Change};

fn fill(ledger: &mut Ledger) {
    for number in 0..Ledger::MAX_NODES {
        ledger.node_mut(&format!("worker-{number}"));
    }
}

fn names(names: &[&str]) -> BTreeSet<String> {
    names.iter().map(ToString::to_string).collect()
}

/// A failed worker that has no record yet, and holds since Pacemaker does not list it.
fn failed_worker() -> Snapshot {
    let mut snapshot = hung();
    snapshot.target = Ok(NodeFacts {
        control_plane: false,
        ..node("new", ConditionStatus::Unknown)
    });
    snapshot
}

#[test]
fn a_full_ledger_drops_nothing_and_takes_only_pacemakers_nodes() {
    let mut snapshot = failed_worker();
    snapshot.ledger = Ledger::default();
    fill(&mut snapshot.ledger);
    let mut ledger = snapshot.plan().ledger;
    assert_eq!(ledger.nodes.len(), Ledger::MAX_NODES + 2);
    assert!(!ledger.has_room_for("new"));
    assert!(ledger.has_room_for(TARGET) && ledger.has_room_for("worker-0"));

    drop_departed(&mut ledger, |name| name == "worker-0", at(0));
    assert!(ledger.nodes.keys().eq([PEER, TARGET, "worker-0"]));
    drop_departed(&mut ledger, |_| false, at(0));
    assert_eq!(ledger.nodes.len(), 3, "only a full ledger is pruned");
}

/// The worker after a reconcile whose writes have all been made.
fn after_a_reconcile(mut snapshot: Snapshot) -> Snapshot {
    let plan = snapshot.plan();
    snapshot.ledger = plan.ledger;
    if let Some(update) = plan.status {
        snapshot.remediation.status = update.status;
    }
    snapshot
}

#[test]
fn a_worker_that_only_waits_is_remembered_in_its_status_and_not_in_the_ledger() {
    let held = after_a_reconcile(failed_worker());
    assert_eq!(held.remediation.status.phase, Some(Phase::Holding));
    assert_eq!(
        held.remediation.status.failed_boot_id.as_deref(),
        Some("first")
    );
    assert_eq!(held.ledger.nodes.get("new"), None);
    assert!(held.has_seen_unhealthy());
    let next = held.plan();
    assert_eq!((next.ledger, next.status), (held.ledger, None));
}

#[test]
fn the_record_of_a_probed_worker_stays_as_it_is_while_the_worker_waits() {
    let mut snapshot = failed_worker();
    let worker = snapshot.target.clone().unwrap();
    snapshot.ledger.record_node(&worker, at(-60));
    let before = snapshot.ledger.nodes["new"].clone();
    assert_eq!(after_a_reconcile(snapshot).ledger.nodes["new"], before);
}

#[test]
fn a_worker_that_reboots_while_it_waits_gets_its_time_to_boot() {
    let policy = Policy {
        pacemaker: PacemakerUse::OptionalForWorkers,
        ..Policy::default()
    };
    let mut held = after_a_reconcile(failed_worker());
    held.unlisted = true;
    held.bmc.as_mut().unwrap().node = site().node("new");
    assert!(held.plan_under(&policy).start.is_some());

    held.target_mut().boot_id = "second".into();
    let plan = held.plan_under(&policy);
    assert_eq!(
        plan.status.unwrap().status.hold().unwrap().reason,
        "StillBooting"
    );
    assert_eq!(plan.ledger.nodes["new"].seen.rebooted_at, Some(at(0)));
}

#[test]
fn an_attempt_that_lost_a_race_for_the_ledger_starts_on_the_same_reading_for_three_seconds() {
    let first = hung();
    let mut kept = first.bmc.clone().unwrap();
    kept.keep(first.plan().kept_session);
    let again = |seconds| {
        hung().with(|s| {
            s.advance_to(seconds);
            (s.bmc, s.earlier_bmc) = (None, Some(kept.clone()));
        })
    };
    assert!(again(2).plan().start.is_some());
    let late = crate::plan::reconcile(&again(3), &Policy::default());
    assert!(matches!(late, Decision::ReadBmc(_)), "{late:?}");

    // The write that won the race may show that the host has only just been powered on.
    let just_started = again(1).with(|s| s.entry().seen.powered = Some(false));
    assert_eq!(just_started.held_by(), Some(Reason::StillBooting));
}

#[test]
fn a_write_to_the_ledger_concerns_its_node_unless_it_is_a_renewal_or_a_probe() {
    let mut snapshot = hung();
    let idle = snapshot.ledger.clone();
    snapshot.begin();
    let locked = snapshot.ledger;
    assert!(wake::record_changes(&idle, &locked).contains(&(TARGET, Change::Attempt)));
    assert!(wake::has_lock_changed(&idle, &locked));

    let mut later = locked.clone();
    later.node_mut(TARGET).owed.as_mut().unwrap().lease.renewals += 1;
    let worker = node("worker", ConditionStatus::True);
    probe::record(
        &mut later,
        &worker,
        &BmcReading::unavailable("silent"),
        None,
        at(0),
    );
    assert_eq!(wake::record_changes(&locked, &later), []);
    later.record_node(&worker, at(0));
    assert_eq!(
        wake::record_changes(&locked, &later),
        [("worker", Change::Node)]
    );
    assert!(!wake::has_lock_changed(&locked, &later));
}

#[test]
fn a_change_of_our_own_record_on_a_node_is_no_change_of_its_state() {
    let before = node(TARGET, ConditionStatus::Unknown);
    let mut after = before.clone();
    after.record.cuts.push(at(0));
    assert!(!wake::has_state_changed(
        Some(before.clone()),
        Some(after.clone())
    ));
    after.boot_id = "second".into();
    assert!(wake::has_state_changed(Some(before.clone()), Some(after)));
    assert!(wake::has_state_changed(Some(before), None));
}

#[test]
fn a_later_date_wakes_only_what_waits_for_one() {
    let before = hung().pacemaker.unwrap();
    let change = |edit: fn(&mut View)| {
        let mut after = before.clone();
        edit(&mut after);
        wake::sample_change(Some(&before), Some(&after))
    };
    assert_eq!(change(|_| ()), None);
    assert_eq!(
        change(|it| it.sampled_at = at(60)),
        Some(Change::SampleDate)
    );
    assert_eq!(change(|it| it.nodes[0].standby = true), Some(Change::Pair));
    assert_eq!(change(|it| it.nodes.clear()), Some(Change::Site));

    let open = summary(TARGET, 0);
    assert!(Change::SampleDate.concerns(&open, Some(Reason::LiveMember)));
    assert!(Change::SampleDate.concerns(&open, None));
    assert!(!Change::SampleDate.concerns(&open, Some(Reason::Paused)));
}

#[test]
fn only_an_exhausted_drill_is_woken_by_its_node() {
    let mut drill = summary(TARGET, 0);
    drill.drill = true;
    drill.phase = Some(Phase::Exhausted);
    assert!(Change::Node.concerns(&drill, None));
    assert!(!Change::SampleDate.concerns(&drill, None));
    drill.phase = Some(Phase::Recovered);
    assert!(!Change::Node.concerns(&drill, None));
    assert!(Change::Attempt.concerns(&drill, None));
}

#[test]
fn a_finished_drill_has_no_requeue_where_its_node_is_watched() {
    let mut snapshot = hung();
    snapshot.remediation.drill = true;
    snapshot.remediation.status.attempts = Some(1);
    for phase in [Phase::Recovered, Phase::Exhausted] {
        snapshot.remediation.status.phase = Some(phase);
        assert_eq!(snapshot.plan().requeue, None);
    }
    // One that still has the node may yet recover.
    snapshot.entry().remediation = Some(RemediationProgress {
        attempts: 1,
        ..RemediationProgress::seen_unhealthy(&snapshot.remediation.id.uid)
    });
    assert_eq!(snapshot.plan().requeue, None);
    snapshot.site.remote = true;
    assert!(snapshot.plan().requeue.is_some());
}

#[test]
fn workers_are_probed_one_at_a_tick_and_never_delay_the_control_plane() {
    let pair = names(&[PEER, TARGET]);
    let workers: BTreeSet<String> = (0..100).map(|it| format!("worker-{it}")).collect();
    let mut schedule = ProbeSchedule::default();
    assert_eq!(
        schedule.start(&pair, &workers, uptime(0), 0),
        [PEER, TARGET, "worker-0"]
    );
    schedule.ended(PEER.into(), uptime(60));
    let while_silent = (1..60).flat_map(|it| schedule.start(&pair, &workers, uptime(it), 0));
    assert_eq!(while_silent.count(), 15);
    assert_eq!(schedule.start(&pair, &workers, uptime(60), 0), [PEER]);

    schedule.ended("worker-0".into(), uptime(60));
    let next = schedule.start(&pair, &workers, uptime(61), 0);
    assert_eq!(next.len(), 1);
    assert_ne!(next, ["worker-0"]);
}
