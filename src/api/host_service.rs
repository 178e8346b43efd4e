//! What a service on a host says of itself, in an annotation of its Lease. The service and its reader
//! may be of different versions, so every field is optional.

use derive_more::{Display, FromStr};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::RescueEvent;
use crate::text::{Message, Name};

/// The two services that run on a host. Each is displayed as the name of its subcommand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, FromStr)]
#[display(rename_all = "lowercase")]
pub enum Service {
    Rescue,
    Collect,
}

impl Service {
    pub const ALL: [Self; 2] = [Self::Rescue, Self::Collect];
}

/// A service's version, and whether it could act now.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ServiceReport {
    pub version: Name,
    /// What keeps the service from doing anything at all.
    pub fault: Option<Message>,
    /// `tnr rescue` runs with `--dry-run`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// `tnr rescue` has seen a pause or a cordon.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// When that pause ends, if it ends by itself.
    pub paused_until: Option<Timestamp>,
    /// What `tnr rescue` would do if this host's fence of its peer stalled.
    pub stalled_fence: Option<Prospect>,
    /// What `tnr rescue` would do if this host booted while its peer stayed off.
    pub lone_boot: Option<Prospect>,
    /// `tnr collect` publishes nothing, because something else does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub standing_down: bool,
    /// The latest few, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outages: Vec<ApiOutage>,
}

/// Whether `tnr rescue` would end one kind of outage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Prospect {
    /// It would act after about so many seconds.
    ActsAfter(u64),
    /// Why it would not.
    Obstacle(Message),
}

/// A time in which a service could not renew its Lease, and what it did meanwhile.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApiOutage {
    /// The last renewal before it. `None` if the service acted at a time for which it knows of no outage.
    pub since: Option<Timestamp>,
    /// The first renewal after it.
    pub until: Timestamp,
    pub actions: Vec<RescueEvent>,
}
