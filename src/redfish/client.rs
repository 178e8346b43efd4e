//! The calls that the controller makes. Each may be cancelled at any point.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::json;

use super::credentials::Credentials;
use super::discovery;
use super::error::{Error, RequestOutcome};
use super::login::{Account, Login};
use super::system::{PowerState, System};
use super::transport::Request;

const DISCOVERY_DEADLINE: Duration = Duration::from_secs(60);

/// The power actions that tnr sends. Restarts are left out, because one that is ignored cannot be
/// told from one that worked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetType {
    On,
    ForceOff,
    GracefulShutdown,
}

impl ResetType {
    /// The value of `ResetType` in a Redfish request.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::On => "On",
            Self::ForceOff => "ForceOff",
            Self::GracefulShutdown => "GracefulShutdown",
        }
    }
}

/// A failed reset, classified by whether the BMC may have acted on it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ResetError {
    /// The request never left, or was only redirected.
    #[error(transparent)]
    NotSent(Error),
    /// The response says that nothing was done: 4xx or 503.
    #[error(transparent)]
    Refused(Error),
    /// The response was lost, or was another 5xx. The request may yet take effect.
    #[error(transparent)]
    Unknown(Error),
}

/// A client for one account on one BMC. Dropping it logs out in the background.
pub struct RedfishClient {
    account: Account,
    system_path: Option<String>,
}

impl RedfishClient {
    /// Creates a client without contacting the BMC.
    pub fn new(credentials: &Credentials, login: Login) -> Result<Self, Error> {
        Ok(Self {
            account: Account::new(credentials, login)?,
            system_path: credentials.address.system.clone(),
        })
    }

    /// Changes the login method for later requests.
    pub fn set_login(&mut self, login: Login) {
        self.account.login = login;
    }

    /// The method by which the BMC has accepted the password, if it has: `Basic` or `Session`.
    pub fn accepted_login(&self) -> Option<Login> {
        self.account.accepted
    }

    /// Checks that the BMC gives any HTTP response. Sends no credentials.
    pub async fn ping(&self) -> Result<(), Error> {
        self.account.transport.ping().await
    }

    /// Fetches the fingerprint of the BMC's certificate, trusted or not; `None` over plain HTTP.
    /// Sends no credentials.
    pub async fn fingerprint(&self) -> Result<Option<String>, Error> {
        self.account.transport.fingerprint().await
    }

    /// Finds and reads the system to control. `node_uuid` only selects among several systems, so
    /// the caller must still check the result with [`identity`](super::identity()).
    pub async fn discover(&mut self, node_uuid: Option<&str>) -> Result<System, Error> {
        let path = self.system_path.as_deref();
        let search = discovery::discover(&mut self.account, path, node_uuid);
        let found = tokio::time::timeout(DISCOVERY_DEADLINE, search).await;
        found.unwrap_or_else(|_| {
            let what = "is too slow to search; name the host's system in `address`";
            Err(self.account.transport.error(what))
        })
    }

    /// Reads the power state once, without retries, since the caller polls.
    pub async fn power_state(&mut self, system: &System) -> Result<PowerState, Error> {
        let response = self.account.send(&Request::get(&system.path)).await?;
        Ok(PowerState::of(&response.document()?))
    }

    /// Sends a reset. `Ok` means only that the BMC accepted it: a later `power_state` shows whether
    /// it acted.
    ///
    /// The request does not leave after `send_by`, but its response is awaited beyond that.
    pub async fn reset(
        &mut self,
        system: &System,
        reset: ResetType,
        send_by: Option<Instant>,
    ) -> Result<(), ResetError> {
        let request = Request {
            body: Some(json!({"ResetType": reset.as_str()}).to_string()),
            send_by,
            ..Request::new(Method::POST, &system.reset_target, reset.as_str())
        };
        let response = self.account.send(&request).await;
        response.map(drop).map_err(|error| match error.outcome {
            RequestOutcome::NotSent => ResetError::NotSent(error),
            RequestOutcome::Refused => ResetError::Refused(error),
            RequestOutcome::Unknown => ResetError::Unknown(error),
        })
    }

    /// Logs out, if there is a session, and waits for the logout to end.
    pub async fn close(mut self) {
        self.account.log_out().await;
    }
}
