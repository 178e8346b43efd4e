//! What the service says that it would do is what it does.

use super::*;
use crate::api::Prospect;

impl Host {
    /// What it reports of a stalled fence, and of a lone boot.
    fn prospects(&mut self) -> [Prospect; 2] {
        let report = self
            .prospects
            .report(&self.rescuer, &self.snapshot, &POLICY);
        [report.stalled_fence, report.lone_boot].map(Option::unwrap)
    }
}

/// A change to a host, and the words of the obstacle to a retry and to a wake. None if it would act.
type Row = (fn(&mut Host), [&'static str; 2]);

const HOSTS: [Row; 9] = [
    (|_| (), ["", ""]),
    (|it| it.cluster().own = "c".into(), ["", ""]),
    (
        |it| it.snapshot.hold_file = Some("hold".into()),
        ["HoldFile"; 2],
    ),
    (|it| it.cluster().standby = Some("b".into()), ["Standby"; 2]),
    (
        |it| it.snapshot.api = ApiAnswer::Paused("all".into(), None),
        ["Paused"; 2],
    ),
    (|it| it.bmcs[0].power = Err("no route"), ["no route"; 2]),
    (|it| it.bmcs[0].system = system(7), ["another system"; 2]),
    (
        |it| it.cluster().wrong_switch = Some("own".into()),
        ["WrongSystem", ""],
    ),
    (
        |it| {
            let mut record = it.record();
            record.wakes = vec![it.snapshot.now.wall; 3];
            it.snapshot.record = Stored::Record(record.into());
        },
        ["", "BudgetSpent"],
    ),
];

#[test]
fn an_outage_is_ended_exactly_if_the_report_said_so_and_as_soon() {
    for (row, (change, obstacles)) in HOSTS.into_iter().enumerate() {
        for (index, obstacle) in obstacles.into_iter().enumerate() {
            let mut host = Host::new();
            change(&mut host);
            host.run(620);
            let prospect = host.prospects()[index].clone();
            let is_reachable = host.bmcs[0].power.is_ok();
            match index {
                0 => host.stall(),
                _ => host.boot_alone(),
            }
            if !is_reachable {
                host.bmcs[0].power = Err("no route");
            }
            let began = host.snapshot.now.uptime.as_secs();
            host.run(600);
            let acted = host.times(|it| is_on(it) || is_retry(it));
            match (&prospect, acted.first()) {
                (Prospect::ActsAfter(seconds), Some(at)) if obstacle.is_empty() => {
                    assert!(
                        at - began <= *seconds,
                        "row {row}: {prospect:?}, but {}",
                        at - began
                    );
                }
                (Prospect::Obstacle(why), None)
                    if !obstacle.is_empty() && why.contains(obstacle) => {}
                _ => panic!("row {row}, outage {index}: {prospect:?}, and it acted at {acted:?}"),
            }
        }
    }
}

#[test]
fn a_bmc_that_fails_is_noticed_within_ten_minutes_and_its_return_within_one() {
    let mut host = Host::new();
    host.bmcs[0].power = Err("no route");
    host.run(600);
    assert!(matches!(host.prospects()[1], Prospect::Obstacle(_)));
    host.bmcs[0].power = Ok(Power::On);
    host.run(70);
    assert_eq!(host.prospects()[1], Prospect::ActsAfter(300));
}

#[test]
fn a_bmc_that_reads_off_for_a_while_years_later_does_not_rule_the_peer_out() {
    let mut host = Host::new();
    host.bmcs[0].power = Ok(Power::Off);
    host.run(HOUR);
    assert!(host.wakes());
}
