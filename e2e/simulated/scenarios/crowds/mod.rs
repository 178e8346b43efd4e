//! What many remediations, many Nodes and failing watches cost, in counts of requests.

mod holds;
mod overtaking;
mod probes;
mod watches;

use std::time::Duration;

use crate::harness::requests::Traffic;
use crate::harness::{Site, pass};

/// Lets this much time pass, and counts the requests in it.
fn traffic_during(site: &Site, period: Duration) -> Traffic {
    let before = Traffic::so_far(&site.api);
    pass(period);
    before.since(&site.api)
}
