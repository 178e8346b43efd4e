//! The public names that are not fields.

pub const GROUP: &str = "remediation.twonode.io";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "remediation.twonode.io/v1alpha1";

/// The name with which `tnr` signs Events, taints and pauses.
pub const CONTROLLER: &str = "two-node-remediation";
pub const LOCAL_LEDGER: &str = "cluster";

pub const FINALIZER: &str = "remediation.twonode.io/finalizer";
pub const PAUSED: &str = "remediation.twonode.io/paused";
pub const PAUSED_UNTIL: &str = "remediation.twonode.io/paused-until";
/// The end and the reason that were written together.
pub const PAUSED_AS: &str = "remediation.twonode.io/paused-as";
/// The label that makes a Secret with a kubeconfig a site. Its value is the site's name. The ledger of
/// every remote site has it too.
pub const SITE: &str = "remediation.twonode.io/site";
/// The annotation of a ledger with which a command asks for a probe. Each request has a new value.
pub const PROBE_REQUEST: &str = "remediation.twonode.io/probe-request";
/// Followed by a ledger's UID, this is the annotation of a Node that holds a [`HubNote`](super::HubNote).
pub const HUB_NOTE_PREFIX: &str = "hub.remediation.twonode.io/";
pub const DRILL: &str = "remediation.twonode.io/drill";
pub const RESCUE: &str = "remediation.twonode.io/rescue";
pub const REQUESTED_BY: &str = "remediation.twonode.io/requested-by";
/// The annotation of `tnr remediate --now`. Its value is an attempt's number, a colon, and who set it.
pub const WAIVE_BOOT: &str = "remediation.twonode.io/waive-boot";
/// The annotation of a Node that holds its [`PowerRecord`](super::power_record::PowerRecord).
pub const POWER_RECORD: &str = "remediation.twonode.io/power-record";
/// The label of the Lease that each replica renews.
pub const REPLICA: &str = "remediation.twonode.io/replica";
/// The label of the Lease that each service on a host renews. Its value is the service's name.
pub const HOST_SERVICE: &str = "remediation.twonode.io/host-service";
/// The annotation of that Lease which holds its [`ServiceReport`](super::ServiceReport).
pub const SERVICE_REPORT: &str = "remediation.twonode.io/report";
pub const TAINTED_AT: &str = "remediation.twonode.io/tainted-at";

pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// The annotation that says who set the taint. Pacemaker's alert overwrites it when it fences,
/// which hands the taint over to Pacemaker.
pub const TAINTED_BY: &str = "node.kubernetes.io/out-of-service-applied-by";

/// The label that ties a ledger or a remediation to its Cluster API Cluster.
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";

/// Where OpenShift keeps the Machines of its own cluster.
pub const MACHINE_API_NAMESPACE: &str = "openshift-machine-api";
/// The value of `--watch-namespace` that means every namespace. The ledger stores it too.
pub const ALL_NAMESPACES: &str = "*";
