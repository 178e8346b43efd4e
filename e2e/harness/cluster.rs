//! A control plane with the CRDs and the chart's RBAC, and the pool that the tests take it from.
//!
//! Starting a control plane costs seconds of CPU time, and putting its etcd back costs milliseconds.

use std::num::NonZero;
use std::ops::Deref;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use super::control_plane::ControlPlane;
use super::etcd::Snapshot;
use super::tnr::Launcher;
use super::{NAMESPACE, Setup, lock};

/// A test waits for most of its time, so each core can serve more than one.
const SERVERS_PER_CORE: usize = 2;

/// If no test gives a server back for this long, they are all waiting for a second one.
const DEADLOCK_TIMEOUT: Duration = Duration::from_mins(10);

static POOL: Mutex<Pool> = Mutex::new(Pool {
    idle: Vec::new(),
    in_use: 0,
});
static SEAT_FREED: Condvar = Condvar::new();

/// The pooled servers. Together, the idle ones and those in use never exceed [`pool_size`].
struct Pool {
    idle: Vec<Server>,
    in_use: usize,
}

fn pool_size() -> usize {
    SERVERS_PER_CORE * thread::available_parallelism().map_or(1, NonZero::get)
}

/// The right to use one of the pool's servers. Dropping it lets the next test in.
struct Seat;

impl Seat {
    /// Waits for a free seat. It comes with an idle server that has the setup's CRDs, if there is one.
    fn take(setup: &Setup) -> (Self, Option<Server>) {
        let mut pool = lock(&POOL);
        while pool.in_use == pool_size() {
            let (next, wait) = SEAT_FREED.wait_timeout(pool, DEADLOCK_TIMEOUT).unwrap();
            assert!(!wait.timed_out(), "no test gives its pooled cluster back");
            pool = next;
        }
        pool.in_use += 1;
        let fits = |it: &Server| it.setup.external_crds == setup.external_crds;
        let index = pool.idle.iter().position(fits);
        let server = index.map(|index| pool.idle.remove(index));
        if pool.idle.len() + pool.in_use > pool_size() {
            // The caller will start a server, so stop the one that has been idle for longest.
            pool.idle.remove(0);
        }
        (Self, server)
    }

    /// Puts a server into the pool, and frees the seat in the same step.
    fn give_back(self, server: Server) {
        let mut pool = lock(&POOL);
        pool.idle.push(server);
        pool.free_seat();
        std::mem::forget(self);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        lock(&POOL).free_seat();
    }
}

impl Pool {
    fn free_seat(&mut self) {
        self.in_use -= 1;
        SEAT_FREED.notify_all();
    }
}

/// A control plane with a [`Setup`] installed.
struct Server {
    plane: ControlPlane,
    setup: Setup,
    token: String,
    /// etcd's contents with the CRDs and the namespaces, and before the chart's RBAC.
    without_rights: Snapshot,
    /// etcd's contents with all of the setup.
    clean: Snapshot,
}

impl Server {
    fn new(plane: ControlPlane, setup: &Setup) -> Self {
        setup.install_definitions(&plane.api);
        let without_rights = plane.etcd.snapshot();
        Self::with_rights(plane, without_rights, setup)
    }

    fn with_rights(plane: ControlPlane, without_rights: Snapshot, setup: &Setup) -> Self {
        setup.install_rights(&plane.api);
        Self {
            token: plane.api.token_of(NAMESPACE, NAMESPACE),
            clean: plane.etcd.snapshot(),
            setup: setup.clone(),
            without_rights,
            plane,
        }
    }

    /// Readies a used server for a setup with the same CRDs. Gives `None` if a test changed a CRD.
    fn reuse_for(self, setup: &Setup) -> Option<Self> {
        if self.setup == *setup {
            return self.plane.etcd.restore(&self.clean).then_some(self);
        }
        let is_restored = self.plane.etcd.restore(&self.without_rights);
        is_restored.then(|| Self::with_rights(self.plane, self.without_rights, setup))
    }
}

/// A control plane for one test. Clones share it, and dropping the last one gives it back.
#[derive(Clone)]
pub struct Cluster(Arc<Checkout>);

/// One test's use of a server. A pooled one goes back to the pool, unless the test failed.
struct Checkout {
    server: Option<Server>,
    seat: Option<Seat>,
}

impl Cluster {
    /// Takes a cluster from the pool, as it was just after its setup. It waits while all are in use,
    /// so a test must not hold two at once.
    pub fn pooled(setup: &Setup) -> Self {
        let (seat, idle) = Seat::take(setup);
        let reused = idle.and_then(|server| server.reuse_for(setup));
        let server = reused.unwrap_or_else(|| Server::new(ControlPlane::start(), setup));
        Self::check_out(server, Some(seat))
    }

    /// Starts a cluster outside the pool, for tests that disturb the server itself.
    pub fn fresh(setup: &Setup) -> Self {
        Self::install_on(ControlPlane::start(), setup)
    }

    /// Installs the setup on a running control plane, which is stopped afterwards.
    pub fn install_on(plane: ControlPlane, setup: &Setup) -> Self {
        Self::check_out(Server::new(plane, setup), None)
    }

    fn check_out(server: Server, seat: Option<Seat>) -> Self {
        let server = Some(server);
        Self(Arc::new(Checkout { server, seat }))
    }

    fn server(&self) -> &Server {
        self.0.server.as_ref().expect("present until dropped")
    }

    pub fn setup(&self) -> &Setup {
        &self.server().setup
    }

    /// Undoes every write since the setup, as the pool does between two tests.
    pub fn wipe(&self) {
        assert!(self.etcd.restore(&self.server().clean), "a CRD was changed");
    }

    /// The token of the chart's ServiceAccount.
    pub fn service_account_token(&self) -> &str {
        &self.server().token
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
        &self.server().plane
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        if let (Some(seat), Some(server)) = (self.seat.take(), self.server.take())
            && !thread::panicking()
        {
            seat.give_back(server);
        }
    }
}
