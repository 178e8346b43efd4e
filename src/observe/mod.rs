//! Builds the planner's [`Snapshot`] from uncached reads, and writes nothing. What cannot be read
//! becomes a message in the snapshot. Only when the sample and the ledger were seen to change comes
//! from this process's memory, in [`Site`].

pub mod checkers;
pub mod fleet;
pub mod pacemaker;
pub mod remediation;
mod site;
pub mod survey;
mod target;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use parking_lot::Mutex;

use self::checkers::Labels;
pub use self::site::{Site, Sites};
pub use self::target::Target;
use crate::api::ledger::NamespacedName;
use crate::api::names::PAUSED;
use crate::api::spec::Template;
use crate::api::{PowerLedger, TwoNodeRemediation};
use crate::bmc::Network;
use crate::clock;
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::plan::facts::belonging::Namespaces;
use crate::plan::{LedgerFacts, NodeFacts, Replica, Snapshot, Uptime};
use crate::platform::metal3::BareMetalHost;
use crate::platform::{cluster_api, node};
use crate::store::LedgerStore;

/// What is the same for every observation of one process.
pub struct Observer {
    /// The cluster that holds the remediations and ledgers. It may be the site too.
    pub management: KubeClient,
    /// The controller's namespace.
    pub namespace: String,
    /// The values of `--fleet-namespace`.
    pub fleet_namespaces: Vec<String>,
    pub own_node: Option<String>,
    /// This replica's name in a lease.
    pub replica_id: String,
    pub dry_run: bool,
    pub sites: Sites,
    /// How long the management cluster has lately taken to answer one read.
    pub read_time: Mutex<Duration>,
    /// How BMCs are reached.
    pub network: Network,
}

/// A snapshot, and the objects behind it. Their versions are the preconditions of any write.
pub struct Observed {
    pub snapshot: Snapshot,
    pub remediation: TwoNodeRemediation,
    pub target: Target,
    pub site: Arc<Site>,
    /// The cluster that holds the Node.
    pub workload: Result<KubeClient, String>,
    /// `None` if there is none, or it cannot be read.
    pub node: Option<Node>,
    /// The same for the other Node of the Pacemaker cluster.
    pub peer: Option<Node>,
    /// An error if the host, or the Machine that leads to it, cannot be read.
    pub host: Result<Option<BareMetalHost>, String>,
    pub store: LedgerStore,
}

impl Observed {
    /// Brings the snapshot up to date with the store, which may have read or written the ledger since.
    pub fn refresh_ledger(&mut self) {
        // When the ledger was read is unknown here, so it counts as an old read.
        self.site.record_ledger(&self.store, Duration::ZERO);
        let snapshot = &mut self.snapshot;
        snapshot.ledger = self.store.ledger();
        snapshot.ledger_facts = ledger_facts(self.store.object.as_deref());
        snapshot.ledger_history = self.site.ledger_history();
        snapshot.paused = pause(&self.remediation, &self.store);
    }

    /// The labels of the Node and of its Machine, by which a health checker selects it.
    pub fn labels(&self) -> Labels<'_> {
        Labels {
            node: self.node.as_ref().map(Node::labels),
            machine: self.target.machine.as_ref().map(ResourceExt::labels),
        }
    }

    /// The Node whose BMC is looked for. At a site that does not answer, the Machine gives its name
    /// and the ledger its UUID. That serves for a look or a wake, and never for an attempt.
    pub fn node_or_stand_in(&self) -> Option<Node> {
        if self.node.is_some() || !self.site.id.remote || self.snapshot.node_is_gone {
            return self.node.clone();
        }
        let name = self.target.node_name.as_ref().ok()?;
        let uuid = self
            .store
            .node_record(name)
            .and_then(|it| it.system_uuid.as_deref());
        Some(node::stand_in(name, uuid.unwrap_or_default()))
    }
}

/// The remediation that this template would give now.
pub fn supposed(template: &Template) -> TwoNodeRemediation {
    let mut remediation = template.remediation("hypothetical");
    remediation.metadata.creation_timestamp = Some(Time(clock::wall()));
    remediation
}

impl Observer {
    /// `None` if the remediation does not exist. It fails only if that or the ledger cannot be read.
    pub async fn observe(&self, name: &NamespacedName) -> Result<Option<Observed>, Error> {
        let began = clock::uptime();
        let remediations = self.management.namespaced(&name.namespace);
        let Some(remediation) = remediations.get(&name.name).await? else {
            return Ok(None);
        };
        let average = *self.read_time.lock();
        *self.read_time.lock() = (average * 3 + (clock::uptime() - began)) / 4;
        let target = Target::of(self, &remediation).await;
        let site = self.sites.get(&target.site);
        let workload = site.connect(&self.management).await;
        let observed = self.observe_with(remediation, target, workload, began);
        Ok(Some(observed.await?))
    }

    /// The same for a remediation that is at hand, or only [`supposed`], whose target is known and
    /// whose site has been connected to.
    async fn observe_with(
        &self,
        remediation: TwoNodeRemediation,
        mut target: Target,
        workload: Result<KubeClient, String>,
        began: Uptime,
    ) -> Result<Observed, Error> {
        let management = &self.management;
        let site = self.sites.get(&target.site);
        let (store, sample, node) = tokio::join!(
            site.read_ledger(management),
            pacemaker::sample(&workload, &site),
            async {
                let name = target.node_name.as_ref()?;
                node::read(workload.as_ref()?, name).await
            }
        );
        let mut store = store?;
        if let Some(cluster) = &target.cluster {
            store.owners = vec![cluster.as_owner()];
        }

        let name = target.node_name.clone().unwrap_or_default();
        let found = node.as_ref().ok().and_then(Option::as_ref);
        let (peer, (machine_found, host), on_target) = tokio::join!(
            pacemaker::peer_evidence(&workload, &site, &sample, &name),
            async {
                let machine_found = target.find_machine(management, found).await;
                (machine_found, target.host(management).await)
            },
            self.runs_on(&site, found)
        );

        let machine = target.machine.as_ref();
        let snapshot = Snapshot {
            now: clock::now(),
            observed_at: began,
            replica: self.replica(on_target),
            site: site.id.clone(),
            remediation: remediation::facts(&remediation),
            related: Vec::new(),
            paused: pause(&remediation, &store),
            ledger: store.ledger(),
            ledger_facts: ledger_facts(store.object.as_deref()),
            ledger_history: site.ledger_history(),
            target: machine_found
                .clone()
                .and_then(|()| target_facts(&node, &name)),
            node_is_gone: matches!(node, Ok(None)),
            peer: peer.node.as_ref().map(node::facts).map_err(String::clone),
            machine: machine.map(|it| cluster_api::machine_facts(it, target.cluster.as_ref())),
            machine_is_gone: target.machine_is_gone,
            host: host
                .clone()
                .map(|host| host.as_ref().map(BareMetalHost::facts)),
            unlisted: sample.listed.is_some_and(|listed| !listed.contains(&name)),
            pacemaker: sample.view,
            samples: *site.samples.lock(),
            fences: peer.fences,
            voters: peer.voters,
            bmc: None,
            earlier_bmc: None,
        };
        Ok(Observed {
            snapshot,
            remediation,
            target,
            site,
            workload,
            node: node.ok().flatten(),
            peer: peer.node.ok(),
            host: machine_found.and(host),
            store,
        })
    }

    /// This process, as `plan` knows it.
    pub fn replica(&self, on_target: bool) -> Replica {
        Replica {
            id: self.replica_id.clone(),
            on_target,
            dry_run: self.dry_run,
        }
    }

    pub fn namespaces(&self) -> Namespaces<'_> {
        remediation::namespaces(&self.namespace, &self.fleet_namespaces)
    }

    pub fn is_own_node_name(&self, name: &str) -> bool {
        self.own_node.as_deref() == Some(name)
    }

    async fn runs_on(&self, site: &Site, node: Option<&Node>) -> bool {
        let Some(node) = node.filter(|node| self.is_own_node_name(&node.name_any())) else {
            return false;
        };
        if !site.id.remote {
            return true;
        }
        // A site may reuse our Node's name, or may be this very cluster managing itself.
        match node::read(&self.management, &node.name_any()).await {
            Ok(Some(own)) => own.uid() == node.uid(),
            _ => true,
        }
    }
}

fn target_facts(node: &Result<Option<Node>, String>, name: &str) -> Result<NodeFacts, String> {
    node.as_ref()?.as_ref().map(node::facts).ok_or_else(|| {
        format!(
            "There is no Node {name}. Name the remediation after an existing Node, or delete it."
        )
    })
}

/// What the metadata of a ledger says, which need not exist.
pub fn ledger_facts(ledger: Option<&PowerLedger>) -> LedgerFacts {
    LedgerFacts {
        uid: ledger.and_then(PowerLedger::uid),
        is_paused: ledger.is_some_and(|it| it.has_annotation(PAUSED)),
    }
}

/// Where our own pause annotation is set, apart from the Node.
fn pause(remediation: &TwoNodeRemediation, store: &LedgerStore) -> Option<String> {
    if remediation.has_annotation(PAUSED) {
        return Some(format!("annotation {PAUSED} on this remediation"));
    }
    let ledger = store
        .object
        .as_ref()
        .filter(|it| it.has_annotation(PAUSED))?;
    let name = ledger.namespaced_name();
    Some(format!("annotation {PAUSED} on PowerLedger {name}"))
}
