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
use super::{NAMESPACE, Setup, crds, lock};

/// A test waits for most of its time, so each core can serve more than one.
const SERVERS_PER_CORE: usize = 2;

/// If no test gives a server back for this long, they are all waiting for a second one.
const DEADLOCK_TIMEOUT: Duration = Duration::from_mins(10);

static POOL: Mutex<Pool> = Mutex::new(Pool {
    idle: Vec::new(),
    in_use: 0,
});
static SEAT_FREED: Condvar = Condvar::new();

/// The pooled servers. One is started only when none is idle, so there are at most [`pool_size`].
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
    /// Waits for a free seat. It comes with the idle server that is the least work to prepare for the
    /// setup, if any is idle.
    fn take(setup: Option<&Setup>) -> (Self, Option<Server>) {
        let mut pool = lock(&POOL);
        while pool.in_use == pool_size() {
            let (next, wait) = SEAT_FREED.wait_timeout(pool, DEADLOCK_TIMEOUT).unwrap();
            assert!(!wait.timed_out(), "no test gives its pooled cluster back");
            pool = next;
        }
        pool.in_use += 1;
        let work = |index: &usize| {
            let installed = pool.idle[*index].installed.as_ref().map(|it| &it.setup);
            let crds = [installed, setup].map(|it| it.map(|it| &it.external_crds));
            (crds[0] != crds[1], installed != setup)
        };
        let index = (0..pool.idle.len()).min_by_key(work);
        let server = index.map(|index| pool.idle.remove(index));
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

/// A control plane, with what the pool has installed on it.
struct Server {
    plane: ControlPlane,
    /// etcd's contents before anything was installed.
    empty: Snapshot,
    installed: Option<Installed>,
}

struct Installed {
    setup: Setup,
    token: String,
    /// etcd's contents with the CRDs and the namespaces, and before the chart's RBAC.
    without_rights: Snapshot,
    /// etcd's contents with all of the setup.
    clean: Snapshot,
}

impl Server {
    fn new(plane: ControlPlane) -> Self {
        Self {
            empty: plane.etcd.snapshot(),
            installed: None,
            plane,
        }
    }

    /// Undoes what the last test did, and as much of its setup as differs from this one.
    fn prepare(&mut self, setup: Option<&Setup>) {
        let (api, etcd) = (&self.plane.api, &self.plane.etcd);
        let mut without_rights = None;
        if let (Some(old), Some(setup)) = (self.installed.take(), setup)
            && old.setup.external_crds == setup.external_crds
            && etcd.has_same_definitions(&old.clean)
        {
            if old.setup == *setup {
                etcd.restore(&old.clean);
                self.installed = Some(old);
                return;
            }
            without_rights = Some(old.without_rights);
        }
        etcd.restore(without_rights.as_ref().unwrap_or(&self.empty));
        if without_rights.is_none() {
            crds::uninstall_all(api);
        }
        let Some(setup) = setup else {
            return;
        };
        let without_rights = without_rights.unwrap_or_else(|| {
            setup.install_definitions(api);
            etcd.snapshot()
        });
        setup.install_rights(api);
        self.installed = Some(Installed {
            setup: setup.clone(),
            token: api.token_of(NAMESPACE, NAMESPACE),
            without_rights,
            clean: etcd.snapshot(),
        });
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
        Self::from_pool(Some(setup))
    }

    /// Takes a cluster from the pool that has no setup, and so no CRDs, namespaces or roles of ours.
    pub fn empty() -> Self {
        Self::from_pool(None)
    }

    fn from_pool(setup: Option<&Setup>) -> Self {
        let (seat, idle) = Seat::take(setup);
        let server = idle.unwrap_or_else(|| Server::new(ControlPlane::start()));
        Self::check_out(server, setup, Some(seat))
    }

    /// Starts a cluster outside the pool, for tests that disturb the server itself.
    pub fn fresh(setup: &Setup) -> Self {
        Self::install_on(ControlPlane::start(), setup)
    }

    /// Installs the setup on a running control plane, which is stopped afterwards.
    pub fn install_on(plane: ControlPlane, setup: &Setup) -> Self {
        Self::check_out(Server::new(plane), Some(setup), None)
    }

    fn check_out(mut server: Server, setup: Option<&Setup>, seat: Option<Seat>) -> Self {
        server.prepare(setup);
        let server = Some(server);
        Self(Arc::new(Checkout { server, seat }))
    }

    fn server(&self) -> &Server {
        self.0.server.as_ref().expect("present until dropped")
    }

    fn installed(&self) -> &Installed {
        self.server()
            .installed
            .as_ref()
            .expect("a cluster with a setup")
    }

    pub fn setup(&self) -> &Setup {
        &self.installed().setup
    }

    /// Undoes every write since the setup, as the pool does between two tests.
    pub fn wipe(&self) {
        self.etcd.restore(&self.installed().clean);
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
