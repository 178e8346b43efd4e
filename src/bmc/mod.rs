//! From a Node to a logged-in session with its BMC. The controller, the probe and `tnr check` all
//! come through here, so they share one allowance of failed logins.

pub mod credentials;
mod leftovers;
mod login;
mod power_on;
mod secret_names;
mod session;
pub mod sharing;

pub use login::{Opened, open_found, unavailable};
pub use power_on::PowerOnSession;
pub use session::BmcSession;

pub use crate::redfish::Network;
use crate::telemetry::Metrics;

/// What every session is made from: the way to the BMCs, and where its requests are counted.
#[derive(Clone)]
pub struct BmcContext {
    pub network: Network,
    pub metrics: Metrics,
}

impl BmcContext {
    /// Makes a context with metrics of its own.
    pub fn new(network: Network) -> prometheus::Result<Self> {
        let metrics = Metrics::new()?;
        Ok(Self { network, metrics })
    }
}
