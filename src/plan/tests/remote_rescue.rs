//! The rescue of an unreachable site from its management cluster.

use super::*;
use crate::api::{LedgerRef, PausedLedger, SystemId};
use crate::plan::facts::{NodeSurvey, SiteApi};
use crate::plan::power_on::PowerOn;
use crate::plan::readiness::{self, Survey};
use crate::plan::rescue::remote_site::{HostRescuer, RescueSettings, is_off, remember_system};

/// A site whose API a probe has reached, and whose target has read `Off` since that went down.
struct Case {
    node: NodeSurvey,
    site: RescueSettings,
    /// The BMC's replies to the next requests, last first. It accepts all further ones.
    replies: Vec<Reply>,
    /// The second of each `ForceOn`.
    forced_at: Vec<u64>,
}

impl Case {
    /// `before` changes what the last good probe saw.
    fn new(before: impl FnOnce(&mut Snapshot)) -> Self {
        let mut snapshot = member().with(before);
        snapshot.machine = Some(MachineFacts::default());
        let mut case = Self {
            node: NodeSurvey {
                write_obstacle: None,
                lacks_hub_note: false,
                name: TARGET.into(),
                snapshot,
                checkers: vec![super::coverage::checker()],
                reading: Some(
                    SystemReading {
                        id: system("https://bmc-b/1", None),
                        offers_force_on: true,
                        ..SystemReading::new(Power::On)
                    }
                    .into(),
                ),
            },
            site: RescueSettings {
                is_wanted: true,
                dry_run: false,
                after: Duration::from_mins(5),
                remediation_pause: None,
            },
            replies: Vec::new(),
            forced_at: Vec::new(),
        };
        case.probe(SiteApi::Answers);
        case.node.snapshot.target = Err("down".into());
        case.node.snapshot.pacemaker = Err("down".into());
        case.system().power = Power::Off;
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
        let node = self.node.clone();
        remember_system(&mut self.node.snapshot.ledger, &node);
    }

    /// One more probe at this second, which finds the Node Ready and its BMC's system in this state.
    fn probe_running_node(&mut self, power: Power, second: u64) {
        let snapshot = &mut self.node.snapshot;
        snapshot.now = moment(second);
        snapshot.target = Ok(node(TARGET, ConditionStatus::True));
        snapshot.pacemaker = member().pacemaker;
        self.system().power = power;
        self.probe(SiteApi::Answers);
        self.system().power = Power::Off;
    }

    /// The system that the BMC shows.
    fn system(&mut self) -> &mut SystemReading {
        match &mut self.node.reading {
            Some(BmcReading::Read(system)) => system,
            other => panic!("the BMC has not been read: {other:?}"),
        }
    }

    fn note(&mut self) -> String {
        self.node.snapshot.entry().rescue.clone().unwrap()
    }

    /// Steps at this second, and returns whether `On` is sent.
    fn step(&mut self, rescuer: &mut HostRescuer, second: u64) -> bool {
        self.node.snapshot.now = moment(second);
        let plan = rescuer.step(&self.node, &self.site);
        self.node.snapshot.ledger = plan.ledger;
        *rescuer = plan.next;
        let Some(request) = plan.power_on else {
            return false;
        };
        let wakes = &self.node.snapshot.entry().wakes;
        assert!(!wakes.is_empty(), "a request is counted before it leaves");
        self.forced_at
            .extend((request.kind == PowerOn::ForceOn).then_some(second));
        let reply = self.replies.pop().unwrap_or(Reply::Accepted);
        let now = moment(second);
        rescuer.replied(&self.node, &reply, now);
        request.record_reply(&mut self.node.snapshot.ledger, TARGET, &reply, now.wall);
        true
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

fn system(address: &str, uuid: Option<&str>) -> SystemId {
    SystemId {
        url: address.into(),
        uuid: uuid.map(Into::into),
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
    assert_eq!(record.wakes, [at(300), at(720), at(1260)]);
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
        |s| s.target_mut().pause = Some(Pause::default()),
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
        |it| {
            it.site.remediation_pause =
                ActivePause::at(PausePlace::Flag, Some(&Pause::default()), at(0))
        },
        |it| it.node.checkers[0].paused = Some("it".into()),
        |it| it.node.snapshot.ledger_facts.pause = Some(Pause::default()),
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
    if let Some(BmcReading::Read(system)) = &mut node.reading {
        system.is_another_host = true;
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

#[test]
fn only_a_request_that_may_have_landed_spends_a_wake() {
    let busy = Reply::Refused {
        why: "503".into(),
        retry_after: None,
        for_good: false,
    };
    for failure in [busy, Reply::NotSent("no route".into())] {
        let mut case = Case::new(|_| ());
        case.replies = vec![failure; 40];
        let requests = case.requests();
        assert_eq!(requests.len(), 40 + 15);
        assert_eq!(requests[40], 300 + 40 * 30);
        assert_eq!(case.node.snapshot.entry().wakes[0], at(300 + 40 * 30));
        let history = case.node.snapshot.ledger.history.iter();
        let reasons = Vec::from_iter(history.map(|it| it.reason.as_str()));
        assert_eq!(reasons[..2], ["PowerRequestFailed", "RescuePoweredOn"]);
    }
    let mut case = Case::new(|_| ());
    case.replies = vec![Reply::Unknown("timed out".into()); 40];
    assert_eq!(case.requests().len(), 15);
}

#[test]
fn force_on_follows_only_an_on_that_was_ignored_for_all_of_power_on() {
    let mut case = Case::new(|_| ());
    case.requests();
    assert_eq!(case.forced_at, [720, 1260]);

    let mut case = Case::new(|_| ());
    case.system().offers_force_on = false;
    case.requests();
    assert_eq!(case.forced_at, [0; 0]);
}

#[test]
fn a_system_that_read_off_while_the_node_ran_is_never_powered_on() {
    use Power::{Off, On};
    for (probes, is_woken) in [
        (&[(Off, 0)][..], false),
        (&[(Off, 0), (Off, 1)], false),
        (&[(On, 0), (Off, 300), (Off, 600)], false),
        (&[(Off, 0), (Off, 300), (On, 600)], false),
        // The Node is Ready for a short while after its host has lost power.
        (&[(On, 0), (Off, 300), (Off, 330)], true),
        (&[(Off, 0), (On, 300)], true),
    ] {
        let mut case = Case::new(|_| ());
        for (power, second) in probes {
            case.probe_running_node(*power, *second);
        }
        assert_eq!(!case.requests().is_empty(), is_woken, "{probes:?}");
        assert_eq!(case.note().contains("another machine"), !is_woken);
    }
}

#[test]
fn only_the_system_that_was_seen_running_or_has_the_nodes_uuid_is_powered_on() {
    let [own, other] = [
        "e7b45c00-8909-11eb-8000-7cc255106afe",
        "5f0c2b1e-7a41-4c6d-9e38-2d8b6a4f1c07",
    ]
    .map(Some);
    let of_node = Some("0b9f3c52-61d4-4a77-b1c8-93e5d2f7a640");
    for (seen, found, is_woken) in [
        (None, system("here", None), true),
        (None, system("moved", None), false),
        (None, system("moved", of_node), true),
        (own, system("moved", own), true),
        (own, system("here", other), false),
    ] {
        let mut case = Case::new(|_| ());
        case.system().id = system("here", seen);
        case.probe_running_node(Power::On, 0);
        case.node.snapshot.entry().system_uuid = of_node.map(String::from);
        case.system().id = found.clone();
        assert_eq!(!case.requests().is_empty(), is_woken, "{seen:?} {found:?}");
    }
}

#[test]
fn a_host_that_was_shut_down_on_purpose_stays_off() {
    let mut case = Case::new(|s| s.target_mut().shutting_down = true);
    assert_eq!(case.requests(), [0; 0]);
    assert!(case.note().contains("was shut down at"));
    // Once it has run again, a loss of power is rescued.
    case.probe_running_node(Power::On, 0);
    assert_ne!(case.requests(), [0; 0]);
}

#[test]
fn the_pause_of_another_installation_is_remembered() {
    for (ledger, is_woken) in [
        ("other/cluster".into(), false),
        (site().ledger.to_string(), true),
    ] {
        let ledger = LedgerRef {
            name: ledger.into(),
            uid: "1".into(),
        };
        let pause = PausedLedger {
            ledger,
            reason: Default::default(),
            until: None,
        };
        let mut case = Case::new(|s| s.target_mut().record.pauses.push(pause));
        assert_eq!(!case.requests().is_empty(), is_woken);
    }
}
