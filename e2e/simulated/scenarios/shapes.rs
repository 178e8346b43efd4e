//! PacemakerCluster in each of its shapes, and a CRD that comes and goes.

use serde_json::json;

use crate::harness::{ExternalCrd, Setup, Shape, crds};
use crate::scenarios::case::*;

#[test]
fn the_crd_may_appear_late_and_change_its_version() {
    let site = site_on(&Setup::openshift(None));
    site.b.stay_off();
    let mut case = Case::start(site, json!({}));
    assert_mentions(
        &case.holds("PacemakerUnknown"),
        &["PacemakerCluster", "tnr collect"],
    );

    let mut expected = Vec::new();
    for shape in [Shape::V1Alpha1, Shape::V1] {
        let definition = [ExternalCrd::PacemakerCluster(shape).definition()];
        crds::install(&case.site.api, &definition);
        case.site.publish_as(Some(shape));
        expected.push("On");
        case.recovers_after(&expected);

        case.site.publish_as(None);
        crds::uninstall(&case.site.api, &definition[0]);
        case.site.b.stay_off();
        case.remediation = case.site.remediate(&case.site.b, json!({}));
        case.remediation.wait_for_hold("PacemakerUnknown");
    }
    case.sends_only(&expected);
}

#[test]
fn in_the_draft_only_a_cleanly_fenced_node_is_cycled() {
    let site = site_on(&Setup::openshift(Some(Shape::Draft)));
    site.b.lose_kubelet();
    site.override_samples(|it| it["collectionError"] = "pcs timed out".into());
    let case = Case::start(site, json!({"maxAttempts": 1}));
    assert_mentions(&case.holds("PacemakerUnknown"), &["pcs timed out"]);

    // The draft does not say whether a member could be fenced.
    case.site.clear_overrides();
    case.holds("FencingUnavailable");

    case.site.override_samples(|it| {
        let completed = it["lastUpdated"].clone();
        let failed = json!({"target": "node-b", "action": "reboot", "status": "failed", "completed": completed});
        it["fencingHistory"] = json!([failed]);
    });
    case.site.b.hang();
    case.holds("PacemakerFencing");

    case.site.clear_overrides();
    case.recovers_after(HARD_CYCLE);
}
