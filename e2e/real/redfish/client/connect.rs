//! A connection that is opened ahead lets a reset leave at once.

use tokio::time::{self, Instant};

use super::*;
use crate::harness::bmc::Power;

/// Longer than both the deadline for TCP and the time in which a power-off must leave.
const HANDSHAKE: Duration = Duration::from_secs(20);

#[tokio::test]
async fn a_power_off_leaves_at_once_after_a_slow_handshake() {
    let bmc = Bmc::start().await;
    let (mut client, system) = connected(&bmc).await;
    bmc.set_handshake_delays(HANDSHAKE, HANDSHAKE);
    let skip_the_delay = async {
        wait_until("the handshake begins", || bmc.connections() == 2).await;
        time::pause();
        time::advance(HANDSHAKE).await;
        time::resume();
    };
    tokio::join!(client.connect(), skip_the_delay).0.unwrap();
    assert_eq!(bmc.requests().len(), 1);

    let send_by = Some(Instant::now() + Duration::from_secs(5));
    client.reset(&system, FORCE_OFF, send_by).await.unwrap();
    assert_eq!(bmc.host().history(), [Power::Off]);
    assert_eq!(bmc.connections(), 2);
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
    client.reset(&system, ON, None).await.unwrap();
    assert_eq!(bmc.resets(), ["On"]);
}

#[tokio::test]
async fn an_unused_connection_goes_with_its_client() {
    let bmc = Bmc::start().await;
    let mut client = client_at(&bmc, SYSTEM);
    client.connect().await.unwrap();
    drop(client);
    wait_until("it is closed", || bmc.open_connections() == 0).await;
}
