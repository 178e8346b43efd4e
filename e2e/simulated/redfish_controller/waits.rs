//! A slow BMC or a state that sticks delays a cycle, but does not prevent it or spend the budget.

use std::time::Duration;

use serde_json::json;

use super::case::{Case, bmc, site};
use crate::harness::bmc::{Effect, Fault, Power, Reply, When};
use crate::harness::json::items;
use crate::harness::time::Instant;
use crate::harness::wait_until;

const SYSTEM: &str = "/redfish/v1/Systems/1";
const TARGET: &str = "/redfish/v1/Systems/1/Actions/ComputerSystem.Reset";

table! {
    reads_take_17s: cycles_for_one_cut(bmc()
        .always(When::Path(SYSTEM.into()), Effect::Slow(Duration::from_secs(17))));
    handshakes_take_6s: cycles_for_one_cut(slow_handshakes());
    handshakes_take_6s_and_resets_are_redirected: cycles_for_one_cut(slow_handshakes().always(
        When::Path(TARGET.into()),
        Effect::Reply(Reply::empty(308).header("location", format!("{TARGET}/"))),
    ));
}

fn slow_handshakes() -> Case {
    let delay = Duration::from_secs(6);
    bmc().prepare(|it| it.set_handshake_delays(delay, delay))
}

fn cycles_for_one_cut(case: Case) {
    let (worker, _tnr, remediation) = case.start();
    wait_until("the cut", || !case.bmc.host().history().is_empty());
    case.finish(&worker, &remediation);
    assert_eq!(items(&worker.record()["cuts"]).len(), 1);
}

#[test]
fn a_start_that_sticks_is_cycled_once_it_has_outlasted_power_on() {
    let case = bmc().timeout("powerOn", "1m").always(
        When::Read,
        Effect::Rewrite(|it| it.replace(r#":"On""#, br#":"PoweringOn""#)),
    );
    let started = Instant::now();
    let (worker, _tnr, remediation) = case.start();
    wait_until("a cycle", || case.bmc.host().history().len() == 2);
    assert!(case.bmc.host().transitions()[0].0 - started > Duration::from_mins(1));
    // The second start sticks too, and must not keep the lock.
    case.finish(&worker, &remediation);
    assert_eq!(case.bmc.resets()[..2], ["ForceOff", "On"]);
}

#[test]
fn a_shutdown_that_sticks_is_escalated() {
    let site = site();
    site.b.lose_kubelet();
    site.b.ignore_shutdown();
    let _tnr = site.tnr().start();
    let spec = json!({"timeouts": {"gracefulShutdown": "1m"}});
    let remediation = site.remediate(&site.b, spec);
    site.b.wait_for_resets(&["GracefulShutdown"]);
    let stuck = Effect::Rewrite(|it| it.replace(r#":"On""#, br#":"PoweringOff""#));
    site.b.bmc.inject(Fault::new(When::Read, stuck));

    site.b.wait_for_resets(&["GracefulShutdown", "ForceOff"]);
    site.b.bmc.clear_faults();
    remediation.wait_until_gone();
    assert_eq!(site.b.bmc.host().history(), [Power::Off, Power::On]);
}

#[test]
fn an_off_that_is_refused_for_good_spends_and_keeps_nothing() {
    let case = bmc()
        .always(When::AnyReset, Effect::refuse(403))
        .timeout("powerOff", "8760h");
    let (worker, _tnr, remediation) = case.start();
    wait_until("a refusal", || !case.bmc.resets().is_empty());
    remediation.wait_until("the cause", &|it| {
        it["status"].to_string().contains("lacks the right")
    });

    remediation.delete();
    remediation.wait_until_gone();
    wait_until("the lock, the debt and the cut to go", || {
        let (ledger, record) = (worker.ledger(), worker.record());
        ledger["attempt"].is_null() && record["owed"].is_null() && items(&record["cuts"]).is_empty()
    });
    assert_eq!(case.bmc.host().history(), []);
}
