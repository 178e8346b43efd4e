//! The only type through which `tnr` logs in to a BMC.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{BmcContext, credentials};
use crate::api::NodeId;
use crate::api::ledger::{BmcAccess, LoginMethod, SystemLinks};
use crate::api::saved::BmcSecret;
use crate::clock::Instant;
use crate::identity::{IdentityMatch, identity};
use crate::plan::ledger::login::LoginResult;
use crate::plan::{BmcReading, HostReport, Power, PowerReading, Reply, Transition, sentence};
use crate::redfish::{
    self, Credentials, Login, PowerState, RedfishClient, ResetError, ResetType, Source, System,
    canonical_path,
};

const LOGOUT_TIMEOUT: Duration = Duration::from_secs(2);

/// One version of a Secret, used for one node. Dropping it logs out in the background.
pub struct BmcSession {
    /// The node that it was opened for. `plan` ignores its readings for any other.
    pub node: NodeId,
    pub secret: BmcSecret,
    pub(super) context: BmcContext,
    pub(super) client: RedfishClient,
    pub(super) credentials: Credentials,
    /// Where the credentials came from, which decides how advice is worded.
    pub(super) source: Source,
    /// The BMC refused the login of the latest request.
    was_refused: bool,
    /// The latest read showed another host than the Node.
    is_other_host: bool,
    /// The host's system, once it has been found, with the latest power state.
    pub system: Option<System>,
}

impl BmcSession {
    /// Sends nothing. It fails if the Secret is unusable.
    pub fn new(context: &BmcContext, node: NodeId, secret: BmcSecret) -> Result<Self, String> {
        let credentials = credentials::parse(&secret)?;
        Self::with(context, node, secret, credentials, Source::Secret)
    }

    /// The same for the keys of a Secret that come from somewhere else.
    pub fn from_keys(
        context: &BmcContext,
        node: NodeId,
        keys: BTreeMap<String, Vec<u8>>,
        source: Source,
    ) -> Result<Self, String> {
        let credentials = Credentials::from_secret(&keys).map_err(|it| it.describe(source))?;
        let secret = BmcSecret {
            access: BmcAccess::default(),
            version: String::new(),
            data: keys,
        };
        Self::with(context, node, secret, credentials, source)
    }

    fn with(
        context: &BmcContext,
        node: NodeId,
        secret: BmcSecret,
        credentials: Credentials,
        source: Source,
    ) -> Result<Self, String> {
        let client = RedfishClient::new(&context.network, &credentials, Login::Either);
        Ok(Self {
            node,
            secret,
            context: context.clone(),
            client: client.map_err(|error| sentence(&error.describe(source)))?,
            credentials,
            source,
            was_refused: false,
            is_other_host: false,
            system: None,
        })
    }

    /// The name under which `plan::login` counts this session's logins.
    pub fn login_key(&self) -> String {
        self.credentials.login_key()
    }

    /// Keeps a change of the system's authorities from stopping a power-on that is owed.
    pub fn trust_removed_authorities(&self) {
        self.credentials.trust_removed_authorities();
    }

    /// The path of the system that was found, as it may be shown.
    pub fn shown_path(&self) -> Option<String> {
        Some(self.client.shown_path(self.system.as_ref()?))
    }

    /// Reads the power state, after finding the system if that has not been done. With no `method`
    /// both ways of logging in are tried.
    pub(super) async fn read(
        &mut self,
        method: Option<LoginMethod>,
    ) -> Result<PowerState, redfish::Error> {
        self.use_login(method);
        if let Some(system) = &mut self.system {
            let read = self.client.power_state(system);
            return self.context.metrics.time_bmc("read", read).await;
        }
        let discover = self.client.discover(node_uuid(&self.secret));
        let system = self.context.metrics.time_bmc("discover", discover).await?;
        Ok(self.system.insert(system).power.clone())
    }

    fn use_login(&mut self, method: Option<LoginMethod>) {
        self.client.set_login(match method {
            Some(LoginMethod::Basic) => Login::Basic,
            Some(LoginMethod::Session) => Login::Session,
            None => Login::Either,
        });
    }

    /// The same for a driver, to which another host's power state is no answer.
    pub async fn read_power(
        &mut self,
        method: Option<LoginMethod>,
        judged: Option<&SystemLinks>,
    ) -> (PowerReading, LoginResult) {
        let result = self.read(method).await;
        let login = self.login_result(result.as_ref().err());
        if result.is_ok() {
            self.is_other_host = !self.is_judged_system(judged);
        }
        let reading = match result {
            // The Secret may have been pointed at another host, whose `On` would settle nothing.
            Ok(_) if self.is_other_host => {
                self.system = None;
                let source = self.secret.source();
                PowerReading::failed(format!(
                    "{source} now leads to another host than the one that is owed a power-on, or to one that no UUID shows to be the same"
                ))
            }
            Ok(PowerState::On) => PowerReading::On,
            Ok(PowerState::Off) => PowerReading::Off,
            Ok(other) => transition(&other).map_or(
                PowerReading::Other(other.to_string()),
                PowerReading::Passing,
            ),
            Err(error) => PowerReading::Failed {
                why: error.describe(self.source),
                retry_after: error.retry_after(),
            },
        };
        (reading, login)
    }

    /// Whether the system that was read is the one that the guards judged: by its UUID, or else by
    /// being at the same place.
    fn is_judged_system(&self, judged: Option<&SystemLinks>) -> bool {
        let (Some(system), Some(judged)) = (&self.system, judged) else {
            return self.identity() != Some(IdentityMatch::Mismatch);
        };
        let is_same_place = judged.origin == self.credentials.origin()
            && canonical_path(&judged.path) == canonical_path(&system.path);
        identity(system.uuid.as_deref(), node_uuid(&self.secret)) == IdentityMatch::Match
            || (is_same_place && self.identity() != Some(IdentityMatch::Mismatch))
    }

    /// Opens the connection on which the next request leaves.
    pub async fn connect(&mut self) -> Result<(), redfish::Error> {
        self.client.connect().await
    }

    /// The system that was read last. If none was, it is the one that the guards judged, as long as
    /// the Secret still leads to that BMC.
    pub fn system_to_reset(&self, judged: Option<&SystemLinks>) -> Option<System> {
        let is_same_bmc = judged.is_none_or(|it| it.origin == self.credentials.origin());
        if self.system.is_some() || self.is_other_host || !is_same_bmc {
            return self.system.clone();
        }
        let links = judged.map(|it| (it.path.as_str(), it.reset_target.as_str()));
        self.client.unread_system(links)
    }

    /// Rereads the reset types, which some BMCs list by power state. After a refused login it does
    /// nothing, since that would be one more.
    pub async fn refresh_reset_types(&mut self) {
        if self.was_refused {
            return;
        }
        if let Some(system) = self.system.as_mut().filter(|it| !it.offers_force_on) {
            self.client.refresh_reset_types(system).await;
        }
    }

    /// Sends a power request, unless `send_by` passes first.
    pub async fn reset(
        &mut self,
        system: &System,
        reset: ResetType,
        send_by: Instant,
    ) -> (Reply, LoginResult) {
        let request = self.client.reset(system, reset, Some(send_by));
        let (label, reply, error) = match self.context.metrics.time_bmc("reset", request).await {
            Ok(()) => ("accepted", Reply::Accepted, None),
            Err(ResetError::NotSent(error)) => (
                "not_sent",
                Reply::NotSent(error.describe(self.source)),
                Some(error),
            ),
            Err(ResetError::Unknown(error)) => (
                "unknown",
                Reply::Unknown(error.describe(self.source)),
                Some(error),
            ),
            Err(ResetError::Refused(error)) => {
                let reply = Reply::Refused {
                    why: error.describe(self.source),
                    retry_after: error.retry_after(),
                    for_good: error.is_forbidden(),
                };
                ("refused", reply, Some(error))
            }
        };
        self.context.metrics.power_request(reset.as_str(), label);
        (reply, self.login_result(error.as_ref()))
    }

    /// Powers on the system that was read last, unless `send_by` passes first. `None` if none was.
    pub async fn power_on(
        &mut self,
        force: bool,
        send_by: Instant,
    ) -> Option<(Reply, LoginResult)> {
        let system = self.system.clone()?;
        let reset = if force {
            ResetType::ForceOn
        } else {
            ResetType::On
        };
        let result = self.reset(&system, reset, send_by).await;
        // Some BMCs list `ForceOn` only while the host is off.
        self.refresh_reset_types().await;
        Some(result)
    }

    /// What the latest read said of the host's health.
    pub fn report(&self) -> HostReport {
        let system = self.system.as_ref();
        HostReport {
            health: system.and_then(|it| it.health.clone()),
            boot_progress: system.and_then(|it| it.boot_progress.clone()),
        }
    }

    /// The latest read, as the guards take it.
    pub fn reading(&self) -> BmcReading {
        let Some(system) = &self.system else {
            return BmcReading::unavailable("The BMC has not been read yet.");
        };
        let power = match &system.power {
            PowerState::On => Power::On,
            PowerState::Off => Power::Off,
            other if transition(other).is_some() => Power::On,
            other => {
                return BmcReading::unavailable(format!(
                    "The BMC gives the power state as {other}, and tnr acts only on On or Off."
                ));
            }
        };
        BmcReading::Read {
            power,
            transition: transition(&system.power),
            offers_graceful: system.offers_graceful,
            other_uuid: match self.identity() {
                Some(IdentityMatch::Mismatch) => system.uuid.clone(),
                _ => None,
            },
            access: Box::new(BmcAccess {
                system: Some(SystemLinks {
                    origin: self.credentials.origin(),
                    path: system.path.clone(),
                    reset_target: system.reset_target().into(),
                }),
                ..self.secret.access.clone()
            }),
        }
    }

    /// Whether the system is the Node's; `None` before it is found, or if the check is disabled.
    pub fn identity(&self) -> Option<IdentityMatch> {
        let uuid = self.system.as_ref()?.uuid.as_deref();
        let identity = identity(uuid, node_uuid(&self.secret));
        self.credentials.checks_identity().then_some(identity)
    }

    /// How the BMC has accepted the credentials, if it has.
    pub fn login_method(&self) -> Option<LoginMethod> {
        Some(match self.client.accepted_login()? {
            Login::Session => LoginMethod::Session,
            Login::Basic | Login::Either => LoginMethod::Basic,
        })
    }

    /// Logs out, and waits a short while for that.
    pub async fn close(self) {
        let _ = tokio::time::timeout(LOGOUT_TIMEOUT, self.client.close()).await;
    }

    /// What a request that ended with this error, or with none, showed about the credentials.
    pub(super) fn login_result(&mut self, error: Option<&redfish::Error>) -> LoginResult {
        self.was_refused = error.is_some_and(redfish::Error::is_login_refused);
        match error {
            None => LoginResult::Accepted(self.login_method().unwrap_or(LoginMethod::Basic)),
            Some(error) if error.is_login_refused() => {
                LoginResult::Refused(error.describe(self.source))
            }
            Some(error) if error.is_forbidden() && self.login_method().is_none() => {
                LoginResult::Forbidden(error.describe(self.source))
            }
            Some(error) => LoginResult::Failed {
                why: error.describe(self.source),
                accepted: self.login_method(),
            },
        }
    }
}

fn transition(state: &PowerState) -> Option<Transition> {
    let PowerState::Other(name) = state else {
        return None;
    };
    match name.as_str() {
        "PoweringOn" => Some(Transition::PoweringOn),
        "PoweringOff" => Some(Transition::PoweringOff),
        "Paused" | "Suspended" => Some(Transition::Paused),
        _ => None,
    }
}

fn node_uuid(secret: &BmcSecret) -> Option<&str> {
    Some(secret.access.system_uuid.as_str()).filter(|uuid| !uuid.is_empty())
}
