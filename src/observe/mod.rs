//! Builds the planner's [`Snapshot`] from uncached reads, and writes nothing. What cannot be read
//! becomes a message in the snapshot. Only when the sample and the ledger were seen to change comes
//! from this process's memory, in [`Site`].

pub mod checkers;
pub mod fleet;
pub mod pacemaker;
pub mod rehearsal;
pub mod remediation;
mod site;
pub mod site_installation;
pub mod site_secrets;
pub mod survey;
mod target;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use parking_lot::Mutex;

use self::checkers::Labels;
pub use self::site::{Site, Sites};
pub use self::target::Target;

use crate::api::{NamespacedName, Template, TwoNodeRemediation};
use crate::bmc::{BmcContext, BmcSession, sharing};
use crate::clock;
use crate::kubernetes::{Error, KubeClient};
use crate::plan::facts::belonging::Namespaces;
use crate::plan::{BmcObservation, NodeFacts, Pause, Replica, Snapshot, Uptime};
use crate::platform::metal3::BareMetalHost;
use crate::platform::{cluster_api, ledger, node};
use crate::store::LedgerStore;

/// What is the same for every observation of one process.
pub struct Observer {
    /// The cluster that holds the remediations and ledgers. It may be the site too.
    pub management: KubeClient,
    pub namespaces: Namespaces,
    pub own_node: Option<String>,
    /// This replica's name in a lease.
    pub replica_id: String,
    pub dry_run: bool,
    /// The replica's `--paused`.
    pub pause: Option<Pause>,
    pub sites: Sites,
    /// How long the management cluster has lately taken to answer one read.
    pub read_time: Mutex<Duration>,
    pub bmc: BmcContext,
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
        snapshot.ledger_facts = ledger::facts(self.store.object.as_deref());
        snapshot.ledger_history = self.site.ledger_history();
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
        let record = self.store.node_record(name);
        let uuid = record.and_then(|it| it.system_uuid.as_deref());
        Some(node::stand_in(name, uuid.unwrap_or_default()))
    }
}

/// A remediation with the default spec, as it would be made now.
pub fn supposed() -> TwoNodeRemediation {
    Template::default().remediation("hypothetical", clock::wall())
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
        let (peer, pacemaker_node, (machine_found, host), on_target) = tokio::join!(
            pacemaker::peer_evidence(&workload, &site, &sample, &name),
            pacemaker::node_beside_worker(&workload, &sample, &name),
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

            ledger: store.ledger(),
            ledger_facts: ledger::facts(store.object.as_deref()),
            ledger_history: site.ledger_history(),
            target: machine_found
                .clone()
                .and(pacemaker_node.clone())
                .and(target_facts(&node, &name)),
            node_is_gone: matches!(node, Ok(None)),
            peer: peer.node.as_ref().map(node::facts).map_err(String::clone),
            pacemaker_node: pacemaker_node.ok().flatten().as_ref().map(node::facts),
            machine: machine.map(|it| cluster_api::machine_facts(it, target.cluster.as_ref())),
            machine_is_gone: target.machine_is_gone,
            host: host.clone().map(|it| it.as_ref().map(BareMetalHost::facts)),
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

    /// Puts a session's latest reading into the snapshot, with where the other nodes' addresses lead.
    pub async fn add_session(&self, observed: &mut Observed, session: &BmcSession) {
        let (snapshot, node) = (&observed.snapshot, session.node.clone());
        let mut bmc = BmcObservation::new(node, session.reading(), snapshot.now.uptime, 0.0);
        let preflight = sharing::preflight(&self.management, &observed.workload, snapshot, session);
        bmc.preflight = Some(preflight.await);
        observed.snapshot.bmc = Some(bmc);
    }

    /// This process, as `plan` knows it.
    pub fn replica(&self, on_target: bool) -> Replica {
        Replica {
            id: self.replica_id.clone(),
            on_target,
            dry_run: self.dry_run,
            pause: self.pause.clone(),
        }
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
    let cure = "Name the remediation after an existing Node, or delete it.";
    let facts = node.as_ref()?.as_ref().map(node::facts);
    facts.ok_or_else(|| format!("There is no Node {name}. {cure}"))
}
