//! From a remediation to its site, its Machine and the name of its Node.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::Observer;
use super::machine::Machine;
use super::node::Node;
use super::site::SiteId;
use crate::api::names::{CAPI_CLUSTER_NAME, CAPI_PAUSED, CAPI_SKIP, NHC_NODE_NAME};
use crate::kubernetes::{Error, Kind, Kube, Meta, Remediation, kinds};

const MACHINE_OF_NODE: &str = "machine.openshift.io/machine";

pub struct Target {
    pub site: SiteId,
    pub node_name: Result<String, String>,
    pub machine: Option<Machine>,
    /// It is certain that the owning Machine no longer exists.
    pub machine_is_gone: bool,
    /// The Cluster, as the owner of its ledger.
    pub cluster: Option<OwnerReference>,
    /// Where a Cluster API pause is set.
    pub paused: Option<String>,
}

/// What a remediation's metadata alone says of its site and Node.
pub fn guess(meta: &Meta, own_namespace: &str) -> (SiteId, Option<String>) {
    if meta.owner(kinds::CAPI_MACHINE).is_some() {
        return (
            SiteId::remote(
                &meta.namespace,
                meta.labels.get(CAPI_CLUSTER_NAME).unwrap_or(&meta.name),
            ),
            None,
        );
    }
    let by_name = meta
        .owner(kinds::OPENSHIFT_MACHINE)
        .is_none()
        .then_some(meta.name.as_str());
    (
        SiteId::local(own_namespace),
        meta.annotation(NHC_NODE_NAME).or(by_name).map(String::from),
    )
}

impl Target {
    pub fn new(site: SiteId, node_name: Result<String, String>) -> Self {
        Self {
            site,
            node_name,
            machine: None,
            machine_is_gone: false,
            cluster: None,
            paused: None,
        }
    }

    pub(super) async fn of(observer: &Observer, remediation: &Remediation) -> Self {
        let meta = &remediation.metadata;
        let (site, node_name) = guess(meta, &observer.namespace);
        let kind = if site.remote {
            kinds::CAPI_MACHINE
        } else {
            kinds::OPENSHIFT_MACHINE
        };
        let (None, Some(owner)) = (&node_name, meta.owner(kind)) else {
            return Self::new(site, Ok(node_name.unwrap_or_default()));
        };
        match read_machine(&observer.home, kind, &meta.namespace, &owner.name).await {
            Ok(Some(machine)) if machine.meta().uid == owner.uid => {
                Self::of_machine(observer, site, machine).await
            }
            Ok(_) => {
                let why = format!(
                    "Machine {}/{}, which owns this remediation, no longer exists.",
                    meta.namespace, owner.name
                );
                Self {
                    machine_is_gone: true,
                    ..Self::new(site, Err(why))
                }
            }
            Err(why) => Self::new(site, Err(why)),
        }
    }

    pub async fn of_machine(observer: &Observer, site: SiteId, machine: Machine) -> Self {
        let no_node = || {
            format!(
                "Machine {} has no status.nodeRef, so it never had a Node to bring back.",
                machine.meta().reference()
            )
        };
        let mut target = Self::new(
            site,
            machine.node_name().map(String::from).ok_or_else(no_node),
        );
        if machine.cluster_api
            && let Err(why) = target.join_cluster(observer, &machine).await
        {
            target.node_name = Err(why);
        }
        Self {
            machine: Some(machine),
            ..target
        }
    }

    async fn join_cluster(&mut self, observer: &Observer, machine: &Machine) -> Result<(), String> {
        let meta = machine.meta();
        let name = machine
            .cluster_name()
            .ok_or_else(|| format!("Machine {} has no spec.clusterName.", meta.reference()))?;
        self.site = SiteId::remote(&meta.namespace, name);
        let reference = &self.site.ledger;
        if *reference == SiteId::local(&observer.namespace).ledger {
            return Err(format!(
                "Cluster {reference} would share the management cluster's own ledger. Run tnr in another namespace."
            ));
        }
        let cluster = observer
            .home
            .get_served(kinds::CAPI_CLUSTER, &meta.namespace, name)
            .await;
        let cluster =
            cluster.map_err(|error| format!("Cannot read Cluster {reference}: {error}."))?;
        let cluster = cluster.ok_or_else(|| format!("Cluster {reference} does not exist."))?;
        let pauses = [
            (
                cluster.object.spec["paused"] == true,
                format!("spec.paused of Cluster {reference}"),
            ),
            (
                cluster.object.metadata.has(CAPI_PAUSED),
                format!("annotation {CAPI_PAUSED} on Cluster {reference}"),
            ),
            (
                meta.has(CAPI_PAUSED),
                format!("annotation {CAPI_PAUSED} on Machine {}", meta.name),
            ),
            (
                meta.has(CAPI_SKIP),
                format!("annotation {CAPI_SKIP} on Machine {}", meta.name),
            ),
        ];
        self.paused = pauses
            .into_iter()
            .find_map(|(set, place)| set.then_some(place));
        self.cluster = Some(OwnerReference {
            api_version: cluster.resource.api_version.into(),
            kind: kinds::CAPI_CLUSTER.kind.into(),
            name: name.into(),
            uid: cluster.object.metadata.uid,
            ..OwnerReference::default()
        });
        Ok(())
    }

    /// A remediation that no Machine owns still has to respect the Node's OpenShift Machine.
    pub async fn find_machine(&mut self, home: &Kube, node: Option<&Node>) -> Result<(), String> {
        let Some(node) = node.filter(|_| self.machine.is_none() && !self.site.remote) else {
            return Ok(());
        };
        if let Some((namespace, name)) = node
            .metadata
            .annotation(MACHINE_OF_NODE)
            .and_then(|text| text.split_once('/'))
        {
            let machine = read_machine(home, kinds::OPENSHIFT_MACHINE, namespace, name).await?;
            // A kubelet can write that annotation, so the Machine must agree.
            self.machine =
                machine.filter(|machine| machine.node_name() == Some(&node.metadata.name));
        }
        Ok(())
    }
}

async fn read_machine(
    home: &Kube,
    kind: Kind<'_>,
    namespace: &str,
    name: &str,
) -> Result<Option<Machine>, String> {
    match home.get_served(kind, namespace, name).await {
        Ok(served) => Ok(served.map(|served| Machine {
            served,
            cluster_api: kind == kinds::CAPI_MACHINE,
        })),
        Err(Error::NotServed) => Ok(None),
        Err(error) => Err(format!("Cannot read Machine {namespace}/{name}: {error}.")),
    }
}
