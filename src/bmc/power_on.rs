//! A session that cannot take power away, for `tnr rescue`.

use std::collections::BTreeMap;
use std::time::Instant;

use super::BmcSession;
use crate::api::SiteId;
use crate::api::ledger::{BmcAccess, LoginMethod};
use crate::api::saved::BmcSecret;
use crate::plan::Reply;
use crate::plan::login::LoginResult;
use crate::plan::rescue::BmcAnswer;
use crate::telemetry::Metrics;

/// Reads a host's power state, and sends `On` or `ForceOn`. It has no other request.
pub struct PowerOnSession {
    session: BmcSession,
    /// The session counts its requests in these. Nothing serves them.
    metrics: Metrics,
}

impl PowerOnSession {
    /// Sends nothing. `keys` are those of a BMC's Secret.
    pub fn new(node: &str, keys: BTreeMap<String, Vec<u8>>) -> Result<Self, String> {
        let secret = BmcSecret {
            access: BmcAccess::default(),
            version: String::new(),
            data: keys,
        };
        Ok(Self {
            session: BmcSession::new(SiteId::default().node(node), secret)?,
            metrics: Metrics::new().map_err(|error| error.to_string())?,
        })
    }

    /// Checks that the BMC gives any response. Sends no credentials.
    pub async fn ping(&self) -> BmcAnswer {
        let result = self.session.client.ping().await;
        BmcAnswer::Pinged(result.map_err(|error| error.to_string()))
    }

    /// Reads the power state. With no `method` both ways of logging in are tried.
    pub async fn read(&mut self, method: Option<LoginMethod>) -> BmcAnswer {
        let (reading, login) = self.session.read_power(method, None, &self.metrics).await;
        let system = self.session.system.as_ref();
        BmcAnswer::Read {
            reading,
            login,
            offers_force_on: system.is_some_and(|it| it.offers_force_on),
        }
    }

    /// Powers on the system that was read last, unless `send_by` passes first. `None` if none was.
    pub async fn power_on(
        &mut self,
        force: bool,
        send_by: Instant,
    ) -> Option<(Reply, LoginResult)> {
        self.session.power_on(force, send_by, &self.metrics).await
    }

    /// Logs out.
    pub async fn close(self) {
        self.session.close().await;
    }
}
