//! What ends `tnr run`, and what does not.

use std::time::Duration;

use serde_json::json;

use crate::harness::{Host, Outage, crds, pass};
use crate::scenarios::case::*;

#[test]
fn without_our_crds_it_says_in_one_line_what_to_do() {
    let site = healthy_site();
    for definition in crds::ours() {
        crds::uninstall(&site.api, &definition);
    }
    let tnr = site.tnr().spawn();
    assert!(!tnr.wait_for_exit().success());
    let output = tnr.log();
    assert_eq!(output.lines().count(), 1, "{output}");
    assert_mentions(&output, &["tnr crds"]);
}

#[test]
fn it_outlives_a_long_api_outage() {
    let site = site_where(Host::stay_off);
    let tnr = site.tnr().start();
    site.cluster.set_outage(Some(Outage::Silent));
    pass(Duration::from_mins(10));
    tnr.assert_running();
    site.cluster.set_outage(None);
    site.remediate(&site.b, json!({}));
    site.b.wait_for_resets(&["On"]);
}
