//! Cases in which the check, the readiness or the history could easily say what is not so.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::host_services::{Services, cells, covered_site, strict_check};
use crate::harness::api::{collection_path, path, path_of};
use crate::harness::api_server::token_of;
use crate::harness::check::{Verdict, report, wait_for_probes};
use crate::harness::examples::create_template;
use crate::harness::json::{items, text};
use crate::harness::remediation::by_hand;
use crate::harness::{
    API_VERSION, Api, NAMESPACE, NODE_A, NODE_B, Remediation, SamplePart, Site, Tnr,
    assert_mentions, pass, stays, time, wait_until, wait_within,
};
use crate::scenarios::case::{HARD_CYCLE, cordon, healthy_site, site_with_optional_rights};

const TRIGGER: &str = "--trigger-template=power-cycle";

fn roles(api: &Api) -> Vec<Value> {
    let list = |kind| {
        let path = collection_path("rbac.authorization.k8s.io/v1", kind, None);
        api.list(&path)
    };
    ["Role", "ClusterRole"].map(list).concat()
}

/// Each kind and verb that a role of the chart grants.
pub fn rights(api: &Api) -> BTreeSet<(String, String)> {
    let mut rights = BTreeSet::new();
    for rule in roles(api).iter().flat_map(|it| items(&it["rules"])) {
        for resource in items(&rule["resources"]) {
            let verbs = items(&rule["verbs"]).iter();
            rights.extend(verbs.map(|verb| (text(resource).into(), text(verb).into())));
        }
    }
    rights
}

/// Takes one verb on one kind out of every role of the chart.
pub fn forbid(api: &Api, resource: &str, verb: &str) {
    for mut role in roles(api) {
        for rule in role["rules"].as_array_mut().into_iter().flatten() {
            if items(&rule["resources"]).contains(&json!(resource)) {
                let verbs = rule["verbs"].as_array_mut().unwrap();
                verbs.retain(|it| it != verb);
            }
        }
        api.patch(&path_of(&role), &json!({"rules": role["rules"]}));
    }
}

/// Makes an account with these rights in the whole cluster, and returns its token.
pub fn account_that_may(api: &Api, verbs: &[&str], resources: &[&str]) -> String {
    let object = |kind: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "narrow"}});
    let (mut role, mut binding) = (object("ClusterRole"), object("ClusterRoleBinding"));
    role["rules"] = json!([{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]);
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": "narrow"});
    binding["subjects"] =
        json!([{"kind": "ServiceAccount", "name": "narrow", "namespace": "default"}]);
    api.create(&role);
    api.create(&binding);
    token_of("default", "narrow")
}

/// Node-b's kubelet exits, and Pacemaker shows it as stopped.
pub fn stop_kubelet(site: &Site) {
    site.set_condition(SamplePart::Kubelet(NODE_B), "Started", false);
    site.b.lose_kubelet();
}

fn start(site: &Site, spec: &Value, flags: &[&str]) -> [Tnr; 2] {
    create_template(site, "power-cycle", spec);
    let launcher = site.tnr().args(&[TRIGGER]).args(flags);
    [NODE_A, NODE_B].map(|node| launcher.clone().on_node(node).start())
}

#[track_caller]
fn wait_for_readiness(site: &Site, reason: &str) {
    wait_until(reason, || site.ledger()["readiness"]["reason"] == reason);
}

#[test]
fn what_the_controller_may_not_do_is_not_covered_whoever_asks() {
    for (resource, verb, reason) in [
        ("secrets", "get", "BmcUnavailable"),
        ("nodes", "patch", "CannotRecord"),
        ("twonoderemediations", "create", "ApiRefuses"),
    ] {
        let site = site_with_optional_rights();
        forbid(&site.api, resource, verb);
        let _replicas = start(&site, &json!({}), &[]);
        pass(Duration::from_secs(30));
        let (passed, printed) = site.tnr().admin().run(&["check", "--strict"]);
        assert!(!passed, "{printed}");
        assert_mentions(
            &printed,
            &[&format!("NOT COVERED: {reason}"), "with its own rights"],
        );
        assert_eq!(site.ledger()["readiness"]["reason"], reason);
    }
}

#[test]
fn a_right_that_has_just_been_lost_fails_a_strict_check() {
    for (resource, verb, reason) in [
        ("secrets", "get", "BmcUnavailable"),
        ("powerledgers/status", "patch", "NotProbed"),
    ] {
        let (site, _replicas) = covered_site();
        wait_for_readiness(&site, "Covered");
        forbid(&site.api, resource, verb);
        forbid(&site.api, resource, "update");
        let (passed, printed) = site.tnr().admin().run(&["check", "--strict"]);
        assert!(!passed && printed.contains(reason), "{printed}");
    }
}

#[test]
fn a_bmc_that_only_the_controller_can_use_is_covered() {
    let (site, _replicas) = covered_site();
    wait_for_readiness(&site, "Covered");
    let all_but_secrets = [
        "nodes",
        "events",
        "configmaps",
        "leases",
        "pacemakerclusters",
        "powerledgers",
        "twonoderemediations",
        "twonoderemediationtemplates",
        "machinehealthchecks",
        "nodehealthchecks",
    ];
    let token = account_that_may(&site.api, &["get", "list", "patch"], &all_but_secrets);
    let viewer = site.tnr().with_token(&token);
    let (passed, printed) = viewer.run(&["check", "--strict"]);
    assert!(passed, "{printed}");
    assert_mentions(&printed, &["This machine cannot use the BMC of node-b"]);
}

#[test]
fn a_check_just_after_a_change_does_not_wait_for_the_next_probe() {
    let site = site_with_optional_rights();
    let launcher = site.tnr().args(&[TRIGGER]);
    let _replicas = [NODE_A, NODE_B].map(|node| launcher.clone().on_node(node).start());
    wait_for_probes(&site, "2/2");
    pass(Duration::from_secs(30));
    wait_for_readiness(&site, "NoTemplate");
    create_template(&site, "power-cycle", &json!({}));
    let began = time::Instant::now();
    let (passed, printed) = strict_check(&site);
    assert!(
        passed && began.elapsed() < Duration::from_secs(5),
        "{printed}"
    );
    assert_eq!(site.ledger()["readiness"]["ready"], true);
}

#[test]
fn a_kubelet_that_pacemaker_shows_as_stopped_is_remediated_as_promised() {
    let (site, _replicas) = covered_site();
    wait_for_readiness(&site, "Covered");
    let said = report(&site.tnr(), &[NODE_B], Verdict::Pass);
    let minutes = said["nodes"][0]["coverage"]["kubeletDead"]["minutes"].as_u64();
    stop_kubelet(&site);
    site.b.set_last_transition(time::now());
    let limit = Duration::from_mins(minutes.unwrap()) + Duration::from_secs(2);
    wait_within(limit, "the shutdown", || site.b.resets().pop());
}

#[test]
fn a_host_that_runs_is_not_said_to_be_booting() {
    let site = healthy_site();
    site.publish_fence(&site.b, time::now());
    site.b.lose_kubelet();
    let _tnr = site.tnr().start();
    let message = site
        .remediate(&site.b, json!({}))
        .wait_for_hold("StillBooting");
    assert!(
        message.contains("is running") && !message.contains("booting"),
        "{message}"
    );
}

#[test]
fn a_remediation_that_is_deleted_while_its_condition_lasts_is_withdrawn() {
    for (status, outcome) in [("True", "Withdrawn"), ("False", "Recovered")] {
        let site = healthy_site();
        let set_deadlock = |status: &str| {
            let mut conditions = site.b.node()["status"]["conditions"].take();
            conditions
                .as_array_mut()
                .unwrap()
                .retain(|it| it["type"] == "Ready");
            let deadlock = json!({"type": "KernelDeadlock", "status": status, "lastTransitionTime": time::now()});
            conditions.as_array_mut().unwrap().push(deadlock);
            site.api
                .patch_status(&site.b.node_path(), &json!({"conditions": conditions}));
        };
        cordon(&site, true);
        set_deadlock("True");
        let _tnr = site.tnr().start();
        let spec = json!({"unhealthyConditions": [{"type": "KernelDeadlock", "status": "True"}]});
        let remediation = Remediation::create(&site.api, &by_hand(NODE_B, &spec));
        remediation.wait_for_hold("NodeCordoned");
        set_deadlock(status);
        remediation.delete();
        let ended = || site.ledger()["incidents"][0]["outcome"]["reason"].take();
        wait_until("the incident's end", || ended().is_string());
        assert_eq!(ended(), outcome);
    }
}

#[test]
fn a_sample_that_is_stale_for_the_template_is_not_ready() {
    let site = site_with_optional_rights();
    let _replicas = start(&site, &json!({}), &[]);
    wait_for_readiness(&site, "Covered");
    let template = path(
        API_VERSION,
        "TwoNodeRemediationTemplate",
        NAMESPACE,
        "power-cycle",
    );
    let spec = json!({"timeouts": {"stale": "4s"}});
    site.api
        .patch(&template, &json!({"spec": {"template": {"spec": spec}}}));
    pass(Duration::from_mins(6));
    // A change in Pacemaker brings a survey about while the sample is new.
    site.wait_for_samples(1);
    site.publish_fence(&site.a, time::now() - Duration::from_hours(2));
    cordon(&site, true);
    pass(Duration::from_secs(1));
    cordon(&site, false);
    wait_for_readiness(&site, "Covered");
    pass(Duration::from_secs(20));
    assert_eq!(site.ledger()["readiness"]["reason"], "PacemakerStale");
}

#[test]
fn replicas_that_are_stopped_leave_a_ledger_that_says_so() {
    for is_together in [true, false] {
        let (site, replicas) = covered_site();
        wait_for_readiness(&site, "Covered");
        for replica in &replicas {
            replica.signal("TERM");
            if !is_together {
                replica.wait_for_exit();
            }
        }
        replicas
            .iter()
            .for_each(|it| assert!(it.wait_for_exit().success()));
        let readiness = &site.ledger()["readiness"];
        assert_eq!(readiness["ready"], false);
        for node in [NODE_A, NODE_B] {
            assert_eq!(readiness["nodes"][node]["hostOff"]["reason"], "NoReplica");
        }
    }
}

#[test]
fn a_replica_that_stops_beside_its_successor_leaves_the_site_ready() {
    let (site, [old, _other]) = covered_site();
    wait_for_readiness(&site, "Covered");
    let _successor = site.tnr().args(&[TRIGGER]).start();
    pass(Duration::from_secs(15));
    old.signal("TERM");
    old.wait_for_exit();
    stays(Duration::from_secs(25), "the site is ready", || {
        site.ledger()["readiness"]["ready"] == true
    });
}

#[test]
fn workers_do_not_push_a_control_plane_incident_out_of_the_history() {
    let site = healthy_site();
    site.b.hang();
    let _tnr = site.tnr().start();
    site.remediate(&site.b, json!({})).wait_until_gone();
    assert_eq!(site.b.resets(), HARD_CYCLE);
    let worker = site.add_worker("worker");
    worker.hang();
    for _ in 0..12 {
        let held = site.remediate(&worker, json!({}));
        held.wait_for_hold("PacemakerUnknown");
        held.delete();
        pass(Duration::from_secs(15));
    }
    let ledger = site.ledger();
    let nodes = Vec::from_iter(
        items(&ledger["incidents"])
            .iter()
            .map(|it| text(&it["node"])),
    );
    assert_eq!(nodes, [vec![NODE_B], vec!["worker"; 8]].concat());
}

#[test]
fn a_dry_run_shows_the_waits_as_they_would_be_and_any_real_obstacle() {
    let site = site_with_optional_rights();
    cordon(&site, true);
    let replicas = start(&site, &json!({}), &["--dry-run"]);
    wait_for_probes(&site, "2/2");
    let (passed, printed) = strict_check(&site);
    assert!(!passed && printed.starts_with("DRY RUN"), "{printed}");
    assert_mentions(
        &printed,
        &["after about 21 min", "NOT COVERED: NodeCordoned"],
    );
    assert!(!printed.contains("DryRun"), "{printed}");
    wait_for_readiness(&site, "NodeCordoned");

    cordon(&site, false);
    wait_for_readiness(&site, "DryRun");
    let coverage = &site.ledger()["readiness"]["nodes"][NODE_A];
    assert!(cells(coverage).starts_with("DryRun DryRun DryRun"));
    assert_eq!(replicas[0].metric("tnr_dry_run", &[]), Some(1.0));
}

#[test]
fn a_healthy_site_fits_on_one_screen() {
    for has_services in [true, false] {
        let (site, _replicas) = covered_site();
        [&site.a, &site.b].iter().for_each(|it| it.bmc.equip());
        has_services.then(|| Services::start(&site.api).run_for(20));
        let (passed, printed) = strict_check(&site);
        println!("{printed}");
        let rows: usize = printed.lines().map(|it| it.len().div_ceil(80).max(1)).sum();
        assert!(
            passed && rows <= 24,
            "{rows} rows of 80 columns:\n{printed}"
        );
        assert!(!printed.contains("Not checked") && !printed.contains("PeerNotVoter"));
        let (_, verbose) = site.tnr().run(&["check", "-v"]);
        assert_mentions(&verbose, &["Not checked", "PeerNotVoter", "Fingerprint"]);
    }
}
