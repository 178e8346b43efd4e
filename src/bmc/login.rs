//! Opening a session within the allowance of failed logins that the ledger keeps.

use super::credentials::Missing;
use super::{BmcContext, BmcSession, sharing};
use crate::api::NodeId;
use crate::api::ledger::{Ledger, LoginRecord};
use crate::api::saved::BmcSecret;
use crate::kubernetes::Error;
use crate::plan::ledger::login::{self, Caller, LoginPermission};
use crate::plan::{BmcReading, sentence};
use crate::store::LedgerStore;
use crate::{clock, redfish};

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

/// Which of the ledger's records counts a login.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Allowance<'a> {
    OfNode,
    /// That of the Secret with this name, which is not known to be the node's.
    OfLeftover(&'a str),
}

impl Allowance<'_> {
    fn stored(self, store: &LedgerStore, node: &str) -> Option<LoginRecord> {
        match self {
            Self::OfNode => store.node_record(node)?.login.clone(),
            Self::OfLeftover(secret) => store.ledger().leftover_secrets.remove(secret)?.login,
        }
    }

    fn record<'a>(self, ledger: &'a mut Ledger, node: &str) -> &'a mut Option<LoginRecord> {
        match self {
            Self::OfNode => &mut ledger.node_mut(node).login,
            Self::OfLeftover(secret) => {
                &mut ledger
                    .leftover_secrets
                    .entry(secret.into())
                    .or_default()
                    .login
            }
        }
    }
}

/// Logs in with what the search for the node's credentials found, and reads its system. It fails only
/// if the ledger cannot be written.
pub async fn open_found(
    store: &mut LedgerStore,
    node: NodeId,
    found: Result<BmcSecret, Missing>,
    context: &BmcContext,
) -> Result<Opened, Error> {
    match found {
        Ok(secret) => Box::pin(open_within(store, node, secret, Allowance::OfNode, context)).await,
        Err(Missing::Unmatched(why, leftovers)) => {
            Box::pin(leftovers.open(store, node, why, context)).await
        }
        Err(missing) => Ok(BmcReading::NoCredentials(missing.to_string()).into()),
    }
}

pub(super) async fn open_within(
    store: &mut LedgerStore,
    node: NodeId,
    secret: BmcSecret,
    allowance: Allowance<'_>,
    context: &BmcContext,
) -> Result<Opened, Error> {
    let name = &node.name.clone();
    let mut session = match BmcSession::new(context, node, secret) {
        Ok(session) => session,
        Err(why) => return Ok(BmcReading::unavailable(why).into()),
    };
    let key = &session.login_key();
    let record = allowance.stored(store, name);
    let mut permission = login::permission(record.as_ref(), key, clock::wall());
    if permission == LoginPermission::Claim {
        // A BMC that cannot be reached counts no failures, so it costs no back-off.
        let answer = session.client.await_any_answer();
        if let Err(error) = store
            .wait_for(context.metrics.time_bmc("ping", answer))
            .await?
        {
            return Ok(unavailable(&error).into());
        }
        permission = store
            .update(|ledger, _| login::claim(allowance.record(ledger, name), key, clock::wall()))
            .await?;
    }
    let (method, caller) = match permission {
        LoginPermission::Use(method) => (Some(method), Caller::Reader),
        LoginPermission::Claim => (None, Caller::Claimant),
        LoginPermission::Taken => return Ok(BmcReading::Busy.into()),
        LoginPermission::BackOff(why) => return Ok(BmcReading::unavailable(why).into()),
    };

    let error = store.wait_for(session.read(method)).await?.err();
    let result = session.login_result(error.as_ref());
    let found_at = sharing::system_address(&session)
        .await
        .map(|it| sharing::key(&it));
    let next_permission = store.update(|ledger, _| {
        if found_at.is_some() && allowance == Allowance::OfNode {
            ledger.node_mut(name).bmc_system.clone_from(&found_at);
        }
        let record = allowance.record(ledger, name);
        login::count(record, key, &result, caller, clock::wall());
        login::permission(record.as_ref(), key, clock::wall())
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
