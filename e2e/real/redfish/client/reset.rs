//! A reset is sent once, in time or not at all, and its outcome is reported accurately.

use std::sync::Arc;

use serde_json::json;
use tnr::redfish::{Error, RequestOutcome};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use tokio::time::Instant;

use super::*;
use crate::harness::bmc::{Options, Power};

fn outcome(result: &Result<(), Error>) -> &'static str {
    match result.as_ref().map_err(|error| error.outcome) {
        Ok(()) => "accepted",
        Err(RequestOutcome::NotSent) => "not sent",
        Err(RequestOutcome::Refused) => "refused",
        Err(RequestOutcome::Unknown) => "unknown",
    }
}

#[tokio::test]
async fn each_answer_has_its_fate_and_none_causes_a_repeat() {
    let wrapped = json!({"error": {"code": "Base.1.0.Success"}});
    for (effect, expected) in [
        (Effect::Ignore, "accepted"),
        (Effect::Reply(Reply::json(200, &wrapped)), "accepted"),
        (Effect::Reply(redirect(202, "/task/1")), "accepted"),
        (Effect::refuse(400), "refused"),
        (Effect::refuse(401), "refused"),
        (Effect::refuse(409), "refused"),
        (Effect::refuse(429), "refused"),
        (Effect::refuse(503), "refused"),
        (Effect::refuse(500), "unknown"),
        (Effect::refuse(504), "unknown"),
        (Effect::LoseReply, "unknown"),
        (Effect::Reply(redirect(302, SYSTEM)), "unknown"),
        (Effect::Reply(redirect(303, SYSTEM)), "unknown"),
    ] {
        let bmc = Bmc::start().await;
        let (mut client, system) = connected(&bmc).await;
        bmc.inject(Fault::new(When::AnyReset, effect.clone()));
        let result = client.reset(&system, FORCE_OFF, None).await;
        assert_eq!(outcome(&result), expected, "{effect:?}");
        assert_eq!(bmc.requests().len(), 2, "{effect:?}");
    }
}

#[tokio::test]
async fn a_redirect_keeps_the_method_and_the_body() {
    for status in [301, 302, 307, 308] {
        let bmc = Bmc::with(Options {
            strict: true,
            ..Options::default()
        })
        .await;
        bmc.inject(answer(TARGET, redirect(status, &format!("{TARGET}/"))));
        let (mut client, system) = connected(&bmc).await;
        client.reset(&system, FORCE_OFF, None).await.unwrap();
        assert_eq!(bmc.host().history(), [Power::Off], "{status}");
    }
}

#[tokio::test]
async fn a_reset_that_finds_no_listener_is_not_sent() {
    let bmc = Bmc::start().await;
    let (mut client, system) = connected(&bmc).await;
    let socket = bmc.socket();
    drop(bmc);
    tokio::task::yield_now().await;
    // Holds the port, so that no other test's server gets it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.set_reuseaddr(true).unwrap();
    closed.bind(socket).unwrap();

    let result = client.reset(&system, FORCE_OFF, None).await;
    assert_eq!(outcome(&result), "not sent");
    assert_fails(result, "cannot be reached (Connection refused");
}

#[tokio::test]
async fn a_slow_handshake_cannot_carry_a_reset_past_its_time() {
    let bmc = Bmc::start().await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("https://{}{SYSTEM}", relay.local_addr().unwrap());
    let passes = Arc::new(Semaphore::new(1));
    let socket = bmc.socket();
    let waiting = passes.clone();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = relay.accept().await {
            waiting.acquire().await.unwrap().forget();
            let mut far = TcpStream::connect(socket).await.unwrap();
            let _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
        }
    });
    let mut client = client_with(&bmc, &[("address", &address)]);
    let mut system = client.discover(None).await.unwrap();

    let send_by = Instant::now() + Duration::from_millis(200);
    let result = client.reset(&system, FORCE_OFF, Some(send_by)).await;
    assert_eq!(outcome(&result), "not sent");
    assert_fails(result, "the time for it had passed");

    // The relay takes connections in order, so this read comes after whatever was left.
    passes.add_permits(2);
    client.power_state(&mut system).await.unwrap();
    assert!(bmc.resets().is_empty());
}

#[tokio::test]
async fn a_cancelled_call_leaves_the_client_usable() {
    let bmc = Bmc::start().await;
    let (mut client, system) = connected(&bmc).await;
    bmc.inject(Fault::new(When::AnyReset, Effect::Silent).times(1));
    tokio::select! {
        result = client.reset(&system, FORCE_OFF, None) => panic!("{result:?}"),
        () = wait_until("the reset arrives", || !bmc.resets().is_empty()) => {}
    }
    client.reset(&system, ON, None).await.unwrap();
    assert_eq!(bmc.resets(), ["ForceOff", "On"]);
}
