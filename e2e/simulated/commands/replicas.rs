//! How `tnr check` and the ledger's readiness tell from the Leases which replicas are running.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::commands::readiness::{passes_strictly, wait_for_readiness};
use crate::harness::api::{collection_path, path_of};
use crate::harness::check::{Verdict, report};
use crate::harness::examples::add_checker;
use crate::harness::json::{items, text};
use crate::harness::time::Instant;
use crate::harness::{NAMESPACE, NODE_A, NODE_B, Site, Tnr, each_case, pass, stays, wait_until};
use crate::scenarios::case::QUIET_PERIOD;

/// A site at which every failure is covered, with its replicas on node-a and node-b.
fn covered_site() -> (Site, [Tnr; 2]) {
    let site = Site::start();
    add_checker(&site);
    let replicas = [NODE_A, NODE_B].map(|node| site.tnr().on_node(node).start());
    wait_for_readiness(&site, "Covered");
    (site, replicas)
}

/// The nodes that have a Lease.
fn lease_holders(site: &Site) -> Vec<String> {
    let leases = collection_path("coordination.k8s.io/v1", "Lease", Some(NAMESPACE));
    let holder = |lease: &Value| text(&lease["spec"]["holderIdentity"]).to_owned();
    site.api.list(&leases).iter().map(holder).collect()
}

/// Why each node would not be remediated if it hung. It is empty for a node that would be.
fn obstacles(report: &Value) -> Vec<&str> {
    let nodes = items(&report["nodes"]).iter();
    nodes
        .map(|it| text(&it["coverage"]["hostHung"]["reason"]))
        .collect()
}

#[test]
fn a_killed_replica_stops_covering_its_peer_and_its_lease_is_deleted() {
    let (site, [_on_a, on_b]) = covered_site();
    assert_eq!(lease_holders(&site), [NODE_A, NODE_B]);
    on_b.kill();
    let killed_at = Instant::now();
    pass(Duration::from_secs(13));
    let checked = report(&site.tnr(), &[], Verdict::Pass);
    assert_eq!(obstacles(&checked), ["NoReplica", ""]);

    wait_for_readiness(&site, "NoReplica");
    wait_until("its Lease to go", || lease_holders(&site) == [NODE_A]);
    // 35 s, and then up to 10 s each until the survivor first sees the last renewal and looks again.
    let waited = killed_at.elapsed();
    assert!(waited <= Duration::from_secs(55), "{waited:?}");

    let _successor = site.tnr().on_node(NODE_B).start();
    wait_for_readiness(&site, "Covered");
    assert_eq!(lease_holders(&site), [NODE_A, NODE_B]);
}

#[test]
fn a_replica_whose_clock_is_an_hour_off_still_counts() {
    each_case([1, -1], |hours| {
        let (site, [_on_a, on_b]) = covered_site();
        on_b.set_clock_error(SignedDuration::from_hours(hours));
        stays(QUIET_PERIOD, "both replicas count", || {
            lease_holders(&site) == [NODE_A, NODE_B]
                && site.ledger()["readiness"]["reason"] != "NoReplica"
        });
        assert!(passes_strictly(&site));
    });
}

#[test]
fn a_check_that_may_not_list_the_leases_says_that_it_cannot_tell() {
    let site = Site::start();
    add_checker(&site);
    let _replicas = [NODE_A, NODE_B].map(|node| site.tnr().admin().on_node(node).start());
    wait_for_readiness(&site, "Covered");
    let roles = collection_path("rbac.authorization.k8s.io/v1", "Role", Some(NAMESPACE));
    for role in site.api.list(&roles) {
        let mut rules = items(&role["rules"]).to_vec();
        rules.retain(|rule| rule["resources"] != json!(["leases"]));
        site.api.patch(&path_of(&role), &json!({"rules": rules}));
    }

    let checked = report(&site.tnr(), &[], Verdict::Pass);
    assert_eq!(obstacles(&checked), ["ReplicasUnknown"; 2]);
    let mut findings = items(&checked["findings"]).iter();
    let finding = findings.find(|it| text(&it["message"]).contains("cannot list the Leases"));
    assert_eq!(finding.expect("a finding")["severity"], "NotChecked");
    assert!(!passes_strictly(&site));
}
