//! The readiness of remote sites, with no remediation and nobody asking.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use super::management::{Management, PROBE_INTERVAL, SITES};
use crate::harness::api::path_of;
use crate::harness::json::text;
use crate::harness::time::Instant;
use crate::harness::{Link, Moment, Tnr, bmc, pass, wait_until};

#[test]
fn a_rotated_password_or_a_pause_shows_without_a_remediation() {
    let management = Management::start();
    let site = &management.site;
    let [a, _] = management.members();
    let worker = site.add_worker("worker");
    management.manage("edge", &worker);
    let unchecked = management.worker_of("other");
    let checker = management.add_checker("edge", &json!({}));
    let tnr = management.tnr().start();
    let ledger = format!("{SITES}/edge");
    let metric = |name, node| tnr.metric(name, &[("ledger", &ledger), ("node", node)]);

    let readiness = a.wait_for_readiness("Covered");
    assert_eq!(readiness["ready"], true);
    assert_eq!(readiness["nodes"]["node-b"]["hostHung"]["minutes"], 21);
    assert_eq!(
        a.ledger()["metadata"]["ownerReferences"][0]["kind"],
        "Cluster"
    );
    let (passed, printed) =
        management.run(&["check", "--cluster=sites/edge", "node-b", "--strict"]);
    assert!(passed, "{printed}");

    let paused = "remediation.twonode.io/paused";
    site.api.annotate(&site.b.node_path(), paused, Some(""));
    assert!(text(&a.wait_for_readiness("Paused")["message"]).contains("Node node-b"));
    wait_until("the pause's metric", || {
        metric("tnr_paused", "node-b") == Some(1.0)
    });
    site.api.annotate(&site.b.node_path(), paused, None);

    site.b.bmc.set_account(bmc::USERNAME, "rotated");
    assert_eq!(a.wait_for_readiness("BmcUnavailable")["ready"], false);
    assert_eq!(a.ledger()["status"]["bmcsReady"], "1/2");
    wait_until("the BMC's metric", || {
        metric("tnr_bmc_ready", "node-b") == Some(0.0)
    });
    assert_eq!(metric("tnr_bmc_ready", "node-a"), Some(1.0));
    assert!(site.b.bmc.failed_logins().len() <= 2);
    pass(2 * PROBE_INTERVAL);
    assert!(
        site.b.bmc.max_failed_logins() <= 2,
        "probes would lock the account"
    );

    // Neither a worker that the template leaves alone nor a Cluster without a checker is probed.
    assert!(worker.bmc.requests().is_empty() && unchecked.host.bmc.requests().is_empty());
    assert!(unchecked.ledger().is_null());
    assert!(site.a.resets().is_empty() && site.b.resets().is_empty());
    management.api.delete(&path_of(&checker));
    wait_until("the site's series to go", || {
        a.ledger()["status"]["readiness"].is_null() && metric("tnr_bmc_ready", "node-b").is_none()
    });
}

#[test]
fn a_pause_of_the_ledger_shows_at_once() {
    let management = Management::start();
    let case = management.worker_of("edge");
    management.add_checker("edge", &json!({"pacemaker": "OptionalForWorkers"}));
    let _tnr = management.tnr().start();
    case.wait_for_readiness("Covered");

    let paused = "remediation.twonode.io/paused";
    management
        .api
        .annotate(&case.ledger_path(), paused, Some(""));
    let paused_at = Instant::now();
    case.wait_for_readiness("Paused");
    assert!(paused_at.elapsed() < Duration::from_secs(5));
}

#[test]
fn a_pause_that_changed_while_no_replica_ran_shows_as_one_starts() {
    let management = Management::start();
    let case = management.worker_of("edge");
    management.add_checker("edge", &json!({"pacemaker": "OptionalForWorkers"}));
    let first = management.tnr().start();
    case.wait_for_readiness("Covered");
    drop(first);

    let paused = "remediation.twonode.io/paused";
    for (value, reason) in [(Some(""), "Paused"), (None, "Covered")] {
        management.api.annotate(&case.ledger_path(), paused, value);
        let _tnr = management.tnr().args(&["--probe-interval=1000h"]).start();
        let started_at = Instant::now();
        case.wait_for_readiness(reason);
        assert!(started_at.elapsed() < Duration::from_secs(5));
    }
}

/// When a replica read a site's BMC.
#[derive(Clone, Debug)]
struct Probe {
    at: Instant,
    replica: String,
}

/// Twenty sites with one worker each, and two replicas that probe them.
struct ProbedFleet {
    replicas: [Tnr; 2],
    /// By the address of the site's BMC.
    probes: Arc<Mutex<BTreeMap<SocketAddr, Vec<Probe>>>>,
    _management: Management,
}

impl ProbedFleet {
    const SITES: usize = 20;
    /// A probe starts on one of the loop's ticks, and a little later at random.
    const SLACK: Duration = Duration::from_secs(3);

    fn start() -> Self {
        // The replicas learn of each other when they next list the Leases.
        Self::start_with(&[], Duration::from_secs(15))
    }

    /// Starts one replica after the other with these flags, and forgets the probes of the first moments.
    fn start_with(flags: &[&str], first_moments: Duration) -> Self {
        let management = Management::start();
        for index in 0..Self::SITES {
            let cluster = format!("edge-{index}");
            management.worker_of(&cluster);
            management.add_checker(&cluster, &json!({"pacemaker": "OptionalForWorkers"}));
        }
        let probes = Arc::<Mutex<BTreeMap<_, Vec<_>>>>::default();
        let link = Link::default();
        let log = probes.clone();
        link.observe(move |moment, sent| {
            if let (Moment::Before, Some(bmc)) = (moment, sent.bmc)
                && sent.path == "/redfish/v1/Systems/1"
            {
                let probe = Probe {
                    at: Instant::now(),
                    replica: sent.by.node.clone(),
                };
                log.lock().unwrap().entry(bmc).or_default().push(probe);
            }
        });
        let launcher = |node| management.tnr().on_node(node).args(flags);
        let first = launcher("one").through(&link).start();
        pass(Duration::from_millis(500));
        let replicas = [first, launcher("two").through(&link).start()];
        pass(first_moments);
        probes.lock().unwrap().clear();
        Self {
            replicas,
            probes,
            _management: management,
        }
    }

    /// Each site's probes so far.
    fn probes(&self) -> Vec<Vec<Probe>> {
        let probes = Vec::from_iter(self.probes.lock().unwrap().values().cloned());
        assert_eq!(probes.len(), Self::SITES, "some sites were never probed");
        probes
    }
}

fn gaps(probes: &[Probe]) -> impl Iterator<Item = Duration> {
    probes.windows(2).map(|pair| pair[1].at - pair[0].at)
}

#[test]
fn two_replicas_share_the_sites_and_probe_each_once_an_interval() {
    let fleet = ProbedFleet::start();
    let began = Instant::now();
    pass(2 * PROBE_INTERVAL + ProbedFleet::SLACK);

    let mut sites_of = BTreeMap::<_, usize>::new();
    let mut busy_minutes = BTreeSet::new();
    for probes in fleet.probes() {
        assert!(probes.len() >= 2, "{probes:?}");
        let is_an_interval = |gap: Duration| gap.abs_diff(PROBE_INTERVAL) < ProbedFleet::SLACK;
        assert!(gaps(&probes).all(is_an_interval), "{probes:?}");
        let first = &probes[0];
        assert!(
            probes.iter().all(|it| it.replica == first.replica),
            "{probes:?}"
        );
        *sites_of.entry(first.replica.clone()).or_default() += 1;
        busy_minutes.insert((first.at - began).as_secs() / 60);
    }
    assert!(sites_of["one"] >= 5 && sites_of["two"] >= 5, "{sites_of:?}");
    assert!(busy_minutes.len() >= 4, "the probes are not spread out");
}

#[test]
fn a_busy_replica_leaves_a_new_one_its_sites_within_seconds() {
    let fleet = ProbedFleet::start_with(&["--probe-interval=15s"], Duration::from_secs(5));
    pass(Duration::from_secs(40));

    for probes in fleet.probes() {
        let is_by_first = |it: &Probe| it.replica == probes[0].replica;
        assert!(probes.iter().all(is_by_first), "{probes:?}");
    }
}

#[test]
fn one_replica_takes_over_all_sites_when_the_other_is_killed() {
    let fleet = ProbedFleet::start();
    pass(PROBE_INTERVAL + ProbedFleet::SLACK);
    // The worst moment is just before a turn of its own, since its Lease is still good then.
    let firsts = fleet.probes().into_iter().map(|probes| probes[0].clone());
    let turns = firsts
        .filter(|it| it.replica == "two")
        .map(|it| it.at + PROBE_INTERVAL);
    let kill_at = turns.max().expect("the second replica has sites") - ProbedFleet::SLACK;
    pass(kill_at - Instant::now());
    fleet.replicas[1].kill();
    pass(2 * PROBE_INTERVAL + Duration::from_mins(1));

    for probes in fleet.probes() {
        let longest = gaps(&probes).max().expect("more than one probe");
        assert!(
            longest < PROBE_INTERVAL * 3 / 2 + ProbedFleet::SLACK,
            "{longest:?} in {probes:?}"
        );
        let (before_last, last) = (&probes[probes.len() - 2], &probes[probes.len() - 1]);
        assert!(
            before_last.at > kill_at && last.replica == "one",
            "{probes:?}"
        );
        assert!(
            (last.at - before_last.at).abs_diff(PROBE_INTERVAL) < ProbedFleet::SLACK,
            "{probes:?}"
        );
    }
}
