//! `tnr check --cluster`, which checks a site from its management cluster.

use serde_json::{Value, json};

use super::management::{Management, SITES};
use crate::harness::bmc;
use crate::harness::json::{items, owner_reference, text};

#[test]
fn check_reads_a_sites_bmcs_and_names_the_one_that_is_broken() {
    let management = Management::start();
    let site = &management.site;
    let [a, _] = management.members();
    let bystander = management.hung_worker_of("other");
    let check = |cluster: &str| {
        let arguments = ["check", "-n", SITES, "-o", "json", "--cluster", cluster];
        let output = management.cluster.tnr().output(&arguments);
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        (
            output.status.success(),
            report,
            String::from_utf8(output.stderr).unwrap(),
        )
    };

    let (passed, report, errors) = check("edge");
    assert!(passed, "{report:#}{errors}");
    let names = items(&report["nodes"])
        .iter()
        .map(|node| text(&node["name"]));
    assert_eq!(Vec::from_iter(names), ["node-a", "node-b"]);
    let cluster = management.api.get(&a.cluster_path);
    assert_eq!(
        a.ledger()["metadata"]["ownerReferences"],
        json!([owner_reference(&cluster)])
    );

    site.b.bmc.set_account(bmc::USERNAME, "rotated");
    let (passed, report, _) = check(&format!("{SITES}/edge"));
    assert!(!passed);
    assert_eq!(report["nodes"][0]["ok"], true, "{report:#}");
    assert_eq!(report["nodes"][1]["login"]["ok"], false, "{report:#}");

    let (passed, _, errors) = check("misspelt");
    assert!(!passed && errors.contains("misspelt"), "{errors}");
    assert!(site.a.resets().is_empty() && site.b.resets().is_empty());
    assert!(bystander.host.bmc.requests().is_empty());
}
