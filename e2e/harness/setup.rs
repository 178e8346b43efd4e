//! What a test's cluster has installed: CRDs, namespaces and the chart's RBAC.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::api::Api;
use super::crds::{self, ExternalCrd, Shape};
use super::json::{documents, text};
use super::{ETCD_NAMESPACE, MACHINE_NAMESPACE, NAMESPACE, lock, tools};

/// What is installed on a cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub external_crds: Vec<ExternalCrd>,
    /// Arguments for `helm template --set`.
    pub chart_values: Vec<String>,
}

impl Default for Setup {
    fn default() -> Self {
        Self::openshift(Some(Shape::V1))
    }
}

impl Setup {
    /// OpenShift on node-a and node-b, with PacemakerCluster in that shape or not at all.
    pub fn openshift(shape: Option<Shape>) -> Self {
        let pacemaker = shape.map(ExternalCrd::PacemakerCluster);
        let values = [
            "openshift.enabled=true",
            "openshift.nodeNames={node-a,node-b}",
        ];
        Self {
            external_crds: pacemaker
                .into_iter()
                .chain(ExternalCrd::OPENSHIFT)
                .collect(),
            chart_values: values.map(String::from).into(),
        }
    }

    /// Adds a chart value, written as for `--set`.
    pub fn with_value(mut self, value: &str) -> Self {
        self.chart_values.push(value.into());
        self
    }

    /// Creates the CRDs, the namespaces and the chart's RBAC.
    pub fn install(&self, api: &Api) {
        self.install_definitions(api);
        self.install_rights(api);
    }

    /// Creates the CRDs and the namespaces, which do not depend on the chart's values.
    pub fn install_definitions(&self, api: &Api) {
        crds::install(api, &self.manifests().definitions);
        for namespace in [NAMESPACE, ETCD_NAMESPACE, MACHINE_NAMESPACE] {
            api.create_namespace(namespace);
        }
    }

    /// Creates the chart's ServiceAccount, roles and bindings.
    pub fn install_rights(&self, api: &Api) {
        for mut object in self.manifests().rbac.iter().cloned() {
            let clusterwide = text(&object["kind"]).starts_with("Cluster");
            match object["metadata"]["namespace"].as_str() {
                Some(namespace) => api.create_namespace(namespace),
                None if clusterwide => {}
                None => object["metadata"]["namespace"] = NAMESPACE.into(),
            }
            api.create(&object);
        }
    }

    /// The CRDs and the RBAC, rendered once for all servers.
    fn manifests(&self) -> Arc<RenderedSetup> {
        static RENDERED: Mutex<Vec<(Setup, Arc<RenderedSetup>)>> = Mutex::new(Vec::new());
        let mut rendered = lock(&RENDERED);
        if let Some((_, manifests)) = rendered.iter().find(|(setup, _)| setup == self) {
            return manifests.clone();
        }
        let mut definitions = crds::ours();
        definitions.extend(self.external_crds.iter().map(|kind| kind.definition()));
        let rbac = self.rbac();
        let manifests = Arc::new(RenderedSetup { definitions, rbac });
        rendered.push((self.clone(), manifests.clone()));
        manifests
    }

    /// The chart's ServiceAccount, roles and bindings.
    fn rbac(&self) -> Vec<Value> {
        let mut helm = tools::isolated(&tools::tool("helm"));
        helm.args(["template", NAMESPACE, "--namespace", NAMESPACE]);
        helm.arg(tools::repository("deploy/chart"));
        helm.args(self.chart_values.iter().flat_map(|value| ["--set", value]));
        let mut objects = documents(&tools::stdout_of(&mut helm));
        objects.retain(|it| it["kind"] == "ServiceAccount" || text(&it["kind"]).contains("Role"));
        objects
    }
}

struct RenderedSetup {
    definitions: Vec<Value>,
    rbac: Vec<Value>,
}
