//! What happened in a run: each BMC's own log, and what the API held at each power request.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::harness::time::Instant;

use http::Method;
use serde_json::Value;

use crate::faults::step;
use crate::harness::api::{cluster_scoped_path, path};
use crate::harness::bmc::{Power, USERNAME};
use crate::harness::json::{condition, items, text};
pub use crate::harness::link::ProcessInfo;
use crate::harness::link::Sent;
use crate::harness::{
    API_VERSION, Api, ETCD_NAMESPACE, Host, Moment, NAMESPACE, NODE_A, NODE_B, Shape, Site,
};

/// The record of a whole run, which the promises are checked against.
#[derive(Clone, Debug)]
pub struct History {
    pub began: Instant,
    pub limits: Limits,
    pub hosts: Vec<HostHistory>,
    /// Each Off that was written into the ledger, and by whom.
    pub records: Vec<(OffRecord, ProcessInfo)>,
    /// The test deleted the ledger, or gave `tnr` a debt from another one.
    pub ledger_was_lost: bool,
}

/// The limits in the spec of the run's remediations.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub attempts: usize,
    pub boot: Duration,
    pub handoff: Duration,
}

/// What happened to one host in a run.
#[derive(Clone, Debug, Default)]
pub struct HostHistory {
    pub node: String,
    /// Each change of power. Every host starts on.
    pub transitions: Vec<(Instant, Power)>,
    /// When `tnr` read the host's state from the BMC.
    pub reads: Vec<Instant>,
    /// The resets that `tnr` sent.
    pub resets: Vec<Reset>,
    /// When the Node was tainted, and with which boot ID.
    pub taints: Vec<(Instant, String)>,
    /// How many cuts the ledger lists at the end of the run.
    pub cuts_counted: usize,
}

/// A power request from `tnr`, with its sender and the API's state at that time.
#[derive(Clone, Debug)]
pub struct Reset {
    pub at: Instant,
    /// The Redfish `ResetType`.
    pub kind: String,
    pub sender: ProcessInfo,
    pub api_state: ApiState,
}

/// The API's state as a power request went to the BMC.
#[derive(Clone, Debug, Default)]
pub struct ApiState {
    pub owed: Option<OffRecord>,
    pub peer_is_under_attempt: bool,
    pub peer_is_healthy_voter: bool,
    pub is_member: bool,
    pub is_unclean: bool,
    /// The sample is missing, or shows maintenance or an unclean peer.
    pub pacemaker_blocks_cut: bool,
    pub boot_id: String,
}

/// The ledger's `owed` entry for a node, which must be written before an Off is sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OffRecord {
    /// Identifies the attempt.
    pub since: String,
    /// Which of the attempt's Offs this is.
    pub number: u64,
    pub cut: String,
    pub driver: String,
    /// The attempt has been charged to the budget.
    pub counted: bool,
}

impl OffRecord {
    fn of(ledger: &Value, node: &str) -> Option<Self> {
        let cuts = &ledger["nodes"][node]["cuts"];
        let owed = &ledger["nodes"][node]["owed"];
        Some(Self {
            since: owed["since"].as_str()?.into(),
            number: owed["records"].as_u64()?,
            cut: text(&owed["cut"]).into(),
            driver: text(&owed["lease"]["driver"]).into(),
            counted: items(cuts).contains(&owed["since"]),
        })
    }
}

impl ApiState {
    /// Reads from the API everything that the promises need to know about this node and its peer.
    pub fn read(api: &Api, node: &str) -> Self {
        let peer = if node == NODE_A { NODE_B } else { NODE_A };
        let ledger = api.get(&path(API_VERSION, "PowerLedger", NAMESPACE, "cluster"));
        let sample = cluster_scoped_path(Shape::V1.api_version(), "PacemakerCluster", "cluster");
        let sample = &api.get(&sample)["status"];
        let voters = api.get(&path("v1", "ConfigMap", ETCD_NAMESPACE, "etcd-endpoints"));
        let [own, other] =
            [node, peer].map(|name| api.get(&cluster_scoped_path("v1", "Node", name)));

        let is_true = |part, kind| find(part, "conditions", "type", kind)["status"] == "True";
        let [member, partner] = [node, peer].map(|name| find(sample, "nodes", "nodeName", name));
        let address = &other["status"]["addresses"][0]["address"];
        let mut voters = voters["data"].as_object().into_iter().flatten();
        let stage = ledger["status"]["nodes"][peer]["owed"]["stage"].as_str();
        Self {
            owed: OffRecord::of(&ledger["status"], node),
            peer_is_under_attempt: stage.is_some_and(|stage| stage != "Watching"),
            peer_is_healthy_voter: condition(&other, "Ready")["status"] == "True"
                && is_true(find(partner, "resources", "name", "Etcd"), "Started")
                && voters.any(|(_, listed)| listed == address),
            is_member: is_true(member, "Online"),
            is_unclean: !is_true(member, "Clean"),
            pacemaker_blocks_cut: !is_true(partner, "Clean")
                || ![sample, member, partner]
                    .iter()
                    .all(|it| is_true(it, "InService")),
            boot_id: boot_id(&own),
        }
    }
}

fn find<'a>(owner: &'a Value, list: &str, key: &str, value: &str) -> &'a Value {
    let found = items(&owner[list]).iter().find(|it| it[key] == value);
    found.unwrap_or(&Value::Null)
}

fn boot_id(node: &Value) -> String {
    text(&node["status"]["nodeInfo"]["bootID"]).into()
}

/// What the links of a run's pods have seen.
pub struct Journal {
    api: Api,
    nodes_by_bmc: BTreeMap<SocketAddr, String>,
    pub records: Vec<(OffRecord, ProcessInfo)>,
    resets: Vec<(String, Reset)>,
    taints: Vec<(String, Instant, String)>,
}

impl Journal {
    pub fn new(site: &Site) -> Self {
        let hosts = [&site.a, &site.b];
        Self {
            api: site.api.clone(),
            nodes_by_bmc: hosts.map(|it| (it.bmc.socket(), it.name.clone())).into(),
            records: Vec::new(),
            resets: Vec::new(),
            taints: Vec::new(),
        }
    }

    /// Notes a request that is about to reach its server, or that has been accepted.
    pub fn record(&mut self, moment: Moment, request: &Sent) {
        match (moment, request.bmc, request.body["ResetType"].as_str()) {
            (Moment::Before, Some(bmc), Some(kind)) => self.record_reset(bmc, kind, &request.by),
            (Moment::After, None, _) if request.method == Method::PUT => {
                let old = step::replaced_status(request);
                self.record_ledger_write(old, &request.body["status"], &request.by);
            }
            (Moment::After, None, _) if step::names(request) == [step::TAINT] => {
                self.record_taint(&self.api.get(&request.path));
            }
            _ => {}
        }
    }

    fn record_reset(&mut self, bmc: SocketAddr, kind: &str, sender: &ProcessInfo) {
        let node = &self.nodes_by_bmc[&bmc];
        let reset = Reset {
            at: Instant::now(),
            kind: kind.into(),
            sender: sender.clone(),
            api_state: ApiState::read(&self.api, node),
        };
        self.resets.push((node.clone(), reset));
    }

    /// Records each Off that is in the `new` status of the ledger and not in the `old`.
    fn record_ledger_write(&mut self, old: &Value, new: &Value, writer: &ProcessInfo) {
        for node in [NODE_A, NODE_B] {
            let old = OffRecord::of(old, node).unwrap_or_default();
            if let Some(new) = OffRecord::of(new, node)
                && (new.since != old.since || new.number != old.number)
            {
                self.records.push((new, writer.clone()));
            }
        }
    }

    fn record_taint(&mut self, node: &Value) {
        let name = text(&node["metadata"]["name"]);
        self.taints
            .push((name.into(), Instant::now(), boot_id(node)));
    }

    /// Builds a host's history. The BMC's log says what was asked; the journal only adds by whom,
    /// and in what state.
    pub fn history_of(&self, host: &Host, ledger: &Value) -> HostHistory {
        let mut requests = host.bmc.requests();
        requests.retain(|request| request.user.as_deref() == Some(USERNAME));
        let mut recorded = self.resets.clone();
        let resets = requests.iter().filter_map(|request| {
            let kind = request.reset_type.as_ref()?;
            let is_it = |(node, reset): &(String, Reset)| *node == host.name && reset.kind == *kind;
            let index = recorded.iter().position(is_it);
            let (_, reset) = recorded.remove(index.expect("every reset passed a link"));
            Some(Reset {
                at: request.at,
                ..reset
            })
        });
        let reads = (requests.iter()).filter(|request| request.path == host.bmc.host().path());
        let taints = self.taints.iter().filter(|(node, ..)| *node == host.name);
        HostHistory {
            node: host.name.clone(),
            transitions: host.bmc.host().transitions(),
            resets: resets.collect(),
            reads: reads.map(|request| request.at).collect(),
            taints: taints.map(|(_, at, boot)| (*at, boot.clone())).collect(),
            cuts_counted: items(&ledger["nodes"][&host.name]["cuts"]).len(),
        }
    }
}

impl HostHistory {
    /// When the host went off, if it is off at that time.
    pub fn off_since(&self, at: Instant) -> Option<Instant> {
        let (since, power) = self
            .transitions
            .iter()
            .rfind(|(changed_at, _)| *changed_at <= at)?;
        (*power == Power::Off).then_some(*since)
    }

    /// The resets that take power away.
    pub fn cuts(&self) -> impl Iterator<Item = &Reset> {
        self.resets.iter().filter(|reset| reset.kind != "On")
    }
}
