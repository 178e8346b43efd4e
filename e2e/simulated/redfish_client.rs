//! The Redfish client's deadlines and waits, with no controller. TLS, sockets and parsing are tested
//! in `real/redfish/client`.

use std::time::Duration;

use tnr::api::{Cut, LoginMethod};
use tnr::plan::power_on::PowerOn;
use tnr::redfish::{
    Credentials, Error, Network, PowerRequest, RedfishClient, RequestOutcome, System,
};
use tokio::time::{Instant, sleep};

use crate::harness::bmc::{Bmc, Effect, Fault, Options, Power, Reply, When};
use crate::harness::{block_on, bmc_network};

const TARGET: &str = "/redfish/v1/Systems/1/Actions/ComputerSystem.Reset";
const ON: PowerRequest = PowerRequest::On(PowerOn::On);
const FORCE_OFF: PowerRequest = PowerRequest::Off(Cut::ForceOff);
const SLOW_HANDSHAKE: Duration = Duration::from_secs(20);
/// How long after it is recorded a power-off may still leave.
const SEND_WINDOW: Duration = Duration::from_secs(5);

/// A BMC, and one replica's way to it.
struct Case {
    bmc: Bmc,
    network: Network,
}

impl Case {
    async fn start() -> Self {
        Self::with(Options::default()).await
    }

    async fn with(options: Options) -> Self {
        Self {
            bmc: Bmc::with(options).await,
            network: bmc_network(),
        }
    }

    fn client(&self) -> RedfishClient {
        let secret = self.bmc.secret().into_iter();
        let secret = secret.map(|(key, value)| (key, value.into())).collect();
        let credentials = Credentials::from_secret(&secret).unwrap();
        RedfishClient::new(&self.network, &credentials).unwrap()
    }

    async fn discover(&self) -> (RedfishClient, System) {
        let mut client = self.client();
        let system = client.discover(None).await.unwrap();
        (client, system)
    }

    fn slow_down_handshakes(&self) {
        self.bmc
            .set_handshake_delays(SLOW_HANDSHAKE, SLOW_HANDSHAKE);
    }
}

async fn power_off(client: &mut RedfishClient, system: &System) -> Result<(), Error> {
    let send_by = Some(Instant::now() + SEND_WINDOW);
    client.reset(system, FORCE_OFF, send_by).await
}

/// The result of a call, and how many whole seconds it took.
async fn timed<T>(call: impl Future<Output = T>) -> (T, u64) {
    let started = Instant::now();
    (call.await, started.elapsed().as_secs())
}

#[track_caller]
fn assert_too_late(result: Result<(), Error>) {
    let error = result.unwrap_err();
    assert_eq!(error.outcome, RequestOutcome::NotSent, "{error}");
    assert!(
        error.to_string().contains("the time for it had passed"),
        "{error}"
    );
}

#[test]
fn a_power_off_leaves_on_the_open_connection_ahead_of_other_clients() {
    block_on(async {
        for accepts_basic in [true, false] {
            let case = Case::with(Options {
                accepts_basic,
                ..Options::default()
            })
            .await;
            let (bmc, (mut client, system)) = (&case.bmc, case.discover().await);
            let (connections, requests) = (bmc.connections(), bmc.requests().len());
            case.slow_down_handshakes();

            client.connect().await.unwrap();
            client.connect().await.unwrap();
            assert_eq!(bmc.connections(), connections + 1);
            assert_eq!(bmc.requests().len(), requests);

            let other = case.client();
            let (ping, off) = tokio::join!(other.ping(), power_off(&mut client, &system));
            ping.unwrap();
            off.unwrap();
            assert_eq!(bmc.host().history(), [Power::Off]);
        }
    });
}

#[test]
fn a_power_off_that_needs_a_new_slow_handshake_is_given_up_in_time() {
    block_on(async {
        let case = Case::start().await;
        let (mut client, system) = case.discover().await;
        case.slow_down_handshakes();
        client.connect().await.unwrap();
        case.bmc.close_connections();

        let (result, seconds) = timed(power_off(&mut client, &system)).await;
        assert_too_late(result);
        assert_eq!(seconds, SEND_WINDOW.as_secs());
        sleep(SLOW_HANDSHAKE * 2).await;
        assert!(case.bmc.resets().is_empty());
    });
}

#[test]
fn an_unused_connection_is_replaced_after_10_seconds_and_closed_after_20() {
    block_on(async {
        let case = Case::start().await;
        let mut client = case.client();
        for (pause, connections) in [(0, 1), (9, 1), (2, 2)] {
            sleep(Duration::from_secs(pause)).await;
            client.connect().await.unwrap();
            assert_eq!(case.bmc.connections(), connections);
        }
        let (result, seconds) = timed(case.client().ping()).await;
        result.unwrap();
        assert_eq!((seconds, case.bmc.open_connections()), (20, 0));
    });
}

#[test]
fn the_next_reset_goes_straight_to_where_a_redirect_led() {
    block_on(async {
        let case = Case::start().await;
        let moved = Effect::Reply(Reply::empty(307).header("location", format!("{TARGET}/")));
        case.bmc
            .inject(Fault::new(When::Path(TARGET.into()), moved));
        let (mut client, system) = case.discover().await;
        case.slow_down_handshakes();

        client.connect().await.unwrap();
        assert_too_late(power_off(&mut client, &system).await);
        client.connect().await.unwrap();
        power_off(&mut client, &system).await.unwrap();
        assert_eq!(case.bmc.host().history(), [Power::Off]);
    });
}

#[test]
fn the_answer_is_awaited_past_the_time_to_send() {
    block_on(async {
        let case = Case::start().await;
        let (mut client, system) = case.discover().await;
        case.bmc
            .inject(Fault::new(When::AnyReset, Effect::Slow(SEND_WINDOW * 2)));
        let send_by = Some(Instant::now() + SEND_WINDOW);
        client.reset(&system, FORCE_OFF, send_by).await.unwrap();

        assert_too_late(client.reset(&system, ON, send_by).await);
        assert_eq!(case.bmc.resets(), ["ForceOff"]);
    });
}

#[test]
fn the_answer_to_a_reset_is_awaited_for_15_seconds_and_the_next_for_60() {
    block_on(async {
        let case = Case::start().await;
        let (mut client, system) = case.discover().await;
        case.bmc.inject(Fault::new(When::AnyReset, Effect::Silent));
        for expected in [15, 60] {
            let (result, seconds) = timed(power_off(&mut client, &system)).await;
            assert_eq!(result.unwrap_err().outcome, RequestOutcome::Unknown);
            assert_eq!(seconds, expected);
        }
    });
}

#[test]
fn a_silent_bmc_costs_one_timeout() {
    block_on(async {
        let case = Case::start().await;
        case.bmc.inject(Fault::new(When::Always, Effect::Silent));
        let (result, seconds) = timed(case.client().discover(None)).await;
        let error = result.unwrap_err().to_string();
        assert!(error.contains("did not answer within 60s"), "{error}");
        assert_eq!((seconds, case.bmc.requests().len()), (60, 1));
    });
}

#[test]
fn a_handshake_may_take_60_seconds() {
    block_on(async {
        let case = Case::start().await;
        for (delay, is_in_time) in [(59, true), (61, false)] {
            let delay = Duration::from_secs(delay);
            case.bmc.set_handshake_delays(delay, delay);
            assert_eq!(case.client().ping().await.is_ok(), is_in_time);
        }
    });
}

#[test]
fn the_status_counts_although_the_body_never_comes() {
    block_on(async {
        let case = Case::start().await;
        let (_, system) = case.discover().await;
        case.bmc.inject(Fault::new(When::Always, Effect::StallBody));
        let mut client = case.client();
        let error = client.discover(None).await.unwrap_err();
        assert!(
            error.to_string().contains("did not answer within 60s"),
            "{error}"
        );
        assert!(!error.is_login_refused());
        assert_eq!(client.accepted_login(), Some(LoginMethod::Basic));

        power_off(&mut client, &system).await.unwrap();
    });
}

#[test]
fn a_passing_fault_is_tried_three_times() {
    block_on(async {
        for effect in [
            Effect::refuse(500),
            Effect::refuse(429),
            Effect::HangUp,
            Effect::Reply(Reply::raw(200, "{\"Power")),
        ] {
            let case = Case::start().await;
            let mut client = case.client();
            case.bmc.inject(Fault::new(When::Read, effect).times(5));
            client.discover(None).await.unwrap_err();
            assert_eq!(case.bmc.requests().len(), 3);
            client.discover(None).await.unwrap();
        }
    });
}

#[test]
fn a_retry_after_delays_a_retry_and_every_other_client() {
    block_on(async {
        let case = Case::start().await;
        let busy = |seconds: &str| {
            let reply = Reply::empty(503).header("retry-after", seconds);
            Fault::new(When::Read, Effect::Reply(reply)).times(1)
        };
        case.bmc.inject(busy("2"));
        assert_eq!(timed(case.discover()).await.1, 2);

        case.bmc.inject(busy("30"));
        let mut refused = case.client();
        refused.discover(None).await.unwrap_err();
        assert_eq!(timed(case.discover()).await.1, 30);
    });
}
