//! One lock and one budget for all installations, and what outlives a ledger.

use super::*;
use crate::api::PowerRecord;

const UUID: &str = "4c4c4544-0042-3510-8052-b4c04f333232";
const UUID_IN_OTHER_ORDER: &str = "44454c4c-4200-1035-8052-b4c04f333232";
const OTHER_UUID: &str = "7f3a9c10-55aa-4e01-9b1d-0c2f6d8e4a77";
/// How long a lock lasts with the default timeouts, in seconds.
const LOCK_LASTS: u64 = 2 * (600 + 1200 + 120);

/// The same Nodes, as an installation in a management cluster sees them.
fn seen_by_hub(site: &Snapshot) -> Snapshot {
    let mut hub = site.clone().with(Snapshot::replace_ledger);
    hub.site = SiteId::remote("fleet", "shop");
    hub.bmc.as_mut().unwrap().node.site = hub.site.clone();
    hub.remediation.id.uid = "of-the-hub".into();
    hub
}

/// A hung target whose attempt has been recorded.
fn under_attempt() -> (Snapshot, AttemptMachine) {
    let mut snapshot = hung().with(|s| s.target_mut().system_uuid = UUID.into());
    let mut attempt = snapshot.carry_out().start.unwrap().attempt;
    attempt.was_recorded(uptime(0));
    (snapshot, attempt)
}

/// A hung target whose six cuts are on its Node.
fn with_spent_budget() -> Snapshot {
    let mut snapshot = hung().with(|s| s.target_mut().system_uuid = UUID.into());
    snapshot.entry().cuts = (0..6).map(|cut| at(cut - 2 * BOOT)).collect();
    snapshot.carry_out();
    snapshot
}

#[test]
fn an_attempt_claims_both_nodes_in_the_order_of_their_names() {
    let claims = hung().plan().nodes.records;
    let locked = claims.iter().filter(|(_, record)| record.lock.is_some());
    assert_eq!(
        Vec::from_iter(locked.map(|(name, _)| name.as_str())),
        [PEER, TARGET]
    );
    assert_eq!(claims[1].1.cuts, [at(0)]);
}

#[test]
fn another_installation_waits_and_names_the_first() {
    let (site, _) = under_attempt();
    let wipes: [fn(&mut Snapshot); 3] = [
        |_| (),
        |s| s.target_mut().record = PowerRecord::default(),
        |s| {
            s.bmc = s.bmc.take().map(|it| BmcObservation {
                reading: reading(Power::Off),
                ..it
            })
        },
    ];
    for change in wipes {
        let mut hub = seen_by_hub(&site).with(change);
        let plan = hub.carry_out();
        let hold = hub.hold().unwrap();
        assert_eq!(hold.reason, Reason::OtherInstallation);
        assert!(hold.message.contains("site/cluster"), "{}", hold.message);
        assert_eq!(plan.nodes, NodeWrites::default());
    }
}

#[test]
fn after_the_attempt_the_other_installation_counts_its_cut_and_its_boot() {
    let (mut site, mut attempt) = under_attempt();
    attempt.send_off(Reply::Accepted, 0);
    attempt.read(Power::Off, 1);
    attempt.step(Input::OnReply(Reply::Accepted), moment(1));
    assert!(settles(&attempt.read(Power::On, 2)));
    attempt.renew(&mut site.ledger, Some(LEDGER_UID));
    site.advance_to(60);
    site.carry_out();
    assert!(site.nodes().all(|node| node.record.lock.is_none()));

    let mut hub = seen_by_hub(&site);
    hub.carry_out();
    assert_eq!(hub.entry().cuts, [at(0)]);
    let hold = hub.hold().unwrap();
    assert_eq!(
        (hold.reason, hold.until),
        (Reason::StillBooting, Some(at(2 + BOOT)))
    );
}

#[test]
fn a_clock_that_may_be_ahead_releases_no_lock() {
    let (mut site, _) = under_attempt();
    site.entry().owed = None;
    site.now = moment(8 * 3600);
    assert_eq!(site.plan().nodes, NodeWrites::default());
}

#[test]
fn a_cut_that_is_given_back_leaves_the_node_too() {
    let (mut site, mut attempt) = under_attempt();
    attempt.send_off(refused(true), 0);
    assert!(first(&mut attempt, &Power::On, 1, settles).is_some());
    attempt.renew(&mut site.ledger, Some(LEDGER_UID));
    site.target_mut().cordoned = true;
    site.carry_out();
    site.carry_out();
    assert!(site.entry().cuts.is_empty() && site.target_mut().record.cuts.is_empty());
}

#[test]
fn a_claim_that_never_reaches_the_ledger_is_released_after_a_minute() {
    let (mut site, _) = under_attempt();
    site.ledger = Ledger::default();
    site.target_mut().cordoned = true;
    let is_locked_at = |second| {
        let mut site = site.clone().with(|s| s.advance_to(second));
        site.carry_out();
        let record = &site.target_mut().record;
        (record.lock.is_some(), record.cuts.len())
    };
    assert_eq!([59, 60].map(is_locked_at), [(true, 1), (false, 0)]);
}

#[test]
fn a_lock_lapses_only_if_its_installation_stops_renewing_it() {
    let (mut site, _) = under_attempt();
    let hub_at = |site: &Snapshot, second| seen_by_hub(site).with(|s| s.advance_to(second));
    assert_eq!(
        hub_at(&site, LOCK_LASTS - 1).held_by(),
        Some(Reason::OtherInstallation)
    );
    let plan = hub_at(&site, LOCK_LASTS).plan();
    assert_eq!(plan.ledger.nodes[TARGET].cuts.len(), 2);

    site.advance_to(LOCK_LASTS / 2 + 1);
    site.carry_out();
    assert_eq!(
        hub_at(&site, LOCK_LASTS).held_by(),
        Some(Reason::OtherInstallation)
    );
}

#[test]
fn an_attempt_that_was_lost_in_a_reinstall_holds_a_cut_but_no_power_on() {
    let (mut site, attempt) = under_attempt();
    site.replace_ledger();
    assert_eq!(site.clone().held_by(), Some(Reason::OtherInstallation));
    assert_eq!(
        site.clone().with(|s| s.bmc = reads(Power::Off)).held_by(),
        None
    );

    attempt.renew(&mut site.ledger, Some("second-ledger"));
    site.carry_out();
    let lock = site.target_mut().record.lock.clone().unwrap();
    assert_eq!(lock.ledger.uid.as_str(), "second-ledger");
}

#[test]
fn a_cut_from_the_node_does_not_make_a_restored_ledger_seem_to_have_settled_the_attempt() {
    let (_, attempt) = under_attempt();
    let mut restored = Ledger::default();
    restored.node_mut(TARGET).cuts = vec![at(0)];
    assert_eq!(
        attempt.renew(&mut restored, Some(LEDGER_UID)),
        Renewal::WrittenBack
    );
}

#[test]
fn a_spent_budget_outlives_the_ledger_and_the_record_on_the_node() {
    let losses: [fn(&mut Snapshot); 2] = [Snapshot::replace_ledger, |s| {
        s.target_mut().record = PowerRecord::read(Some("{\"cuts\": 7"))
    }];
    let mut snapshot = with_spent_budget();
    for loss in [losses, losses].concat() {
        loss(&mut snapshot);
        assert_eq!(snapshot.clone().held_by(), Some(Reason::BudgetSpent));
        snapshot.carry_out();
    }
}

#[test]
fn only_another_host_gets_a_fresh_budget() {
    for loses_ledger in [false, true] {
        let held_after = |uuids: &[&str]| {
            let mut snapshot = with_spent_budget();
            if loses_ledger {
                snapshot.replace_ledger();
            }
            let starts = |uuid: &&str| {
                snapshot.target_mut().system_uuid = uuid.to_string();
                snapshot.carry_out().start.is_some()
            };
            !uuids.iter().any(starts)
        };
        assert!(held_after(&[UUID_IN_OTHER_ORDER, &UUID.to_uppercase()]));
        assert!(held_after(&[
            "",
            "00000000-0000-0000-0000-000000000000",
            "Not Settable",
            UUID
        ]));
        assert!(!held_after(&[OTHER_UUID]));
        assert!(loses_ledger || !held_after(&["Not Settable", OTHER_UUID]));
    }
}

#[test]
fn the_record_on_the_node_lifts_no_hold() {
    let mut forged = with_spent_budget();
    forged.target_mut().record.system_uuid = Some(OTHER_UUID.into());
    forged.target_mut().record.cuts = (0..100).map(|cut| at(cut - 2 * DAY)).collect();
    assert_eq!(forged.held_by(), Some(Reason::BudgetSpent));

    let mut damaged = with_spent_budget();
    damaged.target_mut().record.cuts.truncate(1);
    let mut stored = serde_json::json!(damaged.ledger);
    stored["nodes"][TARGET]["cuts"] = "many".into();
    damaged.ledger = serde_json::from_value(stored).unwrap();
    damaged.carry_out();
    assert!(damaged.entry().cuts.is_empty());
    assert_eq!(damaged.held_by(), Some(Reason::LedgerUnreadable));
}

#[test]
fn a_cut_that_a_wrong_clock_has_dated_counts_once() {
    let mut snapshot = hung().with(|s| s.target_mut().cordoned = true);
    snapshot.entry().cuts = vec![at(8 * 3600)];
    snapshot.target_mut().record.cuts = vec![at(8 * 3600)];
    snapshot.carry_out();
    snapshot.advance_to(9 * 3600);
    snapshot.carry_out();
    assert_eq!(snapshot.entry().cuts, [at(0)]);
}

#[test]
fn wakes_outlive_the_ledger_too() {
    let mut snapshot = with_spent_budget().with(|s| s.entry().wakes = vec![at(-60)]);
    snapshot.carry_out();
    snapshot.replace_ledger();
    snapshot.carry_out();
    assert_eq!(snapshot.entry().wakes, [at(-60)]);
}

fn paused() -> Snapshot {
    let mut snapshot = hung().with(|s| s.ledger_facts.pause = Some(Pause::because("new memory")));
    snapshot.carry_out();
    snapshot
}

#[test]
fn a_ledger_that_is_deleted_while_paused_comes_back_paused() {
    let mut snapshot = paused().with(Snapshot::replace_ledger);
    assert_eq!(snapshot.clone().held_by(), Some(Reason::Paused));
    let restored = snapshot.carry_out().nodes.restored_pause;
    assert_eq!(restored, Some(Pause::because("new memory")));
    snapshot.carry_out();

    snapshot.ledger_facts.pause = None;
    assert!(snapshot.carry_out().start.is_some());
    assert!(snapshot.nodes().all(|node| node.record.pauses.is_empty()));
}

#[test]
fn the_pause_of_one_installation_holds_the_other() {
    let mut hub = seen_by_hub(&paused());
    assert_eq!(hub.carry_out().nodes, NodeWrites::default());
    let hold = hub.hold().unwrap();
    assert_eq!(hold.reason, Reason::Paused);
    assert!(hold.message.contains("site/cluster"), "{}", hold.message);
}

#[test]
fn a_taint_is_left_to_the_installation_that_is_working_on_the_node() {
    let (mut site, _) = under_attempt();
    site.target_mut().conditions = node(TARGET, ConditionStatus::True).conditions;
    site.target_mut().taint = TaintState::Ours;
    assert!(!seen_by_hub(&site).has_left_over_taint());
    assert!(site.with(Snapshot::replace_ledger).has_left_over_taint());
}

#[test]
fn a_dry_run_writes_nothing_on_the_nodes() {
    let mut snapshot = hung().with(|s| s.replica.dry_run = true);
    snapshot.entry().cuts = vec![at(-2 * BOOT)];
    assert_eq!(snapshot.plan().nodes, NodeWrites::default());
}
