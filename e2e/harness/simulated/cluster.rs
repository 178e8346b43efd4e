//! An API server in memory, with the CRDs and the chart's RBAC.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::api::{Api, collection_path};
use super::api_server::{ADMIN_TOKEN, Backup, Served, token_of};
use super::link::Outage;
use super::network::ApiHost;
use super::{Launcher, NAMESPACE, Setup, lock, world};

/// An API server with nothing installed. A test may have any number of them.
#[derive(Clone)]
pub struct ControlPlane {
    /// A client with every right. It takes no time, no outage affects it, and its requests are not
    /// logged.
    pub api: Api,
    host: Arc<ApiHost>,
}

impl ControlPlane {
    pub fn start() -> Self {
        let (url, host) = world::network().add_api_server();
        let api = Api::new(&url, "", ADMIN_TOKEN);
        Self { api, host }
    }

    /// Makes the server fail for every `tnr`, or with `None` work again.
    pub fn set_outage(&self, outage: Option<Outage>) {
        *lock(&self.host.outage) = outage;
    }

    /// The requests from `tnr` that it has answered.
    pub fn served(&self) -> Vec<Served> {
        self.host.server().log.clone()
    }

    pub fn backup(&self) -> Backup {
        self.host.server().backup()
    }

    /// Restores etcd from a backup with no revision bump, and restarts the API server.
    pub fn restore_from(&self, backup: &Backup) {
        self.host.server().restore(backup);
    }

    /// The contents of a self-contained kubeconfig.
    pub fn kubeconfig_for(&self, url: &str, token: &str, namespace: &str) -> Value {
        let context = json!({"cluster": "test", "user": "test", "namespace": namespace});
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": url}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
        })
    }
}

/// A control plane with a [`Setup`] installed.
#[derive(Clone)]
pub struct Cluster {
    plane: ControlPlane,
    setup: Setup,
    token: String,
}

impl Cluster {
    /// Starts a cluster as a copy of the first that had this setup.
    pub fn pooled(setup: &Setup) -> Self {
        static INSTALLED: Mutex<Vec<(Setup, Backup)>> = Mutex::new(Vec::new());
        let plane = ControlPlane::start();
        let mut installed = lock(&INSTALLED);
        if !installed.iter().any(|(known, _)| known == setup) {
            // On a thread of its own, so that this test's random numbers are the same either way.
            let install = || {
                let original = ControlPlane::start();
                setup.install(&original.api);
                original.backup()
            };
            let backup = std::thread::scope(|scope| scope.spawn(install).join());
            installed.push((setup.clone(), backup.expect("the setup is installed")));
        }
        let found = installed.iter().find(|(known, _)| known == setup);
        plane.restore_from(&found.expect("just installed").1);
        Self {
            plane,
            setup: setup.clone(),
            token: token_of(NAMESPACE, NAMESPACE),
        }
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The token of the chart's ServiceAccount.
    pub fn service_account_token(&self) -> &str {
        &self.token
    }

    /// Deletes the chart's roles and bindings, and keeps its ServiceAccount.
    pub fn remove_chart_rights(&self) {
        for kind in ["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"] {
            let all = collection_path("rbac.authorization.k8s.io/v1", kind, None);
            self.api.delete(&format!(
                "{all}?labelSelector=app.kubernetes.io/name={NAMESPACE}"
            ));
        }
    }

    /// Prepares a `tnr` that has the chart's rights.
    pub fn tnr(&self) -> Launcher {
        Launcher::new(self)
    }
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}
