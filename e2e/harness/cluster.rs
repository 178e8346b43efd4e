//! A control plane with the CRDs and the chart's RBAC, from a pool.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use super::control_plane::ControlPlane;
use super::etcd::Snapshot;
use super::tnr::Launcher;
use super::{NAMESPACE, Setup, lock};

/// A control plane for one test. Clones share it, and dropping the last one gives it back.
#[derive(Clone)]
pub struct Cluster(Arc<Checkout>);

/// One test's use of a cluster. Dropping it returns a pooled cluster, unless the test failed.
struct Checkout {
    installed: Option<InstalledCluster>,
    after_test: AfterTest,
}

/// What becomes of a cluster when its test has ended.
#[derive(Clone, Copy, PartialEq)]
enum AfterTest {
    ReturnToPool,
    Stop,
}

/// A control plane with a [`Setup`] installed, and a snapshot of etcd from just afterwards.
struct InstalledCluster {
    plane: ControlPlane,
    setup: Setup,
    token: String,
    clean: Snapshot,
}

/// The pool of clusters that no test is using. Starting a control plane costs seconds of CPU time,
/// and wiping one milliseconds.
static IDLE: Mutex<Vec<InstalledCluster>> = Mutex::new(Vec::new());

impl Cluster {
    /// Takes a cluster from the pool, or starts one, as it was just after its setup. One whose CRDs
    /// a test changed is not used again.
    pub fn pooled(setup: &Setup) -> Self {
        let take_idle = || {
            let mut idle = lock(&IDLE);
            let index = idle.iter().position(|it| it.setup == *setup)?;
            Some(idle.swap_remove(index))
        };
        let wiped = std::iter::from_fn(take_idle).find(|it| it.plane.etcd.restore(&it.clean));
        let installed =
            wiped.unwrap_or_else(|| InstalledCluster::new(ControlPlane::start(), setup));
        Self::check_out(installed, AfterTest::ReturnToPool)
    }

    /// Starts a cluster that is stopped afterwards, for tests that disturb the server itself.
    pub fn fresh(setup: &Setup) -> Self {
        Self::install_on(ControlPlane::start(), setup)
    }

    /// Installs the setup on a running control plane, which is stopped afterwards.
    pub fn install_on(plane: ControlPlane, setup: &Setup) -> Self {
        Self::check_out(InstalledCluster::new(plane, setup), AfterTest::Stop)
    }

    fn check_out(installed: InstalledCluster, after_test: AfterTest) -> Self {
        let installed = Some(installed);
        Self(Arc::new(Checkout {
            installed,
            after_test,
        }))
    }

    fn installed(&self) -> &InstalledCluster {
        self.0.installed.as_ref().expect("present until dropped")
    }

    pub fn setup(&self) -> &Setup {
        &self.installed().setup
    }

    /// The token of the chart's ServiceAccount.
    pub fn service_account_token(&self) -> &str {
        &self.installed().token
    }

    /// Deletes the chart's roles and bindings, and keeps its ServiceAccount.
    pub fn remove_chart_rights(&self) {
        let kinds = "roles,rolebindings,clusterroles,clusterrolebindings";
        let label = format!("app.kubernetes.io/name={NAMESPACE}");
        self.kubectl(&["delete", kinds, "--all-namespaces", "--selector", &label]);
    }

    /// Prepares a `tnr` process that has the chart's rights.
    pub fn tnr(&self) -> Launcher {
        Launcher::new(self)
    }
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.installed().plane
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        if self.after_test == AfterTest::ReturnToPool && !std::thread::panicking() {
            lock(&IDLE).extend(self.installed.take());
        }
    }
}

impl InstalledCluster {
    fn new(plane: ControlPlane, setup: &Setup) -> Self {
        let api = &plane.api;
        setup.install(api);
        Self {
            token: api.token_of(NAMESPACE, NAMESPACE),
            clean: plane.etcd.snapshot(),
            setup: setup.clone(),
            plane,
        }
    }
}
