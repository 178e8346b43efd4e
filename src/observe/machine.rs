//! A Machine of OpenShift or Cluster API, and the BareMetalHost behind it.

use serde_json::Value;

use crate::api::ledger::ObjectRef;
use crate::api::names::CAPI_REMEDIATE;
use crate::kubernetes::{Error, Foreign, Kind, Kube, Meta, Served, kinds};
use crate::plan::MachineFacts;

const HOST_OF_MACHINE: &str = "metal3.io/BareMetalHost";
const DETACHED: &str = "baremetalhost.metal3.io/detached";

pub struct Machine {
    pub served: Served,
    pub cluster_api: bool,
}

impl Machine {
    pub fn meta(&self) -> &Meta {
        &self.served.object.metadata
    }

    pub fn node_name(&self) -> Option<&str> {
        self.served.object.status["nodeRef"]["name"].as_str()
    }

    pub fn cluster_name(&self) -> Option<&str> {
        self.served.object.spec["clusterName"].as_str()
    }

    pub fn conditions(&self) -> &[Value] {
        self.served.object.status["conditions"]
            .as_array()
            .map_or(&[], Vec::as_slice)
    }

    pub(super) fn facts(&self) -> MachineFacts {
        MachineFacts {
            cluster_api: self.cluster_api,
            deleting: self.meta().deletion_timestamp.is_some(),
            health_check_succeeded: self
                .conditions()
                .iter()
                .any(|found| found["type"] == "HealthCheckSucceeded" && found["status"] == "True"),
            forced: self.cluster_api && self.meta().has(CAPI_REMEDIATE),
        }
    }

    /// v1beta2 gives `apiGroup`, and v1beta1 `apiVersion`. A namespace in it is ignored.
    fn infrastructure(&self) -> Option<(Kind<'_>, &str)> {
        let reference = &self.served.object.spec["infrastructureRef"];
        let group = reference["apiGroup"]
            .as_str()
            .or_else(|| Some(reference["apiVersion"].as_str()?.split_once('/')?.0))?;
        Some((
            Kind {
                group,
                kind: reference["kind"].as_str()?,
            },
            reference["name"].as_str()?,
        ))
    }
}

pub struct Host(pub Foreign);

impl Host {
    pub(super) fn maintenance(&self) -> Option<String> {
        let setting = if self.0.spec["online"] == false {
            "online: false"
        } else if self.0.spec["disablePowerOff"] == true {
            "disablePowerOff"
        } else {
            return None;
        };
        Some(format!(
            "BareMetalHost {} has {setting}. Nothing is powered until that is changed.",
            self.0.metadata.reference()
        ))
    }

    /// Metal3 restores the power of a host unless it is detached.
    pub fn managed(&self) -> Option<ObjectRef> {
        (!self.0.metadata.has(DETACHED)).then(|| self.0.metadata.reference())
    }
}

/// References are followed only within the Machine's namespace.
pub async fn host(home: &Kube, machine: Option<&Machine>) -> Result<Option<Host>, String> {
    let Some(machine) = machine else {
        return Ok(None);
    };
    let namespace = &machine.meta().namespace;
    let infrastructure = match machine.infrastructure().filter(|_| machine.cluster_api) {
        Some((kind, name)) => read_if_present(home, kind, namespace, name).await?,
        None => None,
    };
    let annotated = infrastructure
        .as_ref()
        .map_or(machine.meta(), |infrastructure| &infrastructure.metadata);
    let Some(reference) = annotated.annotation(HOST_OF_MACHINE) else {
        return Ok(None);
    };
    let (named_namespace, name) = reference.split_once('/').unwrap_or((namespace, reference));
    if named_namespace != namespace {
        return Err(format!(
            "{} names BareMetalHost {reference}, and tnr follows no reference out of namespace {namespace}.",
            annotated.name
        ));
    }
    Ok(
        read_if_present(home, kinds::BARE_METAL_HOST, namespace, name)
            .await?
            .map(Host),
    )
}

pub(super) async fn read_if_present(
    home: &Kube,
    kind: Kind<'_>,
    namespace: &str,
    name: &str,
) -> Result<Option<Foreign>, String> {
    match home.get_served(kind, namespace, name).await {
        Ok(served) => Ok(served.map(|served| served.object)),
        Err(Error::NotServed) => Ok(None),
        Err(error) => Err(format!(
            "Cannot read {} {namespace}/{name}: {error}.",
            kind.kind
        )),
    }
}
