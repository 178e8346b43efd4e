//! The calls that the controller makes. Each may be cancelled at any point.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::json;

use super::credentials::Credentials;
use super::discovery;
use super::error::{Error, Outcome};
use super::login::{Account, Login};
use super::system::{PowerState, System};
use super::transport::Request;

const DISCOVERY_DEADLINE: Duration = Duration::from_secs(60);

/// Restarts are left out: one that is ignored cannot be told from one that worked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetType {
    On,
    ForceOff,
    GracefulShutdown,
}

impl ResetType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::On => "On",
            Self::ForceOff => "ForceOff",
            Self::GracefulShutdown => "GracefulShutdown",
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ResetError {
    /// The request never left, or was only redirected.
    #[error(transparent)]
    NotSent(Error),
    /// The answer says that nothing was done: 4xx or 503.
    #[error(transparent)]
    Refused(Error),
    /// The answer was lost, or was another 5xx. The request may yet take effect.
    #[error(transparent)]
    Unknown(Error),
}

/// One account on one BMC. Dropping it logs out in the background.
pub struct RedfishClient {
    account: Account,
    system_path: Option<String>,
}

impl RedfishClient {
    /// Sends nothing.
    pub fn new(credentials: &Credentials, login: Login) -> Result<Self, Error> {
        Ok(Self {
            account: Account::new(credentials, login)?,
            system_path: credentials.address.system.clone(),
        })
    }

    pub fn set_login(&mut self, login: Login) {
        self.account.login = login;
    }

    /// `Basic` or `Session`, once the BMC has accepted the password.
    pub fn accepted_login(&self) -> Option<Login> {
        self.account.accepted
    }

    /// Whether the BMC gives any HTTP answer. Sends no credentials.
    pub async fn ping(&self) -> Result<(), Error> {
        self.account.transport.ping().await
    }

    /// The fingerprint of the certificate shown, trusted or not. Sends no credentials.
    pub async fn fingerprint(&self) -> Result<Option<String>, Error> {
        self.account.transport.fingerprint().await
    }

    /// `node_uuid` only chooses among several systems; `identity` judges the result.
    pub async fn discover(&mut self, node_uuid: Option<&str>) -> Result<System, Error> {
        let path = self.system_path.as_deref();
        let search = discovery::discover(&mut self.account, path, node_uuid);
        let found = tokio::time::timeout(DISCOVERY_DEADLINE, search).await;
        found.unwrap_or_else(|_| {
            let what = "is too slow to search; name the host's system in `address`";
            Err(self.account.transport.error(what))
        })
    }

    /// One try: the caller polls.
    pub async fn power_state(&mut self, system: &System) -> Result<PowerState, Error> {
        let answer = self.account.send(&Request::get(&system.path)).await?;
        Ok(PowerState::of(&answer.document()?))
    }

    /// `Ok` means accepted: only a later `power_state` proves anything.
    ///
    /// The request does not leave after `send_by`, but its answer is awaited beyond that.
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
        let answer = self.account.send(&request).await;
        answer.map(drop).map_err(|error| match error.outcome {
            Outcome::NotSent => ResetError::NotSent(error),
            Outcome::Refused => ResetError::Refused(error),
            Outcome::Unknown => ResetError::Unknown(error),
        })
    }

    /// Waits for the logout, if there is a session.
    pub async fn close(mut self) {
        self.account.log_out().await;
    }
}
