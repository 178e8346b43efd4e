//! Basic first, sessions that are always closed, and few failed logins.

use tnr::redfish::{ResetError, ResetType};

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
    for (login, cost) in [(Login::Basic, 1), (Login::Session, 1), (Login::Either, 2)] {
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
    assert_eq!(client.accepted_login(), Some(Login::Basic));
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
            client
                .reset(&system, ResetType::ForceOff, None)
                .await
                .unwrap();
            assert_eq!(client.accepted_login(), Some(Login::Session));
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
    client
        .reset(&system, ResetType::ForceOff, None)
        .await
        .unwrap();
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
    let result = client.reset(&system, ResetType::ForceOff, None).await;
    assert!(matches!(result, Err(ResetError::NotSent(_))), "{result:?}");
}

#[tokio::test]
async fn full_session_slots_are_named_and_the_failed_login_still_counts() {
    let bmc = Bmc::with(sessions_only()).await;
    bmc.inject(answer(SESSIONS, Reply::error(503, "Too many sessions")));
    let error = assert_fails(
        client_at(&bmc, SYSTEM).discover(None).await,
        "Too many sessions",
    );
    assert!(error.is_login_refused());
    assert_eq!(bmc.failed_logins().len(), 1);
}

#[tokio::test]
async fn a_403_names_the_missing_right_and_causes_no_login() {
    let bmc = Bmc::start().await;
    let page = "<html><body><h1>403 Forbidden</h1></body></html>";
    bmc.inject(answer(SYSTEM, Reply::raw(403, page)));
    let result = client_at(&bmc, SYSTEM).discover(None).await;
    let error = assert_fails(result, "\"403 Forbidden\"; the account lacks the right");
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
async fn a_credential_that_the_bmc_repeats_is_hidden() {
    let bmc = Bmc::with(sessions_only()).await;
    let (mut client, mut system) = connected(&bmc).await;
    let echo = format!("No {PASSWORD} or {}!", bmc.open_sessions()[0]);
    bmc.inject(answer(SYSTEM, Reply::error(400, &echo)));
    assert_fails(client.power_state(&mut system).await, "\"No *** or ***!\"");
}

#[tokio::test]
async fn the_status_alone_shows_that_the_login_worked() {
    let bmc = Bmc::start().await;
    bmc.inject(Fault::new(When::Read, Effect::StallBody));
    let mut client = client_at(&bmc, SYSTEM);
    let error = assert_fails(client.discover(None).await, "did not answer within 60s");
    assert!(!error.is_login_refused());
    assert_eq!(client.accepted_login(), Some(Login::Basic));
}
