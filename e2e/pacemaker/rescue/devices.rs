//! Which BMC `tnr rescue` finds in the CIB, and whether that is the peer's.

use super::fixture::{RescueFixture, sample, wait_for_log};
use crate::harness::block_on;
use crate::harness::bmc::{Bmc, Effect, Fault, Power, When};

const OF_A: &str = "node-a_redfish";
const OF_B: &str = "node-b_redfish";

#[track_caller]
fn expect_dry_run_to_fail(host: &RescueFixture, cause: &str) -> String {
    let (is_ok, text) = host.once(&["--dry-run"]);
    let error = text.lines().last().unwrap();
    assert!(!is_ok && error.contains(cause), "{text}");
    error.into()
}

#[test]
fn a_third_machine_that_is_off_fails_the_dry_run_and_is_never_powered_on() {
    let host = RescueFixture::new("healthy");
    host.bmc.host().set_power(Power::Off);
    expect_dry_run_to_fail(&host, "read Off while the peer was online");
    host.once(&[]);
    host.write("crm_mon", &sample("power-loss"));
    let service = host.start(&[]);
    wait_for_log(&service, "holding for WrongSystem");
    host.wait_for_looks();
    host.assert_untouched();
}

#[test]
fn the_dry_run_fails_if_both_devices_lead_to_one_system_under_any_address() {
    let host = RescueFixture::new("healthy");
    let own = block_on(Bmc::start());
    host.point(OF_A, &own);
    let (is_ok, text) = host.once(&["--dry-run"]);
    assert!(is_ok && text.contains("this host's BMC answers"), "{text}");
    host.point(OF_A, &host.bmc);
    expect_dry_run_to_fail(&host, "lead to one system");
    host.remove_parameter(OF_A, "systems_uri");
    expect_dry_run_to_fail(&host, "lead to one system");
}

#[test]
fn levels_choose_between_devices_that_list_both_hosts() {
    let host = RescueFixture::new("power-loss");
    let own = block_on(Bmc::start());
    host.point(OF_A, &own);
    for device in [OF_A, OF_B] {
        host.set_parameter(device, "pcmk_host_list", "node-a node-b");
    }
    host.set_levels(&[("node-a", 1, OF_A), ("node-b", 1, OF_B)]);
    wait_for_log(&host.start(&[]), "sent On");
    assert_eq!(host.bmc.resets(), ["On"]);
    assert!(own.requests().is_empty());
}

#[test]
fn the_second_level_is_used_when_the_first_is_busy() {
    let host = RescueFixture::new("power-loss");
    let busy = block_on(Bmc::start());
    busy.inject(Fault::new(When::Always, Effect::refuse(503)));
    host.point(OF_A, &busy);
    host.set_parameter(OF_A, "pcmk_host_list", "node-b");
    host.set_levels(&[("node-b", 1, OF_A), ("node-b", 2, OF_B)]);
    wait_for_log(&host.start(&[]), "sent On");
    assert_eq!(host.bmc.resets(), ["On"]);
    assert!(!busy.requests().is_empty());
}

#[test]
fn redfish_uri_leads_to_a_bmc_behind_a_proxy() {
    for name in ["redfish_uri", "redfish-uri"] {
        let host = RescueFixture::new("power-loss");
        let proxy = block_on(Bmc::start());
        proxy.proxy("/slot2", &host.bmc);
        host.point(OF_B, &proxy);
        host.remove_parameter(OF_B, "systems_uri");
        host.set_parameter(OF_B, name, "/slot2/redfish/v1");
        let (is_ok, text) = host.once(&["--dry-run"]);
        assert!(is_ok && text.contains("reads Off"), "{text}");
    }
}

#[test]
fn a_password_beside_a_password_script_is_never_tried() {
    for (name, script) in [
        ("password_script", "/bin/false"),
        ("passwd_script", "lrm://"),
    ] {
        let host = RescueFixture::new("power-loss");
        host.set_parameter(OF_B, "password", "stale");
        host.set_parameter(OF_B, name, script);
        expect_dry_run_to_fail(&host, "pass --credentials");
        assert!(host.bmc.requests().is_empty());
    }
}

#[test]
fn advice_names_the_devices_parameter_and_no_secret() {
    for (name, value, advice) in [
        ("ssl_insecure", "no", "--credentials"),
        ("systems_uri", "/redfish/v1/Systems/none", "systems_uri"),
        ("systems_uri", "/redfish/v1/Managers/1", "systems_uri"),
    ] {
        let host = RescueFixture::new("power-loss");
        host.set_parameter(OF_B, name, value);
        let error = expect_dry_run_to_fail(&host, advice);
        assert!(!error.contains("Secret"), "{error}");
    }
}
