//! The rescue of a dark site from its management cluster.

use super::*;
use crate::plan::readiness::{self, NodeSurvey, SiteApi, Survey};
use crate::plan::rescue::dark_site::{DarkSite, HostRescuer, is_off};

/// A site whose API a probe has reached, and whose target has read `Off` since that went down.
struct Case {
    node: NodeSurvey,
    site: DarkSite,
}

impl Case {
    /// `before` changes what the last good probe saw.
    fn new(before: impl FnOnce(&mut Snapshot)) -> Self {
        let mut snapshot = member().with(before);
        snapshot.machine = Some(MachineFacts::default());
        let mut case = Self {
            node: NodeSurvey {
                name: TARGET.into(),
                snapshot,
                checkers: vec![super::coverage::checker()],
                reading: Some(reading(Power::On)),
            },
            site: DarkSite {
                is_wanted: true,
                dry_run: false,
                after: Duration::from_mins(5),
                remediation_pause: None,
            },
        };
        case.probe(SiteApi::Answers);
        case.node.snapshot.target = Err("down".into());
        case.node.snapshot.pacemaker = Err("down".into());
        case.node.reading = Some(reading(Power::Off));
        case.probe(down());
        case
    }

    fn probe(&mut self, api: SiteApi) {
        let survey = Survey {
            began_at: at(0),
            api,
            installation: Default::default(),
            nodes: vec![self.node.clone()],
        };
        readiness::record_probe(&mut self.node.snapshot.ledger, &survey, at(0));
    }

    /// Steps at this second, and returns whether `On` is sent.
    fn step(&mut self, rescuer: &mut HostRescuer, second: u64) -> bool {
        self.node.snapshot.now = moment(second);
        let plan = rescuer.step(&self.node, &self.site);
        self.node.snapshot.ledger = plan.ledger;
        *rescuer = plan.next;
        plan.power_on.is_some()
    }

    /// The seconds at which `On` is sent to a host that stays off for two hours.
    fn requests(&mut self) -> Vec<u64> {
        let mut rescuer = HostRescuer::default();
        (0..7200)
            .step_by(30)
            .filter(|second| self.step(&mut rescuer, *second))
            .collect()
    }
}

fn down() -> SiteApi {
    SiteApi::Down("down".into())
}

#[test]
fn a_host_that_stays_off_gets_three_wakes_of_five_requests() {
    let mut case = Case::new(|_| ());
    let requests = case.requests();
    assert_eq!(requests[..6], [300, 330, 360, 390, 420, 720]);
    assert_eq!(requests.len(), 15);
    let record = case.node.snapshot.entry();
    assert_eq!(record.wakes, [at(300), at(720), at(1140)]);
    assert!(
        record
            .rescue
            .as_ref()
            .unwrap()
            .contains("3 times in 24 hours")
    );
    assert_eq!(case.node.snapshot.ledger.incidents.len(), 1);
}

#[test]
fn what_the_last_probe_saw_keeps_it_off() {
    let sights: [fn(&mut Snapshot); 7] = [
        |s| s.target_mut().paused = true,
        |s| s.target_mut().cordoned = true,
        |s| s.view().nodes[1].standby = true,
        |s| s.view().nodes[1].in_maintenance = true,
        |s| s.view().in_maintenance = true,
        |s| s.pacemaker = Err("unreadable".into()),
        |s| s.target = Err("unreadable".into()),
    ];
    for (index, sight) in sights.into_iter().enumerate() {
        assert_eq!(Case::new(sight).requests(), [0; 0], "{index}");
    }
    assert_ne!(
        Case::new(|s| s.view().nodes[0].standby = true).requests(),
        [0; 0]
    );
}

#[test]
fn a_standby_outlasts_its_sample_and_a_deleted_node_stays_off() {
    let after_one_more_probe = |before: fn(&mut Snapshot), then: fn(&mut Snapshot)| {
        let mut case = Case::new(before);
        case.node.snapshot.target = member().target;
        then(&mut case.node.snapshot);
        case.probe(SiteApi::Answers);
        case.requests()
    };
    let standby = |s: &mut Snapshot| s.view().nodes[1].standby = true;
    assert_eq!(after_one_more_probe(standby, |s| s.unlisted = true), [0; 0]);
    assert_ne!(
        after_one_more_probe(standby, |s| s.pacemaker = member().pacemaker),
        [0; 0]
    );
    let deleted = |s: &mut Snapshot| {
        s.target = Err("gone".into());
        s.node_is_gone = true;
    };
    assert_eq!(after_one_more_probe(|_| (), deleted), [0; 0]);
}

#[test]
fn so_does_each_hold_in_the_management_cluster() {
    let holds: [fn(&mut Case); 11] = [
        |it| it.site.is_wanted = false,
        |it| it.site.dry_run = true,
        |it| it.site.remediation_pause = Some("it".into()),
        |it| it.node.checkers[0].paused = Some("it".into()),
        |it| it.node.snapshot.paused = Some("it".into()),
        |it| it.node.snapshot.machine.as_mut().unwrap().paused = Some("it".into()),
        |it| it.node.snapshot.machine.as_mut().unwrap().deleting = true,
        |it| it.node.snapshot.host = Err("unreadable".into()),
        |it| it.node.snapshot.entry().owed = Some(found_off().record().clone()),
        |it| {
            for node in [PEER, TARGET] {
                it.node.snapshot.ledger.node_mut(node).bmc_system = Some("one".into());
            }
        },
        |it| {
            let mut json = serde_json::json!(it.node.snapshot.ledger);
            json["nodes"][TARGET]["wakes"] = serde_json::json!(["yesterday"]);
            it.node.snapshot.ledger = serde_json::from_value(json).unwrap();
        },
    ];
    for (index, hold) in holds.into_iter().enumerate() {
        let mut case = Case::new(|_| ());
        hold(&mut case);
        assert_eq!(case.requests(), [0; 0], "{index}");
        assert!(
            case.node
                .snapshot
                .entry()
                .rescue
                .as_ref()
                .unwrap()
                .starts_with("It stays off.")
        );
    }
}

#[test]
fn only_the_nodes_own_host_at_a_site_that_is_down_counts_as_off() {
    let mut node = Case::new(|_| ()).node;
    assert!(is_off(&node, &down()));
    assert!(!is_off(&node, &SiteApi::Answers));
    assert!(!is_off(&node, &SiteApi::Unusable("401".into())));
    if let Some(BmcReading::Read { other_uuid, .. }) = &mut node.reading {
        *other_uuid = Some("another".into());
    }
    assert!(!is_off(&node, &down()));
}

#[test]
fn a_gap_in_the_readings_starts_the_wait_afresh() {
    let mut case = Case::new(|_| ());
    let mut rescuer = HostRescuer::default();
    let sent = [0, 100, 400, 550, 699, 700].map(|second| case.step(&mut rescuer, second));
    assert_eq!(sent, [false, false, false, false, false, true]);
}

#[test]
fn two_replicas_make_one_wake() {
    let mut case = Case::new(|_| ());
    let [mut first, mut second] = [HostRescuer::default(); 2];
    for now in (0..=300).step_by(30) {
        assert_eq!(case.step(&mut first, now), now == 300);
        assert!(!case.step(&mut second, now + 1));
    }
}
