//! The gauges of `/metrics`, which mirror remediations and ledgers.

use jiff::Timestamp;
use prometheus::{Gauge, IntGaugeVec, Opts, Registry};

use super::metrics::{Metrics, register};
use crate::api::ledger::{Ledger, NamespacedName};
use crate::api::readiness::{CoverageState, Failure, Readiness};
use crate::api::status::{Phase, Status};
use crate::clock;
use crate::plan::facts::duplicate::RemediationSummary;
use crate::text::Name;

/// Gauges that are made anew for each scrape, so that a series disappears with its object.
pub struct ScrapeGauges {
    registry: Registry,
    remediations: IntGaugeVec,
    holds: IntGaugeVec,
    bmc_ready: IntGaugeVec,
    online: IntGaugeVec,
    owed: IntGaugeVec,
    overdue: IntGaugeVec,
    budget: IntGaugeVec,
    held: IntGaugeVec,
    exhausted: IntGaugeVec,
    covered: IntGaugeVec,
    paused: IntGaugeVec,
    site_ready: IntGaugeVec,
    site_unreachable: IntGaugeVec,
}

impl ScrapeGauges {
    /// `local` is the ledger of the controller's own cluster.
    pub fn new(local: &NamespacedName) -> prometheus::Result<Self> {
        let registry = Registry::new();
        let gauge = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), labels)?)
        };
        let by_node = |name, help| gauge(name, help, &["ledger", "node"]);
        let by_site = |name, help| gauge(name, help, &["ledger"]);
        by_site(
            "tnr_local_site_info",
            "The ledger of the controller's own cluster.",
        )?
        .with_label_values(&[local.to_string()])
        .set(1);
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
            online: by_node(
                "tnr_node_online",
                "Whether Pacemaker last showed the node as online.",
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
            held: gauge(
                "tnr_remediation_held",
                "Remediations of the node that each guard holds.",
                &["ledger", "node", "reason"],
            )?,
            exhausted: by_node(
                "tnr_remediation_exhausted",
                "Remediations of the node that have no attempt left.",
            )?,
            covered: gauge(
                "tnr_node_covered",
                "Whether this kind of failure of the node would be remediated.",
                &["ledger", "node", "failure", "reason"],
            )?,
            paused: by_node("tnr_paused", "Whether a pause covers the node.")?,
            site_ready: by_site(
                "tnr_site_ready",
                "Whether every failure that the site's template allows is covered.",
            )?,
            site_unreachable: by_site(
                "tnr_site_unreachable",
                "Whether the last probe could not use the site's API.",
            )?,
            registry,
        })
    }

    /// Encodes these gauges and `metrics` in Prometheus's text format.
    pub fn render(&self, metrics: &Metrics) -> prometheus::Result<String> {
        let families = [metrics.registry.gather(), self.registry.gather()];
        prometheus::TextEncoder::new().encode_to_string(&families.concat())
    }

    /// Counts a remediation under its phase, and under the reason of its hold if it has one.
    pub fn remediation(&self, summary: &RemediationSummary, status: &Status) {
        let Some(phase) = status.phase else { return };
        self.remediations
            .with_label_values(&[phase.to_string()])
            .inc();
        // A drill that has ended without starting is kept as a record, and says nothing of its node.
        if summary.drill && phase.is_final() && status.attempts.unwrap_or(0) == 0 {
            return;
        }
        let ledger = &*summary.site.ledger.to_string();
        let node = summary.node.as_deref().unwrap_or(&summary.name.name);
        if let Some(reason) = status.hold().map(|it| Name::new(&it.reason)).as_deref() {
            self.holds.with_label_values(&[reason]).inc();
            self.held.with_label_values(&[ledger, node, reason]).inc();
        }
        if phase == Phase::Exhausted {
            self.exhausted.with_label_values(&[ledger, node]).inc();
        }
    }

    /// Sets the gauges of a ledger, and of each node in it.
    pub fn ledger(&self, name: &NamespacedName, ledger: &Ledger) {
        let name = name.to_string();
        if let Some(readiness) = &ledger.readiness {
            self.readiness(&name, readiness);
        }
        let now = clock::wall();
        for (node, record) in &ledger.nodes {
            let labels = [name.clone(), Name::new(node).into()];
            let set = |gauge: &IntGaugeVec, value: i64| gauge.with_label_values(&labels).set(value);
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
            // Once a node is no longer probed, nothing would bring this up to date.
            let mut probed = ledger.readiness.iter();
            if let Some(online) = record.seen.online
                && probed.any(|it| it.nodes.contains_key(node))
            {
                set(&self.online, online.into());
            }
        }
    }

    fn readiness(&self, ledger: &str, readiness: &Readiness) {
        let is_unreachable = readiness.unreachable_since.is_some();
        self.site_ready
            .with_label_values(&[ledger])
            .set(readiness.ready.into());
        self.site_unreachable
            .with_label_values(&[ledger])
            .set(is_unreachable.into());
        for (node, of_node) in &readiness.nodes {
            let node = &*Name::new(node);
            self.paused
                .with_label_values(&[ledger, node])
                .set(of_node.paused.into());
            for (failure, coverage) in of_node.by_failure() {
                if coverage.state == CoverageState::NotAllowed {
                    continue;
                }
                let failure = match failure {
                    Failure::HostOff => "host_off",
                    Failure::HostHung => "host_hung",
                    Failure::KubeletDead => "kubelet_dead",
                };
                let reason = &*Name::new(coverage.reason.as_deref().unwrap_or("Covered"));
                self.covered
                    .with_label_values(&[ledger, node, failure, reason])
                    .set((coverage.state == CoverageState::Covered).into());
            }
        }
    }

    /// Exports the age of the latest Pacemaker sample. Fails if it is called twice for one scrape.
    pub fn sample(&self, sampled_at: Timestamp) -> prometheus::Result<()> {
        let age = Gauge::new(
            "tnr_pacemaker_sample_age_seconds",
            "Age of this cluster's latest Pacemaker sample.",
        )?;
        register(&self.registry, age)?.set(clock::wall().duration_since(sampled_at).as_secs_f64());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn exposition(ledger: serde_json::Value) -> String {
        let name = NamespacedName::new("n", "cluster");
        let gauges = ScrapeGauges::new(&name).unwrap();
        gauges.ledger(&name, &serde_json::from_value(ledger).unwrap());
        let encoder = prometheus::TextEncoder::new();
        encoder.encode_to_string(&gauges.registry.gather()).unwrap()
    }

    #[test]
    fn only_a_node_that_is_still_probed_shows_as_offline() {
        let covered = json!({"state": "Covered"});
        let coverage = json!({"hostOff": covered, "hostHung": covered, "kubeletDead": covered});
        let offline = json!({"seen": {"online": false}});
        let text = exposition(json!({
            "nodes": {"b": offline, "replaced": offline, "worker": {}},
            "readiness": {"nodes": {"b": coverage, "worker": coverage}},
        }));
        let series = text.lines().filter(|it| it.starts_with("tnr_node_online"));
        let expected = r#"tnr_node_online{ledger="n/cluster",node="b"} 0"#;
        assert_eq!(Vec::from_iter(series), [expected]);
    }

    #[test]
    fn a_drill_that_never_started_is_not_counted_as_exhausted() {
        for (drill, attempts, count) in [(true, 0, 0), (true, 1, 1), (false, 0, 1)] {
            let gauges = ScrapeGauges::new(&NamespacedName::default()).unwrap();
            let summary = RemediationSummary {
                drill,
                ..RemediationSummary::default()
            };
            let status = Status {
                phase: Some(Phase::Exhausted),
                attempts: Some(attempts),
                ..Status::default()
            };
            gauges.remediation(&summary, &status);
            assert_eq!(gauges.exhausted.with_label_values(&["/", ""]).get(), count);
        }
    }

    #[test]
    fn stored_text_makes_only_short_and_clean_labels() {
        let stored = "b\u{1b}[2J\u{202e}".repeat(20_000);
        let cell = json!({"state": "NotCovered", "reason": stored});
        let coverage = json!({"hostOff": cell, "hostHung": cell, "kubeletDead": cell});
        let text = exposition(json!({
            "nodes": {&stored: {}},
            "readiness": {"nodes": {&stored: coverage}},
        }));
        assert!(text.contains("tnr_node_covered{") && text.contains("tnr_power_on_owed{"));
        assert!(text.len() < 10_000 && !text.contains(['\u{1b}', '\u{202e}']));
    }
}
