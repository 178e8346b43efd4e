//! What the spec and the status both use of Kubernetes conditions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The status of a Kubernetes condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}
