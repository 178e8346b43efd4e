//! What a remediation asks for, and the template that it is made from.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use kube::api::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::duration::GoDuration;
use super::status::{ConditionStatus, Status};

/// How the node is remediated. Every field has a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "remediation.twonode.io", version = "v1alpha1", namespaced)]
#[kube(kind = "TwoNodeRemediation", status = "Status", schema = "disabled")]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    /// The retry limit, first attempt included. 0 only observes.
    #[schemars(range(max = 100))]
    pub max_attempts: u32,
    /// What follows the last attempt. Stop leaves the host on and waits. KeepTrying goes on as the
    /// budget allows. ReplaceMachine hands a Cluster API Machine to its owner, and is Stop elsewhere.
    pub when_exhausted: WhenExhausted,
    /// The limit on power-offs per host, over all remediations. A replaced host starts afresh.
    pub budget: Budget,
    /// Required acts only on nodes that Pacemaker reports on. OptionalForWorkers also acts on a Node
    /// that is not control-plane and that no PacemakerCluster lists.
    pub pacemaker: PacemakerUse,
    /// How a node that is still in the Pacemaker cluster is taken down. GracefulThenForce asks for a
    /// shutdown and forces the host off if that is ignored. GracefulOnly never forces. Force does at once.
    /// Never leaves such a node alone. Forcing one off stops the API until Pacemaker has fenced the node.
    pub live_member: LiveMember,
    /// OutOfServiceTaint lets Kubernetes move pods and volumes once the BMC has read Off. None leaves
    /// them where they are.
    pub release_workloads: ReleaseWorkloads,
    /// The Node is unhealthy when any of these matches. Repeat the health checker's list here if it
    /// has others.
    #[schemars(length(min = 1, max = 32))]
    pub unhealthy_conditions: Vec<UnhealthyCondition>,
    /// How long each step may take, as Go durations from 1s to 8760h.
    pub timeouts: Timeouts,
}

impl Default for Spec {
    fn default() -> Self {
        let ready = |status| UnhealthyCondition {
            type_: "Ready".into(),
            status,
        };
        Self {
            max_attempts: 3,
            when_exhausted: WhenExhausted::Stop,
            budget: Budget::default(),
            pacemaker: PacemakerUse::Required,
            live_member: LiveMember::GracefulThenForce,
            release_workloads: ReleaseWorkloads::OutOfServiceTaint,
            unhealthy_conditions: vec![
                ready(ConditionStatus::False),
                ready(ConditionStatus::Unknown),
            ],
            timeouts: Timeouts::default(),
        }
    }
}

/// What follows the last attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum WhenExhausted {
    Stop,
    KeepTrying,
    ReplaceMachine,
}

/// Whether Pacemaker must report on a node before it is remediated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PacemakerUse {
    Required,
    OptionalForWorkers,
}

/// How a node that is still in the Pacemaker cluster is taken down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum LiveMember {
    GracefulThenForce,
    GracefulOnly,
    Force,
    Never,
}

/// Whether pods and volumes may leave a host that reads Off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ReleaseWorkloads {
    OutOfServiceTaint,
    None,
}

// A Node condition that counts as a failure. A doc comment here would change the CRD.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnhealthyCondition {
    /// The type of a Node condition, such as Ready.
    #[serde(rename = "type")]
    #[schemars(length(min = 1, max = 316))]
    pub type_: String,
    /// The status that makes it unhealthy. In YAML, put "True" and "False" in quotes.
    pub status: ConditionStatus,
}

/// The limit on power-offs per host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Budget {
    /// How many times the host may be powered off within the period.
    #[schemars(range(min = 1, max = 100))]
    pub cycles: u32,
    /// The length of the sliding period.
    pub per: GoDuration,
}

impl Budget {
    /// The largest `cycles` that the CRD allows, and so the most power-offs that a ledger must keep.
    pub const MAX_CYCLES: usize = 100;
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            cycles: 6,
            per: GoDuration::minutes(24 * 60),
        }
    }
}

/// How long each step may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Timeouts {
    /// How long a powered host may take to come back before it is powered off again.
    pub boot: GoDuration,
    /// How long a host may take to obey a graceful shutdown.
    pub graceful_shutdown: GoDuration,
    /// How long a host may take to go off after ForceOff.
    pub power_off: GoDuration,
    /// How long powering on may take. Then it is reported as failing, and tried on at a slower pace.
    pub power_on: GoDuration,
    /// How long Pacemaker gets to power on a member that tnr has powered off.
    pub handoff: GoDuration,
    /// How long the Node must be healthy to count as recovered.
    pub stable: GoDuration,
    /// The age of the oldest Pacemaker sample to act on. OpenShift publishes one a minute.
    pub stale: GoDuration,
    /// How long a machine-config update excuses a node.
    pub update: GoDuration,
    /// How long a power-off waits while the BMC shows firmware being written, somebody in setup, or a boot
    /// that moves on. The host then gets its time to boot.
    pub host_busy: GoDuration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            boot: GoDuration::minutes(20),
            graceful_shutdown: GoDuration::minutes(10),
            power_off: GoDuration::minutes(2),
            power_on: GoDuration::minutes(5),
            handoff: GoDuration::minutes(3),
            stable: GoDuration::minutes(1),
            stale: GoDuration::seconds(90),
            update: GoDuration::minutes(60),
            host_busy: GoDuration::minutes(120),
        }
    }
}

/// The remediations to make from this template.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "remediation.twonode.io", version = "v1alpha1", namespaced)]
#[kube(kind = "TwoNodeRemediationTemplate", schema = "disabled")]
#[serde(default)]
pub struct TemplateSpec {
    /// What is copied into each remediation.
    pub template: Template,
}

/// What is copied into each remediation.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Template {
    /// Labels and annotations for each remediation. NodeHealthCheck does not copy them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    /// How the node is remediated. Every field has a default.
    pub spec: Spec,
}

/// The labels and annotations that a template gives its remediations.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TemplateMetadata {
    /// Labels for each remediation.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for each remediation.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Template {
    /// A new remediation, made as a health checker makes it. If it is stored, the API server dates it anew.
    pub fn remediation(&self, name: &str, now: Timestamp) -> TwoNodeRemediation {
        let metadata = self.metadata.clone().unwrap_or_default();
        TwoNodeRemediation {
            metadata: ObjectMeta {
                name: Some(name.into()),
                creation_timestamp: Some(Time(now)),
                labels: Some(metadata.labels),
                annotations: Some(metadata.annotations),
                ..ObjectMeta::default()
            },
            spec: self.spec.clone(),
            status: None,
        }
    }
}
