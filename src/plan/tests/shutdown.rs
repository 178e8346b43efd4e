//! What somebody has switched off on purpose stays off.

use super::*;
use crate::plan::readiness::ledger_sync::{ClusterSnapshot, sync};

const HELD: Option<Reason> = Some(Reason::ShutDownOnPurpose);

impl Snapshot {
    /// The kubelet announces a shutdown, this is noticed, and Kubernetes overwrites the announcement.
    fn announce_shutdown(&mut self) {
        self.target_mut().shutting_down = true;
        self.target_mut().last_heartbeat = Some(at(-300));
        self.carry_out();
        self.target_mut().shutting_down = false;
    }
}

/// A host that somebody has shut down, and that is off.
fn shut_down() -> Snapshot {
    let mut snapshot = hung().with(|s| s.bmc = reads(Power::Off));
    snapshot.announce_shutdown();
    snapshot
}

#[test]
fn the_host_stays_off_even_if_the_ledger_is_lost() {
    let mut snapshot = shut_down();
    snapshot.advance_to(DAY.cast_unsigned());
    assert_eq!(snapshot.clone().held_by(), HELD);
    assert_eq!(
        snapshot.clone().with(Snapshot::replace_ledger).held_by(),
        HELD
    );
    assert_eq!(
        snapshot
            .with(|s| s.target_mut().record = Default::default())
            .held_by(),
        HELD
    );
}

#[test]
fn a_fence_that_leaves_the_host_off_does_not_end_the_hold() {
    let confirmed_by_hand = Fence {
        leaves_off: true,
        ..fence(TARGET, -60)
    };
    let snapshot = shut_down().with(|s| s.fences = Ok([confirmed_by_hand].into()));
    assert_eq!(snapshot.held_by(), HELD);
}

#[test]
fn the_record_on_the_node_cannot_end_the_hold() {
    let mut snapshot = shut_down();
    snapshot
        .target_mut()
        .record
        .shutdown
        .as_mut()
        .unwrap()
        .is_over = true;
    assert_eq!(snapshot.held_by(), HELD);
}

#[test]
fn somebodys_word_ends_the_hold() {
    let word = crate::plan::ledger::waiver::request(1, "alice", at(0));
    assert_eq!(
        shut_down()
            .with(|s| s.remediation.boot_waiver = Some(word))
            .held_by(),
        None
    );
}

#[test]
fn once_the_host_has_started_again_it_is_remediated_as_any_other() {
    let starts: [fn(&mut Snapshot); 3] = [
        |s| s.bmc = reads(Power::On),
        |s| s.target_mut().boot_id = "second".into(),
        |s| s.target = Ok(node(TARGET, ConditionStatus::True)),
    ];
    for (index, start) in starts.into_iter().enumerate() {
        let mut snapshot = shut_down().with(start);
        snapshot.target_mut().cordoned = true;
        snapshot.carry_out();
        snapshot.target_mut().cordoned = false;
        snapshot.target_mut().conditions = node(TARGET, ConditionStatus::Unknown).conditions;
        snapshot.bmc = reads(Power::Off);
        assert_eq!(snapshot.clone().held_by(), None, "start {index}");
        assert_eq!(
            snapshot.with(Snapshot::replace_ledger).held_by(),
            None,
            "start {index}"
        );
    }
}

#[test]
fn a_reading_from_before_the_shutdown_shows_no_start() {
    let mut snapshot = hung().with(|s| s.entry().seen.powered = Some(false));
    snapshot.fence(TARGET, -600);
    snapshot.announce_shutdown();
    assert_eq!(snapshot.with(|s| s.bmc = reads(Power::Off)).held_by(), HELD);
}

#[test]
fn a_host_that_pacemaker_has_fenced_since_is_powered_on() {
    let fenced_at = |second| shut_down().with(|s| s.fence(TARGET, second)).held_by();
    assert_eq!([-301, -299].map(fenced_at), [HELD, None]);
}

#[test]
fn a_reboot_that_hangs_is_cut_and_the_host_is_not_left_off_afterwards() {
    let mut snapshot = hung().with(|s| s.target_mut().shutting_down = true);
    let mut attempt = snapshot.begin();
    assert!(snapshot.entry().seen.shut_down_at.is_some());
    attempt.send_off(Reply::Accepted, 0);
    attempt.read(Power::Off, 1);
    attempt.renew(&mut snapshot.ledger, Some(LEDGER_UID));
    snapshot.entry().owed = None;
    snapshot.advance_to(60);
    assert_eq!(snapshot.with(|s| s.bmc = reads(Power::Off)).held_by(), None);
}

#[test]
fn the_shutdown_of_any_installation_is_not_on_purpose() {
    let mut ours = member();
    ours.carry_out();
    let mut theirs = ours.clone().with(Snapshot::replace_ledger);
    ours.target_mut().record = Default::default();
    for snapshot in [&mut ours, &mut theirs] {
        snapshot.announce_shutdown();
        assert_eq!(snapshot.entry().seen.shut_down_at, None);
        assert_eq!(snapshot.target_mut().record.shutdown, None);
    }
}

#[test]
fn the_shutdown_of_a_worker_is_kept_on_its_node_until_it_has_a_remediation() {
    let mut snapshot = hung().with(|s| s.bmc = reads(Power::Off));
    let worker = NodeFacts {
        control_plane: false,
        shutting_down: true,
        ..snapshot.target_mut().clone()
    };
    let cluster = ClusterSnapshot {
        now: at(-300),
        site: site(),
        ledger: Ledger::default(),
        ledger_facts: snapshot.ledger_facts.clone(),
        nodes: vec![worker],
        sample: None,
        remediations: Some(Vec::new()),
        has_published_flags: true,
    };
    let mut plan = sync(&cluster, &usual_flags());
    assert!(plan.ledger.nodes.is_empty());
    snapshot.target_mut().record = plan.nodes.records.remove(0).1;
    assert_eq!(snapshot.held_by(), HELD);
}
