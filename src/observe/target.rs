//! From a remediation to its site, its Machine and the name of its Node.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::Observer;
use super::remediation::{self, NamedNode};
use crate::api::{NamespacedName, SiteId, TwoNodeRemediation};
use crate::kubernetes::{KubeClient, MetadataExt};
use crate::platform::cluster_api::{self, Cluster};
use crate::platform::machine::Machine;
use crate::platform::metal3::BareMetalHost;
use crate::platform::openshift;
use crate::platform::read_if_present;
use crate::text::Name;

/// The node that a remediation is about, with the objects that lead to it.
pub struct Target {
    pub site: SiteId,
    pub node_name: Result<String, String>,
    pub machine: Option<Machine>,
    /// It is certain that the owning Machine no longer exists.
    pub machine_is_gone: bool,
    pub cluster: Option<Cluster>,
    /// The name of its BareMetalHost, at a site that has no Machines.
    pub host_name: Result<Option<String>, String>,
}

impl Target {
    pub fn new(site: SiteId, node_name: Result<String, String>) -> Self {
        Self {
            site,
            node_name,
            machine: None,
            machine_is_gone: false,
            cluster: None,
            host_name: Ok(None),
        }
    }

    /// Follows a remediation to its Node: by name, or through the Machine that owns it.
    pub async fn of(observer: &Observer, remediation: &TwoNodeRemediation) -> Self {
        let site = remediation::guess_site(remediation, &observer.namespaces);
        let (kind, owner) = match remediation::named_node(remediation, &observer.namespaces) {
            Ok(NamedNode::OfMachine(kind, owner)) => (kind, owner),
            Ok(NamedNode::Name(name)) => return Self::new(site, Ok(name.into())),
            Err(why) => return Self::new(site, Err(why)),
        };
        let namespace = remediation.namespace().unwrap_or_default();
        match read_if_present(&observer.management, kind, &namespace, &owner.name).await {
            Ok(Some(machine)) if machine.uid().as_ref() == Some(&owner.uid) => {
                Self::of_machine(observer, site, machine).await
            }
            Ok(_) => {
                let why = format!(
                    "Machine {namespace}/{}, which owns this remediation, no longer exists.",
                    Name::new(&owner.name)
                );
                Self {
                    machine_is_gone: true,
                    ..Self::new(site, Err(why))
                }
            }
            Err(why) => Self::new(site, Err(why)),
        }
    }

    /// The Machine's Node. A Cluster API Machine also corrects the guess at the site.
    pub async fn of_machine(observer: &Observer, site: SiteId, machine: Machine) -> Self {
        let node_name = machine.node_name().map(String::from).ok_or_else(|| {
            let name = machine.namespaced_name();
            format!("Machine {name} has no status.nodeRef, so it never had a Node to bring back.")
        });
        let mut target = Self::new(site, node_name);
        if cluster_api::owns(&machine)
            && let Err(why) = target.read_cluster(observer, &machine).await
        {
            target.node_name = Err(why);
        }
        target.machine = Some(machine);
        target
    }

    /// Looks for the Node's OpenShift Machine, which a remediation that no Machine owns must
    /// respect too.
    pub async fn find_machine(
        &mut self,
        client: &KubeClient,
        node: Option<&Node>,
    ) -> Result<(), String> {
        if let (Some(node), None, false) = (node, &self.machine, self.site.remote) {
            self.machine = openshift::machine_of(client, node).await?;
        }
        Ok(())
    }

    /// The node's BareMetalHost, if it has one.
    pub async fn host(&self, client: &KubeClient) -> Result<Option<BareMetalHost>, String> {
        match (&self.machine, self.host_name.clone()?) {
            (Some(machine), _) => BareMetalHost::of(client, machine).await,
            (None, Some(name)) => {
                let name = NamespacedName::new(&self.site.ledger.namespace, name);
                BareMetalHost::read(client, &name).await
            }
            (None, None) => Ok(None),
        }
    }

    async fn read_cluster(&mut self, observer: &Observer, machine: &Machine) -> Result<(), String> {
        let machine_name = machine.namespaced_name();
        let name = machine.spec.cluster_name.as_ref();
        let name =
            name.ok_or_else(|| format!("Machine {machine_name} has no spec.clusterName."))?;
        self.site = SiteId::remote(&machine_name.namespace, name);
        let name = &self.site.ledger;
        if *name == SiteId::local(&observer.namespaces.own).ledger {
            return Err(format!(
                "Cluster {name} would share the management cluster's own ledger. Run tnr in another namespace."
            ));
        }
        let cluster = Cluster::read(&observer.management, name).await;
        let cluster = cluster.map_err(|error| format!("Cannot read Cluster {name}: {error}."))?;
        self.cluster = Some(cluster.ok_or_else(|| format!("Cluster {name} does not exist."))?);
        Ok(())
    }
}
