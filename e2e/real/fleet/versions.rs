//! Each version of Cluster API accepts and keeps all that `tnr` writes. With `TNR_SHARED`, the
//! schemas are Cluster API's and Metal3's own.

use serde_json::json;

use super::management::{HARD_CYCLE, Namespace, patient_spec};
use super::relay::Relay;
use crate::harness::bmc::{Effect, Fault, Power, When};
use crate::harness::json::{condition, merged};
use crate::harness::{ManagedHost, Site, wait_until};

#[test]
fn v1beta2_takes_a_recovery_and_a_hand_over() {
    let namespace = Namespace::unused();
    let site = Site::start();
    recover(&namespace, &site);
    let machine = hand_over(&namespace, &site).machine();
    let failed = condition(&machine, "HealthCheckSucceeded");
    assert_eq!(failed["observedGeneration"], 1);
}

#[test]
fn v1beta1_takes_a_recovery_and_a_hand_over() {
    let namespace = Namespace::serving_only_v1beta1();
    let site = Site::start();
    recover(&namespace, &site);
    let machine = hand_over(&namespace, &site).machine();
    for kind in ["HealthCheckSucceeded", "ExternallyRemediated"] {
        assert_eq!(condition(&machine, kind)["severity"], "Warning", "{kind}");
    }
}

/// Takes a worker through a whole remediation, which must leave no connection to its site.
fn recover(namespace: &Namespace, site: &Site) {
    let case = namespace.hung_worker(site, "recovers");
    let relay = Relay::to(site.cluster.address);
    case.set_kubeconfig(
        &site
            .cluster
            .kubeconfig_for(&relay.url, &site.api.token, "default"),
    );
    let bmc = &case.host.bmc;
    bmc.inject(Fault::new(When::Reset("On"), Effect::refuse(409)));
    let _tnr = namespace.tnr().start();
    case.remediate(patient_spec());
    case.wait_for_external_condition("False", "Remediating");
    wait_until("the taint", || case.host.is_out_of_service());
    assert_eq!(case.metal3_pause(), "two-node-remediation");

    bmc.clear_faults();
    namespace.reconcile_until(&case, "the recovery", || {
        case.remediation.phase() == "Recovered"
    });
    case.wait_for_external_condition("True", "Recovered");
    case.set_health_check_succeeded(true);
    namespace.reconcile_until(&case, "the deletion", || !case.remediation.exists());
    assert_eq!(bmc.host().history(), [Power::Off, Power::On]);
    assert!(case.metal3_pause().is_null() && !case.host.is_out_of_service());
    let owner = &case.ledger()["metadata"]["ownerReferences"][0];
    assert_eq!(
        owner["apiVersion"],
        format!("cluster.x-k8s.io/{}", namespace.version)
    );
    wait_until("the Event at the site", || {
        let events = site.api.list("/api/v1/namespaces/default/events");
        events.iter().any(|it| it["reason"] == "IncidentEnded")
    });
    wait_until("every connection to close", || relay.open() == 0);
    assert!(relay.accepted() > 0);
}

/// Spends the attempts of a worker that never returns, so that its Machine is handed to its owner.
fn hand_over(namespace: &Namespace, site: &Site) -> ManagedHost {
    let case = namespace.hung_worker(site, "never-returns");
    case.host.hang_on_boot(u32::MAX);
    // As if the health checker's patch had been lost, so that `tnr` has to write this condition too.
    case.set_health_check_succeeded(true);
    let _tnr = namespace.tnr().start();
    let changes =
        json!({"maxAttempts": 1, "whenExhausted": "ReplaceMachine", "timeouts": {"boot": "1s"}});
    case.remediate(merged(patient_spec(), &changes));
    wait_until("the hand-over", || {
        condition(&case.machine(), "OwnerRemediated")["status"] == "False"
    });
    let machine = case.machine();
    assert_eq!(
        condition(&machine, "HealthCheckSucceeded")["status"],
        "False"
    );
    assert_eq!(case.host.resets(), HARD_CYCLE);
    case
}
