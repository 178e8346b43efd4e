//! NodeHealthCheck, of the medik8s project.

use crate::kubernetes::GroupKind;

pub const KIND: GroupKind = GroupKind::new("remediation.medik8s.io", "NodeHealthCheck");

/// The annotation that names a remediation's Node. Anybody else may set it too.
pub const NODE_NAME: &str = "remediation.medik8s.io/node-name";
/// The annotation with which NodeHealthCheck tells a remediation to stop.
pub const TIMED_OUT: &str = "remediation.medik8s.io/nhc-timed-out";
/// The annotation that says that it keeps the remediation of a healthy Node for a while.
pub const HEALTHY_DELAY: &str = "remediation.medik8s.io/healthy-delay";
