//! Builds the planner's [`Snapshot`] from uncached reads. What cannot be read becomes a message.

pub mod credentials;
pub mod machine;
pub mod node;
pub mod pacemaker;
pub mod site;
pub mod target;

use std::sync::Arc;

use jiff::Timestamp;

use self::machine::Host;
use self::node::Node;
use self::site::{Site, Sites};
use self::target::Target;
use crate::api::ledger::Ledger;
use crate::api::names::{DRILL, NHC_HEALTHY_DELAY, NHC_TIMED_OUT, PAUSED};
use crate::kubernetes::{Error, Kube, LedgerObject, Remediation, kinds, resources};
use crate::plan::{Bmc, Request, Snapshot};

/// What is the same for every observation of one process.
pub struct Observer {
    /// The cluster that holds the remediations.
    pub home: Kube,
    pub namespace: String,
    pub own_node: Option<String>,
    pub dry_run: bool,
    pub sites: Sites,
}

/// A snapshot, and the objects behind it that may be written next.
pub struct Observed {
    pub snapshot: Snapshot,
    pub target: Target,
    pub site: Arc<Site>,
    /// The cluster that holds the Node.
    pub workload: Result<Kube, String>,
    /// `Ok(None)` when it is certain that there is none.
    pub node: Result<Option<Node>, String>,
    pub host: Result<Option<Host>, String>,
    pub ledger: Option<LedgerObject>,
}

impl Observed {
    /// Empty if the remediation leads to no Node.
    pub fn node_name(&self) -> String {
        self.target.node_name.clone().unwrap_or_default()
    }
}

impl Observer {
    /// Fails only if the ledger cannot be read: without it nothing can be said.
    pub async fn observe(&self, remediation: &Remediation) -> Result<Observed, Error> {
        self.observe_target(remediation, Target::of(self, remediation).await)
            .await
    }

    pub async fn observe_target(
        &self,
        remediation: &Remediation,
        mut target: Target,
    ) -> Result<Observed, Error> {
        let site = self.sites.get(&target.site);
        let workload = site.connect(&self.home).await;
        let read_node = async { node::read(workload.as_ref()?, target.node_name.as_ref()?).await };
        let read_sample =
            async { Ok::<_, String>(pacemaker::sample(workload.as_ref()?, &site).await) };
        let read_ledger = self.home.get::<LedgerObject>(
            &resources::LEDGERS,
            &site.id.ledger.namespace,
            &site.id.ledger.name,
        );
        let (ledger, node, sample) = tokio::join!(read_ledger, read_node, read_sample);
        let (ledger, sample) = (
            ledger?,
            sample.unwrap_or_else(pacemaker::Sample::unreadable),
        );

        let name = target.node_name.clone().unwrap_or_default();
        let found = node.as_ref().ok().and_then(Option::as_ref);
        let read_host = async {
            target.find_machine(&self.home, found).await?;
            Ok::<_, String>(machine::host(&self.home, target.machine.as_ref()).await)
        };
        let (pair, host, on_target) = tokio::join!(
            pacemaker::pair(&workload, &sample, &name),
            read_host,
            self.runs_on(&site, found)
        );
        let (facts, host) = match host {
            Ok(host) => (
                node.clone()
                    .and_then(|node| node::facts_of(node.as_ref(), &name)),
                host,
            ),
            Err(why) => (Err(why), Ok(None)),
        };

        let ledger_paused = ledger
            .as_ref()
            .and_then(|ledger| ledger.metadata.annotations.as_ref())
            .is_some_and(|all| all.contains_key(PAUSED));
        let own_pause = [
            (remediation.metadata.has(PAUSED), "this remediation".into()),
            (ledger_paused, format!("PowerLedger {}", site.id.ledger)),
        ];
        let paused = own_pause
            .into_iter()
            .find_map(|(set, place): (bool, String)| {
                set.then(|| format!("annotation {PAUSED} on {place}"))
            });
        let snapshot = Snapshot {
            now: Timestamp::now(),
            request: request(remediation),
            paused: paused.or_else(|| target.paused.clone()),
            duplicate_of: None,
            on_target,
            dry_run: self.dry_run,
            ledger: ledger
                .as_ref()
                .map_or_else(Ledger::default, |ledger| ledger.status.clone()),
            target: facts,
            peer: pair.peer,
            machine: target.machine.as_ref().map(machine::Machine::facts),
            host_maintenance: host
                .as_ref()
                .map_or_else(|why| Some(why.clone()), |host| host.as_ref()?.maintenance()),
            unlisted: sample
                .listed
                .as_ref()
                .is_some_and(|listed| !listed.contains(&name)),
            sample_appeared_within: sample
                .view
                .as_ref()
                .ok()
                .and_then(|view| site.sample_appeared_within(view.sampled_at)),
            pacemaker: sample.view,
            fences: pair.fences,
            voters: pair.voters,
            bmc: Bmc::NotRead,
        };
        Ok(Observed {
            snapshot,
            target,
            site,
            workload,
            node,
            host,
            ledger,
        })
    }

    pub fn is_own_node_name(&self, name: &str) -> bool {
        self.own_node.as_deref() == Some(name)
    }

    async fn runs_on(&self, site: &Site, node: Option<&Node>) -> bool {
        let Some(node) = node.filter(|node| self.is_own_node_name(&node.metadata.name)) else {
            return false;
        };
        // A site may reuse our Node's name, or may be this very cluster managing itself.
        !site.id.remote
            || !matches!(node::read(&self.home, &node.metadata.name).await, Ok(Some(own)) if own.metadata.uid != node.metadata.uid)
    }
}

fn request(remediation: &Remediation) -> Request {
    let meta = &remediation.metadata;
    let checkers = [
        kinds::OPENSHIFT_MACHINE,
        kinds::CAPI_MACHINE,
        kinds::NODE_HEALTH_CHECK,
    ];
    Request {
        id: remediation.id(),
        created_at: meta.creation_timestamp,
        from_checker: checkers.into_iter().any(|kind| meta.owner(kind).is_some()),
        drill: meta.has(DRILL),
        told_to_stop: meta.has(NHC_TIMED_OUT),
        healthy_delay: meta.has(NHC_HEALTHY_DELAY),
        phase: remediation.status.phase,
        attempts: remediation.status.attempts.unwrap_or(0),
    }
}
