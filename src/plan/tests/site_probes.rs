//! How replicas share the probes of a fleet, and know of each other.

use super::*;
use crate::plan::readiness::replicas;
use crate::plan::readiness::site_schedule::SiteSchedule;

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
fn a_replica_that_misses_the_roll_call_is_struck_off_until_it_answers() {
    let mut ledger = Ledger::default();
    for replica in [PEER, TARGET] {
        replicas::answer(&mut ledger, replica, INTERVAL, at(0));
    }
    assert!(!replicas::is_due(&ledger, PEER, INTERVAL, at(400)));
    assert_eq!(replicas::recent(&ledger, INTERVAL, at(700)).len(), 0);

    let roll_call = replicas::call_roll(&mut ledger);
    assert!(replicas::is_due(&ledger, PEER, INTERVAL, at(1)));
    replicas::answer(&mut ledger, PEER, INTERVAL, at(1));
    assert_eq!(
        replicas::end_roll_call(&mut ledger, roll_call),
        [PEER.into()].into()
    );
    assert_eq!(
        replicas::recent(&ledger, INTERVAL, at(2)),
        [PEER.into()].into()
    );
    assert!(replicas::is_due(&ledger, TARGET, INTERVAL, at(2)));
}
