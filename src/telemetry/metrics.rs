//! What `/metrics` exports.

use std::time::Instant;

use jiff::Timestamp;
use prometheus::core::Collector;
use prometheus::{
    Gauge, Histogram, HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry, TextEncoder,
};

use crate::api::ledger::{Ledger, NamespacedName};
use crate::api::status::Phase;

const ACTIONS: [&str; 3] = ["On", "ForceOff", "GracefulShutdown"];
const RESULTS: [&str; 4] = ["accepted", "refused", "unknown", "not_sent"];

/// What failed: the `source` label of `tnr_errors_total`.
#[derive(Clone, Copy)]
pub enum ErrorSource {
    Api,
    Watch,
    Bmc,
    StateDir,
}

impl ErrorSource {
    const ALL: [Self; 4] = [Self::Api, Self::Watch, Self::Bmc, Self::StateDir];

    fn label(self) -> &'static str {
        match self {
            Self::Api => "api",
            Self::Watch => "watch",
            Self::Bmc => "bmc",
            Self::StateDir => "state_dir",
        }
    }
}

/// The counters and histograms that last as long as the process.
pub struct Metrics {
    registry: Registry,
    attempts: IntCounterVec,
    power_requests: IntCounterVec,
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
        let bmc = HistogramOpts::new(
            "tnr_bmc_request_duration_seconds",
            "Time that the BMC took to answer.",
        )
        .buckets(vec![0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0]);
        let recovery = HistogramOpts::new(
            "tnr_recovery_duration_seconds",
            "Time from the creation of a remediation to the node's recovery.",
        )
        .buckets(vec![
            60.0, 300.0, 600.0, 1200.0, 1800.0, 3600.0, 7200.0, 14400.0, 86400.0,
        ]);
        let build_info = Opts::new("tnr_build_info", "The running version.")
            .const_label("version", env!("CARGO_PKG_VERSION"));
        register(&registry, IntGauge::with_opts(build_info)?)?.set(1);
        let metrics = Self {
            attempts: counter(
                "tnr_attempts_total",
                "Attempts that this replica ended.",
                &["kind", "outcome"],
            )?,
            power_requests: counter(
                "tnr_power_requests_total",
                "Redfish reset requests.",
                &["action", "result"],
            )?,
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
        for source in ErrorSource::ALL {
            metrics.errors.with_label_values(&[source.label()]);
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
        self.power_requests
            .with_label_values(&[action, result])
            .inc();
    }

    /// Counts a failed call.
    pub fn error(&self, source: ErrorSource) {
        self.errors.with_label_values(&[source.label()]).inc();
    }

    /// Records the time to recovery of a remediation that was created at `created_at`.
    pub fn recovered(&self, created_at: Timestamp) {
        let seconds = Timestamp::now().duration_since(created_at).as_secs_f64();
        self.recovery_duration.observe(seconds.max(0.0));
    }

    /// Awaits a call to a BMC, records its duration, and counts it as an error if it fails.
    pub async fn time_bmc<T, E>(
        &self,
        operation: &str,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let started = Instant::now();
        let result = Box::pin(call).await;
        self.bmc_duration
            .with_label_values(&[operation])
            .observe(started.elapsed().as_secs_f64());
        result.inspect_err(|_| self.error(ErrorSource::Bmc))
    }

    /// Encodes these metrics and `gauges` in Prometheus's text format.
    pub fn render(&self, gauges: &ScrapeGauges) -> prometheus::Result<String> {
        TextEncoder::new()
            .encode_to_string(&[self.registry.gather(), gauges.registry.gather()].concat())
    }
}

/// Gauges that are made anew for each scrape, so that a series disappears with its object.
pub struct ScrapeGauges {
    registry: Registry,
    remediations: IntGaugeVec,
    holds: IntGaugeVec,
    bmc_ready: IntGaugeVec,
    owed: IntGaugeVec,
    overdue: IntGaugeVec,
    budget: IntGaugeVec,
}

impl ScrapeGauges {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let gauge = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), labels)?)
        };
        let by_node = |name, help| gauge(name, help, &["ledger", "node"]);
        Ok(Self {
            remediations: gauge(
                "tnr_remediations",
                "Remediations in each phase.",
                &["phase"],
            )?,
            holds: gauge(
                "tnr_holds",
                "Remediations that each guard holds.",
                &["reason"],
            )?,
            bmc_ready: by_node(
                "tnr_bmc_ready",
                "Whether the last probe of the BMC succeeded.",
            )?,
            owed: by_node("tnr_power_on_owed", "Whether the host is owed a power-on.")?,
            overdue: by_node(
                "tnr_power_on_overdue",
                "Whether an owed power-on has outlasted its timeout.",
            )?,
            budget: by_node(
                "tnr_budget_remaining",
                "Cuts that the host's budget still allows.",
            )?,
            registry,
        })
    }

    /// Counts a remediation under its phase, and under the reason of its hold if it has one.
    pub fn remediation(&self, phase: Phase, hold: Option<&str>) {
        self.remediations
            .with_label_values(&[phase.to_string()])
            .inc();
        if let Some(reason) = hold {
            self.holds.with_label_values(&[reason]).inc();
        }
    }

    /// Sets the gauges of each node in a ledger.
    pub fn ledger(&self, name: &NamespacedName, ledger: &Ledger) {
        let name = name.to_string();
        let now = Timestamp::now();
        for (node, record) in &ledger.nodes {
            let set = |gauge: &IntGaugeVec, value: i64| {
                gauge.with_label_values(&[&name, node]).set(value)
            };
            // Nobody pays a debt that cannot be read, so it needs a person at once.
            let is_unreadable = record.unreadable_owed().is_some();
            let overdue = is_unreadable || record.owed.as_ref().is_some_and(|owed| owed.overdue);
            let cuts_left = record.cuts_left(record.budget.unwrap_or_default(), now);
            set(&self.owed, (is_unreadable || record.owed.is_some()).into());
            set(&self.overdue, overdue.into());
            set(&self.budget, cuts_left.try_into().unwrap_or(i64::MAX));
            if let Some(probe) = &record.probe {
                set(&self.bmc_ready, probe.ready.into());
            }
        }
    }

    /// Exports the age of the latest Pacemaker sample. Fails if it is called twice for one scrape.
    pub fn sample(&self, sampled_at: Timestamp) -> prometheus::Result<()> {
        let age = Gauge::new(
            "tnr_pacemaker_sample_age_seconds",
            "Age of this cluster's latest Pacemaker sample.",
        )?;
        register(&self.registry, age)?
            .set(Timestamp::now().duration_since(sampled_at).as_secs_f64());
        Ok(())
    }
}

/// Registers a metric and returns it.
fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: C,
) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
