//! NodeHealthCheck, of the medik8s project.

use std::collections::BTreeMap;

use crate::api::GoDuration;
use crate::kubernetes::GroupKind;

pub const KIND: GroupKind = GroupKind::new("remediation.medik8s.io", "NodeHealthCheck");

/// The annotation that names a remediation's Node. Anybody else may set it too.
pub const NODE_NAME: &str = "remediation.medik8s.io/node-name";
/// The annotation with which NodeHealthCheck tells a remediation to stop.
pub const TIMED_OUT: &str = "remediation.medik8s.io/nhc-timed-out";
/// The annotation that says that it keeps the remediation of a healthy Node for a while.
pub const HEALTHY_DELAY: &str = "remediation.medik8s.io/healthy-delay";
/// The label that keeps it from making a remediation for a Node.
pub const EXCLUDE: &str = "remediation.medik8s.io/exclude-from-remediation";

/// When it tells a remediation to stop that was made from `spec.remediationTemplate`: after three
/// periods of its lease on the Node.
pub const SINGLE_TEMPLATE_TIMEOUT: GoDuration = GoDuration::minutes(30);

/// How long a Node must be unhealthy if `spec.unhealthyConditions` is left out.
pub const DEFAULT_DELAY: GoDuration = GoDuration::minutes(5);

/// Whether a Node with these labels is excluded. NodeHealthCheck ignores every value but `true`.
pub fn excludes(labels: &BTreeMap<String, String>) -> bool {
    labels.get(EXCLUDE).is_some_and(|value| value == "true")
}
