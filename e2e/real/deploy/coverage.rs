//! A node is remediated exactly when `tnr check` has said that it would be.

use std::time::Duration;

use serde_json::{Value, json};

use crate::deploy::chart::{example, example_template};
use crate::deploy::check::{as_run, control_plane_machine};
use crate::deploy::remediate::create_template;
use crate::harness::api::collection_path;
use crate::harness::json::items;
use crate::harness::json::{merged, text};
use crate::harness::remediation::{by_machine_health_check, quick_spec};
use crate::harness::{
    Cluster, MACHINE_NAMESPACE, NAMESPACE, NODE_A, NODE_B, Remediation, SamplePart, Setup, Site,
};
use crate::harness::{Tnr, bmc, stays, wait_until};

const PAUSED: &str = "remediation.twonode.io/paused";
const EXCLUDED: &str = "remediation.medik8s.io/exclude-from-remediation";
/// Longer than the trigger takes to ask, and than two samples take to appear.
const QUIET_PERIOD: Duration = Duration::from_secs(3);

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
    ("no replica", |it| it.replicas.clear(), ["NoReplica"; 3]),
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
    (
        "a cordon",
        |it| _ = it.site.cluster.kubectl(&["cordon", NODE_B]),
        ["NodeCordoned"; 3],
    ),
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
            let template = format!(
                "/apis/remediation.twonode.io/v1alpha1/namespaces/{NAMESPACE}/twonoderemediationtemplates/power-cycle"
            );
            let spec = json!({"spec": {"template": {"spec": {"liveMember": "Never"}}}});
            it.site.api.patch(&template, &spec);
        },
        ["", "", "LiveMember"],
    ),
];

fn spec() -> Value {
    json!({"maxAttempts": 1, "timeouts": {"boot": "1s"}})
}

impl Case {
    fn start() -> Self {
        let setup = Setup::default().with_value("trigger.enabled=true");
        let mut case = Self {
            replicas: Vec::new(),
            site: Site::on(Cluster::pooled(&setup)),
            checked_machine: None,
            can_fence: true,
        };
        create_template(&case.site, "power-cycle", &spec());
        case.restart(&["--trigger-template=power-cycle", "--trigger-after=1s"]);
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
                && items(&self.site.api.get(&leases)["items"]).len() == 2
        });
    }

    /// Replaces the trigger with the sample MachineHealthCheck.
    fn use_checker(&mut self, with_status: fn(Value) -> Value) {
        self.restart(&[]);
        self.checked_machine = Some(control_plane_machine(&self.site, &self.site.b));
        let checker = example("openshift-machinehealthcheck");
        let template = json!({"spec": {"template": {"spec": quick_spec(&spec())}}});
        self.site
            .api
            .create(&merged(example_template(MACHINE_NAMESPACE), &template));
        self.site.api.create(&with_status(checker));
    }

    fn exclude(&self, node: &str) {
        self.site
            .cluster
            .kubectl(&["label", "node", node, &format!("{EXCLUDED}=true")]);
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
            &by_machine_health_check(machine, &quick_spec(&spec())),
        )
    }
}

fn agrees_with_the_check(column: usize, failure: &str) {
    for (name, change, obstacles) in SITES {
        let mut case = Case::start();
        change(&mut case);
        let output = case.site.tnr().output(&["check", NODE_B, "-o", "json"]);
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let said = &report["nodes"][0]["coverage"][failure];
        assert_eq!(text(&said["reason"]), obstacles[column], "{name}: {said}");

        let remediation = case.fail(failure);
        let is_touched = || !case.site.b.resets().is_empty();
        if said["state"] == "Covered" {
            wait_until(&format!("a power request with {name}"), is_touched);
            continue;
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
        stays(
            QUIET_PERIOD,
            &format!("no power request with {name}"),
            || !is_touched(),
        );
    }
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
