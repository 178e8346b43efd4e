//! A flawed answer is understood if it can mean only one thing, and not otherwise.

use serde_json::json;
use tnr::plan::Power;

use super::*;

type Flaw = fn(Reply) -> Reply;

fn rewrite(change: Flaw) -> Fault {
    Fault::new(When::Read, Effect::Rewrite(change))
}

#[tokio::test]
async fn a_search_gets_through_flawed_documents() {
    let flaws: [Flaw; 8] = [
        Reply::gzip,
        |reply| Reply::raw(200, reply.gzip().body),
        |reply| reply.header("content-encoding", "gzip"),
        |reply| reply.with_internal_error().gzip(),
        |reply| reply.replace("Simulated", b"\r\n\t\0\x1b\xff"),
        |reply| reply.replace("Reset\"}", b"Reset\r\"}"),
        |reply| reply.replace("PowerState", b"powerState"),
        |reply| Reply::raw(200, [b"\xef\xbb\xbf", &reply.body[..]].concat()),
    ];
    for (row, flaw) in flaws.into_iter().enumerate() {
        let bmc = Bmc::start().await;
        bmc.inject(rewrite(flaw));
        let mut client = client_at(&bmc, "");
        let system = client.discover(None).await;
        let system = system.unwrap_or_else(|error| panic!("row {row}: {error}"));
        assert_eq!(system.reading.power, Power::On, "row {row}");
        assert_eq!(system.reset_target, TARGET, "row {row}");
        assert_eq!(
            client.accepted_login(),
            Some(LoginMethod::Basic),
            "row {row}"
        );
    }
}

#[tokio::test]
async fn an_odd_property_does_not_cost_the_power_state() {
    let bmc = Bmc::start().await;
    let (mut client, mut system) = connected(&bmc).await;
    for property in ["UUID", "Status", "BootProgress", "Actions", "Oem"] {
        for odd in [
            json!(null),
            json!(7),
            json!("text"),
            json!([[]]),
            json!({"Health": {}}),
        ] {
            bmc.inject(patch(SYSTEM, json!({ property: odd })).times(1));
            let state = client.power_state(&mut system).await.unwrap();
            assert_eq!(state, Power::On, "{property}: {odd}");
        }
    }
}

#[tokio::test]
async fn a_value_may_differ_from_the_schema_in_form() {
    let bmc = Bmc::start().await;
    let listed = ["on", "Force On", "Graceful_Shutdown"];
    bmc.inject(reset_action(
        json!({"target": TARGET, "ResetType@Redfish.AllowableValues": listed}),
    ));
    let (mut client, mut system) = connected(&bmc).await;
    assert!(system.reading.offers_graceful && system.reading.offers_force_on);

    bmc.clear_faults();
    for (spelling, expected) in [
        ("on", "On"),
        ("OFF", "Off"),
        (" Off\r", "Off"),
        ("Powering On", "PoweringOn"),
        ("powering_off", "PoweringOff"),
        ("ShuttingDown", "PoweringOff"),
        ("Powering up", "PoweringOn"),
        ("Not off", "unrecognised"),
        ("PAUSED", "Paused"),
        ("Suspended", "Paused"),
        ("Offline", "Offline"),
    ] {
        bmc.inject(patch(SYSTEM, json!({ "PowerState": spelling })).times(1));
        let state = client.power_state(&mut system).await.unwrap();
        assert_eq!(state.to_string(), expected);
        assert_eq!(state == Power::Off, expected == "Off");
    }
}

#[tokio::test]
async fn what_is_not_a_whole_document_stays_an_error() {
    let rows: [(Flaw, &str); 9] = [
        (|reply| Reply::raw(401, reply.body), "login was refused"),
        (|reply| Reply::raw(503, reply.body), "HTTP 503"),
        (
            |_| Reply::error(500, "Boom").gzip(),
            "HTTP 500 (Base.1.8.GeneralError)",
        ),
        (
            |_| Reply::json(500, &json!({"PowerState": "Off"})),
            "HTTP 500",
        ),
        (
            |reply| reply.replace("PowerState", b"Other").with_internal_error(),
            "HTTP 500",
        ),
        (
            |reply| Reply::raw(200, &reply.body[..99]),
            "incomplete JSON",
        ),
        (
            |reply| Reply::raw(200, &reply.gzip().body[..99]),
            "other than a JSON document",
        ),
        (
            |_| Reply::raw(200, "?").header("content-encoding", "br"),
            "turn compression off",
        ),
        (
            |_| Reply::raw(200, vec![b' '; 5 << 20]).gzip(),
            "more than 4 MiB",
        ),
    ];
    let bmc = Bmc::start().await;
    let (mut client, mut system) = connected(&bmc).await;
    for (flaw, cause) in rows {
        bmc.inject(rewrite(flaw).times(1));
        assert_fails(client.power_state(&mut system).await, cause);
    }

    let document =
        json!({"PowerState": "Off", "Actions": {"#ComputerSystem.Reset": {"target": TARGET}}});
    bmc.inject(answer(TARGET, Reply::json(500, &document)));
    assert_fails(client.reset(&system, ON, None).await, "HTTP 500");

    let one_of_two = json!({"Members": [{"@odata.id": SYSTEM}], "Members@odata.count": 2});
    bmc.inject(answer("/redfish/v1/Systems", Reply::json(500, &one_of_two)));
    assert_fails(client_at(&bmc, "").discover(None).await, "HTTP 500");
}
