//! Replicas wake on the same change, so their requests can meet at the BMC.

use std::time::Duration;

use serde_json::json;

use super::case::bmc;
use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::{NODE_B, wait_until};

#[test]
fn two_replicas_fall_out_of_step_at_a_bmc_that_fails_under_two_requests() {
    let case = bmc().two_replicas();
    let worker = case.worker();
    let _replicas = [worker.tnr(), worker.tnr().on_node(NODE_B)].map(|it| it.start());
    wait_until("the probe", || worker.ledger()["bmcsReady"] == "1/1");

    let fragile = Effect::FailIfConcurrent(Duration::from_millis(400));
    case.bmc.inject(Fault::new(When::Read, fragile));
    let remediation = worker.remediate(&json!({}));
    case.finish(&worker, &remediation);
    assert_eq!(case.bmc.resets(), ["ForceOff", "On"]);
}
