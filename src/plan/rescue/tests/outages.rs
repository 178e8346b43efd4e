//! The outages in a service's Lease.

use super::*;
use crate::api::{ApiOutage, Service, ServiceReport};
use crate::plan::facts::HostService;
use crate::plan::rescue::outages::at_renewal;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

/// Renews a new Lease at each of these times, with actions at those. Returns each outage as its two ends
/// and the times of its actions.
fn outages_after(renewals: &[(i64, &[i64])]) -> Vec<(Option<i64>, i64, Vec<i64>)> {
    let action = |second: &i64| RescueEvent {
        at: at(*second),
        reason: "RescuePoweredOn".into(),
        message: "".into(),
        unknown: UnknownFields::new(),
    };
    let mut lease = None;
    for (second, actions) in renewals {
        let actions = Vec::from_iter(actions.iter().map(action));
        let outages = at_renewal(lease.as_ref(), &actions, at(*second));
        lease = Some(HostService {
            service: Service::Rescue,
            node: "a".into(),
            renewed_at: Some(at(*second)),
            report: Some(ServiceReport {
                outages,
                ..ServiceReport::default()
            }),
        });
    }
    let second = |time: Timestamp| time.as_second() - at(0).as_second();
    let in_short = |it: &ApiOutage| {
        let actions = it.actions.iter().map(|it| second(it.at));
        (it.since.map(second), second(it.until), actions.collect())
    };
    let outages = lease.unwrap().report.unwrap().outages;
    outages.iter().map(in_short).collect()
}

#[test]
fn actions_are_entered_once_in_the_outage_in_which_they_happened() {
    assert_eq!(outages_after(&[(0, &[]), (10, &[]), (30, &[])]), []);
    let repeated = outages_after(&[(0, &[]), (400, &[100, 200]), (410, &[100, 200])]);
    assert_eq!(repeated, [(Some(0), 400, vec![100, 200])]);
}

#[test]
fn an_action_outside_any_known_outage_gets_no_length() {
    let from_before_the_install = outages_after(&[(0, &[-9000, -500])]);
    assert_eq!(
        from_before_the_install,
        [(None, 0, vec![-9000]), (None, 0, vec![-500])]
    );
    let with_a_wrong_clock = outages_after(&[(0, &[]), (400, &[9000])]);
    assert_eq!(
        with_a_wrong_clock,
        [(Some(0), 400, vec![]), (None, 400, vec![9000])]
    );
}

#[test]
fn restarts_do_not_push_out_an_outage_with_actions() {
    let mut renewals = vec![(0, &[][..]), (400, &[100])];
    renewals.extend((1..=50).map(|restart| (restart * 1000, &[][..])));
    let expected = [(Some(0), 400, vec![100]), (Some(49_000), 50_000, vec![])];
    assert_eq!(outages_after(&renewals), expected);
}
