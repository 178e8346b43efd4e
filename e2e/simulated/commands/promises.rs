//! On random sites, what `tnr check` promises is what happens: a covered failure is remediated within a
//! minute of the time shown, and no other is remediated at all.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::host_services::covered_site;
use super::verdicts::{forbid, rights, stop_kubelet};
use crate::harness::bmc::{self, Effect, Fault, When};
use crate::harness::examples::create_template;
use crate::harness::json::{merged, seconds_ago};
use crate::harness::{
    NODE_A, NODE_B, POWER_RECORD, SamplePart, Site, Tnr, each_case, pass, stays, time, wait_within,
};
use crate::scenarios::case::{HARD_CYCLE, PAUSED, cordon, site_with_optional_rights};

const SEEDS: u64 = 20;
/// With `TNR_VERIFY=1`.
const ALL_SEEDS: u64 = 300;
const FAILURES: [&str; 3] = ["hostOff", "hostHung", "kubeletDead"];
const TOLERANCE: Duration = Duration::from_mins(1);
/// What the simulated calls between a sample and a request take.
const LATENCY: Duration = Duration::from_secs(2);

/// How the controller is run.
struct Plan {
    spec: Value,
    flags: Vec<String>,
    replicas: Vec<&'static str>,
}

type Quirk = (&'static str, fn(&Site, &mut Plan));

/// What can be unusual about a site. Some of these are obstacles, some only lengthen a wait, and the test
/// does not know which.
const QUIRKS: [Quirk; 20] = [
    ("a dry run", |_, plan| plan.flags.push("--dry-run".into())),
    ("a paused controller", |_, plan| {
        plan.flags.push("--paused=work".into())
    }),
    ("a replica only on the target", |_, plan| {
        plan.replicas = vec![NODE_B]
    }),
    ("a replica only on the peer", |_, plan| {
        plan.replicas = vec![NODE_A]
    }),
    ("no attempts", |_, plan| plan.spec["maxAttempts"] = 0.into()),
    ("liveMember: Never", |_, plan| {
        plan.spec["liveMember"] = "Never".into()
    }),
    ("liveMember: Force", |_, plan| {
        plan.spec["liveMember"] = "Force".into()
    }),
    ("a paused Node", |site, _| {
        site.api
            .annotate(&site.b.node_path(), PAUSED, Some("false"))
    }),
    ("a cordon", |site, _| cordon(site, true)),
    ("standby", |site, _| {
        site.set_condition(SamplePart::Node(NODE_A), "Active", false)
    }),
    ("a peer that is no voter", |site, _| {
        site.set_voters(&[&site.b])
    }),
    ("no list of voters", |site, _| site.set_voters(&[])),
    ("a peer that has just come back", |site, _| {
        site.a.set_last_transition(seconds_ago(20))
    }),
    ("a rotated password", |site, _| {
        site.b.bmc.set_account(bmc::USERNAME, "rotated")
    }),
    ("an account that only reads", |site, _| {
        site.b.bmc.set_role("ReadOnly", &["Login"]);
        site.b
            .bmc
            .inject(Fault::new(When::AnyReset, Effect::refuse(403)));
    }),
    ("no right to the Secrets", |site, _| {
        forbid(&site.api, "secrets", "get")
    }),
    ("no right to patch Nodes", |site, _| {
        forbid(&site.api, "nodes", "patch")
    }),
    ("no right to create a remediation", |site, _| {
        forbid(&site.api, "twonoderemediations", "create")
    }),
    ("no right to list Events", |site, _| {
        forbid(&site.api, "events", "list")
    }),
    ("a budget that is spent for a while", |site, plan| {
        plan.spec["budget"] = json!({"cycles": 1, "per": "30m"});
        let record = json!({"cuts": [seconds_ago(200)]}).to_string();
        site.api
            .annotate(&site.b.node_path(), POWER_RECORD, Some(&record));
    }),
];

struct RandomSite {
    site: Site,
    replicas: Vec<(&'static str, Tnr)>,
    /// The longest that any failure waits, if it is remediated at all.
    longest_wait: Duration,
    description: String,
}

impl RandomSite {
    fn start(rng: &mut Rng) -> Self {
        let site = site_with_optional_rights();
        site.b.bmc.equip();
        let delay = rng.choice([60, 90, 300, 500]).unwrap();
        let boot = rng.choice([180, 450, 1200]).unwrap();
        let mut plan = Plan {
            spec: json!({}),
            flags: vec![
                "--trigger-template=power-cycle".into(),
                format!("--trigger-after={delay}s"),
            ],
            replicas: vec![NODE_A, NODE_B],
        };
        let mut quirks = QUIRKS.to_vec();
        rng.shuffle(&mut quirks);
        quirks.truncate(rng.usize(..=2));
        quirks.iter().for_each(|(_, apply)| apply(&site, &mut plan));
        let timeouts = json!({"timeouts": {"boot": format!("{boot}s")}});
        create_template(&site, "power-cycle", &merged(plan.spec, &timeouts));
        let launcher = site
            .tnr()
            .args(&Vec::from_iter(plan.flags.iter().map(String::as_str)));
        let start = |node| (node, launcher.clone().on_node(node).start());
        let replicas = plan.replicas.into_iter().map(start).collect();
        pass(Duration::from_secs(rng.u64(15..75)));
        let names = Vec::from_iter(quirks.iter().map(|it| it.0));
        Self {
            site,
            replicas,
            longest_wait: Duration::from_secs(delay.max(boot) + 180),
            description: format!("after {delay}s, boot {boot}s, {names:?}"),
        }
    }

    fn coverage(&self, as_admin: bool, failure: &str) -> Value {
        let launcher = self.site.tnr();
        let launcher = if as_admin { launcher.admin() } else { launcher };
        let output = launcher.output(&["check", NODE_B, "-o", "json"]);
        let mut report: Value = serde_json::from_slice(&output.stdout).unwrap();
        report["nodes"][0]["coverage"][failure].take()
    }

    /// Makes node-b fail now. If its host goes down, Pacemaker fences it and its replica dies.
    fn fail(&mut self, failure: &str, rng: &mut Rng) {
        let (site, host) = (&self.site, &self.site.b);
        match failure {
            "hostOff" => host.stay_off(),
            "hostHung" => host.hang(),
            _ if rng.bool() => stop_kubelet(site),
            _ => host.lose_kubelet(),
        }
        host.set_last_transition(time::now());
        if failure != "kubeletDead" {
            site.publish_fence(host, time::now());
            self.replicas.retain(|(node, _)| *node != NODE_B);
        }
    }
}

#[test]
fn a_covered_failure_is_remediated_in_the_time_shown_and_no_other_is() {
    let seeds = if std::env::var_os("TNR_VERIFY").is_some() {
        ALL_SEEDS
    } else {
        SEEDS
    };
    let covered = AtomicUsize::new(0);
    let cases = (0..seeds).flat_map(|seed| FAILURES.map(|failure| (seed, failure)));
    each_case(cases, |(seed, failure)| {
        let rng = &mut Rng::with_seed(seed);
        let mut random = RandomSite::start(rng);
        let said = random.coverage(rng.bool(), failure);
        random.fail(failure, rng);

        let what = format!("{said} with {}", random.description);
        let (failed_at, host) = (time::Instant::now(), random.site.b.bmc.host());
        let before = host.transitions().len();
        let is_switched = || host.transitions().len() > before;
        if said["state"] != "Covered" {
            return stays(random.longest_wait, &what, || !is_switched());
        }
        covered.fetch_add(1, Ordering::Relaxed);
        let promised = Duration::from_mins(said["minutes"].as_u64().unwrap());
        wait_within(promised + TOLERANCE + LATENCY, &what, || {
            is_switched().then_some(())
        });
        let took = host.transitions()[before].0 - failed_at;
        assert!(
            took.abs_diff(promised) <= TOLERANCE + LATENCY,
            "{took:?} for {what}"
        );
    });
    let (covered, all) = (covered.into_inner(), seeds as usize * FAILURES.len());
    assert!(
        (all / 4..all * 3 / 4).contains(&covered),
        "{covered} of {all} were covered"
    );
}

#[test]
fn a_site_that_passes_a_strict_check_is_remediated_whichever_right_is_missing() {
    let all = rights(&site_with_optional_rights().api);
    let (count, passed) = (all.len(), AtomicUsize::new(0));
    each_case(all, |(resource, verb)| {
        let (site, [_survivor, on_target]) = covered_site();
        forbid(&site.api, &resource, &verb);
        // A watch that is open already outlives its right, for up to 40 s.
        pass(Duration::from_mins(1));
        let (is_covered, printed) = site.tnr().admin().run(&["check", "--strict"]);
        if !is_covered {
            return;
        }
        passed.fetch_add(1, Ordering::Relaxed);
        drop(on_target);
        site.b.hang();
        site.b.set_last_transition(time::now());
        site.publish_fence(&site.b, time::now());
        let limit = Duration::from_mins(21) + TOLERANCE;
        wait_within(limit, &printed, || {
            (site.b.resets() == HARD_CYCLE).then_some(())
        });
    });
    let passed = passed.into_inner();
    assert!((1..count).contains(&passed), "{passed} of {count} passed");
}
