//! Opening a session. This carries out the sequence of [`Login`], with the records in the ledger.

use futures::future::OptionFuture;
use tokio::time::{sleep, timeout};

use super::session::{BmcContext, BmcSession};
use super::sharing;
use super::steps::LoginSteps;
use crate::api::{BmcSecret, Ledger, LoginRecord, NodeId};
use crate::clock;
use crate::kubernetes::Error;
use crate::plan::ledger::login::{Login, LoginStep, RENEW_CLAIM_AFTER};
use crate::plan::{BmcReading, sentence};
use crate::store::LedgerStore;

/// What the BMC said, and the session if the system was read.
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
                let leftover = ledger.leftover_secrets.entry(secret.into()).or_default();
                &mut leftover.login
            }
        }
    }
}

/// Opens sessions for one node.
pub(super) struct Opener<'a> {
    pub store: &'a mut LedgerStore,
    pub node: NodeId,
    pub context: &'a BmcContext,
    pub steps: Option<&'a mut LoginSteps>,
}

impl Opener<'_> {
    /// Logs in with this Secret if the allowance permits it, and reads the system.
    pub async fn open(
        &mut self,
        secret: BmcSecret,
        allowance: Allowance<'_>,
    ) -> Result<Opened, Error> {
        let (store, name) = (&mut *self.store, &self.node.name);
        let mut session = match BmcSession::new(self.context, self.node.clone(), secret) {
            Ok(session) => session,
            Err(why) => return Ok(BmcReading::unavailable(why).into()),
        };
        if let Some(steps) = &mut self.steps
            && let Err(failure) = steps.test_connection(&session).await
        {
            return Ok(failure.into());
        }

        let mut login = Login::new(&session.login_key());
        let mut step = login.first_step(allowance.stored(store, name).as_ref(), clock::wall());
        let method = loop {
            match step {
                LoginStep::LogIn(method) => break method,
                LoginStep::Busy => return Ok(BmcReading::Busy.into()),
                LoginStep::BackOff(why) => return Ok(BmcReading::unavailable(why).into()),
                LoginStep::Ping => {
                    if let Err(failure) = store.wait_for(session.await_any_answer()).await? {
                        return Ok(failure.into());
                    }
                    step = store
                        .update(|ledger, _| {
                            login.claim(allowance.record(ledger, name), clock::wall())
                        })
                        .await?;
                }
            }
        };
        let renewals = login
            .is_claimed()
            .then(|| Box::pin(renew_claim(store.clone(), &login, allowance, name)));
        let (mut reading, result) = tokio::select! {
            read = store.wait_for(session.read(method)) => read?,
            Some(error) = OptionFuture::from(renewals) => return Err(error),
        };

        let found_at = sharing::of_system(&session).await;
        let next_step = store.update(|ledger, _| {
            if let (Some(found_at), Allowance::OfNode) = (&found_at, allowance) {
                ledger.node_mut(name).bmc_system = Some(sharing::key(found_at));
            }
            let record = allowance.record(ledger, name);
            login.count(record, &result, clock::wall());
            login.first_step(record.as_ref(), clock::wall())
        });
        match (next_step.await?, &mut reading) {
            // The other replica will read these very words from the ledger.
            (LoginStep::BackOff(why), BmcReading::Unavailable { .. }) => {
                reading = BmcReading::unavailable(why);
            }
            (_, BmcReading::Unavailable { why, .. }) => *why = sentence(why),
            _ => {}
        }
        let session = reading.system().is_ok().then_some(session);
        Ok(Opened { reading, session })
    }

    /// Drops the steps that were taken with a Secret which is not known to be the node's.
    pub fn forget_steps(&mut self) {
        if let Some(steps) = &mut self.steps {
            **steps = LoginSteps::default();
        }
    }
}

/// Keeps the claim on a login from lapsing. It returns only if it cannot, and the login must then be
/// abandoned before another party tries the same credentials.
async fn renew_claim(
    mut store: LedgerStore,
    login: &Login,
    allowance: Allowance<'_>,
    node: &str,
) -> Error {
    loop {
        // A task that waits for a slow BMC keeps no copy of the ledger.
        store.object = None;
        sleep(RENEW_CLAIM_AFTER).await;
        let renewal = store.update(|ledger, _| {
            if let Some(record) = allowance.record(ledger, node) {
                login.renew_claim(record, clock::wall());
            }
        });
        match timeout(RENEW_CLAIM_AFTER, renewal).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => return error,
            Err(_) => return Error::Timeout,
        }
    }
}
