//! What is known of an OpenShift or Cluster API Machine.

/// What the guards need to know of an OpenShift or Cluster API Machine.
#[derive(Clone, Debug, Default)]
pub struct MachineFacts {
    pub cluster_api: bool,
    pub deleting: bool,
    /// Where a Cluster API pause is set, on the Machine or its Cluster.
    pub paused: Option<String>,
    pub health_check_succeeded: bool,
    /// The `remediate-machine` annotation asks for a cycle even of a healthy node.
    pub forced: bool,
    pub conditions: MachineConditions,
}

/// The conditions of a Machine that `tnr` writes.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct MachineConditions {
    /// How the remediation stands.
    pub externally_remediated: Option<MachineCondition>,
    /// False asks the Machine's owner to replace it.
    pub owner_remediated: Option<MachineCondition>,
    /// `HealthCheckSucceeded`, if it is False. It is the checker's, so `None` leaves it as it is.
    pub failed_health_check: Option<MachineCondition>,
}

/// A Machine's condition, without the fields that depend on the clock or the API version.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct MachineCondition {
    pub is_true: bool,
    pub reason: String,
    pub message: String,
}
