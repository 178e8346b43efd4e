//! What many remediations, many Nodes and failing watches cost, in counts of requests.

mod holds;
mod probes;
mod watches;

use std::time::Duration;

use crate::harness::Site;
use crate::harness::requests::Traffic;

/// The requests during so many samples, which come one a second.
fn traffic_during(site: &Site, period: Duration) -> Traffic {
    let before = Traffic::so_far(&site.api);
    site.wait_for_samples(period.as_secs() as u32);
    before.since(&site.api)
}
