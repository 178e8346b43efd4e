//! Basic first, sessions that are always closed, and few failed logins.

use serde_json::json;
use tnr::redfish::{RequestOutcome, Source};

use super::*;
use crate::harness::bmc::{CredentialKind, Options, PASSWORD, Power, SessionLink};

const SESSIONS: &str = "/redfish/v1/SessionService/Sessions";

fn sessions_only() -> Options {
    Options {
        accepts_basic: false,
        strict: true,
        ..Options::default()
    }
}

fn logins(bmc: &Bmc) -> usize {
    bmc.requests().iter().filter(|r| r.path == SESSIONS).count()
}

#[tokio::test]
async fn a_wrong_password_costs_no_more_than_promised() {
    for (login, cost) in [
        (Some(LoginMethod::Basic), 1),
        (Some(LoginMethod::Session), 1),
        (None, 2),
    ] {
        for root_needs_login in [false, true] {
            let bmc = Bmc::with(Options {
                root_needs_login,
                ..Options::default()
            })
            .await;
            bmc.set_account("admin", "rotated");
            let mut client = client_at(&bmc, "");
            client.set_login(login);
            let error = assert_fails(client.discover(None).await, "login was refused");
            assert!(error.is_login_refused());
            assert_eq!(bmc.failed_logins().len(), cost, "{login:?}");
            assert_eq!(client.accepted_login(), None);
        }
    }
}

#[tokio::test]
async fn once_basic_has_worked_a_refusal_costs_one_login() {
    let bmc = Bmc::start().await;
    let (mut client, mut system) = connected(&bmc).await;
    assert_eq!(client.accepted_login(), Some(LoginMethod::Basic));
    bmc.set_account("admin", "rotated");
    assert_fails(client.power_state(&mut system).await, "login was refused");
    assert_eq!(bmc.failed_logins().len(), 1);

    bmc.set_account("admin", PASSWORD);
    client.power_state(&mut system).await.unwrap();
}

#[tokio::test]
async fn a_session_is_the_fallback_and_is_closed_however_it_is_named() {
    for session_link in [
        SessionLink::Path,
        SessionLink::FullUrl,
        SessionLink::BodyOnly,
    ] {
        for root_needs_login in [false, true] {
            let bmc = Bmc::with(Options {
                session_link,
                root_needs_login,
                ..sessions_only()
            })
            .await;
            let mut client = client_at(&bmc, "");
            let system = client.discover(None).await.unwrap();
            client.reset(&system, FORCE_OFF, None).await.unwrap();
            assert_eq!(client.accepted_login(), Some(LoginMethod::Session));
            assert_eq!(bmc.failed_logins().len(), 1);
            assert_eq!(bmc.open_sessions().len(), 1);
            client.close().await;
            assert!(bmc.open_sessions().is_empty(), "{session_link:?}");
        }
    }
}

#[tokio::test]
async fn a_dropped_client_logs_out_even_in_the_middle_of_a_login() {
    let bmc = Bmc::with(sessions_only()).await;
    let logouts = || {
        bmc.requests()
            .iter()
            .filter(|r| r.method == "DELETE" && r.status == Some(204))
            .count()
    };
    drop(connected(&bmc).await);
    wait_until("the first logout", || logouts() == 1).await;

    let slow = Effect::Slow(Duration::from_millis(500));
    bmc.inject(Fault::new(When::Path(SESSIONS.into()), slow));
    tokio::select! {
        _ = connected(&bmc) => {}
        () = wait_until("the second login arrives", || logins(&bmc) == 2) => {}
    }
    wait_until("the second logout", || logouts() == 2).await;
    assert!(bmc.open_sessions().is_empty());
}

#[tokio::test]
async fn an_expired_token_is_renewed_once() {
    let bmc = Bmc::with(sessions_only()).await;
    let (mut client, mut system) = connected(&bmc).await;
    bmc.expire_sessions();
    client.reset(&system, FORCE_OFF, None).await.unwrap();
    assert_eq!(bmc.host().history(), [Power::Off]);

    bmc.inject(answer(SYSTEM, Reply::empty(401)));
    assert_fails(client.power_state(&mut system).await, "login was refused");
    assert_eq!(logins(&bmc), 3);
    client.close().await;
    assert!(bmc.open_sessions().is_empty());
}

#[tokio::test]
async fn a_login_that_fails_inside_a_reset_means_not_sent() {
    let bmc = Bmc::with(sessions_only()).await;
    let (mut client, system) = connected(&bmc).await;
    bmc.expire_sessions();
    bmc.inject(Fault::new(When::Path(SESSIONS.into()), Effect::HangUp));
    let result = client.reset(&system, FORCE_OFF, None).await;
    assert_eq!(result.unwrap_err().outcome, RequestOutcome::NotSent);
}

#[tokio::test]
async fn full_session_slots_are_named_and_the_failed_login_still_counts() {
    let bmc = Bmc::with(sessions_only()).await;
    bmc.inject(answer(SESSIONS, Reply::error(503, "Too many sessions")));
    let error = assert_fails(
        client_at(&bmc, SYSTEM).discover(None).await,
        "besides, the BMC at",
    );
    assert!(error.to_string().contains("a session login with HTTP 503"));
    assert!(error.is_login_refused());
    assert_eq!(bmc.failed_logins().len(), 1);
}

#[tokio::test]
async fn a_403_names_the_missing_right_and_causes_no_login() {
    let bmc = Bmc::start().await;
    let page = "<html><body><h1>403 Forbidden</h1></body></html>";
    bmc.inject(answer(SYSTEM, Reply::raw(403, page)));
    let result = client_at(&bmc, SYSTEM).discover(None).await;
    let error = assert_fails(result, "HTTP 403; the account lacks the right");
    assert!(error.is_forbidden() && !error.is_login_refused());
    assert_eq!(bmc.requests().len(), 1);
}

#[tokio::test]
async fn a_ping_and_a_fingerprint_need_no_login() {
    let bmc = Bmc::with(Options {
        root_needs_login: true,
        ..Options::default()
    })
    .await;
    let client = client_with(&bmc, &[]);
    client.ping().await.unwrap();
    assert_eq!(
        client.fingerprint().await.unwrap().unwrap(),
        bmc.fingerprint()
    );
    let requests = bmc.requests();
    let seen: Vec<_> = requests
        .iter()
        .map(|r| (r.credential_kind, r.status))
        .collect();
    assert_eq!(seen, [(CredentialKind::Nothing, Some(401))]);
}

#[tokio::test]
async fn no_answer_makes_an_error_or_a_reading_repeat_the_password() {
    let password = "Xyzzy&\"<plugh";
    for spelling in [
        password,
        "Xyzzy&amp;&quot;&lt;plugh",
        "Xyzzy%26%22%3Cplugh",
        "WHl6enkmIjxwbHVnaA==",
    ] {
        let bmc = Bmc::start().await;
        bmc.set_account("admin", password);
        let id = json!({"error": {"code": format!("Base.1.0.{spelling}")}});
        let below_redfish = format!("/redfish/v1/Systems/{spelling}");
        let values = json!({
            "PowerState": spelling,
            "UUID": spelling,
            "Status": {"Health": spelling},
            "BootProgress": {"LastState": "OEM", "OemLastState": spelling},
        });
        for fault in [
            answer(SYSTEM, Reply::raw(401, format!("<p>{spelling} is wrong"))),
            answer(SYSTEM, Reply::error(409, spelling)),
            answer(SYSTEM, Reply::json(400, &id)),
            answer(SYSTEM, redirect(302, &format!("/login/{spelling}"))),
            answer(SYSTEM, redirect(302, &below_redfish)),
            answer(SYSTEM, redirect(302, "https://xyzzyplugh.example/")),
            answer(
                SYSTEM,
                Reply::empty(200).header("content-encoding", spelling),
            ),
            patch("/redfish/v1/Systems", json!({"Members": [below_redfish]})),
            patch(SYSTEM, values),
        ] {
            bmc.clear_faults();
            bmc.inject(fault);
            let changes = [("address", &*bmc.origin()), ("password", password)];
            let result = client_with(&bmc, &changes).discover(None).await;
            let shown = format!("{result:?}").to_lowercase();
            assert!(
                !shown.contains("xyzzy") && !shown.contains("whl6"),
                "{shown}"
            );
        }
    }
}

#[tokio::test]
async fn advice_names_the_settings_of_the_place_that_the_credentials_came_from() {
    let bmc = Bmc::start().await;
    let elsewhere = bmc.origin() + "/redfish/v1/Systems/2";
    for (key, value, of_device) in [
        ("password", "outdated", "`username` and `password`"),
        ("address", &elsewhere, "`systems_uri`"),
        ("ca.crt", "", "this host's trust store"),
    ] {
        let result = client_with(&bmc, &[(key, value)]).discover(None).await;
        let error = result.unwrap_err();
        let [device, directory] =
            [Source::FenceDevice, Source::Directory].map(|it| error.describe(it));
        assert!(
            device.contains(of_device) && device.contains("fence device"),
            "{device}"
        );
        assert!(directory.contains("of --credentials"), "{directory}");
        assert!(!device.contains("`address`") && !(device + &directory).contains("Secret"));
        let names_the_chart = error.to_string().contains("caBundle.configMap");
        assert_eq!(names_the_chart, key == "ca.crt", "{error}");
    }
}
