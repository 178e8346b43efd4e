//! A driver's connection to its BMC. It outlasts a BMC restart and a rotated password.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Driver;
use crate::api::ledger::{Cut, LoginRecord};
use crate::controller::contact::{Connection, accepted_method, login_for, node_uuid};
use crate::observe::credentials::BmcSecret;
use crate::plan::login::{self, Grace, Turn};
use crate::plan::{Reading, Reply};
use crate::redfish::{
    self, IdentityMatch as Identity, Login, PowerState, RedfishClient as Bmc, ResetError,
    ResetType, System,
};
use crate::sync::Locked;

const LOGOUT_DEADLINE: Duration = Duration::from_secs(2);

pub struct Link {
    session: Option<Session>,
    login: Option<LoginRecord>,
    grace: Grace,
    /// The `Retry-After` of a request whose outcome is unknown.
    pause: Option<Duration>,
}

struct Session {
    bmc: Bmc,
    secret_version: String,
    checks_identity: bool,
    system: Option<System>,
}

struct Failed(String, Option<Duration>);

impl From<String> for Failed {
    fn from(why: String) -> Self {
        Self(why, None)
    }
}

impl Link {
    pub fn new(connection: Option<Connection>, login: Option<LoginRecord>) -> Self {
        let session = connection.map(
            |Connection {
                 bmc,
                 system,
                 secret,
                 ..
             }| Session {
                bmc,
                secret_version: secret.version,
                checks_identity: true,
                system: Some(system),
            },
        );
        Self {
            session,
            login,
            grace: Grace::default(),
            pause: None,
        }
    }

    pub fn offers_graceful(&self) -> bool {
        self.session
            .as_ref()
            .and_then(|session| session.system.as_ref())
            .is_some_and(|system| system.offers_graceful)
    }

    pub async fn read(&mut self, driver: &Driver) -> Reading {
        if let Some(pause) = self.pause.take() {
            tokio::time::sleep(pause).await;
        }
        match self.power_state(driver).await {
            Ok(PowerState::On) => Reading::On,
            Ok(PowerState::Off) => Reading::Off,
            Ok(other) => Reading::Other(other.to_string()),
            Err(Failed(why, retry_after)) => Reading::Failed { why, retry_after },
        }
    }

    /// Goes to the system that was read last.
    pub async fn reset(&mut self, driver: &Driver, reset: ResetType, send_by: Instant) -> Reply {
        let Some(Session {
            bmc,
            system: Some(system),
            ..
        }) = &mut self.session
        else {
            return Reply::NotSent("the BMC has not been read".into());
        };
        let metrics = &driver.controller.metrics;
        let result = metrics
            .time_bmc("reset", bmc.reset(system, reset, Some(send_by)))
            .await;
        let (label, reply, error) = match &result {
            Ok(()) => ("accepted", Reply::Accepted, None),
            Err(ResetError::NotSent(error)) => {
                ("not_sent", Reply::NotSent(error.to_string()), Some(error))
            }
            Err(ResetError::Unknown(error)) => {
                self.pause = error.retry_after();
                ("unknown", Reply::Unknown(error.to_string()), Some(error))
            }
            Err(ResetError::Refused(error)) => {
                let reply = Reply::Refused {
                    why: error.to_string(),
                    retry_after: error.retry_after(),
                    for_good: error.is_forbidden(),
                };
                ("refused", reply, Some(error))
            }
        };
        metrics.power_request(reset.as_str(), label);
        self.count_login(driver, error, true);
        reply
    }

    pub async fn close(&mut self) {
        if let Some(session) = self.session.take() {
            let _ = tokio::time::timeout(LOGOUT_DEADLINE, session.bmc.close()).await;
        }
    }

    async fn power_state(&mut self, driver: &Driver) -> Result<PowerState, Failed> {
        let secret = driver.secret.locked().clone().ok_or_else(|| {
            format!(
                "the credentials in Secret {} cannot be read yet",
                driver.drive.locked().debt().access.secret
            )
        })?;
        let login = match login::turn(self.login.as_ref(), &secret.version, Timestamp::now()) {
            Turn::Use(method) => login_for(method),
            // While a power-on is owed, the driver's claim goes first.
            Turn::Claim(_) | Turn::Taken => Login::Either,
            Turn::Paused(why) => return Err(why.into()),
        };
        let session = match self
            .session
            .take()
            .filter(|session| session.secret_version == secret.version)
        {
            Some(session) => self.session.insert(session),
            None => self.session.insert(Session::new(&secret)?),
        };
        session.bmc.set_login(login);
        let metrics = &driver.controller.metrics;
        let result = match &session.system {
            Some(system) => {
                metrics
                    .time_bmc("read", session.bmc.power_state(system))
                    .await
            }
            None => match metrics
                .time_bmc("discover", session.bmc.discover(node_uuid(&secret)))
                .await
            {
                Ok(system) => Ok(session.adopt(system, &secret)?),
                Err(error) => Err(error),
            },
        };
        self.count_login(driver, result.as_ref().err(), false);
        result.map_err(|error| Failed(error.to_string(), error.retry_after()))
    }

    fn count_login(&mut self, driver: &Driver, error: Option<&redfish::Error>, was_reset: bool) {
        let Some(session) = &self.session else { return };
        let (record, version) = (self.login.as_ref(), &session.secret_version);
        let next = match (error, accepted_method(&session.bmc)) {
            (Some(error), _) if error.is_login_refused() => {
                let why = error.to_string();
                self.grace.refused(record, version, why, Timestamp::now())
            }
            (None, Some(method)) => {
                let troubled = driver.drive.locked().debt().problem.is_some();
                self.grace.accepted(was_reset, troubled);
                Some(login::accepted(record, version, method))
            }
            _ => None,
        };
        if let Some(next) = next.filter(|next| Some(next) != record) {
            driver.change(|drive, _| drive.login_changed(next.clone()));
            self.login = Some(next);
        }
    }
}

impl Session {
    fn new(secret: &BmcSecret) -> Result<Self, String> {
        let credentials = secret.credentials()?;
        let bmc = Bmc::new(&credentials, Login::Either).map_err(|error| error.to_string())?;
        Ok(Self {
            bmc,
            secret_version: secret.version.clone(),
            checks_identity: credentials.checks_identity(),
            system: None,
        })
    }

    /// The Secret may have been pointed at another host, whose `On` would settle nothing.
    fn adopt(&mut self, system: System, secret: &BmcSecret) -> Result<PowerState, String> {
        if self.checks_identity
            && redfish::identity(system.uuid.as_deref(), node_uuid(secret)) == Identity::Mismatch
        {
            return Err(format!(
                "{} now leads to another host than the one that is owed a power-on",
                secret.source()
            ));
        }
        Ok(self.system.insert(system).power.clone())
    }
}

pub fn reset_type(cut: Cut) -> ResetType {
    match cut {
        Cut::GracefulShutdown => ResetType::GracefulShutdown,
        Cut::ForceOff => ResetType::ForceOff,
    }
}
