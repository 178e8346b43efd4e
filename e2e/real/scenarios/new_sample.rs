//! A cut follows a new sample, however rarely one comes and however slow the BMC is.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::json::{seconds_ago, text, timestamp};
use crate::harness::{Host, Shape, wait_within};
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
#[ignore = "takes over a minute"]
fn with_a_sample_that_lasts_for_a_minute_a_slow_bmc_is_cut_within_two() {
    let site = site_where(Host::hang);
    // The worst case: a sample comes just after the wait has ended, so that only one more counts.
    let a_sample_at = Timestamp::now().as_second() + 2;
    let latest_sample = move |at: Timestamp| {
        let since = (at.as_second() - a_sample_at).rem_euclid(60);
        Timestamp::from_second(at.as_second() - since).unwrap()
    };
    site.override_samples(move |status| {
        let taken_at = text(&status["lastUpdated"]).parse().unwrap();
        status["lastUpdated"] = timestamp(latest_sample(taken_at)).into();
    });
    let delay = Duration::from_secs(20);
    site.b
        .bmc
        .inject(Fault::new(When::Read, Effect::Slow(delay)));
    // The host failed ten minutes ago, so its wait has ended when the remediation is created. The
    // controller's first probe meets the BMC at the same moment.
    let case = Case::start(site, json!({}));
    let created_at = Timestamp::now();
    let cut_at = wait_within(Duration::from_mins(5), "the cut", || {
        (!case.site.b.resets().is_empty()).then(Timestamp::now)
    });
    let used_sample = latest_sample(cut_at);
    let samples = (used_sample.duration_since(latest_sample(created_at))).as_mins();
    println!(
        "cut {:#} after the wait, on sample {samples}",
        cut_at.duration_since(created_at)
    );
    assert!(samples <= 2, "{created_at} to {cut_at}");
    let sample_age = cut_at.duration_since(used_sample);
    assert!(sample_age.as_secs() <= 15, "{sample_age:#}");
    assert_eq!(case.site.b.resets()[0], "ForceOff");
}
