//! After a cut, nothing short of a dead BMC keeps the host off.

use std::time::Duration;

use serde_json::{Value, json};

use super::case::{Case, bmc, site};
use crate::harness::api::path_of;
use crate::harness::bmc::{Effect, Fault, Power, Reply, When};
use crate::harness::process::scratch_dir;
use crate::harness::{NODE_B, Remediation, Site, wait_until};

const ON: When = When::Reset("On");
const TARGET: &str = "/redfish/v1/Systems/1/Actions/ComputerSystem.Reset";

table! {
    handshakes_take_11s_while_off: bmc()
        .prepare(|it| it.set_handshake_delays(Duration::ZERO, Duration::from_secs(11)))
        .cycles_with(&["ForceOff", "On"]);
    on_takes_17s_to_answer: bmc().always(ON, Effect::Slow(Duration::from_secs(17))).cycles();

    only_force_on: forced_on(bmc().always(When::Read, listing(&["ForceOn", "ForceOff"])));
    force_on_listed_only_while_off: forced_on(bmc()
        .fault(Fault::new(When::Read, listing(&["On", "ForceOn", "PushPowerButton"])).while_off())
        .always(When::Read, listing(&["ForceOff"])));
    force_on_in_the_action_info_while_off: forced_on(with_action_info());

    unreadable_while_off: powered_on_blind(bmc(), Driver::Stays);
    unreadable_for_a_new_pod: powered_on_blind(bmc(), Driver::IsReplaced);
    unreadable_for_a_new_pod_that_must_search:
        powered_on_blind(bmc().key("address", "ORIGIN"), Driver::IsReplaced);

    secret_gets_an_invalid_value:
        survives(|site| set_key(site, "certificateVerification", "false"));
    secret_is_deleted: survives(|site| site.api.delete(&path_of(&site.b.secret())));
}

fn reset_action(action: Value) -> Effect {
    Effect::Patch(json!({"Actions": {"#ComputerSystem.Reset": action}}))
}

fn listing(types: &[&str]) -> Effect {
    reset_action(json!({"target": TARGET, "ResetType@Redfish.AllowableValues": types}))
}

fn action_info(types: &[&str]) -> Effect {
    let parameter = json!({"Name": "ResetType", "AllowableValues": types});
    Effect::Reply(Reply::json(200, &json!({"Parameters": [parameter]})))
}

/// A BMC whose ActionInfo lists `ForceOn` only while the host is off.
fn with_action_info() -> Case {
    let info = || When::Path("/info".into());
    let action = json!({"target": TARGET, "@Redfish.ActionInfo": "/info"});
    bmc()
        .fault(Fault::new(info(), action_info(&["ForceOn"])).while_off())
        .always(info(), action_info(&["ForceOff"]))
        .always(When::Read, reset_action(action))
}

#[test]
fn force_on_in_the_action_info_is_found_when_on_is_ignored() {
    let case = with_action_info().always(ON, Effect::Ignore).cycles();
    assert_eq!(case.bmc.resets().last().unwrap(), "ForceOn");
}

/// Refuses every `On`, and asserts that `ForceOn` ends the cycle and that nothing else is tried.
fn forced_on(case: Case) {
    let case = case.always(ON, Effect::refuse(400)).cycles();
    let mut resets = case.bmc.resets();
    resets.retain(|it| it != "On");
    assert_eq!(resets, ["ForceOff", "ForceOn"]);
}

/// What becomes of the process that cut the host.
#[derive(PartialEq)]
enum Driver {
    Stays,
    IsReplaced,
}

fn blind_while_off() -> Fault {
    Fault::new(When::Read, Effect::refuse(400)).while_off()
}

/// Asserts that `On` comes after `powerOff` although `Off` is never read, and that the Node is
/// never tainted.
fn powered_on_blind(case: Case, driver: Driver) {
    let case = case.fault(blind_while_off());
    let (worker, tnr, remediation) = case.start();
    let host = case.bmc.host();
    wait_until("the cut", || !host.history().is_empty());
    let _successor = (driver == Driver::IsReplaced).then(|| {
        tnr.kill();
        worker.tnr().start()
    });
    wait_until("the host to be on", || {
        assert!(!worker.is_tainted());
        host.power() == Power::On
    });
    let transitions = host.transitions();
    assert!(transitions[1].0 - transitions[0].0 >= Duration::from_mins(2));
    remediation.wait_for_phase("Booting");
    assert!(!worker.is_tainted());
    case.finish(&worker, &remediation);
}

#[test]
fn an_unreadable_member_is_left_to_pacemaker_first() {
    let site = site();
    site.b.lose_kubelet();
    site.b.bmc.inject(blind_while_off());
    let _tnr = site.tnr().start();
    let remediation = site.remediate(&site.b, json!({}));
    wait_until("a cycle", || {
        assert!(!site.b.is_out_of_service());
        site.b.bmc.host().history() == [Power::Off, Power::On]
    });
    let transitions = site.b.bmc.host().transitions();
    // A member waits for `handoff`, which is longer than the `powerOff` of a worker.
    assert!(transitions[1].0 - transitions[0].0 >= Duration::from_mins(3));
    remediation.wait_until_gone();
    assert_eq!(site.b.resets(), ["GracefulShutdown", "On"]);
}

fn set_key(site: &Site, key: &str, value: &str) {
    let change = json!({"stringData": {key: value}});
    site.api.patch(&path_of(&site.b.secret()), &change);
}

/// Spoils the Secret while `On` is being refused, and gives the driver time to notice. Each sample
/// makes it look.
fn spoil_while_off(site: &Site, spec: Value, spoil: fn(&Site)) -> Remediation {
    site.b.bmc.inject(Fault::new(ON, Effect::refuse(409)));
    let remediation = site.remediate(&site.b, spec);
    site.b.wait_for_resets(&["ForceOff", "On"]);
    spoil(site);
    site.wait_for_samples(2);
    remediation
}

/// Asserts that the host comes on while the Secret is still spoilt, and that each of so many
/// processes has cost two failed logins at most, the probe that follows included.
fn assert_powered_on(site: &Site, remediation: &Remediation, processes: usize) {
    site.b.bmc.clear_faults();
    wait_until("the host to be on", || site.b.power() == Power::On);
    remediation.wait_until_gone();
    assert_eq!(site.b.bmc.host().history(), [Power::Off, Power::On]);
    wait_until("a probe", || {
        site.ledger()["nodes"][NODE_B]["probe"]["ready"] == false
    });
    let failed = site.b.bmc.max_failed_logins();
    assert!(failed <= 2 * processes, "{failed} failed logins");
}

fn survives(spoil: fn(&Site)) {
    let site = site();
    site.b.hang();
    let _tnr = site.tnr().start();
    let remediation = spoil_while_off(&site, json!({}), spoil);
    assert_powered_on(&site, &remediation, 1);
}

#[test]
fn secret_gets_a_wrong_password_for_longer_than_power_on() {
    let site = site();
    site.b.hang();
    let _tnr = site.tnr().start();
    let spec = json!({"timeouts": {"powerOn": "20s"}});
    let remediation = spoil_while_off(&site, spec, |site| set_key(site, "password", "wrong"));
    assert!(!site.b.bmc.failed_logins().is_empty());
    assert_powered_on(&site, &remediation, 1);
}

#[test]
fn a_restarted_container_keeps_the_credentials_that_worked() {
    let site = site();
    site.b.hang();
    let folder = scratch_dir();
    let launcher = site.tnr().state_dir(folder.path());
    let tnr = launcher.start();
    let remediation = spoil_while_off(&site, json!({}), |site| set_key(site, "password", "wrong"));
    tnr.kill();
    let sent = site.b.resets().len();
    let _restarted = launcher.start();
    // A refused On makes the new driver try the Secret, which it does not know to be wrong.
    wait_until("two more tries", || site.b.resets().len() >= sent + 2);
    assert_powered_on(&site, &remediation, 2);
}
