//! Guards on the BMC and its credentials.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::api::path_of;
use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::{Host, Site};
use crate::scenarios::case::*;

/// Replaces node-b's Secret with one whose keys were edited.
fn save_secret(site: &Site, edit: fn(&mut Value)) {
    let mut secret = site.b.secret();
    edit(&mut secret["stringData"]);
    site.api.delete(&path_of(&secret));
    site.api.create(&secret);
}

#[track_caller]
fn unavailable_with_secret(edit: fn(&mut Value), words: &[&str]) -> Case {
    let site = site_where(Host::hang);
    save_secret(&site, edit);
    let case = Case::start(site, json!({}));
    assert_mentions(&case.holds("BmcUnavailable"), words);
    save_secret(&case.site, |_| {});
    case.recovers_after(HARD_CYCLE);
    case
}

#[test]
fn unavailable_without_a_secret_while_other_remediations_go_on() {
    let site = site_where(Host::hang);
    let worker = site.add_worker("worker-0");
    worker.hang();
    worker.set_boot_time(Duration::from_secs(20));
    site.api.delete(&path_of(&site.b.secret()));
    let case = Case::start(site, json!({}));
    assert_mentions(
        &case.holds("BmcUnavailable"),
        &["fencing-credentials-node-b"],
    );

    let spec = json!({"pacemaker": "OptionalForWorkers"});
    case.site.remediate(&worker, spec).wait_until_gone();
    assert_eq!(worker.resets(), HARD_CYCLE);
    case.site.api.create(&case.site.b.secret());
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn unavailable_without_a_key() {
    let edit = |keys: &mut Value| drop(keys.as_object_mut().unwrap().remove("password"));
    unavailable_with_secret(edit, &["fencing-credentials-node-b", "password"]);
}

#[test]
fn unavailable_with_a_bad_address() {
    let edit = |keys: &mut Value| keys["address"] = "ipmi://127.0.0.1".into();
    unavailable_with_secret(edit, &["address", "redfish"]);
}

#[test]
fn unavailable_with_an_untrusted_certificate() {
    let edit = |keys: &mut Value| drop(keys.as_object_mut().unwrap().remove("ca.crt"));
    unavailable_with_secret(edit, &["certificate", "fingerprint"]);
}

#[test]
fn unavailable_with_a_wrong_password_which_is_tried_at_most_twice() {
    let case = unavailable_with_secret(|keys| keys["password"] = "rotated".into(), &["login"]);
    let failed = case.site.b.bmc.max_failed_logins();
    assert!((1..=2).contains(&failed), "{failed} failed logins");
}

#[track_caller]
fn unavailable_during(fault: Fault) -> String {
    let site = site_where(Host::hang);
    site.b.bmc.inject(fault);
    let case = Case::start(site, json!({}));
    let message = case.holds("BmcUnavailable");
    case.site.b.bmc.clear_faults();
    case.recovers_after(HARD_CYCLE);
    message
}

#[test]
fn unavailable_without_an_answer() {
    let message = unavailable_during(Fault::new(When::Always, Effect::HangUp));
    assert_mentions(&message, &["127.0.0.1"]);
}

#[test]
fn unavailable_without_a_power_state() {
    let fault = Fault::new(When::Read, Effect::Patch(json!({"PowerState": null})));
    assert_mentions(&unavailable_during(fault).to_lowercase(), &["power"]);
}

#[test]
fn wrong_machine_until_the_uuids_agree() {
    let site = site_where(Host::hang);
    let right = site.b.bmc.host().uuid();
    let wrong = site.a.bmc.host().uuid();
    site.b.bmc.host().set_uuid(&wrong);
    let case = Case::start(site, json!({}));
    assert_mentions(&case.holds("WrongMachine"), &[&right, &wrong]);
    case.site.b.bmc.host().set_uuid(&right);
    case.recovers_after(HARD_CYCLE);
}
