//! Where objects are found.

use std::borrow::Cow;

use super::Error;

/// A kind at a known version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub api_version: Cow<'static, str>,
    pub plural: Cow<'static, str>,
}

/// A kind whose version must be discovered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind<'a> {
    pub group: &'a str,
    pub kind: &'a str,
}

pub mod resources {
    use super::{Cow, Resource};
    use crate::api::names::API_VERSION;

    const fn resource(api_version: &'static str, plural: &'static str) -> Resource {
        Resource {
            api_version: Cow::Borrowed(api_version),
            plural: Cow::Borrowed(plural),
        }
    }

    pub static REMEDIATIONS: Resource = resource(API_VERSION, "twonoderemediations");
    pub static TEMPLATES: Resource = resource(API_VERSION, "twonoderemediationtemplates");
    pub static LEDGERS: Resource = resource(API_VERSION, "powerledgers");
    pub static NODES: Resource = resource("v1", "nodes");
    pub static SECRETS: Resource = resource("v1", "secrets");
    pub static CONFIG_MAPS: Resource = resource("v1", "configmaps");
    pub static CORE_EVENTS: Resource = resource("v1", "events");
    pub static EVENTS: Resource = resource("events.k8s.io/v1", "events");
}

pub mod kinds {
    use super::Kind;

    const fn kind(group: &'static str, kind: &'static str) -> Kind<'static> {
        Kind { group, kind }
    }

    pub const PACEMAKER_CLUSTER: Kind = kind("etcd.openshift.io", "PacemakerCluster");
    pub const OPENSHIFT_MACHINE: Kind = kind("machine.openshift.io", "Machine");
    pub const OPENSHIFT_HEALTH_CHECK: Kind = kind("machine.openshift.io", "MachineHealthCheck");
    pub const CAPI_MACHINE: Kind = kind("cluster.x-k8s.io", "Machine");
    pub const CAPI_CLUSTER: Kind = kind("cluster.x-k8s.io", "Cluster");
    pub const CAPI_HEALTH_CHECK: Kind = kind("cluster.x-k8s.io", "MachineHealthCheck");
    pub const NODE_HEALTH_CHECK: Kind = kind("remediation.medik8s.io", "NodeHealthCheck");
    pub const BARE_METAL_HOST: Kind = kind("metal3.io", "BareMetalHost");
}

impl Resource {
    /// An empty namespace means a cluster-scoped kind, or all namespaces.
    pub(super) fn collection(&self, namespace: &str) -> Result<String, Error> {
        let root = if self.api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let scope = if namespace.is_empty() {
            String::new()
        } else {
            format!("/namespaces/{}", segment(namespace)?)
        };
        Ok(format!(
            "/{root}/{}{scope}/{}",
            self.api_version, self.plural
        ))
    }

    pub(super) fn object(&self, namespace: &str, name: &str) -> Result<String, Error> {
        Ok(format!(
            "{}/{}",
            self.collection(namespace)?,
            segment(name)?
        ))
    }
}

/// Names come from annotations too, and one with a slash would address another object.
pub(super) fn segment(name: &str) -> Result<&str, Error> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
    let valid = name.len() <= 253
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(allowed);
    valid
        .then_some(name)
        .ok_or_else(|| Error::BadName(name.chars().take(64).collect()))
}

#[cfg(test)]
mod tests {
    use super::resources::{NODES, REMEDIATIONS};

    #[test]
    fn a_name_cannot_leave_its_collection() {
        assert_eq!(
            NODES.object("", "a.example.com").unwrap(),
            "/api/v1/nodes/a.example.com"
        );
        for name in ["", "..", "a/../../secrets", "a?watch=1", "a%2Fb", "a b"] {
            assert!(NODES.object("", name).is_err(), "{name}");
            assert!(
                REMEDIATIONS.object(&format!("{name}/"), "a").is_err(),
                "{name}"
            );
        }
    }
}
