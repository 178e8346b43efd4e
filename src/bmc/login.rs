//! Opening a session within the allowance of failed logins that the ledger keeps.

use jiff::Timestamp;

use super::credentials::Missing;
use super::{BmcSession, sharing};
use crate::api::NodeId;
use crate::api::saved::BmcSecret;
use crate::kubernetes::Error;
use crate::plan::login::{self, Caller, LoginPermission};
use crate::plan::{BmcReading, sentence};
use crate::redfish;
use crate::store::LedgerStore;
use crate::telemetry::Metrics;

/// What the guards are told, and the session if the login succeeded.
pub struct Opened {
    pub reading: BmcReading,
    pub session: Option<BmcSession>,
}

impl From<BmcReading> for Opened {
    fn from(reading: BmcReading) -> Self {
        let session = None;
        Self { reading, session }
    }
}

/// [`open`] with the result of looking for the credentials.
pub async fn open_found(
    store: &mut LedgerStore,
    node: NodeId,
    found: Result<BmcSecret, Missing>,
    metrics: &Metrics,
) -> Result<Opened, Error> {
    match found {
        Ok(secret) => Box::pin(open(store, node, secret, metrics)).await,
        Err(missing) => Ok(BmcReading::NoCredentials(missing.to_string()).into()),
    }
}

/// Logs in and reads the node's system. It fails only if the ledger cannot be written.
pub async fn open(
    store: &mut LedgerStore,
    node: NodeId,
    secret: BmcSecret,
    metrics: &Metrics,
) -> Result<Opened, Error> {
    let name = &node.name.clone();
    let mut session = match BmcSession::new(node, secret) {
        Ok(session) => session,
        Err(why) => return Ok(BmcReading::unavailable(why).into()),
    };
    let key = &session.login_key();
    let record = store.node_record(name).and_then(|it| it.login.as_ref());
    let mut permission = login::permission(record, key, Timestamp::now());
    if permission == LoginPermission::Claim {
        // A BMC that cannot be reached counts no failures, so it costs no back-off.
        if let Err(error) = metrics.time_bmc("ping", session.client.ping()).await {
            return Ok(unavailable(&error).into());
        }
        permission = store
            .update(|ledger, _| {
                login::claim(&mut ledger.node_mut(name).login, key, Timestamp::now())
            })
            .await?;
    }
    let (method, caller) = match permission {
        LoginPermission::Use(method) => (Some(method), Caller::Reader),
        LoginPermission::Claim => (None, Caller::Claimant),
        LoginPermission::Taken => return Ok(BmcReading::Busy.into()),
        LoginPermission::BackOff(why) => return Ok(BmcReading::unavailable(why).into()),
    };

    let error = session.read(method, metrics).await.err();
    let result = session.login_result(error.as_ref());
    let found_at = sharing::system_address(&session)
        .await
        .map(|it| sharing::key(&it));
    let next_permission = store.update(|ledger, _| {
        if found_at.is_some() {
            ledger.node_mut(name).bmc_system.clone_from(&found_at);
        }
        let record = &mut ledger.node_mut(name).login;
        login::count(record, key, &result, caller, Timestamp::now());
        login::permission(record.as_ref(), key, Timestamp::now())
    });
    Ok(match (error, next_permission.await?) {
        (None, _) => Opened {
            reading: session.reading(),
            session: Some(session),
        },
        // The other replica will read these very words from the ledger.
        (Some(_), LoginPermission::BackOff(why)) => BmcReading::unavailable(why).into(),
        (Some(error), _) => unavailable(&error).into(),
    })
}

/// What the guards are told of a failed request.
pub fn unavailable(error: &redfish::Error) -> BmcReading {
    BmcReading::Unavailable {
        why: sentence(&error.to_string()),
        retry_after: error.retry_after(),
    }
}
