//! What is said of a failure that has not happened.

use super::*;
use crate::api::{Coverage, Failure, GoDuration, LiveMember, PacemakerUse};
use crate::plan::facts::{Checker, NodeSurvey, UnhealthyLimit};
use crate::plan::readiness::coverage::{Installation, of_node};

/// A healthy member, a checker that waits five minutes, and a replica on each node.
struct Case {
    snapshot: Snapshot,
    checker: Checker,
    other_checker: Option<Checker>,
    installation: Installation,
}

impl Case {
    fn policy(&mut self) -> &mut Policy {
        self.checker.policy.as_mut().unwrap().as_mut().unwrap()
    }
}

pub(super) fn checker() -> Checker {
    Checker {
        policy: Ok(Some(Policy::default())),
        delay: Some(GoDuration::minutes(5)),
        ..Checker::new("Checker".into(), Ok(NamespacedName::default()))
    }
}

/// For host off, host hung and kubelet dead: the minutes, or the state and the reason.
fn coverage(change: impl FnOnce(&mut Case)) -> [String; 3] {
    let mut case = Case {
        snapshot: member().with(|s| s.target = Ok(node(TARGET, ConditionStatus::True))),
        checker: checker(),
        other_checker: None,
        installation: Installation {
            replicas: Some([PEER.into(), TARGET.into()].into()),
            ..Installation::default()
        },
    };
    change(&mut case);
    let in_short = |it: &Coverage| match &it.reason {
        None => it.minutes.unwrap().to_string(),
        Some(reason) => format!("{:?} {reason}", it.state),
    };
    let checkers = Vec::from_iter(case.other_checker.into_iter().chain([case.checker]));
    let node = NodeSurvey {
        write_obstacle: None,
        lacks_hub_note: false,
        name: TARGET.into(),
        snapshot: case.snapshot,
        checkers,
        reading: None,
    };
    let coverage = of_node(&node, &case.installation);
    Failure::OF_A_NODE.map(|failure| in_short(coverage.of(failure).unwrap()))
}

#[test]
fn a_hold_that_ends_by_itself_only_lengthens_the_wait() {
    assert_eq!(coverage(|_| ()), ["5", "21", "6"]);
    assert_eq!(
        coverage(|it| it.snapshot.fence(PEER, -60)),
        ["5", "21", "20"]
    );
    let spent = coverage(|it| it.snapshot.entry().cuts = vec![at(-DAY + 3600); 6]);
    assert_eq!(spent, ["5", "61", "61"]);
    let in_flight = coverage(|it| it.snapshot.ledger = hung().with(|s| _ = s.begin()).ledger);
    assert_eq!(in_flight, ["5", "21", "21"]);
}

#[test]
fn what_stops_every_remediation_is_named_for_each_failure() {
    type Change = fn(&mut Case);
    let changes: [(&str, Change); 15] = [
        ("Paused", |it| {
            it.snapshot.related = vec![summary(TARGET, 0)];
            it.snapshot.related[0].pause = Some(Pause::default());
        }),
        ("Paused", |it| {
            it.snapshot.remediation.pause = Some(Pause::because("it"))
        }),
        ("DryRun", |it| it.installation.dry_run = true),
        ("ReplicasUnknown", |it| it.installation.replicas = None),
        ("NoReplica", |it| {
            it.installation.replicas = Some([TARGET.into()].into())
        }),
        ("CheckerNotRun", |it| it.checker.is_run = false),
        ("CheckerDisabled", |it| {
            it.checker.disabled = Some("So.".into())
        }),
        ("FailureNotWatched", |it| it.checker.delay = None),
        ("NoTemplate", |it| it.checker.policy = Ok(None)),
        ("CheckerBlocked", |it| {
            it.checker.limit = Some(UnhealthyLimit {
                setting: "maxUnhealthy: 1".into(),
                allowed: 1,
                nodes: 5,
                unhealthy: 1,
            })
        }),
        ("PacemakerStale", |it| {
            it.snapshot.view().sampled_at = at(-91)
        }),
        ("NodeCordoned", |it| {
            it.snapshot.target_mut().cordoned = true
        }),
        ("FencingUnavailable", |it| {
            it.snapshot.view().nodes[1].fencing_available = Some(false)
        }),
        ("PeerUnhealthy", |it| {
            it.snapshot.view().nodes[0] = in_pacemaker(PEER, false)
        }),
        ("BmcUnavailable", |it| {
            it.snapshot.bmc = says(BmcReading::unavailable("silent"))
        }),
    ];
    for (reason, change) in changes {
        let expected = format!("NotCovered {reason}");
        assert_eq!(coverage(change), [&*expected; 3]);
    }
}

#[test]
fn an_obstacle_to_one_kind_of_failure_leaves_the_others_covered() {
    let no_voters = coverage(|it| it.snapshot.voters = Err("missing".into()));
    assert_eq!(no_voters, ["5", "21", "NotCovered PeerNotVoter"]);
    let impatient = coverage(|it| it.checker.timeout = Some(GoDuration::minutes(10)));
    assert_eq!(impatient, ["5", "NotCovered CheckerTimesOut", "6"]);
}

#[test]
fn what_the_template_forbids_is_no_fault() {
    let never = coverage(|it| it.policy().live_member = LiveMember::Never);
    assert_eq!(never, ["5", "21", "NotAllowed LiveMember"]);
    assert_eq!(
        coverage(|it| it.policy().max_attempts = 0),
        ["NotAllowed ObserveOnly"; 3]
    );
    let worker = |pacemaker| {
        coverage(|it| {
            it.policy().pacemaker = pacemaker;
            it.snapshot.target_mut().control_plane = false;
            it.snapshot.view().nodes[1].name = "another".into();
            it.snapshot.unlisted = true;
        })
    };
    assert_eq!(
        worker(PacemakerUse::Required),
        ["NotAllowed PacemakerRequired"; 3]
    );
    assert_eq!(worker(PacemakerUse::OptionalForWorkers), ["5"; 3]);
}

#[test]
fn of_two_checkers_the_first_to_ask_counts() {
    let beside_a_usual_one = |minutes, is_run| {
        coverage(|it| {
            it.other_checker = Some(checker());
            it.policy().max_attempts = 0;
            it.checker.delay = Some(GoDuration::minutes(minutes));
            it.checker.is_run = is_run;
        })
    };
    assert_eq!(beside_a_usual_one(1, true), ["NotAllowed ObserveOnly"; 3]);
    assert_eq!(beside_a_usual_one(5, true), ["NotAllowed ObserveOnly"; 3]);
    assert_eq!(beside_a_usual_one(9, true), ["5", "21", "6"]);
    assert_eq!(beside_a_usual_one(1, false), ["5", "21", "6"]);
}
