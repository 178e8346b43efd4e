//! How a service's actions, and the outage that they ended, get into its Lease.
//!
//! The Lease's own last renewal tells when the API went down. That is stored in etcd, so it outlasts a
//! power loss, and the host need not write the time to its disk all day.

use jiff::Timestamp;

use crate::api::{ApiOutage, GoDuration, RescueEvent};
use crate::plan::facts::{HostService, SERVICE_RENEWS_EVERY, after};
use crate::plan::ledger::keep_last;

/// Enough for all the actions that a record can hold, if each had an outage of its own.
const MAX_OUTAGES: usize = 10;

/// The outages for the renewal at `now` of the Lease that is `stored`. `unreported` are the actions in the
/// service's record, which an earlier renewal may have entered already.
pub fn at_renewal(
    stored: Option<&HostService>,
    unreported: &[RescueEvent],
    now: Timestamp,
) -> Vec<ApiOutage> {
    let report = stored.and_then(|it| it.report.as_ref());
    let mut outages = report.map_or_else(Vec::new, |it| it.outages.clone());
    let missed_a_renewal = |at: &Timestamp| now > after(*at, GoDuration(2 * SERVICE_RENEWS_EVERY));
    if let Some(since) = stored.and_then(|it| it.renewed_at).filter(missed_a_renewal) {
        // One without actions only serves to date the outage in which the other host has just acted.
        outages.retain(|it| !it.actions.is_empty());
        outages.push(ApiOutage {
            since: Some(since),
            until: now,
            actions: Vec::new(),
        });
    }
    for action in unreported {
        let mut known = outages.iter().flat_map(|it| &it.actions);
        if known.any(|it| it.at == action.at) {
            continue;
        }
        // An outage that an earlier renewal entered may be in the ledger, and must not change.
        let is_its_outage = |it: &&mut ApiOutage| {
            it.until == now
                && it
                    .since
                    .is_some_and(|since| since <= action.at && action.at <= now)
        };
        match outages.iter_mut().find(is_its_outage) {
            Some(outage) => outage.actions.push(action.clone()),
            None => outages.push(ApiOutage {
                since: None,
                until: now,
                actions: vec![action.clone()],
            }),
        }
    }
    keep_last(&mut outages, MAX_OUTAGES);
    outages
}
