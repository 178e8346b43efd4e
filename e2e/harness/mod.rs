//! The test harness: a real control plane and the real `tnr`, at a simulated site.
//!
//! Everything blocks, so a test is a plain `#[test]`:
//!
//! ```ignore
//! let site = Site::start();
//! site.b.hang();
//! let _tnr = site.tnr().start();
//! site.remediate(&site.b, json!({})).wait_until_gone();
//! assert_eq!(site.b.resets(), ["ForceOff", "On"]);
//! ```

pub mod api;
pub mod bmc;
mod cluster;
pub mod cluster_api;
mod control_plane;
pub mod crds;
pub mod crowd;
mod etcd;
pub mod http;
pub mod json;
pub mod process;
pub mod remediation;
pub mod requests;
pub mod site;
mod tnr;
pub mod tools;
mod wait;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use api::Api;
pub use cluster::{Cluster, Setup};
pub use control_plane::{ControlPlane, write_keys};
pub use crds::{ExternalCrd, Shape};
pub use http::{block_on, runtime};
pub use remediation::Remediation;
pub use site::{Host, SamplePart, Site};
pub use tnr::{Launcher, Tnr};
pub use wait::{WAIT_TIMEOUT, stays, wait_for, wait_until, wait_within};

pub const API_VERSION: &str = "remediation.twonode.io/v1alpha1";
pub const POWER_RECORD: &str = "remediation.twonode.io/power-record";
/// The controller's namespace, and also the name of its release and its ServiceAccount.
pub const NAMESPACE: &str = "two-node-remediation";
pub const ETCD_NAMESPACE: &str = "openshift-etcd";
pub const MACHINE_NAMESPACE: &str = "openshift-machine-api";
pub const NODE_A: &str = "node-a";
pub const NODE_B: &str = "node-b";

/// Locks a mutex even if it is poisoned, since a failed test still has to report and clean up.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
