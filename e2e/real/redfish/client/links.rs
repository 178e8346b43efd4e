//! A request reaches only the system that the address leads to.

use serde_json::json;
use tnr::redfish::{Address, RequestOutcome};

use super::*;
use crate::harness::bmc::{BmcHost, Options, Power, SessionLink};

/// A proxy whose bare paths are the peer's BMC, and the BMC behind its prefix `/node-b`.
async fn behind_a_proxy(options: Options) -> (Bmc, Bmc) {
    let (peer, bmc) = (Bmc::start().await, Bmc::with(options).await);
    peer.proxy("/node-b", &bmc);
    (peer, bmc)
}

#[tokio::test]
async fn a_prefix_stays_on_every_link() {
    let systems = "/redfish/v1/Systems";
    for (path, login, session_link, rewritten) in [
        (SYSTEM, Some(LoginMethod::Basic), SessionLink::Path, ""),
        (
            SYSTEM,
            Some(LoginMethod::Session),
            SessionLink::FullUrl,
            "/node-b",
        ),
        (systems, Some(LoginMethod::Session), SessionLink::Path, ""),
        (
            "/redfish/v1/",
            Some(LoginMethod::Session),
            SessionLink::BodyOnly,
            "/node-b",
        ),
        ("/redfish", Some(LoginMethod::Basic), SessionLink::Path, ""),
    ] {
        let options = Options {
            session_link,
            ..Options::default()
        };
        let (peer, bmc) = behind_a_proxy(options).await;
        let link = |path: &str| format!("{rewritten}{path}");
        let page = json!({"Members": [], "Members@odata.nextLink": link("/redfish/v1/Systems/")});
        bmc.inject(patch(systems, page));
        let action = json!({"target": link(TARGET), "@Redfish.ActionInfo": link("/info")});
        bmc.inject(reset_action(action));
        bmc.inject(answer(TARGET, redirect(307, &link(&format!("{TARGET}/")))));

        let mut client = client_at(&peer, &format!("/node-b{path}"));
        client.set_login(login);
        client.ping().await.unwrap();
        let system = client.discover(None).await.unwrap();
        client.reset(&system, FORCE_OFF, None).await.unwrap();
        client.close().await;

        assert!(peer.requests().is_empty(), "{:?}", peer.requests());
        assert_eq!(bmc.host().history(), [Power::Off], "{path}");
        assert!(bmc.requests().iter().any(|request| request.path == "/info"));
        assert!(bmc.open_sessions().is_empty());
    }
}

#[tokio::test]
async fn dots_do_not_lead_out_of_the_prefix() {
    let (peer, bmc) = behind_a_proxy(Options::default()).await;
    let up = format!("../../../..{SYSTEM}/");
    bmc.inject(answer(SYSTEM, redirect(307, &up)));
    let system = client_at(&peer, &format!("/node-b{SYSTEM}"))
        .discover(None)
        .await;
    assert_eq!(system.unwrap().uuid, Some(bmc.host().uuid()));
    assert!(peer.requests().is_empty());
}

#[tokio::test]
async fn no_target_or_redirect_leads_to_another_system() {
    let outside = "outside the system /redfish/v1/Systems/1";
    for (other, cause) in [
        ("/redfish/v1/Systems/10", outside),
        ("/redfish/v1/Systems/1/../10", outside),
        ("/redfish/v1/Systems/1/%2e%2E/10", outside),
        ("/redfish/v1/Systems/1%2F0", outside),
        ("/redfish/v1/Chassis/1", outside),
        ("/redfish/v1/Chassis/1/Systems/10", outside),
        ("/node-a/redfish/v1/Systems/1", outside),
        ("/redfish/v1/Systems/1/..%2F10", "not valid"),
        ("/redfish/v1/Systems/1/..;/10", "not valid"),
    ] {
        let hosts = vec![BmcHost::new("1"), BmcHost::new("10")];
        let bmc = Bmc::with(Options {
            hosts,
            ..Options::default()
        })
        .await;
        let target = format!("{other}/Actions/ComputerSystem.Reset");
        let (mut client, mut system) = connected(&bmc).await;

        bmc.inject(answer(TARGET, redirect(307, &target)));
        let result = client.reset(&system, FORCE_OFF, None).await;
        assert_eq!(assert_fails(result, cause).outcome, RequestOutcome::NotSent);
        bmc.inject(answer(SYSTEM, redirect(301, other)));
        assert_fails(client.power_state(&mut system).await, cause);
        assert_fails(client.discover(None).await, cause);

        bmc.clear_faults();
        bmc.inject(reset_action(json!({ "target": target })));
        assert_fails(client.discover(None).await, cause);
        let uuid = bmc.host().uuid();
        assert_fails(client_at(&bmc, "").discover(Some(&uuid)).await, cause);
        assert_eq!(bmc.resets().len(), 1, "{other}");
        assert!(bmc.hosts()[1].history().is_empty(), "{other}");
    }
}

#[tokio::test]
async fn another_spelling_of_the_system_is_not_another_system() {
    let bmc = Bmc::start().await;
    let target = format!("{}/redfish/v1/systems/1//Actions/Reset/", bmc.origin());
    bmc.inject(answer(&format!("{SYSTEM}/"), redirect(308, SYSTEM)));
    bmc.inject(reset_action(json!({ "target": target })));
    let system = client_at(&bmc, &format!("{SYSTEM}/")).discover(None).await;
    assert_eq!(bmc.origin() + &system.unwrap().reset_target, target);
}

#[tokio::test]
async fn a_system_may_lie_below_a_chassis() {
    let moved = "/redfish/v1/Chassis/c/Systems/1";
    let target = format!("{moved}/Actions/ComputerSystem.Reset");
    let document = |target: &str| {
        let actions = json!({"#ComputerSystem.Reset": {"target": target}});
        Reply::json(200, &json!({"PowerState": "On", "Actions": actions}))
    };
    for path in [moved, SYSTEM, ""] {
        let bmc = Bmc::start().await;
        bmc.inject(answer(SYSTEM, redirect(301, moved)));
        bmc.inject(answer(moved, document(&target)).times(1));
        bmc.inject(answer(&target, Reply::empty(204)));
        let mut client = client_at(&bmc, path);
        let mut system = client.discover(None).await.unwrap();
        assert_eq!(system.path, moved);
        client.reset(&system, ON, None).await.unwrap();

        // Another chassis may have a system with the same ID.
        let namesake = |path: &str| path.replace("/c/", "/d/");
        bmc.inject(answer(moved, document(&namesake(&target))).times(1));
        assert_fails(client.discover(None).await, "outside the system");
        bmc.inject(answer(moved, redirect(301, &namesake(moved))));
        assert_fails(client.power_state(&mut system).await, "outside the system");
    }
}

#[tokio::test]
async fn an_unread_system_comes_from_a_discovery_or_the_address() {
    let (peer, bmc) = behind_a_proxy(Options::default()).await;
    let mut searching = client_at(&peer, "/node-b/redfish/v1");
    let found = searching.discover(None).await.unwrap();
    let known = Some((found.path.as_str(), found.reset_target.as_str()));
    let outside = Some((SYSTEM, "/redfish/v1/Systems/2/Actions/ComputerSystem.Reset"));
    assert_eq!(searching.unread_system(None), None);
    assert_eq!(searching.unread_system(outside), None);

    let named = client_at(&peer, &format!("/node-b{SYSTEM}/"));
    for system in [searching.unread_system(known), named.unread_system(outside)] {
        searching.reset(&system.unwrap(), ON, None).await.unwrap();
    }
    assert_eq!(bmc.resets(), ["On", "On"]);
    assert!(peer.requests().is_empty());
}

#[tokio::test]
async fn an_address_gives_its_endpoints_and_paths() {
    let bmc = Bmc::start().await;
    let at = |address| Address::from_secret(&secret(&bmc, &[("address", address)])).unwrap();
    let network = Network::default();
    let named = at("redfish://LocalHost/b/redfish/v1/Systems/1");
    let endpoints = network.endpoints(&named).await;
    assert_eq!(endpoints[..2], ["localhost:443", "127.0.0.1:443"]);
    assert_eq!(named.prefix, "/b");
    assert_eq!(named.system.as_deref(), Some("/b/redfish/v1/Systems/1"));

    let mapped = at("http://[::ffff:127.0.0.1]/redfish/v1");
    assert_eq!(network.endpoints(&mapped).await[1..], ["127.0.0.1:80"]);
    assert_eq!((&*mapped.prefix, mapped.system), ("", None));
}
