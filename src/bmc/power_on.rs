//! A session that cannot take power away, for `tnr rescue`.

use std::collections::BTreeMap;

use super::{BmcContext, BmcSession, Network};
use crate::api::SiteId;
use crate::api::ledger::LoginMethod;
use crate::api::rescue::SystemId;
use crate::clock::Instant;
use crate::plan::rescue::Answer;
use crate::plan::{PowerReading, Reply};
use crate::redfish::{Source, canonical_path};

/// Reads a host's power state, and sends `On` or `ForceOn`. It has no other request.
pub struct PowerOnSession {
    session: BmcSession,
}

impl PowerOnSession {
    /// Sends nothing. `keys` are those of a BMC's Secret.
    pub fn new(
        node: &str,
        keys: BTreeMap<String, Vec<u8>>,
        source: Source,
    ) -> Result<Self, String> {
        // Nothing serves the metrics of this context.
        let context = BmcContext::new(Network::default()).map_err(|error| error.to_string())?;
        Ok(Self {
            session: BmcSession::from_keys(&context, SiteId::default().node(node), keys, source)?,
        })
    }

    /// Checks that the BMC gives any response. Sends no credentials.
    pub async fn ping(&self) -> Answer {
        let result = self.session.client.ping().await;
        Answer::Pinged(result.map_err(|error| error.describe(self.session.source)))
    }

    /// Reads the power state. With no `method` both ways of logging in are tried.
    pub async fn read(&mut self, method: Option<LoginMethod>) -> Answer {
        let (reading, login) = self.session.read_power(method, None).await;
        let system = match reading {
            PowerReading::Failed { .. } => None,
            _ => self.session.system.as_ref(),
        };
        let origin = self.session.credentials.origin();
        Answer::Read {
            reading,
            login,
            system: system.map(|it| SystemId {
                url: format!("{origin}{}", canonical_path(&it.path)).into(),
                uuid: it.uuid.as_deref().map(Into::into),
            }),
            offers_force_on: system.is_some_and(|it| it.offers_force_on),
        }
    }

    /// Powers on the system that was read last, unless `send_by` passes first.
    pub async fn power_on(&mut self, force: bool, send_by: Instant) -> Answer {
        let (reply, login) = match self.session.power_on(force, send_by).await {
            Some((reply, login)) => (reply, Some(login)),
            None => (Reply::NotSent("the BMC has not been read".into()), None),
        };
        Answer::Sent { reply, login }
    }

    /// Logs out.
    pub async fn close(self) {
        self.session.close().await;
    }
}
