//! A cut follows a new sample, however rarely one comes and however slow the BMC is.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::case::*;
use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::json::{seconds_ago, text, timestamp};
use crate::harness::{Host, Shape, wait_within};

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
    site.override_samples(|status| {
        let taken_at: Timestamp = text(&status["lastUpdated"]).parse().unwrap();
        let minute = Timestamp::from_second(taken_at.as_second() / 60 * 60).unwrap();
        status["lastUpdated"] = timestamp(minute).into();
    });
    let delay = Duration::from_secs(20);
    site.b
        .bmc
        .inject(Fault::new(When::Read, Effect::Slow(delay)));
    // The host failed ten minutes ago, so its wait has ended when the remediation is created.
    let case = Case::start(site, json!({}));
    let created_at = Timestamp::now();
    let cut_at = wait_within(Duration::from_mins(5), "the cut", || {
        (!case.site.b.resets().is_empty()).then(Timestamp::now)
    });
    let samples = cut_at.as_second() / 60 - created_at.as_second() / 60;
    println!(
        "cut {:#} after the wait, on sample {samples}",
        cut_at.duration_since(created_at)
    );
    assert!(samples <= 2, "{created_at} to {cut_at}");
    assert!(cut_at.as_second() % 60 <= 15, "{cut_at}");
    assert_eq!(case.site.b.resets()[0], "ForceOff");
}
