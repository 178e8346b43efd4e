//! One look at a whole site. The probes of our own cluster, those of a remote site, and `tnr check` all
//! take it in the same way: they begin a [`SiteVisit`], choose its nodes, and observe each of them as
//! a reconcile would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::checkers::{Checkers, Labels};
use super::site::Site;
use super::site_secrets::SecretSite;
use super::target::Target;
use super::{Observed, Observer, pacemaker, site_installation};
use crate::api::names::RESCUE;
use crate::api::{Ledger, SiteId, TwoNodeRemediation};
use crate::clock;
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::plan::facts::{BmcReading, NodeSurvey, SiteApi};
use crate::plan::readiness;
use crate::plan::readiness::coverage::Installation;
use crate::plan::readiness::services::HostServices;
use crate::platform::cluster_api::{self, Cluster};
use crate::platform::lease;
use crate::platform::machine::Machine;
use crate::platform::node;

/// A node to look at.
#[derive(Clone, Debug)]
pub struct Subject {
    /// The name of the Node, or of its Machine while that has none.
    pub name: String,
    /// At a Cluster API site, the name and the labels of its Machine.
    machine: Option<(String, BTreeMap<String, String>)>,
}

impl Subject {
    /// A Node that has no Cluster API Machine.
    pub fn of_node(name: String) -> Self {
        let machine = None;
        Self { name, machine }
    }

    pub fn of_machine(machine: &Machine) -> Self {
        let name = machine.node_name().map_or(machine.name_any(), String::from);
        let machine = Some((machine.name_any(), machine.labels().clone()));
        Self { name, machine }
    }

    fn labels(&self) -> Labels<'_> {
        let machine = self.machine.as_ref().map(|(_, labels)| labels);
        Labels {
            node: None,
            machine,
        }
    }
}

/// A site, as far as it is read before any one node.
pub struct SiteVisit<'a> {
    pub observer: &'a Observer,
    pub site: Arc<Site>,
    /// A Cluster API site's Cluster, if that has been read. Otherwise it is read with each node.
    pub cluster: Option<Cluster>,
    /// Set for a site that is known from a Secret, and so remediates its nodes itself.
    pub secret: Option<SecretSite>,
    pub checkers: Checkers,
    pub api: SiteApi,
    /// An error unless the API answers, so that no further read waits for it.
    pub workload: Result<KubeClient, String>,
}

impl<'a> SiteVisit<'a> {
    /// Reads nothing. At a remote site, [`Self::ask_api`] must come next.
    pub fn new(observer: &'a Observer, id: &SiteId, checkers: Checkers) -> Self {
        Self {
            observer,
            site: observer.sites.get(id),
            cluster: None,
            secret: None,
            checkers,
            api: SiteApi::Answers,
            workload: if id.remote {
                Err("The site has no Node.".into())
            } else {
                Ok(observer.management.clone())
            },
        }
    }

    /// What the coverage of its nodes depends on, given the nodes that have a running replica, and how
    /// soon a management cluster wakes the sites that ask for that.
    pub async fn installation(
        &self,
        replicas: Option<BTreeSet<String>>,
        services: HostServices,
        dry_run: bool,
        wakes_after: Duration,
    ) -> Installation {
        let at_site = match self.secret {
            Some(_) => Some(Box::pin(site_installation::read(&self.workload)).await),
            None => None,
        };

        Installation {
            replicas,
            dry_run,
            unlisted_checkers: self.checkers.unlisted.clone(),
            services,
            wakes_after: self.wants_rescue().then_some(wakes_after),
            at_site,
        }
    }

    /// Whether the site's Cluster or Secret asks for its hosts to be powered on while it is unreachable.
    pub fn wants_rescue(&self) -> bool {
        self.cluster.iter().any(|it| it.has_annotation(RESCUE))
            || self.secret.iter().any(|it| it.wants_rescue)
    }

    /// Lists the Leases of the hosts' services. A remote site may keep them in any namespace.
    pub async fn list_services(&self) -> HostServices {
        let list = async {
            let client = (self.workload.as_ref()).map_err(|_| "The site's API cannot be used.")?;
            let id = &self.site.id;
            let api = client.scoped((!id.remote).then_some(&id.ledger.namespace));
            let listed = lease::service::list(&api).await;
            listed.map_err(|error| format!("Cannot list the Leases: {error}."))
        };
        let (all, unlisted) = match list.await {
            Ok(all) => (all, None),
            Err(why) => (Vec::new(), Some(why)),
        };
        HostServices { all, unlisted }
    }

    /// A client of the site's API server.
    pub async fn connect(&self) -> Result<KubeClient, String> {
        let management = &self.observer.management;
        match &self.secret {
            Some(secret) => {
                let name = secret.kubeconfig_secret(&self.site.id)?;
                self.site.connect_through(management, name).await
            }
            None => self.site.connect(management).await,
        }
    }

    /// Finds out whether a remote site's API answers. It asks for a Node, which an API server can neither
    /// give nor deny without its etcd.
    pub async fn ask_api(&mut self, known: &[Subject]) {
        let name = known
            .first()
            .map_or(&self.site.id.ledger.name, |it| &it.name);
        let mut is_outage = false;
        self.workload = self.connect().await;
        if let Ok(client) = &self.workload
            && let Err(error) = client.all::<Node>().get(name).await
        {
            is_outage = error.is_outage();
            self.workload = Err(format!("Cannot read the site's Nodes: {error}."));
        }
        self.api = match &self.workload {
            Ok(_) => SiteApi::Answers,
            Err(why) if is_outage => SiteApi::Down(why.clone()),
            Err(why) => SiteApi::Unusable(why.clone()),
        };
    }

    /// The nodes of our own cluster that Pacemaker lists, or else its control plane. `None` in a hub that
    /// has neither Pacemaker nor a checker that asks us, since that is no site itself. `flags` is our own
    /// ledger.
    pub async fn own_pair(&self, flags: &Ledger) -> Result<Option<BTreeSet<String>>, Error> {
        let client = &self.observer.management;
        let is_asked = self.checkers.all.iter().any(|it| it.facts.template.is_ok());
        match pacemaker::sample(&self.workload, &self.site).await.listed {
            Some(listed) if !listed.is_empty() => return Ok(Some(listed.into_iter().collect())),
            Some(_) if !is_asked && !flags.fleet_namespaces.is_empty() => return Ok(None),
            Some(_) if !is_asked => match client.discover(cluster_api::CLUSTER).await {
                Err(Error::NotServed) => {}
                served => return served.map(|_| None),
            },
            _ => {}
        }
        control_plane(client).await.map(Some)
    }

    /// The same nodes of a site that is known from a Secret. While it cannot say, they are those of its
    /// latest probe.
    pub async fn remote_pair(&self, ledger: &Ledger) -> Vec<Subject> {
        let listed = pacemaker::sample(&self.workload, &self.site).await.listed;
        let mut names = BTreeSet::from_iter(listed.unwrap_or_default());
        if let (true, Ok(client)) = (names.is_empty(), &self.workload) {
            names = control_plane(client).await.unwrap_or_default();
        }
        if names.is_empty() {
            let probed = ledger
                .nodes
                .iter()
                .filter(|(_, it)| it.last_seen.is_some() && it.probe.is_some());
            names.extend(probed.map(|(name, _)| name.clone()));
        }
        let kept = names.into_iter().take(readiness::MAX_NODES);
        kept.map(Subject::of_node).collect()
    }

    /// The Machines of a remote site that `tnr` could act on: the control plane, and then the workers
    /// that a template allows. `is_pacemaker_node` says what the ledger knows of a node.
    pub async fn choose_machines<'m>(
        &self,
        machines: &'m [Subject],
        is_pacemaker_node: impl Fn(&str) -> bool,
    ) -> Vec<&'m Subject> {
        let (mut chosen, mut others): (Vec<_>, Vec<_>) = machines.iter().partition(|it| {
            let labels = it.labels().machine;
            labels.is_some_and(|it| it.contains_key(cluster_api::CONTROL_PLANE))
                || is_pacemaker_node(&it.name)
        });
        let is_allowed =
            |it: &&Subject| readiness::allows_workers(&self.checkers.selecting(it.labels()));
        if chosen.len() < 2 && !others.iter().all(is_allowed) {
            let listed = pacemaker::sample(&self.workload, &self.site).await.listed;
            let listed = listed.unwrap_or_default();
            chosen.extend(others.extract_if(.., |it| listed.contains(&it.name)));
        }
        chosen.extend(others.into_iter().filter(is_allowed));
        chosen.truncate(readiness::MAX_NODES);
        chosen
    }

    /// What the readiness needs of a node that has been observed, and whose BMC may have been read.
    pub fn node_survey(
        &self,
        subject: &Subject,
        observed: &Observed,
        reading: Option<BmcReading>,
    ) -> NodeSurvey {
        NodeSurvey {
            name: subject.name.clone(),
            snapshot: observed.snapshot.clone(),
            checkers: self.checkers.selecting(observed.labels()),
            reading,
            write_obstacle: None,
            lacks_hub_note: false,
        }
    }

    /// Observes one node as if it had this remediation. `None` if its Machine is gone, or has another
    /// Node by now.
    pub async fn observe(
        &self,
        subject: &Subject,
        remediation: TwoNodeRemediation,
    ) -> Result<Option<Observed>, Error> {
        let (observer, id) = (self.observer, &self.site.id);
        let mut target = Target::new(id.clone(), Ok(subject.name.clone()));
        if let Some(secret) = &self.secret {
            target.host_name = secret.host_of(&subject.name).map(|it| it.map(String::from));
        }
        if let Some((name, _)) = &subject.machine {
            let namespace = Some(&*id.ledger.namespace);
            let client = &observer.management;
            let machine = client.get_foreign(cluster_api::MACHINE, namespace, name);
            let machine = machine.await?;
            let Some(machine) = machine.filter(|it| Subject::of_machine(it).name == subject.name)
            else {
                return Ok(None);
            };
            if self.cluster.is_some() {
                (target.machine, target.cluster) = (Some(machine), self.cluster.clone());
            } else {
                target = Target::of_machine(observer, id.clone(), machine).await;
            }
        }
        let workload = self.workload.clone();
        let observed = observer.observe_with(remediation, target, workload, clock::uptime());
        Box::pin(observed).await.map(Some)
    }
}

async fn control_plane(client: &KubeClient) -> Result<BTreeSet<String>, Error> {
    let name = |it: Node| node::facts(&it).control_plane.then(|| it.name_any());
    let names = client.all().list_map(Default::default(), name).await?;
    Ok(names.into_iter().collect())
}
