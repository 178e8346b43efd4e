//! What every session is made from.

use crate::clock;
use crate::redfish::Network;
use crate::telemetry::{ErrorSource, Metrics};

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
