//! What every session is made from.

use std::sync::Arc;
use std::time::Duration;

use crate::clock;
use crate::redfish::Network;

/// The way to the BMCs, and where requests to them are counted.
#[derive(Clone, Default)]
pub struct BmcContext {
    pub network: Network,
    /// `None` in a command that serves no metrics.
    pub meter: Option<Arc<dyn Meter>>,
}

/// Counts requests to BMCs.
pub trait Meter: Send + Sync {
    /// A call has been answered or has failed. `operation` is `ping`, `discover`, `read` or `reset`.
    fn call_ended(&self, operation: &str, took: Duration);
    fn call_failed(&self);
    /// A power request has ended. `action` is its `ResetType`. `result` is `accepted`, `refused`,
    /// `unknown` or `not_sent`.
    fn request_ended(&self, action: &str, result: &str);
}

impl BmcContext {
    /// Awaits a call to a BMC, and counts it.
    pub(super) async fn measure<T, E>(
        &self,
        operation: &str,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let began = clock::instant();
        let result = Box::pin(call).await;
        if let Some(meter) = &self.meter {
            meter.call_ended(operation, clock::since(began));
            if result.is_err() {
                meter.call_failed();
            }
        }
        result
    }
}
