//! A power-off follows a new sample, however rarely one comes and however slow the BMC is.

use std::time::Duration;

use serde_json::json;

use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::json::{seconds_ago, timestamp};
use crate::harness::{Host, Shape, pass, time};
use crate::scenarios::case::*;

#[test]
fn a_host_that_an_old_sample_shows_as_offline_is_not_cut() {
    let site = site_where(Host::hang);
    let taken_at = timestamp(seconds_ago(50));
    site.override_samples(move |status| status["lastUpdated"] = taken_at.as_str().into());
    site.publish_as(None);
    site.set_voters(&[&site.b]);
    let case = Case::start(site, json!({"timeouts": {"stale": "10m"}}));
    case.holds("PeerNotVoter");
    case.site.set_voters(&[&case.site.a]);
    assert_mentions(&case.holds("PacemakerStale"), &["new sample"]);

    case.site.clear_overrides();
    case.site.publish_as(Some(Shape::V1));
    case.recovers_after(HARD_CYCLE);
}

#[test]
fn a_host_with_a_slow_bmc_is_powered_off_at_the_first_sample_after_it_has_been_read() {
    let site = site_where(Host::hang);
    let delay = Duration::from_secs(20);
    site.b
        .bmc
        .inject(Fault::new(When::Read, Effect::Slow(delay)));
    // Samples come while the BMC is read, and the controller's first probe meets the BMC at the same moment.
    pass(Duration::from_secs(58));
    let case = Case::start(site, json!({}));

    case.site.b.wait_for_resets(&["ForceOff"]);
    let powered_off_at = time::now().as_second();
    let mut reads = case.site.b.bmc.requests();
    reads.retain(|it| it.method == "GET");
    assert!(reads.len() <= 4, "{reads:#?}");
    // A sample is taken on each full minute.
    let since_last_answer = reads.last().unwrap().at.elapsed() - delay;
    assert!(since_last_answer < Duration::from_mins(1));
    let sample_age = powered_off_at % 60;
    assert!(sample_age <= 15, "the sample was {sample_age} s old");
}
