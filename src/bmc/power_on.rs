//! A session that cannot power a host off, for both rescues.

use std::collections::BTreeMap;

use derive_more::From;

use super::session::{BmcContext, BmcSession};
use crate::api::{BmcAccess, BmcSecret, LoginMethod, SiteId};
use crate::clock::Instant;
use crate::plan::ledger::login::LoginResult;
use crate::plan::power_on::PowerOn;
use crate::plan::{BmcReading, Reply};
use crate::redfish::{Credentials, PowerRequest, Source};

/// Reads a host, and sends `On` or `ForceOn`. It has no other request.
#[derive(From)]
pub struct PowerOnSession(BmcSession);

impl PowerOnSession {
    /// Sends nothing. `keys` are those of a BMC's Secret, wherever they come from.
    pub fn new(
        context: &BmcContext,
        keys: BTreeMap<String, Vec<u8>>,
        source: Source,
    ) -> Result<Self, String> {
        let credentials = parse(&keys, source)?;
        let secret = BmcSecret {
            access: BmcAccess::default(),
            version: String::new(),
            data: keys,
        };
        let node = SiteId::default().node("");
        BmcSession::with(context, node, secret, credentials, source).map(Self)
    }

    pub fn login_key(&self) -> String {
        self.0.login_key()
    }

    /// What the latest successful read showed.
    pub fn reading(&self) -> BmcReading {
        self.0.reading()
    }

    /// Checks that the BMC gives any response. Sends no credentials.
    pub async fn ping(&self) -> Result<(), String> {
        let result = self.0.client.ping().await;
        result.map_err(|error| error.describe(self.0.source))
    }

    /// Reads the host. With no `method`, both ways of logging in are tried.
    pub async fn read(&mut self, method: Option<LoginMethod>) -> (BmcReading, LoginResult) {
        self.0.read(method).await
    }

    /// Powers on the system that was read last, unless `send_by` passes first.
    pub async fn power_on(
        &mut self,
        request: PowerOn,
        send_by: Instant,
    ) -> (Reply, Option<LoginResult>) {
        let (system, request) = (self.0.system.clone(), PowerRequest::On(request));
        self.0.send_to(system, request, send_by).await
    }

    /// Logs out.
    pub async fn close(self) {
        self.0.close().await;
    }
}

/// The name under which logins with these keys are counted, or what is wrong with the keys.
pub fn login_key(keys: &BTreeMap<String, Vec<u8>>, source: Source) -> Result<String, String> {
    Ok(parse(keys, source)?.login_key())
}

fn parse(keys: &BTreeMap<String, Vec<u8>>, source: Source) -> Result<Credentials, String> {
    Credentials::from_secret(keys).map_err(|error| error.describe(source))
}
