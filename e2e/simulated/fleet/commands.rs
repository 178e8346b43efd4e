//! The commands that an administrator runs against a management cluster.

use serde_json::json;

use super::management::Management;
use crate::harness::api::path;
use crate::harness::json::condition;
use crate::harness::{API_VERSION, NAMESPACE, wait_until};

#[test]
fn a_site_is_drilled_and_remediated_by_hand_and_its_history_says_so() {
    let management = Management::start();
    let site = &management.site;
    let [_, b] = management.members();
    b.set_health_check_succeeded(true);
    management.api.create(&b.manifests.template(&json!({})));
    let _tnr = management.tnr().start();

    let own_ledger = path(API_VERSION, "PowerLedger", NAMESPACE, "cluster");
    wait_until("the controller to record that it has run", || {
        !management.api.get(&own_ledger)["status"].is_null()
    });
    let (passed, printed) = management.run(&["check"]);
    assert!(passed && printed.contains("--cluster"), "{printed}");
    assert!(printed.ends_with("No node was checked.\n"), "{printed}");
    assert!(!management.run(&["check", "--strict"]).0);

    let remediate = |flag| {
        let (succeeded, printed) =
            management.run(&["remediate", "--cluster=sites/edge", "node-b", "--yes", flag]);
        assert!(succeeded && printed.contains("Recovered"), "{printed}");
    };
    remediate("--drill");
    assert_eq!(site.b.resets(), ["GracefulShutdown", "On"]);
    assert!(condition(&b.machine(), "ExternallyRemediated").is_null());

    site.b.hang();
    remediate("--now");
    assert_eq!(site.b.resets()[2..], ["ForceOff", "On"]);
    assert!(site.a.resets().is_empty());
    let (_, timelines) = management.run(&["history", "node-b", "--cluster=sites/edge"]);
    for (words, count) in [
        ("Drill passed after", 1),
        ("Recovered after", 1),
        ("A drill, by", 1),
        ("BootWaived", 1),
    ] {
        assert_eq!(timelines.matches(words).count(), count, "{timelines}");
    }
    wait_until("the Events at the site", || {
        let events = site.api.list("/api/v1/namespaces/default/events");
        events
            .iter()
            .filter(|it| it["reason"] == "IncidentEnded")
            .count()
            == 2
    });
}
