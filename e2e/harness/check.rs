//! Running `tnr check`, and reading what it prints.

use serde_json::Value;

use super::{Launcher, Site, Tnr, wait_until};

/// The result that a test expects of `tnr check`.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Pass,
    Fail,
}

/// A site whose controller has probed both BMCs, as after an installation.
pub fn installed() -> (Site, Tnr) {
    let site = Site::start();
    let tnr = site.tnr().start();
    wait_for_probes(&site, "2/2");
    (site, tnr)
}

/// Waits until the ledger counts so many working BMCs, such as `1/2`.
#[track_caller]
pub fn wait_for_probes(site: &Site, ready: &str) {
    wait_until("the probes", || site.ledger()["bmcsReady"] == ready);
}

/// The JSON report, whose verdict must agree with the exit status.
#[track_caller]
pub fn report(launcher: &Launcher, arguments: &[&str], verdict: Verdict) -> Value {
    let output = launcher.output(&[&["check", "-o", "json"], arguments].concat());
    let report: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let ok = verdict == Verdict::Pass;
    assert_eq!(report["ok"], ok, "{report:#}");
    assert_eq!(output.status.code(), Some(i32::from(!ok)));
    report
}
