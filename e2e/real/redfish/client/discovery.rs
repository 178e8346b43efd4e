//! Which system is chosen, and what is read from it.

use serde_json::json;
use tnr::plan::{Power, Transition};

use super::*;
use crate::harness::bmc::{BmcHost, Options};

const SYSTEMS: &str = "/redfish/v1/Systems";

async fn with_hosts(ids: &[&str]) -> Bmc {
    let hosts = ids.iter().map(|id| BmcHost::new(id)).collect();
    Bmc::with(Options {
        hosts,
        ..Options::default()
    })
    .await
}

#[tokio::test]
async fn an_explicit_path_costs_one_request_and_beats_the_uuid() {
    let bmc = with_hosts(&["1", "2"]).await;
    let other = bmc.hosts()[1].uuid();
    let system = client_at(&bmc, SYSTEM).discover(Some(&other)).await;
    assert_eq!(system.unwrap().uuid, Some(bmc.host().uuid()));
    assert_eq!(bmc.requests().len(), 1);
}

#[tokio::test]
async fn several_hosts_are_told_apart_by_uuid_or_else_listed() {
    let bmc = with_hosts(&["b", "a", "c"]).await;
    let mut client = client_at(&bmc, "");
    let uuid = bmc.hosts()[1].uuid().to_uppercase();
    let system = client.discover(Some(&uuid)).await.unwrap();
    assert_eq!(system.path, bmc.hosts()[1].path());

    let all = format!("{SYSTEMS}/a, {SYSTEMS}/b, {SYSTEMS}/c");
    assert_fails(client.discover(None).await, &all);
    assert_fails(client.discover(Some(&BmcHost::new("x").uuid())).await, &all);
    bmc.hosts()[2].set_uuid(&uuid);
    assert_fails(client.discover(Some(&uuid)).await, &all);
}

#[tokio::test]
async fn a_system_that_cannot_be_reset_is_passed_over() {
    let bmc = with_hosts(&["gpu", "1"]).await;
    bmc.inject(patch(&bmc.host().path(), json!({"Actions": {}})));
    let mut client = client_at(&bmc, SYSTEMS);
    assert_eq!(client.discover(None).await.unwrap().path, SYSTEM);

    let vendor_only = json!({"Actions": {"Oem": {"#Vendor.Reset": {"target": TARGET}}}});
    bmc.inject(patch(SYSTEM, vendor_only));
    assert_fails(
        client.discover(None).await,
        "no system with a ComputerSystem.Reset",
    );
}

#[tokio::test]
async fn beside_an_unreadable_member_only_the_uuid_will_do() {
    for status in [403, 404, 500] {
        let bmc = with_hosts(&["0", "1"]).await;
        bmc.inject(answer(&bmc.host().path(), Reply::error(status, "Absent")));
        let mut client = client_at(&bmc, "/");
        let system = client.discover(Some(&bmc.hosts()[1].uuid())).await;
        assert_eq!(system.unwrap().path, SYSTEM);
        let refusal = client.discover(None).await;
        assert_fails(
            refusal.clone(),
            "Systems/0 (unreadable), /redfish/v1/Systems/1",
        );
        assert_fails(refusal, &format!("HTTP {status}"));
    }
}

#[tokio::test]
async fn pages_and_links_are_followed_as_given() {
    let bmc = with_hosts(&["0", "1"]).await;
    let member = |path: &str| json!({"@odata.id": path});
    let first = member(&bmc.host().path());
    let second_page = format!("//{}/p/?$skip=1", bmc.socket());
    bmc.inject(patch("/redfish/v1/", json!({"Systems": member("/p/")})));
    let page = json!({"Members": [first], "Members@odata.nextLink": second_page});
    bmc.inject(answer("/p/", Reply::json(200, &page)));
    let page = json!({"Members": [first, member("/redfish/v1/Systems/1/")]});
    bmc.inject(answer("/p/?$skip=1", Reply::json(200, &page)));

    let uuid = bmc.hosts()[1].uuid();
    let system = client_at(&bmc, "").discover(Some(&uuid)).await.unwrap();
    assert_eq!(system.path, "/redfish/v1/Systems/1/");
    assert_eq!(bmc.requests().len(), 5);
}

#[tokio::test]
async fn a_final_slash_that_the_bmc_rejects_is_dropped() {
    let bmc = Bmc::start().await;
    let with_slash = format!("{SYSTEM}/");
    for path in [&with_slash, "/redfish/v1/"] {
        bmc.inject(answer(path, Reply::empty(404)));
        let system = client_at(&bmc, path).discover(None).await;
        assert_eq!(system.unwrap().path, SYSTEM);
    }
    let missing = client_at(&bmc, "/redfish/v1/Systems/2")
        .discover(None)
        .await;
    assert_fails(missing, "Systems/2 with HTTP 404");
}

#[tokio::test]
async fn graceful_shutdown_is_offered_unless_a_list_lacks_it() {
    let listing = |values: Value| {
        let parameters =
            json!([{"Name": "Other"}, {"Name": "ResetType", "AllowableValues": values}]);
        Reply::json(200, &json!({ "Parameters": parameters }))
    };
    for (inline, info, offered) in [
        (json!(["On", "ForceOff"]), Reply::empty(404), false),
        (json!(null), listing(json!(["On", "Off"])), false),
        (json!([]), listing(json!(["On", "Off"])), false),
        (json!(null), listing(json!(["GracefulShutdown"])), true),
        (json!(null), listing(json!([])), true),
        (json!(null), Reply::empty(404), true),
    ] {
        let bmc = Bmc::start().await;
        let action = json!({
            "target": TARGET,
            "ResetType@Redfish.AllowableValues": inline,
            "@Redfish.ActionInfo": "/info",
        });
        bmc.inject(patch(
            SYSTEM,
            json!({"Actions": {"#ComputerSystem.Reset": action}}),
        ));
        bmc.inject(answer("/info", info));
        assert_eq!(
            connected(&bmc).await.1.reading.offers_graceful,
            offered,
            "{action}"
        );
    }
}

#[tokio::test]
async fn only_off_is_off() {
    let bmc = Bmc::start().await;
    let (mut client, mut system) = connected(&bmc).await;
    let other = Power::Other;
    let documents: [(&[u8], _); 7] = [
        (br#"{"PowerState": "Off"}"#, Power::Off),
        (
            b"\xef\xbb\xbf{\"PowerState\": \"On\", \"Name\": \"\xe9\"}\0",
            Power::On,
        ),
        (
            br#"{"PowerState": "PoweringOff"}"#,
            Power::Passing(Transition::PoweringOff),
        ),
        (br#"{"PowerState": "Pau\u001bsed"}"#, other("unrecognised")),
        (br#"{"PowerState": null}"#, other("null")),
        (br#"{"PowerState": 0}"#, other("unrecognised")),
        (b"{}", other("null")),
    ];
    for (document, expected) in documents {
        bmc.inject(answer(SYSTEM, Reply::raw(200, document)).times(1));
        assert_eq!(client.power_state(&mut system).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn force_on_is_offered_once_any_list_has_named_it() {
    let bmc = Bmc::start().await;
    let (mut client, mut system) = connected(&bmc).await;
    assert!(!system.reading.offers_force_on);
    let action = json!({"target": TARGET, "ResetType@Redfish.AllowableValues": ["ForceOn"]});
    bmc.inject(reset_action(action).times(1));
    for _ in 0..2 {
        client.power_state(&mut system).await.unwrap();
        assert!(system.reading.offers_force_on);
    }

    bmc.inject(reset_action(
        json!({"target": TARGET, "@Redfish.ActionInfo": "/info"}),
    ));
    let (mut client, mut system) = connected(&bmc).await;
    client.refresh_reset_types(&mut system).await;
    assert!(!system.reading.offers_force_on);
    let info = json!({"Parameters": [{"Name": "ResetType", "AllowableValues": ["ForceOn"]}]});
    bmc.inject(answer("/info", Reply::json(200, &info)));
    client.refresh_reset_types(&mut system).await;
    assert!(system.reading.offers_force_on);
}

#[tokio::test]
async fn a_read_notices_another_uuid() {
    let bmc = Bmc::start().await;
    let (mut client, mut system) = connected(&bmc).await;
    let uuid = BmcHost::new("other").uuid();
    bmc.host().set_uuid(&uuid);
    client.power_state(&mut system).await.unwrap();
    assert_eq!(system.uuid, Some(uuid));
}
