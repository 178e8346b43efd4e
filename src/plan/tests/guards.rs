//! Each guard, its boundaries, and their order.

use super::*;
use crate::api::{BusyPeriod, Cut, RemediationProgress, Status};

type Change = fn(&mut Snapshot);

/// One hazard for each guard, in the documented order.
pub(super) const HAZARDS: &[(Reason, Change)] = &[
    (Reason::Paused, |s| {
        s.remediation.pause = Some(Pause::because("an annotation"))
    }),
    (Reason::NodeUnknown, |s| s.target = Err("no Node".into())),
    (Reason::Duplicate, |s| {
        s.related = vec![summary("old", -2 * DAY)]
    }),
    (Reason::NodeLooksHealthy, |s| {
        s.target_mut().conditions.clear()
    }),
    (Reason::OwnNode, |s| s.replica.on_target = true),
    (Reason::OtherNodeInProgress, |s| {
        let mut owed = hung().begin().record().clone();
        owed.remediation.uid = "other".into();
        s.ledger.node_mut("worker").owed = Some(owed);
    }),
    (Reason::OtherInstallation, |s| {
        let mut hub = hung().with(|s| s.site = SiteId::remote("fleet", "shop"));
        hub.bmc.as_mut().unwrap().node.site = hub.site.clone();
        hub.carry_out();
        s.peer_mut().record = hub.peer.unwrap().record;
    }),
    (Reason::PacemakerUnknown, |s| s.view().nodes.truncate(1)),
    (Reason::PacemakerStale, |s| s.view().sampled_at = at(-91)),
    (Reason::InMaintenance, |s| s.view().in_maintenance = true),
    (Reason::InStandby, |s| s.view().nodes[0].standby = true),
    (Reason::PacemakerFencing, |s| {
        s.view().nodes[0].clean = false
    }),
    (Reason::NodeUpdating, |s| {
        s.peer_mut().updating = true;
        s.ledger.node_mut(PEER).seen.updating_since = Some(at(-60));
    }),
    (Reason::NodeCordoned, |s| s.target_mut().cordoned = true),
    (Reason::CannotRecord, |s| {
        s.preflight_mut().obstacle = Some("The disk is full.".into())
    }),
    (Reason::PeerUnhealthy, |s| {
        s.peer_mut().taint = TaintState::Overruled
    }),
    (Reason::LedgerUnreadable, |s| {
        let mut stored = serde_json::json!(s.ledger);
        stored["nodes"][PEER]["owed"] = 7.into();
        s.ledger = serde_json::from_value(stored).unwrap();
    }),
    (Reason::PeerNotVoter, |s| {
        s.voters = Ok(undated_voters(vec![address(TARGET)]))
    }),
    (Reason::FencingUnavailable, |s| {
        s.view().nodes[1].fencing_available = None
    }),
    (Reason::LiveMember, |s| {
        s.entry().seen.live_member_sample = None
    }),
    (Reason::StillBooting, |s| s.fence(TARGET, -60)),
    (Reason::BudgetSpent, |s| {
        s.entry().cuts = vec![at(-2 * BOOT); 6]
    }),
    (Reason::BmcUnavailable, |s| {
        s.bmc = says(BmcReading::unavailable("silent"))
    }),
    (Reason::WrongMachine, |s| {
        s.system_mut().id.uuid = Some("another".into());
        s.system_mut().is_another_host = true;
    }),
    (Reason::HostBusy, |s| {
        s.shows_task("BIOS Update");
        s.entry().remediation = Some(RemediationProgress {
            busy: Some(Box::new(BusyPeriod {
                since: at(-60),
                seen_at: at(-60),
                ..BusyPeriod::default()
            })),
            ..RemediationProgress::seen_unhealthy(UID)
        });
    }),
    (Reason::ShutDownOnPurpose, |s| {
        s.entry().seen.shut_down_at = Some(at(-30));
        s.bmc = reads(Power::Off);
    }),
    (Reason::DryRun, |s| s.replica.dry_run = true),
];

#[test]
fn every_guard_has_its_hazard() {
    let hazards = HAZARDS.iter().map(|(reason, _)| *reason);
    let guards = crate::plan::guards::GUARDS.iter().map(|guard| guard.reason);
    assert_eq!(Vec::from_iter(hazards), Vec::from_iter(guards));
}

#[test]
fn a_bare_metal_host_holds_when_it_says_so_or_cannot_be_read() {
    let held_by = |host| hung().with(|s| s.host = host).held_by();
    let host = |change: fn(&mut HostFacts)| {
        let mut host = HostFacts::default();
        change(&mut host);
        Ok(Some(host))
    };
    assert_eq!(held_by(host(|_| ())), None);
    let holding = [
        host(|it| it.kept_off = true),
        host(|it| it.disable_power_off = true),
        Err("forbidden".into()),
    ];
    assert_eq!(holding.map(held_by), [Some(Reason::InMaintenance); 3]);
}

#[test]
fn each_guard_goes_before_all_later_ones() {
    assert_eq!(member().held_by(), None);
    for (index, (reason, hazard)) in HAZARDS.iter().copied().enumerate() {
        assert_eq!(member().with(hazard).held_by(), Some(reason));
        for (later, other_hazard) in &HAZARDS[index + 1..] {
            // With no power state it is not known to be a cut.
            let hides_cut =
                *later == Reason::BmcUnavailable && index >= Reason::CannotRecord as usize;
            // Nor is it one if the host is off.
            let is_on_cuts = (Reason::CannotRecord as usize..=Reason::BudgetSpent as usize)
                .contains(&index)
                || reason == Reason::HostBusy;
            let hides_cut = hides_cut || (*later == Reason::ShutDownOnPurpose && is_on_cuts);
            let expected = if hides_cut { *later } else { reason };
            let held_by = member().with(other_hazard).with(hazard).held_by();
            assert_eq!(held_by, Some(expected), "{reason} with {later}");
        }
    }
}

const FIRST_ON_CUTS: usize = Reason::PeerUnhealthy as usize;

#[test]
fn the_guards_on_cuts_do_not_hold_a_power_on() {
    let on_cuts = FIRST_ON_CUTS..=Reason::BudgetSpent as usize;
    for (index, (reason, hazard)) in HAZARDS.iter().copied().enumerate() {
        let off = member().with(|s| s.bmc = reads(Power::Off)).with(hazard);
        let holds = !on_cuts.contains(&index)
            && ![Reason::CannotRecord, Reason::HostBusy].contains(&reason);
        assert_eq!(off.held_by(), holds.then_some(reason));
    }
}

#[test]
fn the_bmc_is_read_only_when_its_answer_matters() {
    let unread = || hung().with(|s| s.bmc = None);
    assert_eq!(unread().step(), Step::ReadBmc);
    let cordoned = unread().with(|s| s.target_mut().cordoned = true);
    assert_eq!(cordoned.held_by(), Some(Reason::NodeCordoned));
    assert_eq!(
        hung().with(|s| s.bmc = says(BmcReading::Busy)).step(),
        Step::Wait
    );
}

#[test]
fn a_status_does_not_change_with_the_clock_alone() {
    for (reason, hazard) in HAZARDS.iter().copied() {
        let status = |now, present: &Status| {
            let mut snapshot = member().with(hazard).with(|s| s.now.wall = at(now));
            snapshot.remediation.status = present.clone();
            snapshot.plan().status.map(|update| update.status)
        };
        let first = status(0, &Status::default()).unwrap();
        assert_eq!(first.hold().unwrap().reason, reason.to_string());
        assert_eq!(status(20, &first), None, "{reason}");
    }
}

#[test]
fn a_sample_is_stale_just_outside_each_limit() {
    let off = || hung().with(|s| s.bmc = reads(Power::Off));
    let sampled = |time| off().with(|s| s.view().sampled_at = at(time));
    let stale = Some(Reason::PacemakerStale);
    assert_eq!(
        [-91, -90, 30, 31].map(|time| sampled(time).held_by()),
        [stale, None, None, stale]
    );

    let events: [Change; 3] = [
        |s| s.target_mut().conditions[0].since = Some(at(-10)),
        |s| s.entry().last_power_request = Some(at(-10)),
        |s| s.ledger.node_mut(PEER).last_power_request = Some(at(-10)),
    ];
    for event in events {
        let held_by = |time| sampled(time).with(event).held_by();
        assert_eq!([-11, -10].map(held_by), [stale, None]);
    }
}

type Dated = fn(&mut Snapshot, i64);

fn assert_holds_for_boot(base: fn() -> Snapshot, reason: Reason, sources: &[Dated]) {
    for (index, source) in sources.iter().enumerate() {
        let hold = |time| base().with(|s| source(s, time)).hold();
        let last_second = hold(1 - BOOT).map(|hold| (hold.reason, hold.until));
        assert_eq!(last_second, Some((reason, Some(at(1)))), "source {index}");
        assert_eq!(hold(-BOOT), None, "source {index}");
    }
}

#[test]
fn boot_counts_from_each_sign_of_a_start() {
    assert_holds_for_boot(
        hung,
        Reason::StillBooting,
        &[
            |s, time| s.fence(TARGET, time),
            |s, time| s.view().nodes[1].last_fence = Some(at(time)),
            |s, time| s.entry().last_power_request = Some(at(time)),
            |s, time| s.entry().seen.changed_at = Some(at(time)),
            |s, time| s.entry().seen.rebooted_at = Some(at(time)),
            |s, time| s.target_mut().record.started_at = Some(at(time)),
            |s, time| s.target_mut().conditions[0].since = Some(at(time)),
        ],
    );
    let unreadable = hung().with(|s| s.fences = Err("forbidden".into()));
    assert_eq!(unreadable.held_by(), Some(Reason::StillBooting));
}

#[test]
fn a_member_that_stays_not_ready_gets_its_time_after_a_reboot() {
    let mut snapshot = member();
    snapshot.entry().seen.boot_id = Some("earlier".into());
    let hold = snapshot.hold().unwrap();
    assert_eq!(
        (hold.reason, hold.until),
        (Reason::StillBooting, Some(at(BOOT)))
    );
}

#[test]
fn a_host_that_was_seen_on_its_way_up_gets_its_time() {
    let mut snapshot = hung();
    snapshot.system_mut().power = Power::Passing(Transition::PoweringOn);
    snapshot.step();
    snapshot.bmc = reads(Power::On);
    assert_eq!(snapshot.held_by(), Some(Reason::StillBooting));
}

#[test]
fn the_failure_of_a_running_member_is_no_start() {
    let just_failed = || member().with(|s| s.target_mut().conditions[0].since = Some(at(-90)));
    assert_eq!(just_failed().held_by(), None);
    let stopped = just_failed().with(|s| s.view().nodes[1].kubelet.started = false);
    assert_eq!(stopped.held_by(), None);
    let joining = just_failed().with(|s| s.view().nodes[1].pending = true);
    assert_eq!(joining.held_by(), Some(Reason::StillBooting));
}

#[test]
fn a_peer_may_be_a_learner_for_boot_after_each_sign_of_its_return() {
    assert_holds_for_boot(
        member,
        Reason::PeerNotVoter,
        &[
            |s, time| s.peer_mut().conditions[0].since = Some(at(time)),
            |s, time| s.fence(PEER, time),
            |s, time| s.ledger.node_mut(PEER).seen.changed_at = Some(at(time)),
            |s, time| s.ledger.node_mut(PEER).last_power_request = Some(at(time)),
            |s, time| {
                s.ledger.node_mut(PEER).seen.boot_id = Some("earlier".into());
                s.ledger.record_node(s.peer.as_ref().unwrap(), at(time));
            },
        ],
    );
}

#[test]
fn an_update_excuses_a_node_only_for_so_long() {
    let updating_since = |time| {
        hung().with(|s| {
            s.target_mut().updating = true;
            s.target_mut().cordoned = true;
            s.target_mut().updater_drains = true;
            s.entry().seen.updating_since = Some(at(time));
        })
    };
    assert_eq!(updating_since(-3599).held_by(), Some(Reason::NodeUpdating));
    assert_eq!(updating_since(-3600).held_by(), None);
    let another =
        updating_since(-DAY).with(|s| s.entry().seen.update_target = Some("older".into()));
    assert_eq!(another.hold().unwrap().until, Some(at(3600)));
}

fn escalate(mut snapshot: Snapshot, meanwhile: Change) -> Result<Option<Cut>, Reason> {
    snapshot.begin();
    snapshot.advance_to(600);
    match snapshot.with(meanwhile).recheck(Purpose::Escalate) {
        Recheck::Permitted(permit) => Ok(permit.cut()),
        Recheck::Held(hold) => Err(hold.reason),
        other => panic!("no verdict: {other:?}"),
    }
}

#[test]
fn an_escalation_belongs_to_its_attempt_unless_pacemaker_restarted_the_host() {
    let on_last_cut = member().with(|s| s.entry().cuts = vec![at(-2 * BOOT); 5]);
    assert_eq!(escalate(on_last_cut, |_| ()), Ok(Some(Cut::ForceOff)));
    assert_eq!(
        escalate(member(), |s| s.fence(TARGET, 300)),
        Err(Reason::StillBooting)
    );
    assert_eq!(
        escalate(member(), |s| s.target_mut().boot_id = "second".into()),
        Err(Reason::StillBooting)
    );
    assert_eq!(
        escalate(member(), |s| s.remediation.told_to_stop = true),
        Err(Reason::Paused)
    );
}

#[test]
fn a_drill_never_escalates() {
    let drill = member().with(Snapshot::make_drill);
    assert_eq!(escalate(drill, |_| ()), Err(Reason::LiveMember));
}
