//! The steps of a login, as `tnr check` shows them.

use serde::Serialize;

use super::session::{BmcSession, unavailable};
use crate::api::LoginMethod;
use crate::identity::IdentityMatch;
use crate::plan::{BmcReading, Power, SystemReading};
use crate::redfish;

/// Each step of reaching a BMC. A step is absent when an earlier one failed.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LoginSteps {
    pub credentials: Option<StepReport>,
    pub connection: Option<StepReport>,
    pub tls: Option<StepReport>,
    pub fingerprint: Option<String>,
    pub login: Option<StepReport>,
    pub identity: Option<StepReport>,
    pub power_state: Option<StepReport>,
}

/// How one step ended.
#[derive(Serialize)]
pub struct StepReport {
    pub ok: bool,
    pub message: String,
}

fn passed(message: impl Into<String>) -> Option<StepReport> {
    let message = message.into();
    Some(StepReport { ok: true, message })
}

impl LoginSteps {
    /// Tries TCP and TLS unless they have passed already, and sends no credentials.
    pub(super) async fn test_connection(&mut self, session: &BmcSession) -> Result<(), BmcReading> {
        if self.tls.is_some() {
            return Ok(());
        }
        let (source, origin) = (session.secret.source(), session.credentials.origin());
        self.credentials = passed(format!("{source}, for {origin}"));
        let result = self.try_tls(session).await;
        if !result.as_ref().is_err_and(redfish::Error::is_unreachable) {
            self.connection = passed("the BMC's port is open");
        }
        result.map_err(|error| unavailable(&error))
    }

    async fn try_tls(&mut self, session: &BmcSession) -> Result<(), redfish::Error> {
        self.fingerprint = session.client.fingerprint().await?;
        session.client.ping().await?;
        self.tls = passed(match self.fingerprint {
            Some(_) => "connected, with the Secret's settings",
            None => "none: the password travels in clear text",
        });
        Ok(())
    }

    /// Marks the first step that has not passed as failed.
    pub fn fail(&mut self, message: &str) {
        let steps = [
            &mut self.credentials,
            &mut self.connection,
            &mut self.tls,
            &mut self.login,
        ];
        if let Some(step) = steps.into_iter().find(|step| step.is_none()) {
            let message = message.into();
            *step = Some(StepReport { ok: false, message });
        }
    }

    /// Fills in the last steps from the session, and the system that it has read.
    pub fn finish(&mut self, session: &BmcSession, system: &SystemReading) {
        let method = match session.client.accepted_login() {
            Some(LoginMethod::Session) => "a session",
            _ => "Basic",
        };
        let shown = |system| session.client.shown_path(system);
        let path = session.system.as_ref().map(shown).unwrap_or_default();
        self.login = passed(format!("accepted with {method}; the system is {path}"));
        let uuid = system.id.uuid.as_deref().unwrap_or("none");
        let node_uuid = &session.secret.access.system_uuid;
        self.identity = Some(StepReport {
            ok: !system.is_another_host,
            message: match session.identity() {
                None => "not checked: identityCheck is Disabled".into(),
                Some(IdentityMatch::Match) => format!("match: {uuid}"),
                Some(IdentityMatch::Mismatch) => {
                    format!("mismatch: the BMC has {uuid}, and the Node {node_uuid}")
                }
                Some(IdentityMatch::CannotTell) => format!("cannot tell: the BMC's UUID is {uuid}"),
            },
        });
        self.power_state = Some(StepReport {
            ok: matches!(system.power, Power::On | Power::Off),
            message: system.power.to_string(),
        });
    }
}
