//! The calls that the controller makes. Each may be cancelled at any point.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::credentials::Credentials;
use super::discovery;
use super::error::Error;
use super::evidence::EvidenceReader;
use super::login::Account;
use super::network::Network;
use super::request::{DEADLINE, Priority, Request, Scope};
use super::source::SYSTEM_SETTING;
use super::system::{PowerRequest, System};
use crate::api::{EvidenceLinks, LoginMethod};
use crate::clock::{self, Instant};
use crate::plan::facts::{Activity, Power};

/// Enough for the root, the collection, one system and its ActionInfo to be as slow as a read may
/// be.
const DISCOVERY_DEADLINE: Duration = Duration::from_secs(300);
/// How long the answer to a reset is awaited at first. After that, reading the power state tells
/// more than the answer would.
const RESET_DEADLINE: Duration = Duration::from_secs(15);
const STANDARD_ACTION: &str = "/Actions/ComputerSystem.Reset";

/// A client for one account on one BMC. Dropping it logs out in the background.
pub struct RedfishClient {
    account: Account,
    system_path: Option<String>,
    /// How long the answer to the next reset is awaited.
    reset_deadline: Duration,
}

impl RedfishClient {
    /// Creates a client without contacting the BMC.
    pub fn new(network: &Network, credentials: &Credentials) -> Result<Self, Error> {
        Ok(Self {
            account: Account::new(network, credentials)?,
            system_path: credentials.address.system.clone(),
            reset_deadline: RESET_DEADLINE,
        })
    }

    /// Chooses how later requests log in. With one method, a call costs at most one failed login.
    ///
    /// With `None`, as in a new client, a call tries Basic and then a session, so it can cost two. The
    /// client then keeps to whichever is accepted first.
    pub fn set_login(&mut self, method: Option<LoginMethod>) {
        self.account.method = method;
    }

    /// The method by which the BMC has accepted the password, if it has.
    pub fn accepted_login(&self) -> Option<LoginMethod> {
        self.account.accepted
    }

    /// Checks that the BMC gives any HTTP response. Sends no credentials.
    pub async fn ping(&self) -> Result<(), Error> {
        self.account.transport.ping().await
    }

    /// Pings, but an answer to another client of the same `Network` counts too. That spares a slow
    /// BMC a request, but does not show that this client trusts the BMC's certificate.
    pub async fn await_any_answer(&self) -> Result<(), Error> {
        self.account.transport.await_any_answer().await
    }

    /// Fetches the fingerprint of the BMC's certificate, trusted or not; `None` over plain HTTP.
    /// Sends no credentials.
    pub async fn fingerprint(&self) -> Result<Option<String>, Error> {
        self.account.transport.fingerprint().await
    }

    /// Finds and reads the system to control. `node_uuid` only selects among several systems, so
    /// the caller must still check the result with [`identity`](crate::identity::identity).
    pub async fn discover(&mut self, node_uuid: Option<&str>) -> Result<System, Error> {
        let path = self.system_path.as_deref();
        let search = discovery::discover(&mut self.account, path, node_uuid);
        let found = tokio::time::timeout(DISCOVERY_DEADLINE, search).await;
        found.unwrap_or_else(|_| {
            Err(self.account.links().error(format!(
                "is too slow to search; name the host's system in {SYSTEM_SETTING}"
            )))
        })
    }

    /// The system's path as it may be shown, since the BMC may have chosen it.
    pub fn shown_path(&self, system: &System) -> String {
        self.account.links().shown(&system.path)
    }

    /// A system to send `On` to while no document can be read. It comes from `known`, the path and
    /// reset target that an earlier discovery gave, or else from the address and the standard
    /// action. Sends nothing.
    pub fn unread_system(&self, known: Option<(&str, &str)>) -> Option<System> {
        let links = self.account.links();
        let known = known.and_then(|(path, target)| System::unread(links, path, target).ok());
        known.or_else(|| {
            let path = self.system_path.as_deref()?;
            let target = format!("{}{STANDARD_ACTION}", path.trim_end_matches('/'));
            System::unread(links, path, &target).ok()
        })
    }

    /// Reads the system once, without retries, since the caller polls. Updates its power state, its
    /// UUID and `offers_force_on`.
    pub async fn power_state(&mut self, system: &mut System) -> Result<Power, Error> {
        let request = Request::get(&system.path, Scope::System(&system.path));
        let response = self.account.send(&request).await?;
        system.refresh(&response.document()?, &self.account.quoter());
        Ok(system.reading.power)
    }

    /// Rereads the system's ActionInfo, if it has one, since some BMCs list reset types by power
    /// state. A failure changes nothing.
    pub async fn refresh_reset_types(&mut self, system: &mut System) {
        let Some(link) = &system.action_info else {
            return;
        };
        let request = Request::get(link, Scope::Anywhere);
        let response = self.account.send(&request).await;
        if let Ok(document) = response.and_then(|response| response.document()) {
            system.apply_action_info(&document);
        }
    }

    /// Looks for work on the host, for at most `time`. The system must have been read with this client.
    pub async fn activity(
        &mut self,
        system: &System,
        links: EvidenceLinks,
        time: Duration,
    ) -> Activity {
        let reader =
            EvidenceReader::new(&mut self.account, system, links, Priority::Optional, time);
        reader.activity().await
    }

    /// Begins a look at the other evidence, which gives way to every other client of the BMC.
    pub fn evidence<'a>(
        &'a mut self,
        system: &'a System,
        links: EvidenceLinks,
        time: Duration,
    ) -> EvidenceReader<'a> {
        EvidenceReader::new(&mut self.account, system, links, Priority::Background, time)
    }

    /// Completes TCP and TLS and sends no HTTP, so that the next request leaves at once. A second
    /// call keeps a connection that is open and under 10 s old.
    ///
    /// Other clients of the BMC wait until that request ends, this client is dropped, or 20 s pass.
    pub async fn connect(&mut self) -> Result<(), Error> {
        self.account.transport.connect().await
    }

    /// Sends a reset. `Ok` means only that the BMC accepted it: a later `power_state` shows whether
    /// it acted. An error's `outcome` says whether it may have acted all the same.
    ///
    /// The request does not leave after `send_by`, but its response is awaited beyond that.
    pub async fn reset(
        &mut self,
        system: &System,
        reset: PowerRequest,
        send_by: Option<Instant>,
    ) -> Result<(), Error> {
        let name = reset.to_string();
        let request = Request {
            method: Method::POST,
            name: Some(&name),
            body: Some(json!({"ResetType": name})),
            send_by,
            deadline: self.reset_deadline,
            ..Request::get(&system.reset_target, Scope::System(&system.path))
        };
        let started = clock::instant();
        let response = self.account.send(&request).await;
        // A slow BMC may drop a request when we hang up, so the next one gets more time.
        if clock::since(started) >= RESET_DEADLINE {
            self.reset_deadline = DEADLINE;
        }
        response.map(drop)
    }

    /// Logs out, if there is a session, and waits for the logout to end.
    pub async fn close(mut self) {
        self.account.log_out().await;
    }
}
