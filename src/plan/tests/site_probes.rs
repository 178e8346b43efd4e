//! How replicas share the probes of a fleet, and know of each other.

use super::*;
use crate::api::{Coverage, CoverageState, Failure, NodeCoverage};
use crate::plan::readiness::replicas::Replicas;
use crate::plan::readiness::site_schedule::{ReadinessFollower, SiteSchedule};
use crate::plan::readiness::summarise;

const INTERVAL: Duration = Duration::from_mins(5);

/// When, and by whom, each of 1,000 sites is probed in four intervals, if two replicas are listed and
/// these run.
fn probes(running: &[&'static str]) -> Vec<Vec<(i64, &'static str)>> {
    let listed = BTreeSet::from([PEER.into(), TARGET.into()]);
    let schedules = Vec::from_iter(
        running
            .iter()
            .map(|it| (*it, SiteSchedule::new(INTERVAL, it, &listed))),
    );
    let of_site = |index| {
        let site = SiteId::remote("sites", &format!("site-{index}"));
        let mut probes: Vec<(i64, &str)> = Vec::new();
        for second in (10..=1200_i64).step_by(10) {
            for (replica, schedule) in &schedules {
                let last = probes.last().map(|(second, _)| at(*second));
                let known_for = Duration::from_secs(second.cast_unsigned());
                let duty = schedule.turn(&site, at(second - 10), at(second));
                if duty.is_some_and(|duty| schedule.is_needed(duty, last, known_for, at(second))) {
                    probes.push((second, replica));
                }
            }
        }
        probes
    };
    (0..1000).map(of_site).collect()
}

fn is_once_an_interval(probes: &[(i64, &str)]) -> bool {
    probes.len() >= 3 && probes.windows(2).all(|pair| pair[1].0 - pair[0].0 == 300)
}

#[test]
fn each_site_is_probed_once_an_interval_and_the_work_is_spread_and_shared() {
    let sites = probes(&[PEER, TARGET]);
    assert!(
        sites
            .iter()
            .all(|it| it.len() == 4 && is_once_an_interval(it))
    );
    let by_peer = sites.iter().filter(|it| it[0].1 == PEER).count();
    assert!((400..600).contains(&by_peer), "{by_peer}");
    for minute in 0..5 {
        let count = sites
            .iter()
            .filter(|it| (it[0].0 - 1) / 60 == minute)
            .count();
        assert!((150..250).contains(&count), "{count} in minute {minute}");
    }
}

#[test]
fn the_other_replica_stands_in_for_one_that_has_died() {
    assert!(probes(&[PEER]).iter().all(|it| is_once_an_interval(it)));
}

#[test]
fn a_pause_that_the_readiness_does_not_show_asks_for_one_probe() {
    let showing = |paused| {
        let node = NodeCoverage {
            paused,
            host_off: Coverage::default(),
            host_hung: Coverage::default(),
            kubelet_dead: Coverage::default(),
            ..NodeCoverage::default()
        };
        Ledger {
            readiness: Some(summarise([(TARGET.into(), node)].into())),
            ..Ledger::default()
        }
    };
    let mut follower = ReadinessFollower::default();
    for (shown, is_paused, asks) in [
        (false, false, false),
        (false, true, true),
        // That probe has failed.
        (false, true, false),
        // The next has not, but the pause has ended meanwhile.
        (true, false, true),
        // Something else pauses the site.
        (true, false, false),
        (false, false, false),
        (true, false, true),
    ] {
        assert_eq!(follower.asks_for_probe(&showing(shown), is_paused), asks);
    }
}

#[test]
fn a_paused_node_does_not_hide_a_broken_one() {
    let with = |reason| {
        let mut node = NodeCoverage::default();
        for failure in Failure::OF_A_NODE {
            *node.of_mut(failure).unwrap() =
                Coverage::with_obstacle(CoverageState::NotCovered, reason, "");
        }
        node
    };
    let nodes = [
        ("a".into(), with("Paused")),
        ("b".into(), with("CannotReset")),
    ];
    assert_eq!(summarise(nodes.into()).reason, "CannotReset");
}

#[test]
fn a_replica_runs_while_its_lease_changes_whatever_its_clock_says() {
    for skew in [-DAY, -30, 0, 30, DAY] {
        let mut replicas = Replicas::default();
        let mut list_at = |second: u64, renewed_at: i64| {
            let leases = [(PEER.to_owned(), at(renewed_at + skew))];
            replicas.record(leases.into_iter(), moment(second));
            let is_running = replicas.running(uptime(second)).contains(PEER);
            (
                is_running,
                replicas.is_in_doubt(),
                replicas.is_gone(PEER, uptime(second)),
            )
        };
        assert_eq!(list_at(0, -5), (skew == 0, skew != 0, false), "{skew}");
        assert_eq!(list_at(10, 5), (true, false, false), "{skew}");
        assert_eq!(list_at(44, 5), (true, false, false), "{skew}");
        assert_eq!(list_at(45, 5), (false, false, true), "{skew}");
    }
}
