//! The Redfish documents that power control reads, each with only the properties that are needed. Those
//! with further evidence are in `evidence`.
//!
//! To add one, derive `Deserialize` as below and call `Response::document`. A field may be a
//! `String`, a `u64`, another such struct, or a `Vec` or an `Option` of those. [`json`] then bounds
//! its lists and strings, ignores letter case in its keys, and leaves a field empty if its property
//! is missing or has the wrong type.

use serde::Deserialize;

use super::json;
use super::vendors::Oem;

/// A reference to a document. A session's own document is read as one too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) struct Link {
    #[serde(rename = "@odata.id")]
    id: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ServiceRoot {
    pub systems: Link,
    pub managers: Link,
    pub chassis: Link,
    pub tasks: Link,
    pub job_service: Link,
    pub update_service: Link,
    pub account_service: Link,
    pub links: RootLinks,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct RootLinks {
    pub sessions: Link,
}

/// One page of a collection.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Collection {
    pub members: Vec<Link>,
    /// The number of members on all pages.
    #[serde(rename = "Members@odata.count")]
    pub count: Option<u64>,
    #[serde(rename = "Members@odata.nextLink")]
    next_link: String,
    #[serde(rename = "@odata.nextLink")]
    bare_next_link: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ComputerSystem {
    #[serde(rename = "UUID")]
    pub uuid: String,
    pub power_state: Option<String>,
    pub status: Status,
    pub boot_progress: BootProgress,
    pub actions: SystemActions,
    pub manufacturer: String,
    pub model: String,
    pub serial_number: String,
    #[serde(rename = "SKU")]
    pub sku: String,
    pub last_reset_time: String,
    pub memory_summary: Summary,
    pub processor_summary: Summary,
    pub log_services: Link,
    pub storage: Link,
    pub links: SystemLinks,
    pub oem: Oem,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct SystemLinks {
    pub managed_by: Vec<Link>,
    pub chassis: Vec<Link>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Summary {
    pub status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Status {
    pub health: String,
    pub health_rollup: String,
    pub state: String,
    pub conditions: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Condition {
    pub message: String,
    pub severity: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct BootProgress {
    pub last_state: Option<String>,
    pub oem_last_state: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct SystemActions {
    #[serde(rename = "#ComputerSystem.Reset")]
    pub reset: ResetAction,
}

#[derive(Deserialize)]
pub(super) struct ResetAction {
    pub target: String,
    #[serde(rename = "ResetType@Redfish.AllowableValues")]
    pub reset_types: Vec<String>,
    #[serde(rename = "@Redfish.ActionInfo")]
    pub action_info: String,
}

/// Lists the values that the parameters of an action may have.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ActionInfo {
    pub parameters: Vec<Parameter>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Parameter {
    pub name: String,
    pub allowable_values: Vec<String>,
}

/// The body of a response with a failure status. Some BMCs leave out the `error` around it.
#[derive(Deserialize)]
pub(super) struct ErrorBody {
    pub error: Option<RedfishError>,
}

#[derive(Deserialize)]
pub(super) struct RedfishError {
    #[serde(rename = "@Message.ExtendedInfo")]
    pub details: Vec<Message>,
    #[serde(rename = "MessageId")]
    pub message_id: String,
    pub code: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Message {
    pub message_id: String,
}

impl Link {
    /// Where it leads, unless the BMC left that out.
    pub fn target(&self) -> Option<&str> {
        (!self.id.is_empty()).then_some(&self.id)
    }
}

impl Collection {
    pub fn next_page(self) -> Option<String> {
        let links = [self.next_link, self.bare_next_link];
        links.into_iter().find(|link| !link.is_empty())
    }
}

/// Whether `text` is a document that has all that is needed of its kind. Some BMCs answer 500 when
/// one property of many fails, and send the rest beside the error.
pub(super) fn is_whole(text: &str) -> bool {
    let is_system =
        |it: ComputerSystem| it.power_state.is_some() && !it.actions.reset.target.is_empty();
    // A collection that lacks a member could make a neighbour seem the only system.
    let is_collection = |it: Collection| it.count == Some(it.members.len() as u64);
    json::parse(text).is_some_and(is_system)
        || json::parse(text).is_some_and(is_collection)
        || json::parse(text).is_some_and(|it: ServiceRoot| it.systems.target().is_some())
        || json::parse(text).is_some_and(|it: ActionInfo| !it.parameters.is_empty())
}
