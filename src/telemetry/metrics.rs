//! The counters and histograms of `/metrics`.

use std::time::Duration;

use derive_more::Display;
use jiff::Timestamp;
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts, Registry};

use crate::api::CauseKind;
use crate::clock;

const ACTIONS: [&str; 3] = ["On", "ForceOff", "GracefulShutdown"];
const RESULTS: [&str; 4] = ["accepted", "refused", "unknown", "not_sent"];

const BMC_BUCKETS: [f64; 9] = [0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];
const RECOVERY_BUCKETS: [f64; 9] = [
    60.0, 300.0, 600.0, 1200.0, 1800.0, 3600.0, 7200.0, 14400.0, 86400.0,
];

/// What failed: the `source` label of `tnr_errors_total`.
#[derive(Clone, Copy, Display)]
#[display(rename_all = "snake_case")]
pub enum ErrorSource {
    Api,
    Watch,
    Bmc,
    StateDir,
}

impl ErrorSource {
    const ALL: [Self; 4] = [Self::Api, Self::Watch, Self::Bmc, Self::StateDir];
}

/// The counters and histograms that last as long as the process.
#[derive(Clone)]
pub struct Metrics {
    pub(super) registry: Registry,
    attempts: IntCounterVec,
    power_requests: IntCounterVec,
    incidents: IntCounterVec,
    errors: IntCounterVec,
    bmc_duration: HistogramVec,
    recovery_duration: Histogram,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter = |name: &str, help: &str, labels: &[&str]| {
            let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
            register(&registry, counter)
        };
        let help = "Time that the BMC took to answer.";
        let bmc = HistogramOpts::new("tnr_bmc_request_duration_seconds", help)
            .buckets(BMC_BUCKETS.into());
        let help = "Time from the creation of a remediation to the node's recovery.";
        let recovery = HistogramOpts::new("tnr_recovery_duration_seconds", help)
            .buckets(RECOVERY_BUCKETS.into());
        let build_info = Opts::new("tnr_build_info", "The running version.")
            .const_label("version", env!("CARGO_PKG_VERSION"));
        register(&registry, IntGauge::with_opts(build_info)?)?.set(1);
        let help = "Attempts that this replica ended.";
        let attempts = counter("tnr_attempts_total", help, &["kind", "outcome"])?;
        let help = "Redfish reset requests.";
        let power_requests = counter("tnr_power_requests_total", help, &["action", "result"])?;
        let help = "Incidents that have ended, by their likely cause.";
        let metrics = Self {
            attempts,
            incidents: counter("tnr_incidents_total", help, &["cause"])?,
            power_requests,
            errors: counter("tnr_errors_total", "Calls that failed.", &["source"])?,
            bmc_duration: register(&registry, HistogramVec::new(bmc, &["operation"])?)?,
            recovery_duration: register(&registry, Histogram::with_opts(recovery)?)?,
            registry,
        };
        // Creates every series at zero, because PromQL's `increase` misses the first step otherwise.
        for action in ACTIONS {
            for result in RESULTS {
                metrics.power_requests.with_label_values(&[action, result]);
            }
            for outcome in ["completed", "failed"] {
                metrics.attempts.with_label_values(&[action, outcome]);
            }
        }
        for cause in CauseKind::ALL {
            metrics.incidents.with_label_values(&[cause.to_string()]);
        }
        for source in ErrorSource::ALL {
            metrics.errors.with_label_values(&[source.to_string()]);
        }
        Ok(metrics)
    }

    /// Counts an attempt that has ended. `kind` is the strongest request that it made.
    pub fn attempt_ended(&self, kind: &str, failed: bool) {
        let outcome = if failed { "failed" } else { "completed" };
        self.attempts.with_label_values(&[kind, outcome]).inc();
    }

    /// Counts a reset request. `action` is one of `ACTIONS`, and `result` one of `RESULTS`.
    pub fn power_request(&self, action: &str, result: &str) {
        let counter = self.power_requests.with_label_values(&[action, result]);
        counter.inc();
    }

    /// Counts an incident that has ended, once its hardware log has been read for the last time.
    pub fn incident_concluded(&self, cause: CauseKind) {
        self.incidents.with_label_values(&[cause.to_string()]).inc();
    }

    /// Counts a failed call.
    pub fn error(&self, source: ErrorSource) {
        self.errors.with_label_values(&[source.to_string()]).inc();
    }

    /// Logs and counts a failed call to an API server. The log says "cannot ACTION".
    pub fn api_failed(&self, action: &str, error: &dyn std::fmt::Display) {
        self.error(ErrorSource::Api);
        tracing::warn!(%error, "cannot {action}");
    }

    /// The same for a call's result. It returns the value, unless the call failed.
    pub fn check<T>(&self, action: &str, result: Result<T, impl std::fmt::Display>) -> Option<T> {
        result.map_err(|error| self.api_failed(action, &error)).ok()
    }

    /// Records the time to recovery of a remediation that was created at `created_at`.
    pub fn recovered(&self, created_at: Timestamp) {
        let seconds = clock::wall().duration_since(created_at).as_secs_f64();
        self.recovery_duration.observe(seconds.max(0.0));
    }

    /// Records how long a call to a BMC took.
    pub fn bmc_call_ended(&self, operation: &str, took: Duration) {
        let histogram = self.bmc_duration.with_label_values(&[operation]);
        histogram.observe(took.as_secs_f64());
    }
}

/// Registers a metric and returns it.
pub(super) fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: C,
) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
