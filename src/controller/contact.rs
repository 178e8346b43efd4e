//! Logging in to a BMC and reading its system, within the allowance that the ledger keeps.

use std::time::Duration;

use jiff::Timestamp;

use super::ledger::Handle;
use crate::api::ledger::{LoginMethod, LoginRecord};
use crate::kubernetes::Error;
use crate::observe::credentials::BmcSecret;
use crate::observe::pacemaker::sentence;
use crate::plan::login::{self, Failure, Turn};
use crate::plan::{self, Power};
use crate::redfish::{
    self, IdentityMatch as Identity, Login, PowerState, RedfishClient as Bmc, System,
};
use crate::telemetry::Metrics;

pub enum Contact {
    Open(Box<Connection>),
    /// Somebody else is trying the credentials.
    Busy,
    Failed {
        why: String,
        retry_after: Option<Duration>,
    },
}

pub struct Connection {
    pub bmc: Bmc,
    pub system: System,
    pub identity: Identity,
    pub secret: BmcSecret,
}

impl Contact {
    pub fn failed(why: String) -> Self {
        Self::Failed {
            why,
            retry_after: None,
        }
    }

    fn of_error(error: &redfish::Error) -> Self {
        Self::Failed {
            why: sentence(&error.to_string()),
            retry_after: error.retry_after(),
        }
    }

    pub fn for_planner(&self) -> plan::Bmc {
        match self {
            Self::Open(connection) => connection.for_planner(),
            Self::Busy => plan::Bmc::Busy,
            Self::Failed { why, .. } => plan::Bmc::Unavailable(why.clone()),
        }
    }
}

impl Connection {
    pub fn for_planner(&self) -> plan::Bmc {
        let system = &self.system;
        let power = match &system.power {
            PowerState::On => Power::On,
            PowerState::Off => Power::Off,
            other => {
                return plan::Bmc::Unavailable(format!(
                    "The BMC gives the power state as {other}, and tnr acts only on On or Off."
                ));
            }
        };
        let other_uuid = system
            .uuid
            .clone()
            .filter(|_| self.identity == Identity::Mismatch);
        plan::Bmc::Read {
            power,
            offers_graceful: system.offers_graceful,
            other_uuid,
        }
    }
}

/// Fails only if the ledger cannot be written.
pub async fn open(
    ledger: &mut Handle,
    node: &str,
    secret: BmcSecret,
    metrics: &Metrics,
) -> Result<Contact, Error> {
    let credentials = match secret.credentials() {
        Ok(credentials) => credentials,
        Err(why) => return Ok(Contact::failed(why)),
    };
    let mut bmc = match Bmc::new(&credentials, Login::Either) {
        Ok(bmc) => bmc,
        Err(error) => return Ok(Contact::of_error(&error)),
    };
    let version = &secret.version;
    let mut turn = login::turn(
        ledger.status().node(node).login.as_ref(),
        version,
        Timestamp::now(),
    );
    if let Turn::Claim(_) = turn {
        // A BMC that cannot be reached counts no failures, so it costs no pause.
        if let Err(error) = metrics.time_bmc("ping", bmc.ping()).await {
            return Ok(Contact::of_error(&error));
        }
        turn = ledger
            .update(|ledger, _| claim(&mut ledger.node(node).login, version))
            .await?;
    }
    match &turn {
        Turn::Use(method) => bmc.set_login(login_for(*method)),
        Turn::Claim(_) => {}
        Turn::Taken => return Ok(Contact::Busy),
        Turn::Paused(why) => return Ok(Contact::failed(why.clone())),
    }

    let system = metrics
        .time_bmc("discover", bmc.discover(node_uuid(&secret)))
        .await;
    let failure = system
        .as_ref()
        .err()
        .and_then(|error| match bmc.accepted_login() {
            _ if error.is_login_refused() => Some((Failure::Refused, error)),
            None if matches!(turn, Turn::Claim(_)) => Some((Failure::Inconclusive, error)),
            _ => None,
        });
    let accepted = accepted_method(&bmc).or(system.is_ok().then_some(LoginMethod::Basic));
    let record_outcome = |record: &mut Option<LoginRecord>| {
        let now = Timestamp::now();
        if let Some((failure, error)) = failure {
            *record = Some(login::failed(
                record.as_ref(),
                version,
                failure,
                sentence(&error.to_string()),
                now,
            ));
        } else if let Some(method) = accepted {
            *record = Some(login::accepted(record.as_ref(), version, method));
        }
        login::turn(record.as_ref(), version, now)
    };
    let next_turn = ledger
        .update(|ledger, _| record_outcome(&mut ledger.node(node).login))
        .await?;
    Ok(match (system, next_turn) {
        (Ok(system), _) => {
            let identity = if credentials.checks_identity() {
                redfish::identity(system.uuid.as_deref(), node_uuid(&secret))
            } else {
                Identity::CannotTell
            };
            Contact::Open(Box::new(Connection {
                bmc,
                system,
                identity,
                secret,
            }))
        }
        // The other replica will read these very words from the ledger.
        (Err(_), Turn::Paused(why)) => Contact::failed(why),
        (Err(error), _) => Contact::of_error(&error),
    })
}

fn claim(record: &mut Option<LoginRecord>, secret_version: &str) -> Turn {
    let turn = login::turn(record.as_ref(), secret_version, Timestamp::now());
    if let Turn::Claim(claimed) = &turn {
        *record = Some(claimed.clone());
    }
    turn
}

pub(super) fn node_uuid(secret: &BmcSecret) -> Option<&str> {
    Some(secret.access.system_uuid.as_str()).filter(|uuid| !uuid.is_empty())
}

pub(super) fn login_for(method: LoginMethod) -> Login {
    match method {
        LoginMethod::Basic => Login::Basic,
        LoginMethod::Session => Login::Session,
    }
}

pub(super) fn accepted_method(bmc: &Bmc) -> Option<LoginMethod> {
    bmc.accepted_login().map(|login| {
        if matches!(login, Login::Session) {
            LoginMethod::Session
        } else {
            LoginMethod::Basic
        }
    })
}
