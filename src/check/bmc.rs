//! A node's BMC, step by step. It shares the controller's allowance of failed logins.

use std::time::Duration;

use serde::Serialize;

use crate::controller::contact::{self, Connection, Contact};
use crate::controller::ledger::Handle;
use crate::observe::credentials::{self, BmcSecret};
use crate::observe::pacemaker::sentence;
use crate::observe::{Observed, Observer};
use crate::plan;
use crate::redfish::{
    Credentials, IdentityMatch as Identity, Login, PowerState, RedfishClient as Bmc,
};
use crate::telemetry::Metrics;

const WHILE_BUSY: Duration = Duration::from_millis(500);
const MOST_WAITS: usize = 80;

/// A step is absent when an earlier one failed.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BmcReport {
    pub credentials: Option<Check>,
    pub tls: Option<Check>,
    pub fingerprint: Option<String>,
    pub login: Option<Check>,
    pub identity: Option<Check>,
    pub power_state: Option<Check>,
}

#[derive(Serialize)]
pub struct Check {
    pub ok: bool,
    pub message: String,
}

fn passed(message: impl Into<String>) -> Option<Check> {
    Some(Check {
        ok: true,
        message: message.into(),
    })
}

fn failed(step: &mut Option<Check>, why: String) -> plan::Bmc {
    *step = Some(Check {
        ok: false,
        message: why.clone(),
    });
    plan::Bmc::Unavailable(why)
}

impl BmcReport {
    /// Fills in the report, and returns what the guards would be told.
    pub async fn inspect(
        &mut self,
        observer: &Observer,
        observed: &mut Observed,
    ) -> anyhow::Result<plan::Bmc> {
        let Ok(Some(node)) = &observed.node else {
            return Ok(plan::Bmc::NotRead);
        };
        let host = observed.host.as_ref().ok().and_then(Option::as_ref);
        let found = credentials::find(observer, &observed.site.id, node, host)
            .await
            .map_err(|missing| missing.to_string());
        let (credentials, secret) =
            match found.and_then(|secret| Ok((secret.credentials()?, secret))) {
                Ok(found) => found,
                Err(why) => return Ok(failed(&mut self.credentials, why)),
            };
        self.credentials = passed(format!("{}, for {}", secret.source(), credentials.origin()));
        if let Err(error) = self.reach(&credentials).await {
            return Ok(failed(&mut self.tls, sentence(&error.to_string())));
        }
        let (node, mut ledger) = (
            observed.node_name(),
            Handle::of_observed(&observer.home, observed),
        );
        Ok(match log_in(&mut ledger, &node, secret).await? {
            Contact::Failed { why, .. } => failed(&mut self.login, why),
            Contact::Busy => failed(
                &mut self.login,
                "The controller is trying these credentials just now. Try again.".into(),
            ),
            Contact::Open(connection) => {
                self.describe(&connection, &credentials);
                let reading = connection.for_planner();
                connection.bmc.close().await;
                reading
            }
        })
    }

    async fn reach(&mut self, credentials: &Credentials) -> Result<(), crate::redfish::Error> {
        let bmc = Bmc::new(credentials, Login::Basic)?;
        self.fingerprint = bmc.fingerprint().await?;
        bmc.ping().await?;
        self.tls = passed(if self.fingerprint.is_some() {
            "connected, with the Secret's settings"
        } else {
            "none: the password travels in clear text"
        });
        Ok(())
    }

    fn describe(&mut self, connection: &Connection, credentials: &Credentials) {
        let system = &connection.system;
        let method = if matches!(connection.bmc.accepted_login(), Some(Login::Session)) {
            "a session"
        } else {
            "Basic"
        };
        self.login = passed(format!(
            "accepted with {method}; the system is {}",
            system.path
        ));
        let uuid = system.uuid.as_deref().unwrap_or("none");
        let message = match connection.identity {
            _ if !credentials.checks_identity() => "not checked: identityCheck is Disabled".into(),
            Identity::Match => format!("match: {uuid}"),
            Identity::Mismatch => format!(
                "mismatch: the BMC has {uuid}, and the Node {}",
                connection.secret.access.system_uuid
            ),
            Identity::CannotTell => format!("cannot tell: the BMC's UUID is {uuid}"),
        };
        self.identity = Some(Check {
            ok: connection.identity != Identity::Mismatch,
            message,
        });
        self.power_state = Some(Check {
            ok: matches!(system.power, PowerState::On | PowerState::Off),
            message: system.power.to_string(),
        });
    }
}

async fn log_in(ledger: &mut Handle, node: &str, secret: BmcSecret) -> anyhow::Result<Contact> {
    let metrics = Metrics::new()?;
    for _ in 0..MOST_WAITS {
        match contact::open(ledger, node, secret.clone(), &metrics).await {
            Ok(Contact::Busy) => tokio::time::sleep(WHILE_BUSY).await,
            Ok(contact) => return Ok(contact),
            Err(error) => {
                return Ok(Contact::failed(format!(
                    "A login must be counted in the ledger, which cannot be written: {error}."
                )));
            }
        }
        ledger.read().await?;
    }
    Ok(Contact::Busy)
}
