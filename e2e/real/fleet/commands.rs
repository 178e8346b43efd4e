//! The commands that an administrator runs against a management cluster.

use serde_json::json;

use crate::fleet::case::Case;
use crate::fleet::management::{Namespace, two_node_site};
use crate::harness::json::condition;
use crate::harness::remediation::quick_spec;
use crate::harness::wait_until;

#[test]
fn a_site_is_drilled_and_remediated_by_hand_and_its_history_says_so() {
    let namespace = Namespace::unused();
    let site = two_node_site();
    let [_, b] = [&site.a, &site.b].map(|host| Case::new(&namespace, "edge", &site, host));
    b.set_health_check_succeeded(true);
    let spec = quick_spec(&json!({"timeouts": {"boot": "1h", "gracefulShutdown": "5m"}}));
    namespace.api.create(&b.manifests.template(&spec));
    let _tnr = namespace.probing_tnr().start();

    wait_until("the check to point to the sites", || {
        let (passed, printed) = namespace.run(&["check"]);
        passed && printed.contains("--cluster") && printed.ends_with("No node was checked.\n")
    });
    assert!(!namespace.run(&["check", "--strict"]).0);

    let remediate = |flag| {
        let (succeeded, printed) =
            namespace.run(&["remediate", "--cluster=edge", "node-b", "--yes", flag]);
        assert!(succeeded && printed.contains("Recovered"), "{printed}");
    };
    remediate("--drill");
    assert_eq!(site.b.resets(), ["GracefulShutdown", "On"]);
    assert!(condition(&b.machine(), "ExternallyRemediated").is_null());

    site.b.hang();
    remediate("--now");
    assert_eq!(site.b.resets()[2..], ["ForceOff", "On"]);
    assert!(site.a.resets().is_empty());
    let (_, timelines) = namespace.run(&["history", "node-b", "--cluster=edge"]);
    for (words, count) in [
        ("Recovered after", 2),
        ("A drill, by", 1),
        ("BootWaived", 1),
    ] {
        assert_eq!(timelines.matches(words).count(), count, "{timelines}");
    }
    wait_until("the Events at the site", || {
        let events = site.cluster.kubectl(&["get", "events", "-n", "default"]);
        events.matches("IncidentEnded").count() == 2
    });
}
