//! A site whose node-b has a BMC with evidence, which `tnr` has probed while the node was healthy.

use std::time::Duration;

use serde_json::{Value, json};

pub use crate::harness::bmc::documents::*;
pub use crate::harness::bmc::{Bmc, Effect, Fault, Reply, When};
use crate::harness::json::{items, text};
use crate::harness::remediation::by_hand;
use crate::harness::{NODE_B, Remediation, Site, Tnr, wait_for, wait_until};
pub use crate::harness::{assert_mentions, each_case, pass};
pub use crate::scenarios::case::{BOOT, HARD_CYCLE, NOTHING, healthy_site};

pub const DIMM: &str = "Uncorrectable memory error in DIMM 4";
pub const FAN: &str = "Fan 2 has stopped";
/// Long enough for a probe, whose interval has some jitter.
pub const PROBE: Duration = Duration::from_secs(330);

pub struct ProbedSite {
    pub site: Site,
    pub tnr: Tnr,
}

impl ProbedSite {
    /// Starts with the standard documents, as `prepare` has changed them.
    pub fn start(prepare: impl FnOnce(&Bmc)) -> Self {
        Self::bare(|bmc| {
            bmc.equip();
            prepare(bmc);
        })
    }

    pub fn bare(prepare: impl FnOnce(&Bmc)) -> Self {
        let site = healthy_site();
        prepare(&site.b.bmc);
        let tnr = site.tnr().start();
        let probed = Self { site, tnr };
        wait_until("a checkup", || probed.hardware()["baselines"].is_array());
        probed
    }

    pub fn bmc(&self) -> &Bmc {
        &self.site.b.bmc
    }

    /// The ledger's record of node-b's hardware.
    pub fn hardware(&self) -> Value {
        self.site.ledger()["nodes"][NODE_B]["hardware"].take()
    }

    /// Hangs node-b, and asks for its remediation with no wait for `boot`.
    pub fn hang(&self) -> Remediation {
        self.site.b.hang();
        self.site.take_sample();
        wait_until("the node to be seen offline", || {
            self.site.ledger()["nodes"][NODE_B]["seen"]["online"] == false
        });
        let mut remediation = by_hand(NODE_B, &json!({}));
        remediation["metadata"]["annotations"] = json!({"remediation.twonode.io/waive-boot": "1"});
        Remediation::create(&self.site.api, &remediation)
    }

    /// Hangs node-b while `happen` changes what its BMC shows, and returns the cause once it has recovered.
    pub fn cause_after(&self, happen: impl FnOnce(&Bmc)) -> Value {
        let earlier = self.incidents().len();
        happen(self.bmc());
        self.hang().wait_until_gone();
        self.concluded(earlier)["cause"].take()
    }

    /// Waits until the incident with this number has ended and its log has been read for the last time.
    pub fn concluded(&self, number: usize) -> Value {
        wait_until("the last reading of the log", || {
            let incident = &self.site.ledger()["incidents"][number];
            incident["outcome"].is_object() && incident["inquiry"].is_null()
        });
        self.incidents().remove(number)
    }

    pub fn history(&self, arguments: &[&str]) -> String {
        let output = self.site.tnr().output(&[&["history"], arguments].concat());
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn incidents(&self) -> Vec<Value> {
        let printed: Value = serde_json::from_str(&self.history(&["-o", "json"])).unwrap();
        items(&printed["incidents"]).to_vec()
    }

    /// Waits for an Event on node-b with this reason, and returns its message.
    pub fn node_event(&self, reason: &str) -> String {
        wait_for(&format!("the Event {reason}"), || {
            let events = self.site.api.list("/api/v1/events");
            let is_it =
                |it: &&Value| it["involvedObject"]["kind"] == "Node" && it["reason"] == reason;
            Some(text(&events.iter().find(is_it)?["message"]).to_owned())
        })
    }

    /// What `tnr check` reports of node-b.
    pub fn check(&self) -> Value {
        let output = self.site.tnr().output(&["check", NODE_B, "-o", "json"]);
        let mut report: Value = serde_json::from_slice(&output.stdout).unwrap();
        report["nodes"][0].take()
    }

    /// The paths of the requests that node-b's BMC gets meanwhile, apart from those for the system.
    pub fn requests_during(&self, work: impl FnOnce()) -> Vec<String> {
        let earlier = self.bmc().requests().len();
        work();
        let requests = self.bmc().requests().into_iter().skip(earlier);
        let paths = requests
            .take_while(|it| it.reset_type.is_none())
            .map(|it| it.path);
        paths.filter(|it| *it != self.bmc().host().path()).collect()
    }
}

#[track_caller]
pub fn assert_cause(cause: &Value, kind: &str, words: &str) {
    assert_eq!(cause["kind"], kind, "{cause}");
    assert_mentions(text(&cause["message"]), &[words]);
}

/// Changes what the system's document says.
pub fn set_in_system(bmc: &Bmc, property: &str, value: Value) {
    bmc.edit(&bmc.host().path(), |system| system[property] = value);
}
