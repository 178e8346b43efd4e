//! The public names that are not fields.

pub const GROUP: &str = "remediation.twonode.io";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "remediation.twonode.io/v1alpha1";

/// How we sign Events, taints and pauses.
pub const CONTROLLER: &str = "two-node-remediation";
pub const LOCAL_LEDGER: &str = "cluster";

pub const FINALIZER: &str = "remediation.twonode.io/finalizer";
pub const PAUSED: &str = "remediation.twonode.io/paused";
pub const DRILL: &str = "remediation.twonode.io/drill";
pub const TAINTED_AT: &str = "remediation.twonode.io/tainted-at";

pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// Pacemaker's alert overwrites this when it fences, which hands the taint over to it.
pub const TAINTED_BY: &str = "node.kubernetes.io/out-of-service-applied-by";

pub const NHC_NODE_NAME: &str = "remediation.medik8s.io/node-name";
pub const NHC_TIMED_OUT: &str = "remediation.medik8s.io/nhc-timed-out";
pub const NHC_HEALTHY_DELAY: &str = "remediation.medik8s.io/healthy-delay";

pub const CAPI_CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub const CAPI_PAUSED: &str = "cluster.x-k8s.io/paused";
pub const CAPI_SKIP: &str = "cluster.x-k8s.io/skip-remediation";
pub const CAPI_REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";

pub const METAL3_PAUSED: &str = "baremetalhost.metal3.io/paused";

pub const MACHINE_API_NAMESPACE: &str = "openshift-machine-api";
