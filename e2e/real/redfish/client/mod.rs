//! The client alone, over real sockets and with no Kubernetes. Its deadlines and waits are tested in
//! `simulated/redfish_client.rs`.

mod conformance;
mod connect;
mod discovery;
mod flaws;
mod limits;
mod links;
mod login;
mod reset;
mod tls;

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::time::Duration;

use serde_json::Value;
use tnr::api::{Cut, LoginMethod};
use tnr::plan::power_on::PowerOn;
use tnr::redfish::{Credentials, Network, PowerRequest, RedfishClient as Client, System};

use crate::harness::bmc::{Bmc, Effect, Fault, Reply, When};

thread_local! {
/// Each test runs on a thread of its own, and so has its own queues.
static NETWORK: Network = Network::default();
}

const SYSTEM: &str = "/redfish/v1/Systems/1";
const TARGET: &str = "/redfish/v1/Systems/1/Actions/ComputerSystem.Reset";
const ON: PowerRequest = PowerRequest::On(PowerOn::On);
const FORCE_OFF: PowerRequest = PowerRequest::Off(Cut::ForceOff);

/// The BMC's Secret with some keys changed. An empty value is as good as none.
fn secret(bmc: &Bmc, changes: &[(&str, &str)]) -> BTreeMap<String, Vec<u8>> {
    let mut secret = bmc.secret();
    secret.extend(changes.iter().map(|(k, v)| (k.to_string(), v.to_string())));
    secret.into_iter().map(|(k, v)| (k, v.into())).collect()
}

fn client_with(bmc: &Bmc, changes: &[(&str, &str)]) -> Client {
    let credentials = Credentials::from_secret(&secret(bmc, changes)).unwrap();
    NETWORK
        .with(|network| Client::new(network, &credentials))
        .unwrap()
}

/// A client whose address ends in `path`.
fn client_at(bmc: &Bmc, path: &str) -> Client {
    client_with(bmc, &[("address", &(bmc.origin() + path))])
}

async fn connected(bmc: &Bmc) -> (Client, System) {
    let mut client = client_with(bmc, &[]);
    let system = client.discover(None).await.unwrap();
    (client, system)
}

/// A fault that gives this reply to every request for the path.
fn answer(path: &str, reply: Reply) -> Fault {
    Fault::new(When::Path(path.into()), Effect::Reply(reply))
}

/// A fault that replaces these properties of the document at the path.
fn patch(path: &str, properties: Value) -> Fault {
    Fault::new(When::Path(path.into()), Effect::Patch(properties))
}

/// A fault that gives the system this reset action.
fn reset_action(action: Value) -> Fault {
    let actions = serde_json::json!({"Actions": {"#ComputerSystem.Reset": action}});
    patch(SYSTEM, actions)
}

fn redirect(status: u16, to: &str) -> Reply {
    Reply::empty(status).header("location", to)
}

#[track_caller]
fn assert_fails<T: Debug, E: Display>(result: Result<T, E>, cause: &str) -> E {
    let error = match result {
        Ok(value) => panic!("expected an error with {cause:?}, got {value:?}"),
        Err(error) => error,
    };
    assert!(
        error.to_string().contains(cause),
        "no {cause:?} in: {error}"
    );
    error
}

async fn wait_until(what: &str, predicate: impl Fn() -> bool) {
    let poll = async {
        while !predicate() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(60), poll).await;
    waited.unwrap_or_else(|_| panic!("timed out waiting until {what}"));
}
