//! A Machine. OpenShift's and Cluster API's are alike in all that `tnr` reads of both.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Reference;
use crate::kubernetes::ForeignObject;
use crate::text::Name;

/// A Machine of either project; `cluster_api::owns` tells which.
pub type Machine = ForeignObject<MachineSpec, MachineStatus>;

/// The parts of a Machine's spec that `tnr` reads. OpenShift's has neither.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineSpec {
    pub cluster_name: Option<Name>,
    pub infrastructure_ref: Option<Reference>,
}

/// The parts of a Machine's status that `tnr` reads.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineStatus {
    node_ref: Option<Reference>,
    pub(super) conditions: Vec<StoredCondition>,
}

/// A condition with all its fields, since the whole list is written back.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredCondition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Machine {
    pub fn node_name(&self) -> Option<&str> {
        Some(&*self.status.node_ref.as_ref()?.name).filter(|name| !name.is_empty())
    }
}
