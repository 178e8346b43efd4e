//! A node is remediated exactly when `tnr check` has said that it would be.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::api::{cluster_scoped_path, collection_path, path};
use crate::harness::examples::{
    as_run, control_plane_machine, create_template, example, example_template,
};
use crate::harness::json::text;
use crate::harness::remediation::by_machine_health_check;
use crate::harness::{
    API_VERSION, MACHINE_NAMESPACE, NAMESPACE, NODE_A, NODE_B, Remediation, SamplePart, Site, Tnr,
    bmc, each_case, pass, wait_until,
};
use crate::scenarios::case::{
    BOOT, PAUSED, cordon, site_with_optional_rights, stays_through_samples,
};

const EXCLUDED: &str = "remediation.medik8s.io/exclude-from-remediation";

/// One site. As it starts, a replica with the trigger runs on each node, and nothing is wrong.
struct Case {
    replicas: Vec<(&'static str, Tnr)>,
    site: Site,
    /// The Machine for which a working MachineHealthCheck would create a remediation.
    checked_machine: Option<Value>,
    can_fence: bool,
}

/// What is done to a site, and what the check must say of host off, host hung and kubelet dead: the
/// obstacle, or nothing where the failure is covered.
type Row = (&'static str, fn(&mut Case), [&'static str; 3]);

const SITES: [Row; 16] = [
    ("healthy, with the trigger", |_| (), [""; 3]),
    (
        "healthy, with a checker",
        |it| it.use_checker(as_run),
        [""; 3],
    ),
    ("no replica", Case::lose_replicas, ["NoReplica"; 3]),
    (
        "a paused ledger",
        |it| {
            it.site
                .api
                .annotate(&it.site.ledger_path(), PAUSED, Some(""))
        },
        ["Paused"; 3],
    ),
    (
        "a dry run",
        |it| it.restart(&["--trigger-template=power-cycle", "--dry-run"]),
        ["DryRun"; 3],
    ),
    ("nothing that asks", |it| it.restart(&[]), ["NoChecker"; 3]),
    (
        "a checker that nothing runs",
        |it| {
            it.use_checker(|checker| checker);
            it.checked_machine = None;
        },
        ["CheckerNotRun"; 3],
    ),
    (
        "an excluded Node",
        |it| it.exclude(NODE_B),
        ["NodeExcluded"; 3],
    ),
    ("a cordon", |it| cordon(&it.site, true), ["NodeCordoned"; 3]),
    (
        "maintenance",
        |it| {
            it.site
                .set_condition(SamplePart::Node(NODE_A), "InService", false)
        },
        ["InMaintenance"; 3],
    ),
    (
        "a rotated password",
        |it| it.site.b.bmc.set_account(bmc::USERNAME, "rotated"),
        ["BmcUnavailable"; 3],
    ),
    (
        "another host's BMC",
        |it| it.site.b.bmc.host().set_uuid(&it.site.a.bmc.host().uuid()),
        ["WrongMachine"; 3],
    ),
    (
        "a broken fence device",
        |it| {
            it.site
                .set_condition(SamplePart::Node(NODE_B), "FencingAvailable", false);
            it.can_fence = false;
        },
        ["FencingUnavailable"; 3],
    ),
    (
        "a peer that is not Ready",
        |it| {
            it.exclude(NODE_A);
            it.site.a.lose_kubelet();
        },
        ["", "PeerUnhealthy", "PeerUnhealthy"],
    ),
    (
        "a peer that is no voter",
        |it| it.site.set_voters(&[&it.site.b]),
        ["", "PeerNotVoter", "PeerNotVoter"],
    ),
    (
        "liveMember: Never",
        |it| {
            let template = path(
                API_VERSION,
                "TwoNodeRemediationTemplate",
                NAMESPACE,
                "power-cycle",
            );
            let spec = json!({"spec": {"template": {"spec": {"liveMember": "Never"}}}});
            it.site.api.patch(&template, &spec);
        },
        ["", "", "LiveMember"],
    ),
];

impl Case {
    fn start() -> Self {
        let mut case = Self {
            replicas: Vec::new(),
            site: site_with_optional_rights(),
            checked_machine: None,
            can_fence: true,
        };
        create_template(&case.site, "power-cycle", &json!({}));
        case.restart(&["--trigger-template=power-cycle"]);
        case
    }

    fn restart(&mut self, flags: &[&str]) {
        self.replicas.clear();
        let launcher = self.site.tnr().args(flags);
        self.replicas = [NODE_A, NODE_B]
            .map(|node| (node, launcher.clone().on_node(node).start()))
            .into();
        let leases = collection_path("coordination.k8s.io/v1", "Lease", Some(NAMESPACE));
        wait_until("the replicas' first writes", || {
            let ledger = self.site.ledger();
            ledger["bmcsReady"] == "2/2"
                && ledger["triggerTemplate"].is_null() == flags.is_empty()
                && (ledger["dryRun"] == true) == flags.contains(&"--dry-run")
                && self.site.api.list(&leases).len() == 2
        });
    }

    /// Kills both replicas, and lets their Leases grow too old to count.
    fn lose_replicas(&mut self) {
        self.replicas.clear();
        pass(Duration::from_secs(13));
    }

    /// Replaces the trigger with the sample MachineHealthCheck.
    fn use_checker(&mut self, with_status: fn(Value) -> Value) {
        self.restart(&[]);
        self.checked_machine = Some(control_plane_machine(&self.site, &self.site.b));
        let checker = example("openshift-machinehealthcheck");
        self.site.api.create(&example_template(MACHINE_NAMESPACE));
        self.site.api.create(&with_status(checker));
    }

    fn exclude(&self, node: &str) {
        let label = json!({"metadata": {"labels": {EXCLUDED: "true"}}});
        self.site
            .api
            .patch(&cluster_scoped_path("v1", "Node", node), &label);
    }

    /// Lets a hung host's time to boot run out, so that only the site's own obstacle can hold it.
    /// The replicas see it leave the cluster, and are then frozen to save CPU time.
    fn skip_the_wait_for_boot(&self) {
        pass(Duration::from_secs(15));
        let signal_all = |name| self.replicas.iter().for_each(|(_, tnr)| tnr.signal(name));
        signal_all("STOP");
        pass(BOOT);
        signal_all("CONT");
    }

    /// Fails node-b, and returns the remediation that may follow.
    fn fail(&mut self, failure: &str) -> Remediation {
        let host = &self.site.b;
        if failure != "kubeletDead" {
            self.replicas.retain(|(node, _)| *node != NODE_B);
        }
        match failure {
            "kubeletDead" => host.lose_kubelet(),
            "hostOff" if self.can_fence => host.stay_off(),
            "hostOff" => {
                host.crash();
                host.bmc.host().set_power(bmc::Power::Off);
            }
            _ if self.can_fence => host.hang(),
            _ => host.crash(),
        }
        let Some(machine) = &self.checked_machine else {
            return Remediation::named(&self.site.api, NAMESPACE, NODE_B);
        };
        Remediation::create(
            &self.site.api,
            &by_machine_health_check(machine, &json!({})),
        )
    }
}

fn agrees_with_the_check(column: usize, failure: &str) {
    each_case(SITES.map(|(name, ..)| name), |name| {
        let (_, change, obstacles) = SITES.into_iter().find(|it| it.0 == name).unwrap();
        let mut case = Case::start();
        change(&mut case);
        let output = case.site.tnr().output(&["check", NODE_B, "-o", "json"]);
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let said = &report["nodes"][0]["coverage"][failure];
        assert_eq!(text(&said["reason"]), obstacles[column], "{name}: {said}");

        let remediation = case.fail(failure);
        if failure == "hostHung" {
            case.skip_the_wait_for_boot();
        }
        let is_touched = || !case.site.b.resets().is_empty();
        if said["state"] == "Covered" {
            pass(Duration::from_secs(5));
            case.site.take_sample();
            wait_until(&format!("a power request with {name}"), is_touched);
            return;
        }
        let nobody_asks = ["NoReplica", "NoChecker", "CheckerNotRun", "NodeExcluded"];
        if !nobody_asks.contains(&obstacles[column]) {
            let is_unclean = !case.can_fence && failure != "kubeletDead";
            remediation.wait_for_hold(if is_unclean {
                "PacemakerFencing"
            } else {
                obstacles[column]
            });
        }
        stays_through_samples(&case.site, &format!("no power request with {name}"), || {
            !is_touched()
        });
    });
}

#[test]
fn a_host_that_stays_off() {
    agrees_with_the_check(0, "hostOff");
}

#[test]
fn a_host_that_hangs() {
    agrees_with_the_check(1, "hostHung");
}

#[test]
fn a_dead_kubelet() {
    agrees_with_the_check(2, "kubeletDead");
}
