//! The gauges of `/metrics`, which mirror remediations and ledgers.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use prometheus::{GaugeVec, Opts, Registry};

use super::metrics::{Metrics, register};
use crate::api::GoDuration;
use crate::api::{CoverageState, Ledger, NamespacedName, Phase, Readiness, Status};
use crate::clock;
use crate::plan::facts::duplicate::RemediationSummary;
use crate::plan::readiness::verdict;
use crate::text::Name;

/// The name and the value of each label of one series.
type Labels<'a> = &'a [(&'static str, &'a str)];

/// What all the series of one gauge have in common: its name, its help, and the names of its labels.
type Gauge = (&'static str, &'static str, Vec<&'static str>);

/// The series of each gauge, by their label values. They are collected anew for each scrape, so that
/// a series disappears with its object.
pub struct ScrapeGauges(BTreeMap<Gauge, BTreeMap<Vec<String>, f64>>);

impl ScrapeGauges {
    /// `local` is the ledger of the controller's own cluster.
    pub fn new(local: &NamespacedName) -> Self {
        let mut gauges = Self(BTreeMap::new());
        let by_site = &[("ledger", &*local.to_string())];
        let help = "The ledger of the controller's own cluster.";
        *gauges.series("tnr_local_site_info", help, by_site) = 1.0;
        gauges
    }

    /// Counts a remediation under its phase, and under the reason of its hold if it has one.
    pub fn remediation(&mut self, summary: &RemediationSummary, status: &Status) {
        let Some(phase) = status.phase else { return };
        let help = "Remediations in each phase.";
        *self.series("tnr_remediations", help, &[("phase", &phase.to_string())]) += 1.0;
        // A drill that ended before it started is kept as a record, but its node needs no attention.
        if summary.drill && phase.is_final() && status.attempts.unwrap_or(0) == 0 {
            return;
        }
        let ledger = ("ledger", &*summary.site.ledger.to_string());
        let node_name = summary.node.as_deref().unwrap_or(&summary.name.name);
        let node = ("node", node_name);
        if let Some(hold) = status.hold() {
            let reason = ("reason", &*Name::new(&hold.reason));
            let help = "Remediations that each guard holds.";
            *self.series("tnr_holds", help, &[reason]) += 1.0;
            let help = "Remediations of the node that each guard holds.";
            *self.series("tnr_remediation_held", help, &[ledger, node, reason]) += 1.0;
        }
        if phase == Phase::Exhausted {
            let help = "Remediations of the node that have no attempt left.";
            *self.series("tnr_remediation_exhausted", help, &[ledger, node]) += 1.0;
        }
    }

    /// Sets the gauges of a ledger, and of each node in it. The sites are probed once an `interval`.
    pub fn ledger(&mut self, name: &NamespacedName, ledger: &Ledger, interval: Option<GoDuration>) {
        let name = &*name.to_string();
        if let Some(readiness) = &ledger.readiness {
            let is_current = verdict::outdated_probe(ledger, interval, clock::wall()).is_none();
            self.readiness(name, readiness, is_current);
        }
        if !ledger.watch_namespaces.is_empty() {
            let help = "Whether every replica runs with --dry-run.";
            *self.series("tnr_dry_run", help, &[("ledger", name)]) = ledger.dry_run.into();
        }
        let now = clock::wall();
        // A second remediation of one failure has an incident of its own.
        let recent = ledger
            .incidents
            .iter()
            .filter(|it| it.is_recent_failure(now));
        for (node, _) in BTreeSet::from_iter(recent.map(|it| (&it.node, it.failed_at))) {
            let by_node = &[("ledger", name), ("node", &*Name::new(node))];
            let help = "Failures of the node in the last seven days, among the ledger's incidents.";
            *self.series("tnr_recent_failures", help, by_node) += 1.0;
        }
        for (node, record) in &ledger.nodes {
            let by_node = &[("ledger", name), ("node", &*Name::new(node))];
            // No replica can act on an unreadable record of an owed power-on, so it is overdue at once.
            let is_unreadable = record.unreadable_owed().is_some();
            let is_owed = is_unreadable || record.owed.is_some();
            let is_overdue = is_unreadable || record.owed.as_ref().is_some_and(|owed| owed.overdue);
            let cuts_left = record.cuts_left(record.budget.unwrap_or_default(), now);

            let help = "Whether the host is owed a power-on.";
            *self.series("tnr_power_on_owed", help, by_node) = is_owed.into();
            let help = "Whether an owed power-on has outlasted its timeout.";
            *self.series("tnr_power_on_overdue", help, by_node) = is_overdue.into();
            let help = "Power-offs that the host's budget still allows.";
            *self.series("tnr_budget_remaining", help, by_node) = cuts_left as f64;
            if let Some(probe) = &record.probe {
                let help = "Whether the last probe of the BMC succeeded.";
                *self.series("tnr_bmc_ready", help, by_node) = probe.ready.into();
                if let Some(health) = probe.health {
                    let help = "The host's health at the last probe: 0 OK, 1 Warning, 2 Critical.";
                    *self.series("tnr_hardware_health", help, by_node) = (health as u8).into();
                }
            }
            // Only a probe updates `online`, so it is left out for a node that is no longer probed.
            let mut probed = ledger.readiness.iter();
            if let Some(online) = record.seen.online
                && probed.any(|it| it.nodes.contains_key(node))
            {
                let help = "Whether Pacemaker last showed the node as online.";
                *self.series("tnr_node_online", help, by_node) = online.into();
            }
        }
    }

    fn readiness(&mut self, ledger_name: &str, readiness: &Readiness, is_current: bool) {
        let ledger = ("ledger", ledger_name);
        let is_unreachable = readiness.unreachable_since.is_some();
        let help = "Whether every failure that the site's template allows is covered.";
        *self.series("tnr_site_ready", help, &[ledger]) = (readiness.ready && is_current).into();
        let help = "Whether the last probe could not use the site's API.";
        *self.series("tnr_site_unreachable", help, &[ledger]) = is_unreachable.into();
        for (node, of_node) in &readiness.nodes {
            let node = ("node", &*Name::new(node));
            let help = "Whether a pause covers the node.";
            *self.series("tnr_paused", help, &[ledger, node]) = of_node.paused.into();
            for (service, state) in &of_node.services {
                let labels = &[ledger, node, ("service", &Name::new(service))];
                let help = "Whether the service on the node's host renews its Lease.";
                *self.series("tnr_host_service_up", help, labels) = state.up.into();
            }
            for (failure, coverage) in of_node.by_failure() {
                if coverage.state == CoverageState::NotAllowed || coverage.state.lacks_rescue() {
                    continue;
                }
                let failure = &failure.to_string();
                let reason = Name::new(coverage.reason.as_deref().unwrap_or("Covered"));
                let labels = &[ledger, node, ("failure", failure), ("reason", &reason)];
                let is_covered = coverage.state == CoverageState::Covered;
                let help = "Whether this kind of failure of the node would be remediated.";
                *self.series("tnr_node_covered", help, labels) = is_covered.into();
            }
        }
    }

    /// Sets the age of the latest Pacemaker sample.
    pub fn sample(&mut self, sampled_at: Timestamp) {
        let age = clock::wall().duration_since(sampled_at);
        let help = "Age of this cluster's latest Pacemaker sample.";
        *self.series("tnr_pacemaker_sample_age_seconds", help, &[]) = age.as_secs_f64();
    }

    /// Encodes these gauges and `metrics` in Prometheus's text format.
    pub fn render(self, metrics: &Metrics) -> prometheus::Result<String> {
        let registry = Registry::new();
        for ((name, help, label_names), series) in self.0 {
            let gauge = GaugeVec::new(Opts::new(name, help), &label_names)?;
            let gauge = register(&registry, gauge)?;
            for (label_values, value) in series {
                gauge.with_label_values(&label_values).set(value);
            }
        }
        let families = [metrics.registry.gather(), registry.gather()];
        prometheus::TextEncoder::new().encode_to_string(&families.concat())
    }

    /// The value of one series, which starts at zero.
    fn series(&mut self, name: &'static str, help: &'static str, labels: Labels) -> &mut f64 {
        let (label_names, label_values) = labels.iter().map(|it| (it.0, it.1.to_owned())).unzip();
        let series = self.0.entry((name, help, label_names)).or_default();
        series.entry(label_values).or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn exposition(ledger: serde_json::Value) -> String {
        let name = NamespacedName::new("n", "cluster");
        let mut gauges = ScrapeGauges::new(&name);
        gauges.ledger(&name, &serde_json::from_value(ledger).unwrap(), None);
        gauges.render(&Metrics::new().unwrap()).unwrap()
    }

    #[test]
    fn a_site_that_is_no_longer_probed_is_not_ready() {
        for (probed_at, value) in [(clock::wall(), 1), (Timestamp::UNIX_EPOCH, 0)] {
            let text = exposition(json!({"probedAt": probed_at, "readiness": {"ready": true}}));
            let series = format!("tnr_site_ready{{ledger=\"n/cluster\"}} {value}");
            assert!(text.contains(&series), "{text}");
        }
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
            let mut gauges = ScrapeGauges::new(&NamespacedName::default());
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
            let text = gauges.render(&Metrics::new().unwrap()).unwrap();
            let series = r#"tnr_remediation_exhausted{ledger="/",node=""} 1"#;
            assert_eq!(text.matches(series).count(), count, "{text}");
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
