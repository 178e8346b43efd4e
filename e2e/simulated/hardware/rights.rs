//! An account that cannot reset the host leaves its failures uncovered, and holds nothing.

use serde_json::{Value, json};

use super::case::*;
use crate::harness::api::path_of;
use crate::harness::bmc::USERNAME;
use crate::harness::examples::create_template;
use crate::harness::json::{merged, text};
use crate::harness::remediation::by_hand;
use crate::harness::{NODE_A, NODE_B, Remediation, Tnr, wait_until};
use crate::scenarios::case::site_with_optional_rights;

impl ProbedSite {
    /// A site that is ready, apart from what `prepare` does to node-b's BMC, and its second replica.
    fn ready_but_for(prepare: impl FnOnce(&Bmc)) -> (Self, Tnr) {
        let site = site_with_optional_rights();
        create_template(&site, "power-cycle", &json!({}));
        site.b.bmc.equip();
        prepare(&site.b.bmc);
        let on_node = |node| {
            site.tnr()
                .on_node(node)
                .args(&["--trigger-template=power-cycle"])
                .start()
        };
        let (tnr, other) = (on_node(NODE_A), on_node(NODE_B));
        let probed = Self { site, tnr };
        wait_until("a checkup", || probed.hardware()["baselines"].is_array());
        (probed, other)
    }

    /// Asserts that `tnr check` gives this reason, and that the readiness comes to agree.
    #[track_caller]
    fn assert_verdict(&self, reason: &str) -> Value {
        let report = self.check();
        let is_covered = reason == "Covered";
        let coverage = &report["coverage"]["hostOff"];
        assert_eq!(
            coverage["reason"].as_str().unwrap_or("Covered"),
            reason,
            "{report}"
        );
        let strict = self.site.tnr().output(&["check", "--strict"]);
        assert_eq!(strict.status.success(), is_covered, "{strict:?}");
        wait_until("the readiness", || {
            let readiness = &self.site.ledger()["readiness"];
            readiness["reason"] == reason && readiness["ready"] == is_covered
        });
        report["hardware"].clone()
    }

    fn drill(&self) -> Remediation {
        let mark = json!({"metadata": {"annotations": {"remediation.twonode.io/drill": ""}}});
        Remediation::create(&self.site.api, &merged(by_hand(NODE_B, &json!({})), &mark))
    }
}

type Account = (Option<bool>, fn(&Bmc));

#[test]
fn the_rights_are_found_without_a_reset() {
    let cases: [Account; 8] = [
        (Some(true), |_| ()),
        (Some(false), |bmc| bmc.set_role("ReadOnly", &["Login"])),
        (Some(false), |bmc| {
            bmc.set_role("Auditor", &["Login", "ConfigureSelf"])
        }),
        (Some(true), |bmc| {
            bmc.set_role("CustomRole4", &["Login"]);
            let role = "/redfish/v1/AccountService/Roles/CustomRole4";
            bmc.edit(role, |it| {
                it["OemPrivileges"] = json!(["RemoteServerPowerRestartAccess"])
            });
        }),
        (Some(false), |bmc| {
            let oem = json!({"Hpe": {"Privileges": {"VirtualPowerAndResetPriv": false}}});
            bmc.edit(ACCOUNT, |it| it["Oem"] = oem);
        }),
        (Some(false), |bmc| {
            bmc.set_role("ReadOnly", &["Login"]);
            for forbidden in [
                "/redfish/v1/AccountService/Roles",
                "/redfish/v1/AccountService/Accounts/1",
            ] {
                bmc.inject(Fault::new(When::Under(forbidden), Effect::refuse(403)));
            }
        }),
        (None, |bmc| {
            bmc.edit(ACCOUNT, |it| it["UserName"] = "somebody else".into())
        }),
        (None, |bmc| {
            bmc.inject(Fault::new(
                When::Under("/redfish/v1/AccountService"),
                Effect::refuse(403),
            ))
        }),
    ];
    each_case(cases, |(may_reset, prepare)| {
        let (probed, _other) = ProbedSite::ready_but_for(prepare);
        let reason = if may_reset == Some(false) {
            "CannotReset"
        } else {
            "Covered"
        };
        let hardware = probed.assert_verdict(reason);
        assert_eq!(hardware["mayReset"], json!(may_reset));
        assert_eq!(
            text(&hardware["mayResetMessage"]).starts_with("unknown"),
            may_reset.is_none()
        );
        assert_eq!(probed.site.b.resets(), NOTHING);
    });
}

#[test]
fn a_change_of_the_role_shows_at_the_next_probe() {
    let (probed, _other) = ProbedSite::ready_but_for(|_| ());
    probed.bmc().set_role("ReadOnly", &["Login"]);
    probed.assert_verdict("CannotReset");
    probed
        .bmc()
        .set_role("Operator", &["Login", "ConfigureComponents"]);
    probed.assert_verdict("Covered");
}

#[test]
fn a_privilege_that_is_added_to_the_role_shows_although_the_log_has_pages() {
    let (probed, _other) = ProbedSite::ready_but_for(|bmc| {
        (0..100).for_each(|_| bmc.write_log("OK", "Nothing happened"));
        bmc.set_page_size(30);
        bmc.set_role("Custom", &["Login"]);
    });
    probed.assert_verdict("CannotReset");
    probed
        .bmc()
        .set_role("Custom", &["Login", "ConfigureComponents"]);
    probed.assert_verdict("Covered");
}

#[test]
fn other_peoples_accounts_that_answer_401_cost_one_failed_login() {
    let probed = ProbedSite::start(|bmc| {
        let refusal = Effect::refuse(401);
        bmc.inject(Fault::new(
            When::Under("/redfish/v1/AccountService/Accounts/"),
            refusal,
        ));
    });
    pass(2 * PROBE);
    assert_eq!(probed.check()["hardware"]["mayReset"], Value::Null);
    assert_eq!(probed.bmc().failed_logins().len(), 1);
}

#[test]
fn a_reset_that_is_accepted_counts_for_more_than_the_role() {
    let (probed, _other) = ProbedSite::ready_but_for(|bmc| bmc.set_role("Odd", &["Login"]));
    probed.drill().wait_for_phase("Recovered");
    pass(PROBE);
    probed.assert_verdict("Covered");
}

#[test]
fn a_forbidden_reset_stands_until_one_is_accepted_or_the_credentials_change() {
    for changes_password in [true, false] {
        let (probed, _other) = ProbedSite::ready_but_for(|_| ());
        probed
            .bmc()
            .inject(Fault::new(When::AnyReset, Effect::refuse(403)));
        let drill = probed.drill();
        drill.wait_for_phase("Exhausted");
        drill.delete();
        probed.bmc().clear_faults();
        pass(PROBE);
        let hardware = probed.assert_verdict("CannotReset");
        assert_mentions(text(&hardware["mayResetMessage"]), &["HTTP 403"]);

        if changes_password {
            let mut secret = probed.site.b.secret();
            secret["stringData"]["password"] = "a new one".into();
            probed.bmc().set_account(USERNAME, "a new one");
            probed.site.api.delete(&path_of(&secret));
            probed.site.api.create(&secret);
        } else {
            probed.drill().wait_for_phase("Recovered");
        }
        probed.assert_verdict("Covered");
    }
}
