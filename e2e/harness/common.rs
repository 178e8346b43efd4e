//! The names that all tests use, and the pace of a simulated site.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;

pub const API_VERSION: &str = "remediation.twonode.io/v1alpha1";
pub const POWER_RECORD: &str = "remediation.twonode.io/power-record";
/// The controller's namespace, and also the name of its release and its ServiceAccount.
pub const NAMESPACE: &str = "two-node-remediation";
pub const ETCD_NAMESPACE: &str = "openshift-etcd";
pub const MACHINE_NAMESPACE: &str = "openshift-machine-api";
pub const NODE_A: &str = "node-a";
pub const NODE_B: &str = "node-b";

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in {text:?}");
    }
}

/// Locks a mutex even if it is poisoned, since a failed test still has to report and clean up.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How long things take at a simulated site: seconds in real time, and as long as at a real site in
/// simulated time.
pub struct Pace {
    /// How long a host takes to boot.
    pub boot: Duration,
    /// How long ago a host failed, when a test makes it fail for the first time.
    pub failed_for: Duration,
    /// How long a member is unclean before Pacemaker fences it.
    pub fence_delay: Duration,
    /// The seconds between two samples of Pacemaker's status.
    pub sample_seconds: i64,
    /// Whether a member that joins or leaves also causes a sample.
    pub samples_each_change: bool,
    /// Makes the spec of a remediation from a test's changes.
    pub spec: fn(&Value) -> Value,
}
