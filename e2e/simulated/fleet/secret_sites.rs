//! A hub that knows a site from a Secret, beside the site's own installation.

use std::time::Duration;

use serde_json::{Value, json};

use super::management::{Management, PROBE_INTERVAL, SITES};
use crate::commands::host_services::{cells, covered_site};
use crate::commands::verdicts::account_that_may;
use crate::harness::api::{path, path_of};
use crate::harness::bmc::Power;
use crate::harness::cluster_api::Manifests;
use crate::harness::json::{items, merged, text};
use crate::harness::link::Sent;
use crate::harness::{
    API_VERSION, Cluster, ExternalCrd, Launcher, Moment, NAMESPACE, NODE_B, Outage, Setup, Site,
    Tnr, assert_mentions, each_case, pass, stays, time, wait_for, wait_until, wait_within,
};
use crate::scenarios::case::HARD_CYCLE;

const SITE: &str = "remediation.twonode.io/site";
const RESCUE: &str = "remediation.twonode.io/rescue";
const CLUSTER: &str = "--cluster=sites/edge";
/// A probe interval and `--rescue-after`, and a minute for the probes that follow each other then.
const WAKES_WITHIN: Duration = Duration::from_mins(11);

/// The site `edge` with its own two replicas, and a hub without Cluster API whose controller has not
/// started yet.
struct Case {
    hub: Cluster,
    manifests: Manifests,
    site: Site,
    at_site: Vec<Tnr>,
}

impl Case {
    fn new() -> Self {
        let hub = Cluster::pooled(&Setup {
            external_crds: vec![ExternalCrd::BareMetalHost],
            chart_values: vec![format!("fleet.namespaces={{{SITES}}}")],
        });
        let (site, replicas) = covered_site();
        let manifests = Manifests {
            version: "v1beta2",
            namespace: SITES.into(),
            cluster: "edge".into(),
        };
        let case = Self {
            hub,
            manifests,
            site,
            at_site: replicas.into(),
        };
        case.hub.api.create(&case.secret("admin", "edge"));
        for host in [&case.site.a, &case.site.b] {
            case.hub
                .api
                .create(&case.manifests.fencing_credentials(&host.name, &host.bmc));
        }
        case
    }

    /// A Secret with the site's kubeconfig, as Hive makes it, that is labelled and asks for the rescue.
    fn secret(&self, name: &str, label: &str) -> Value {
        let site = &self.site.cluster;
        let kubeconfig = site.kubeconfig_for(&site.api.url, &site.api.token, "default");
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": SITES, "labels": {SITE: label}, "annotations": {RESCUE: ""}},
            "stringData": {"kubeconfig": kubeconfig.to_string()},
        })
    }

    fn hub_tnr(&self) -> Launcher {
        let flags = [
            &*format!("--watch-namespace={NAMESPACE}"),
            &format!("--fleet-namespace={SITES}"),
        ];
        self.hub.tnr().on_node("manager").args(&flags)
    }

    fn start_hub(&self) -> Tnr {
        let tnr = self.hub_tnr().start();
        self.wait_for_readiness("Covered");
        tnr
    }

    /// The status of the site's ledger at the hub.
    fn ledger(&self) -> Value {
        self.hub
            .api
            .get(&path(API_VERSION, "PowerLedger", SITES, "edge"))["status"]
            .take()
    }

    #[track_caller]
    fn wait_for_readiness(&self, reason: &str) -> Value {
        wait_for(reason, || {
            Some(self.ledger()["readiness"].take()).filter(|it| it["reason"] == reason)
        })
    }

    #[track_caller]
    fn at_hub(&self, arguments: &[&str]) -> String {
        let (passed, printed) = self.hub.tnr().run(&[arguments, &[CLUSTER]].concat());
        assert!(passed, "{printed}");
        printed
    }

    fn lose_power(&mut self) {
        self.at_site.clear();
        self.site.cluster.set_outage(Some(Outage::Silent));
        for host in [&self.site.a, &self.site.b] {
            host.bmc.host().set_power(Power::Off);
        }
    }

    fn resets(&self) -> [Vec<String>; 2] {
        [self.site.a.resets(), self.site.b.resets()]
    }

    #[track_caller]
    fn assert_both_are_powered_on(&self) {
        wait_within(WAKES_WITHIN, "both power-ons", || {
            (self.resets() == [["On"], ["On"]]).then_some(())
        });
    }
}

#[test]
fn a_failed_node_is_cycled_once_by_the_site_and_the_hub_tells_of_it() {
    let case = Case::new();
    let hub = case.start_hub();
    let coverage = &case.ledger()["readiness"]["nodes"][NODE_B];
    assert_eq!(cells(coverage), "5 21 6 NotInstalled NotInstalled 10");
    wait_until("the metric", || {
        hub.metric("tnr_site_ready", &[("ledger", "sites/edge")]) == Some(1.0)
    });
    println!("{}", case.at_hub(&["check", "--strict"]));
    let (passed, printed) = case.hub.tnr().run(&["check"]);
    assert!(passed && printed.contains("This is a hub"), "{printed}");
    let (passed, printed) = case.hub.tnr().run(&["check", "--all-contexts", "--strict"]);
    assert!(
        passed && printed.contains("1 of this hub's 1 sites"),
        "{printed}"
    );
    assert_mentions(
        &case.site.tnr().run(&["check"]).1,
        &["tnr check --cluster sites/edge"],
    );

    case.site.b.hang();
    wait_until("the recovery", || {
        case.site.ledger()["incidents"][0]["outcome"].is_object()
    });
    pass(2 * PROBE_INTERVAL);
    assert_eq!(case.resets(), [&[][..], HARD_CYCLE]);
    assert_eq!(items(&case.site.ledger()["nodes"][NODE_B]["cuts"]).len(), 1);
    assert!(case.ledger()["nodes"][NODE_B]["lastAttempt"].is_null());
    assert_eq!(
        case.at_hub(&["history"]).matches("Recovered after").count(),
        1
    );
    let (passed, printed) =
        case.hub
            .tnr()
            .admin()
            .run(&["remediate", NODE_B, "--drill", "-y", CLUSTER]);
    assert!(
        !passed && printed.contains("only its own tnr remediates"),
        "{printed}"
    );
}

#[test]
fn with_both_hosts_off_the_hub_powers_them_on() {
    let mut case = Case::new();
    let _hub = case.start_hub();
    case.lose_power();
    case.assert_both_are_powered_on();
    case.site.cluster.set_outage(None);
    pass(3 * PROBE_INTERVAL);
    assert_eq!(
        case.at_hub(&["history"]).matches("RescuePoweredOn").count(),
        2
    );
    assert_eq!(case.resets(), [["On"], ["On"]]);
}

#[test]
fn a_namespace_keeps_its_sites_when_a_list_of_its_secrets_fails() {
    let case = Case::new();
    let hub = case.start_hub();
    let is_list = |it: &Sent| it.path.ends_with("/secrets");
    drop(hub.link.set_breakpoint(Moment::Before, is_list).wait());
    hub.wait_for_log("update the list of sites");
    stays(PROBE_INTERVAL, "the site is ready", || {
        case.ledger()["readiness"]["ready"] == true
    });
}

#[test]
fn after_a_pause_at_either_end_the_hub_leaves_them_off_until_that_ends() {
    let places = ["site", "site in a dry run", "hub"];
    let cases = places
        .map(|place| [(place, None), (place, Some(NODE_B))])
        .concat();
    each_case(cases, |(place, node)| {
        let mut case = Case::new();
        let _hub = case.start_hub();
        if place == "site in a dry run" {
            case.at_site = vec![case.site.tnr().args(&["--dry-run"]).start()];
            wait_until("the flag", || case.site.ledger()["dryRun"] == true);
        }
        let mut arguments = vec!["pause", "--for=40m"];
        arguments.extend(node);
        let ends_at = time::Instant::now() + Duration::from_mins(40);
        if place == "hub" {
            case.at_hub(&arguments);
            assert!(!case.site.tnr().run(&["check", "--strict"]).0);
        } else {
            let (passed, printed) = case.site.tnr().run(&arguments);
            assert!(passed && printed.contains("Waiting: The hub"), "{printed}");
        }

        // The command has returned, so not a moment more is needed.
        case.lose_power();
        stays(ends_at - time::Instant::now(), "node-b stays off", || {
            case.site.b.resets().is_empty()
        });
        assert_eq!(case.site.a.resets().len(), usize::from(node.is_some()));
        case.assert_both_are_powered_on();
    });
}

#[test]
fn a_site_that_is_down_can_be_paused_and_resumed_at_the_hub() {
    let mut case = Case::new();
    let _hub = case.start_hub();
    case.lose_power();
    let (passed, printed) = case.hub.tnr().run(&["pause", CLUSTER]);
    assert!(
        !passed && printed.contains("It is not known who at the site"),
        "{printed}"
    );
    stays(2 * WAKES_WITHIN, "both stay off", || {
        case.resets().concat().is_empty()
    });
    case.at_hub(&["resume"]);
    case.assert_both_are_powered_on();
    assert_mentions(&case.at_hub(&["history"]), &["The site", "Paused for"]);
}

#[test]
fn resuming_at_the_hub_says_so_if_the_site_went_down_with_a_pause_of_its_own() {
    let mut case = Case::new();
    let _hub = case.start_hub();
    assert!(case.site.tnr().run(&["pause"]).0);
    case.lose_power();
    let (passed, printed) = case.hub.tnr().run(&["resume", CLUSTER]);
    assert!(!passed, "{printed}");
    assert_mentions(
        &printed,
        &["STILL PAUSED: The hub leaves node-a off", "through its BMC"],
    );
}

#[test]
fn a_pause_waits_for_a_hub_whose_dry_run_may_end_while_the_site_is_down() {
    let mut case = Case::new();
    let dry_run = case.hub_tnr().args(&["--dry-run"]).start();
    case.wait_for_readiness("DryRun");
    assert!(case.site.tnr().run(&["pause"]).0);
    case.lose_power();
    dry_run.kill();
    let _hub = case.hub_tnr().start();
    stays(2 * WAKES_WITHIN, "both stay off", || {
        case.resets().concat().is_empty()
    });
}

#[test]
fn a_hub_leaves_the_note_of_a_standby_hub_with_the_same_names() {
    let case = Case::new();
    let note = json!({"ledger": "sites/edge", "hub": "standby"}).to_string();
    let (key, node) = ("hub.remediation.twonode.io/other", case.site.a.node_path());
    case.site.api.annotate(&node, key, Some(&note));
    let _hub = case.start_hub();
    pass(PROBE_INTERVAL);
    assert_eq!(
        case.site.api.get(&node)["metadata"]["annotations"][key],
        note
    );
}

#[test]
fn a_secret_that_is_made_again_while_its_site_is_down_does_not_cost_the_rescue() {
    let mut case = Case::new();
    let _hub = case.start_hub();
    case.lose_power();
    let secret = case.secret("admin", "edge");
    case.hub.api.delete(&path_of(&secret));
    wait_until("the readiness to go", || {
        case.ledger()["readiness"].is_null()
    });
    case.hub.api.create(&secret);
    pass(PROBE_INTERVAL);
    case.assert_both_are_powered_on();
}

#[test]
fn a_restarted_hub_corrects_at_once_what_it_wrote_when_it_stopped() {
    let case = Case::new();
    let hub = case.start_hub();
    hub.signal("TERM");
    hub.wait_for_exit();
    assert_eq!(case.ledger()["readiness"]["reason"], "NoReplica");
    let _hub = case.hub_tnr().start();
    wait_within(Duration::from_secs(15), "a new probe", || {
        (case.ledger()["readiness"]["ready"] == true).then_some(())
    });
}

#[test]
fn a_pause_at_the_site_says_so_if_the_hub_is_gone() {
    let case = Case::new();
    case.start_hub().signal("TERM");
    let (passed, printed) = case.site.tnr().run(&["pause", "--timeout=7m"]);
    assert!(!passed, "{printed}");
    assert_mentions(
        &printed,
        &["NOT SAFE YET: The hub", "kubectl annotate node node-a hub."],
    );
}

#[test]
fn a_hub_that_cannot_make_itself_known_at_the_site_powers_nothing_on() {
    let mut case = Case::new();
    let site = &case.site.cluster;
    let token = account_that_may(&site.api, &["get", "list"], &["*"]);
    let kubeconfig = site
        .kubeconfig_for(&site.api.url, &token, "default")
        .to_string();
    let mut secret = case.secret("admin", "edge");
    secret["stringData"]["kubeconfig"] = kubeconfig.into();
    case.hub.api.delete(&path_of(&secret));
    case.hub.api.create(&secret);
    let _hub = case.hub_tnr().start();
    assert_mentions(
        text(&case.wait_for_readiness("NoRescue")["message"]),
        &["could not annotate its Node"],
    );
    case.lose_power();
    stays(WAKES_WITHIN, "both stay off", || {
        case.resets().concat().is_empty()
    });
}

#[test]
fn the_hub_does_not_vouch_for_a_site_whose_own_controller_is_missing() {
    let mut case = Case::new();
    let _hub = case.start_hub();
    case.at_site.clear();
    case.wait_for_readiness("NoReplica");
    case.site.api.delete(&case.site.ledger_path());
    case.wait_for_readiness("NoInstallation");
}

#[test]
fn the_credentials_of_a_bare_metal_host_serve_if_it_is_known_to_be_the_sites() {
    each_case(
        [(false, false), (true, false), (true, true)],
        |(is_shared, is_labelled)| {
            let mut case = Case::new();
            let api = &case.hub.api;
            for host in [&case.site.a, &case.site.b] {
                api.delete(&path_of(
                    &case.manifests.fencing_credentials(&host.name, &host.bmc),
                ));
                api.create(&case.manifests.bmc_secret(&host.name, &host.bmc));
                let metadata = json!({
                    "annotations": {"bmac.agent-install.openshift.io/hostname": host.name},
                    "labels": {SITE: is_labelled.then_some("edge")},
                });
                let object = case.manifests.bare_metal_host(&host.name, &host.bmc);
                api.create(&merged(object, &json!({"metadata": metadata})));
            }
            if is_shared {
                api.create(&merged(
                    case.secret("other", "other"),
                    &json!({"stringData": null}),
                ));
            }
            let _hub = case.hub_tnr().start();
            if is_shared && !is_labelled {
                let readiness = case.wait_for_readiness("BmcUnavailable");
                return assert_mentions(
                    text(&readiness["message"]),
                    &["sites/edge-fencing-credentials-node-a"],
                );
            }
            case.wait_for_readiness("Covered");
            case.lose_power();
            case.assert_both_are_powered_on();
        },
    );
}

type Mistake = (&'static str, fn(&Case));

#[test]
fn a_secret_that_cannot_be_used_names_the_cause_and_powers_nothing_on() {
    fn replace(case: &Case, data: Value) {
        let mut secret = case.secret("admin", "edge");
        secret["stringData"] = data;
        case.hub.api.delete(&path_of(&secret));
        case.hub.api.create(&secret);
    }
    let mistakes: [Mistake; 4] = [
        (
            "no kubeconfig under the key `kubeconfig` or `value`",
            |it| replace(it, json!({"config": "x"})),
        ),
        ("it is not a kubeconfig", |it| {
            replace(it, json!({"value": "[nonsense"}))
        }),
        ("token are invalid", |it| {
            let site = &it.site.cluster;
            replace(
                it,
                json!({"value": site.kubeconfig_for(&site.api.url, "two\nlines", "default").to_string()}),
            );
        }),
        ("The Secrets admin and copy", |it| {
            _ = it.hub.api.create(&it.secret("copy", "edge"))
        }),
    ];
    each_case(0..mistakes.len(), |index| {
        let (words, make) = mistakes[index];
        let mut case = Case::new();
        let _hub = case.start_hub();
        make(&case);
        assert_mentions(
            text(&case.wait_for_readiness("ApiUnusable")["message"]),
            &[words],
        );
        let (passed, printed) = case.hub.tnr().run(&["check", CLUSTER]);
        assert!(!passed && printed.contains(words), "{printed}");
        case.lose_power();
        stays(WAKES_WITHIN, "both stay off", || {
            case.resets().concat().is_empty()
        });
    });
}

#[test]
fn a_kubeconfig_as_an_editor_saves_it_works() {
    let case = Case::new();
    let (url, token) = (&case.site.api.url, &case.site.api.token);
    let yaml = format!(
        "\u{feff}# edge\r\nclusters:\r\n- name: a\r\n  cluster:\r\n    server: {url}\r\nusers:\r\n- name: a\r\n  user:\r\n    token: |\r\n      {token}\r\ncontexts:\r\n- name: a\r\n  context: {{cluster: a, user: a}}\r\ncurrent-context: a\r\n"
    );
    let mut secret = case.secret("admin", "edge");
    secret["stringData"] = json!({"value": yaml});
    case.hub.api.delete(&path_of(&secret));
    case.hub.api.create(&secret);
    let _hub = case.hub_tnr().start();
    let readiness = wait_for("a probe", || {
        Some(case.ledger()["readiness"].take()).filter(Value::is_object)
    });
    assert_eq!(readiness["reason"], "Covered", "{readiness}");
}

#[test]
fn a_site_that_has_just_been_added_can_be_checked_and_one_that_is_removed_is_forgotten() {
    let case = Case::new();
    let secret = case.secret("admin", "edge");
    case.hub.api.delete(&path_of(&secret));
    case.hub.api.create(&case.secret("misnamed", "Edge_18"));
    let hub = case.hub_tnr().start();
    hub.wait_for_log("Edge_18");
    pass(Duration::from_secs(15));
    case.hub.api.create(&secret);
    case.at_hub(&["check", "--strict"]);
    let (passed, printed) = case.hub.tnr().run(&["check"]);
    assert!(
        !passed && printed.contains("Secret sites/misnamed is no site"),
        "{printed}"
    );

    case.hub.api.delete(&path_of(&secret));
    wait_until("the readiness to go", || {
        case.ledger()["readiness"].is_null()
    });
}

#[test]
fn a_site_that_cluster_api_has_too_stays_cluster_apis() {
    let management = Management::start_with("fleet.namespaces={sites}");
    let [member, _] = management.members();
    management.add_checker("edge", &json!({}));
    let kubeconfig = member.manifests.kubeconfig_of(&management.site.cluster);
    management.api.patch(
        &path_of(&kubeconfig),
        &json!({"metadata": {"labels": {SITE: "edge"}}}),
    );
    let tnr = management.tnr().start();
    member.wait_for_readiness("Covered");
    tnr.wait_for_log("is a Cluster API Cluster");
    let (passed, printed) = management.run(&["check", CLUSTER]);
    assert!(
        !passed && printed.contains("on Secret edge-kubeconfig are ignored"),
        "{printed}"
    );

    tnr.signal("TERM");
    tnr.wait_for_exit();
    assert_eq!(
        member.ledger()["status"]["readiness"]["reason"],
        "NoReplica"
    );
}
