//! A node's BMC, step by step. It shares the controller's allowance of failed logins.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde::Serialize;

use crate::api::NodeId;
use crate::api::ledger::LoginMethod;
use crate::api::saved::BmcSecret;
use crate::bmc::credentials::Missing;
use crate::bmc::{self, BmcContext, BmcSession, Opened, credentials, sharing};
use crate::identity::IdentityMatch;
use crate::observe::{Observed, Observer};
use crate::plan::{BmcReading, Preflight, sentence};
use crate::redfish::{self, Credentials, Login, PowerState, RedfishClient, System};
use crate::store::LedgerStore;

const BUSY_INTERVAL: Duration = Duration::from_millis(500);
const MAX_BUSY_WAITS: usize = 80;

/// Each step of reaching a BMC. A step is absent when an earlier one failed.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BmcReport {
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

/// Marks a step as failed, and returns what the guards are told.
fn fail(step: &mut Option<StepReport>, message: String) -> (BmcReading, Option<Preflight>) {
    let reading = BmcReading::unavailable(&message);
    *step = Some(StepReport { ok: false, message });
    (reading, None)
}

impl BmcReport {
    /// Fills in the report, and returns what the guards would be told.
    pub async fn read(
        &mut self,
        observer: &Observer,
        observed: &mut Observed,
        node: &Node,
    ) -> anyhow::Result<(BmcReading, Option<Preflight>)> {
        let host = observed.host.as_ref();
        let site = &observed.site.id;
        let found = credentials::find(&observer.management, site, Some(node), host);
        let node = site.node(&node.name_any());
        let secret = match found.await {
            Ok(secret) => secret,
            Err(unmatched @ Missing::Unmatched(..)) => {
                match log_in(observer, &mut observed.store, node.clone(), Err(unmatched)).await? {
                    Opened {
                        session: Some(session),
                        ..
                    } => {
                        let secret = session.secret.clone();
                        session.close().await;
                        secret
                    }
                    opened => return Ok(fail(&mut self.credentials, failure(opened.reading))),
                }
            }
            Err(missing) => return Ok(fail(&mut self.credentials, missing.to_string())),
        };
        let credentials = match credentials::parse(&secret) {
            Ok(credentials) => credentials,
            Err(why) => return Ok(fail(&mut self.credentials, why)),
        };
        self.credentials = passed(format!("{}, for {}", secret.source(), credentials.origin()));
        self.connection = passed("the BMC's port is open");
        if let Err(error) = self.connect(observer, &credentials).await {
            let step = if error.is_unreachable() {
                &mut self.connection
            } else {
                &mut self.tls
            };
            return Ok(fail(step, sentence(&error.to_string())));
        }
        let opened = log_in(observer, &mut observed.store, node, Ok(secret)).await?;
        Ok(match (opened.session, opened.reading) {
            (Some(session), reading) => {
                if let Some(system) = &session.system {
                    self.describe(&session, system);
                }
                let preflight = sharing::preflight(
                    &observer.management,
                    &observed.workload,
                    &observed.snapshot,
                    &session,
                )
                .await;
                session.close().await;
                (reading, Some(preflight))
            }
            (None, reading) => fail(&mut self.login, failure(reading)),
        })
    }

    /// Tries TLS, and sends no credentials.
    async fn connect(
        &mut self,
        observer: &Observer,
        credentials: &Credentials,
    ) -> Result<(), redfish::Error> {
        let client = RedfishClient::new(&observer.network, credentials, Login::Basic)?;
        self.fingerprint = client.fingerprint().await?;
        client.ping().await?;
        self.tls = passed(match self.fingerprint {
            Some(_) => "connected, with the Secret's settings",
            None => "none: the password travels in clear text",
        });
        Ok(())
    }

    fn describe(&mut self, session: &BmcSession, system: &System) {
        let method = match session.login_method() {
            Some(LoginMethod::Session) => "a session",
            _ => "Basic",
        };
        let path = session.shown_path().unwrap_or_default();
        self.login = passed(format!("accepted with {method}; the system is {path}"));
        let uuid = system.uuid.as_deref().unwrap_or("none");
        let node_uuid = &session.secret.access.system_uuid;
        self.identity = Some(StepReport {
            ok: session.identity() != Some(IdentityMatch::Mismatch),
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
            ok: matches!(system.power, PowerState::On | PowerState::Off),
            message: system.power.to_string(),
        });
    }
}

/// Why a login gave no session.
fn failure(reading: BmcReading) -> String {
    match reading {
        BmcReading::Unavailable { why, .. } => why,
        _ => "The controller is trying these credentials just now. Try again.".into(),
    }
}

/// Opens a session, and waits for its turn if the controller is trying the same credentials.
async fn log_in(
    observer: &Observer,
    store: &mut LedgerStore,
    node: NodeId,
    found: Result<BmcSecret, Missing>,
) -> anyhow::Result<Opened> {
    let context = BmcContext::new(observer.network.clone())?;
    for _ in 0..MAX_BUSY_WAITS {
        match bmc::open_found(store, node.clone(), found.clone(), &context).await {
            Ok(opened) if opened.reading == BmcReading::Busy => {}
            Ok(opened) => return Ok(opened),
            Err(error) => {
                let why = format!(
                    "A login must be counted in the ledger, which cannot be written: {error}."
                );
                return Ok(BmcReading::unavailable(why).into());
            }
        }
        tokio::time::sleep(BUSY_INTERVAL).await;
        store.read().await?;
    }
    Ok(BmcReading::Busy.into())
}
