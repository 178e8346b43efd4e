//! A connection that is opened ahead lets a reset leave at once.

use tnr::redfish::{ResetError, ResetType};

use tokio::time::Instant;

use super::*;
use crate::harness::bmc::Power;

const HANDSHAKE: Duration = Duration::from_secs(3);

/// Sends `ForceOff` with too little time for a slow handshake.
async fn cut_in_haste(client: &mut Client, system: &System) -> Result<(), ResetError> {
    let send_by = Instant::now() + HANDSHAKE / 2;
    client
        .reset(system, ResetType::ForceOff, Some(send_by))
        .await
}

#[tokio::test]
async fn a_reset_leaves_on_the_open_connection_ahead_of_other_clients() {
    for login in [Login::Basic, Login::Session] {
        let bmc = Bmc::start().await;
        let mut client = client_at(&bmc, SYSTEM);
        client.set_login(login);
        let system = client.discover(None).await.unwrap();
        let (connections, requests) = (bmc.connections(), bmc.requests().len());
        bmc.set_handshake_delays(HANDSHAKE, Duration::ZERO);

        client.connect().await.unwrap();
        client.connect().await.unwrap();
        assert_eq!(bmc.connections(), connections + 1);
        assert_eq!(bmc.requests().len(), requests);

        let other = client_at(&bmc, SYSTEM);
        let (ping, cut) = tokio::join!(other.ping(), cut_in_haste(&mut client, &system));
        ping.unwrap();
        cut.unwrap();
        assert_eq!(bmc.host().history(), [Power::Off]);
    }
}

#[tokio::test]
async fn clients_that_await_any_answer_together_send_one_request() {
    let bmc = Bmc::start().await;
    let (one, other) = (client_at(&bmc, SYSTEM), client_at(&bmc, SYSTEM));
    tokio::try_join!(one.await_any_answer(), other.await_any_answer()).unwrap();
    assert_eq!((bmc.connections(), bmc.requests().len()), (1, 1));

    // An answer that came earlier says nothing about the BMC as it is now.
    bmc.inject(Fault::new(When::Always, Effect::HangUp));
    let answers = tokio::join!(one.await_any_answer(), other.await_any_answer());
    assert!(matches!(answers, (Err(_), Err(_))), "{answers:?}");
}

#[tokio::test]
async fn a_connection_that_the_bmc_has_closed_is_not_used() {
    let bmc = Bmc::start().await;
    let (mut client, system) = connected(&bmc).await;
    client.connect().await.unwrap();
    bmc.close_connections();
    wait_until("it is closed", || bmc.open_connections() == 0).await;
    client.reset(&system, ResetType::On, None).await.unwrap();

    client.connect().await.unwrap();
    bmc.close_connections();
    wait_until("it is closed", || bmc.open_connections() == 0).await;
    bmc.set_handshake_delays(HANDSHAKE, HANDSHAKE);
    let result = cut_in_haste(&mut client, &system).await;
    assert!(matches!(result, Err(ResetError::NotSent(_))), "{result:?}");
    assert_eq!(bmc.resets(), ["On"]);
}

#[tokio::test]
async fn an_unused_connection_goes_with_its_client_or_with_age() {
    let bmc = Bmc::start().await;
    let mut client = client_at(&bmc, SYSTEM);
    client.connect().await.unwrap();
    drop(client);
    wait_until("it is closed", || bmc.open_connections() == 0).await;

    let mut client = client_at(&bmc, SYSTEM);
    client.connect().await.unwrap();
    client_at(&bmc, SYSTEM).ping().await.unwrap();
    wait_until("it is closed", || bmc.open_connections() == 0).await;
}

#[tokio::test]
async fn the_next_reset_goes_straight_to_where_a_redirect_led() {
    let bmc = Bmc::start().await;
    bmc.inject(answer(TARGET, redirect(307, &format!("{TARGET}/"))));
    let (mut client, system) = connected(&bmc).await;
    bmc.set_handshake_delays(HANDSHAKE, HANDSHAKE);

    client.connect().await.unwrap();
    let result = cut_in_haste(&mut client, &system).await;
    assert!(matches!(result, Err(ResetError::NotSent(_))), "{result:?}");
    client.connect().await.unwrap();
    cut_in_haste(&mut client, &system).await.unwrap();
    assert_eq!(bmc.host().history(), [Power::Off]);
}
