//! The only type through which `tnr` logs in to a BMC, and the only place that makes a reading of one.

use std::time::Duration;

use crate::api::{BmcAccess, BmcSecret, LoginMethod, NodeId, SystemId, SystemLinks};
use crate::clock;
use crate::clock::Instant;
use crate::identity::{IdentityMatch, identity};
use crate::plan::ledger::login::LoginResult;
use crate::plan::{Activity, BmcReading, Reply, SystemReading, sentence};
use crate::redfish::{
    self, Credentials, Network, PowerRequest, RedfishClient, RequestOutcome, Source, System,
    canonical_path,
};
use crate::telemetry::{ErrorSource, Metrics};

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
    /// The host's system, once it has been found, as it was last read.
    pub(super) system: Option<System>,
    /// How long the latest read took.
    pub(super) read_time: Duration,
    /// What the latest look for work has found.
    pub(super) activity: Option<Activity>,
    /// The latest read showed another host than the one that is owed a power-on.
    is_other_host: bool,
    has_sent_power_on: bool,
}

impl BmcSession {
    /// Sends nothing. It fails if the Secret is unusable.
    pub fn new(context: &BmcContext, node: NodeId, secret: BmcSecret) -> Result<Self, String> {
        let credentials = Credentials::from_secret(&secret.data)
            .map_err(|error| sentence(&format!("{}: {error}", secret.source())))?;
        Self::with(context, node, secret, credentials, Source::Secret)
    }

    pub(super) fn with(
        context: &BmcContext,
        node: NodeId,
        secret: BmcSecret,
        credentials: Credentials,
        source: Source,
    ) -> Result<Self, String> {
        let client = RedfishClient::new(&context.network, &credentials);
        Ok(Self {
            node,
            secret,
            context: context.clone(),
            client: client.map_err(|error| sentence(&error.describe(source)))?,
            credentials,
            source,
            system: None,
            read_time: Duration::ZERO,
            activity: None,
            is_other_host: false,
            has_sent_power_on: false,
        })
    }

    /// The name under which this session's logins are counted.
    pub fn login_key(&self) -> String {
        self.credentials.login_key()
    }

    /// Keeps a change of the trusted certificate authorities from stopping a power-on that is owed.
    pub fn trust_removed_authorities(&self) {
        self.credentials.trust_removed_authorities();
    }

    /// Checks that the BMC answers anybody in this process. Sends no credentials.
    pub(super) async fn await_any_answer(&self) -> Result<(), BmcReading> {
        let answer = self.context.measure("ping", self.client.await_any_answer());
        answer.await.map_err(|error| unavailable(&error))
    }

    /// Opens the connection on which the next request leaves. The error is the BMC's new reading.
    pub async fn connect(&mut self) -> Result<(), BmcReading> {
        let connected = self.client.connect().await;
        connected.map_err(|error| unavailable(&error))
    }

    /// Reads the host's system, after finding it if that has not been done. With no `method`, both
    /// ways of logging in are tried.
    pub(super) async fn read(&mut self, method: Option<LoginMethod>) -> (BmcReading, LoginResult) {
        self.client.set_login(method);
        let began = clock::instant();
        let error = if let Some(system) = &mut self.system {
            let read = self.client.power_state(system);
            self.context.measure("read", read).await.err()
        } else {
            let discover = self.client.discover(node_uuid(&self.secret));
            let found = self.context.measure("discover", discover).await;
            found.map(|system| self.system = Some(system)).err()
        };
        self.read_time = clock::since(began);
        let reading = match &error {
            None => self.reading(),
            Some(error) => unavailable_for(error.describe(self.source), error),
        };
        (reading, self.login_result(error.as_ref()))
    }

    /// What the latest successful read showed.
    pub fn reading(&self) -> BmcReading {
        let Some(system) = &self.system else {
            return BmcReading::unavailable("The BMC has not been read yet.");
        };
        let origin = self.credentials.origin();
        BmcReading::from(SystemReading {
            id: SystemId {
                url: format!("{origin}{}", canonical_path(&system.path)).into(),
                uuid: system.uuid.as_deref().map(Into::into),
            },
            is_another_host: self.identity() == Some(IdentityMatch::Mismatch),
            access: BmcAccess {
                system: Some(SystemLinks {
                    origin,
                    path: system.path.clone(),
                    reset_target: system.reset_target.clone(),
                }),
                ..self.secret.access.clone()
            },
            login_key: self.login_key(),
            ..system.reading.clone()
        })
    }

    /// Reads the host for an attempt, in which the guards have judged the system `judged`. The Secret
    /// may since have been pointed at another host, and a reading of that one counts as a failure.
    pub async fn read_judged(
        &mut self,
        judged: Option<&SystemLinks>,
        method: Option<LoginMethod>,
    ) -> (BmcReading, LoginResult) {
        let (mut reading, login) = self.read(method).await;
        if reading.system().is_ok() {
            self.is_other_host = !self.is_judged_system(judged);
            if self.is_other_host {
                self.system = None;
                let source = self.secret.source();
                reading = BmcReading::unavailable(format!(
                    "{source} now leads to another host than the one that is owed a power-on, or to one that no UUID shows to be the same"
                ));
            }
        }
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

    /// Sends an attempt's power request, unless `send_by` passes first. There is no login result if
    /// the session knows of no system to send it to.
    pub async fn send(
        &mut self,
        judged: Option<&SystemLinks>,
        request: PowerRequest,
        send_by: Instant,
    ) -> (Reply, Option<LoginResult>) {
        let system = self.system_to_reset(judged);
        self.send_to(system, request, send_by).await
    }

    /// The system that was read last. If none was, it is the one that the guards judged, as long as
    /// the Secret still leads to that BMC.
    fn system_to_reset(&self, judged: Option<&SystemLinks>) -> Option<System> {
        let is_same_bmc = judged.is_none_or(|it| it.origin == self.credentials.origin());
        if self.system.is_some() || self.is_other_host || !is_same_bmc {
            return self.system.clone();
        }
        let links = judged.map(|it| (it.path.as_str(), it.reset_target.as_str()));
        self.client.unread_system(links)
    }

    pub(super) async fn send_to(
        &mut self,
        system: Option<System>,
        request: PowerRequest,
        send_by: Instant,
    ) -> (Reply, Option<LoginResult>) {
        let Some(system) = system else {
            return (Reply::NotSent("the BMC has not been read".into()), None);
        };
        let call = self.client.reset(&system, request, Some(send_by));
        let error = self.context.measure("reset", call).await.err();
        let reply = match &error {
            None => Reply::Accepted,
            Some(error) => failed_reply(error, self.source),
        };
        if let Some(metrics) = &self.context.metrics {
            let result = match reply {
                Reply::Accepted => "accepted",
                Reply::Refused { .. } => "refused",
                Reply::Unknown(_) => "unknown",
                Reply::NotSent(_) => "not_sent",
            };
            metrics.power_request(&request.to_string(), result);
        }
        let login = self.login_result(error.as_ref());
        if let PowerRequest::On(_) = request {
            self.look_for_force_on(&reply, &login).await;
        }
        (reply, Some(login))
    }

    /// Some BMCs list `ForceOn` only while the host is off. So the list is read again once a power-on
    /// has been refused or had to be repeated, unless that would be one more failed login.
    async fn look_for_force_on(&mut self, reply: &Reply, login: &LoginResult) {
        let is_needed = match reply {
            Reply::Refused { .. } => !matches!(login, LoginResult::Refused(_)),
            Reply::Accepted => self.has_sent_power_on,
            Reply::Unknown(_) | Reply::NotSent(_) => false,
        };
        self.has_sent_power_on |= reply.may_take_effect();
        if is_needed
            && let Some(system) = &mut self.system
            && !system.reading.offers_force_on
        {
            self.client.refresh_reset_types(system).await;
        }
    }

    /// Logs out, and waits a short while for that.
    pub async fn close(self) {
        let _ = tokio::time::timeout(LOGOUT_TIMEOUT, self.client.close()).await;
    }

    /// Whether the system is the Node's; `None` before it is found, or if the check is disabled.
    pub(super) fn identity(&self) -> Option<IdentityMatch> {
        let uuid = self.system.as_ref()?.uuid.as_deref();
        let identity = identity(uuid, node_uuid(&self.secret));
        self.credentials.checks_identity.then_some(identity)
    }

    /// What a request that ended with this error, or with none, showed about the credentials.
    fn login_result(&self, error: Option<&redfish::Error>) -> LoginResult {
        let method = self.client.accepted_login();
        match error {
            None => LoginResult::Accepted(method.unwrap_or(LoginMethod::Basic)),
            Some(error) if error.is_login_refused() => {
                LoginResult::Refused(error.describe(self.source))
            }
            Some(error) if error.is_forbidden() && method.is_none() => {
                LoginResult::Forbidden(error.describe(self.source))
            }
            Some(_) => LoginResult::Failed(method),
        }
    }
}

/// What the guards are told of a BMC that cannot be reached.
pub(super) fn unavailable(error: &redfish::Error) -> BmcReading {
    unavailable_for(sentence(&error.to_string()), error)
}

fn unavailable_for(why: String, error: &redfish::Error) -> BmcReading {
    let retry_after = error.retry_after.unwrap_or_default();
    BmcReading::Unavailable { why, retry_after }
}

/// What the planner is told of a power request that has failed.
fn failed_reply(error: &redfish::Error, source: Source) -> Reply {
    let why = error.describe(source);
    match error.outcome {
        RequestOutcome::NotSent => Reply::NotSent(why),
        RequestOutcome::Unknown => Reply::Unknown(why),
        RequestOutcome::Refused => Reply::Refused {
            why,
            retry_after: error.retry_after,
            for_good: error.is_forbidden(),
        },
    }
}

fn node_uuid(secret: &BmcSecret) -> Option<&str> {
    Some(secret.access.system_uuid.as_str()).filter(|uuid| !uuid.is_empty())
}

/// The way to the BMCs, and where requests to them are counted.
#[derive(Clone, Default)]
pub struct BmcContext {
    pub network: Network,
    /// `None` in a command that serves no metrics.
    pub metrics: Option<Metrics>,
}

impl BmcContext {
    /// Awaits a call to a BMC, and counts it. `operation` is `ping`, `discover`, `read` or `reset`.
    pub(super) async fn measure<T, E>(
        &self,
        operation: &str,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let began = clock::instant();
        let result = Box::pin(call).await;
        if let Some(metrics) = &self.metrics {
            metrics.bmc_call_ended(operation, clock::since(began));
            if result.is_err() {
                metrics.error(ErrorSource::Bmc);
            }
        }
        result
    }
}
