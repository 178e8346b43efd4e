//! Getting the controller's word on the coverage that a check has found.

use std::time::Duration;

use tokio::time::sleep;

use super::{Finding, NodeReport, Severity};
use crate::api::{GoDuration, Ledger};
use crate::clock;
use crate::kubernetes::Error;
use crate::observe::survey::SiteVisit;
use crate::plan::readiness::coverage::Installation;
use crate::plan::readiness::verdict::{self, Report};
use crate::store::LedgerStore;

/// A probe of a site whose BMCs answer takes a few seconds.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(250);

/// Combines each node's coverage with the controller's. It first asks the controller to look again where
/// the two differ, and always in a strict check, because the controller may have lost a right since.
pub async fn consult(
    visit: &SiteVisit<'_>,
    installation: &Installation,
    interval: Option<GoDuration>,
    is_strict: bool,
    nodes: &mut [NodeReport],
) -> Result<Vec<Finding>, Error> {
    let mut findings = Vec::new();
    let mut store = visit.open_ledger().await?;
    let current = |ledger: &Ledger| {
        let is_current = verdict::outdated_probe(ledger, interval, clock::wall()).is_none();
        ledger.readiness.clone().filter(|_| is_current)
    };
    let before = store.ledger();
    let mut readiness = current(&before);
    let needs_probe = |node: &NodeReport| {
        let mut found = node.coverage.iter();
        found.any(|it| is_strict || verdict::is_disputed(&node.name, it, readiness.as_ref()))
    };
    let mut has_answered = false;
    if nodes.iter().any(needs_probe) && verdict::can_be_asked(&before, installation) {
        match ask(&mut store).await {
            Ok(true) => (has_answered, readiness) = (true, store.ledger().readiness),
            Ok(false) if is_strict => readiness = None,
            Ok(false) => findings.push(Severity::NotChecked.of(
                "The controller has not answered a request to probe again, so its earlier report counts.",
            )),
            Err(error) => findings.push(Severity::NotChecked.of(format!(
                "The controller cannot be asked to probe again, so its earlier report counts: {error}."
            ))),
        }
    }
    let after = store.ledger();
    for node in nodes {
        let Some(found) = &node.coverage else {
            continue;
        };
        let probed_at = |ledger: &Ledger| Some(ledger.nodes.get(&node.name)?.probe.as_ref()?.at);
        let report = match has_answered && probed_at(&after) != probed_at(&before) {
            true => Report::Confirmed,
            false => Report::Earlier,
        };
        let combined = verdict::combine(&node.name, found, readiness.as_ref(), report);
        findings.extend(node.accept_verdict(combined));
    }
    Ok(findings)
}

/// Asks for a probe, and returns whether the ledger has its result in time.
async fn ask(store: &mut LedgerStore) -> Result<bool, Error> {
    let request = store.request_probe().await?;
    let deadline = clock::uptime() + PATIENCE;
    while clock::uptime() < deadline {
        sleep(POLL).await;
        store.read().await?;
        let readiness = store.ledger().readiness;
        if readiness.is_some_and(|it| it.probe_request.as_ref() == Some(&request)) {
            return Ok(true);
        }
    }
    Ok(false)
}
