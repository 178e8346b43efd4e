//! The fields that are read from Redfish documents. Any other is dropped during parsing.

use serde_json::Value;

use super::json::{self, Shape};

const SCALAR: Shape = Shape::SCALAR;
const LINK: Shape = Shape::object(&[("@odata.id", SCALAR)]);
const RESET_ACTION: Shape = Shape::object(&[
    ("target", SCALAR),
    ("ResetType@Redfish.AllowableValues", Shape::list(&SCALAR)),
    ("@Redfish.ActionInfo", SCALAR),
]);
const PARAMETER: Shape =
    Shape::object(&[("Name", SCALAR), ("AllowableValues", Shape::list(&SCALAR))]);

const DOCUMENT: Shape = Shape::object(&[
    // The service root
    ("Systems", LINK),
    ("Links", Shape::object(&[("Sessions", LINK)])),
    // A collection
    ("Members", Shape::list(&LINK)),
    ("Members@odata.count", SCALAR),
    ("Members@odata.nextLink", SCALAR),
    ("@odata.nextLink", SCALAR),
    // A system
    ("UUID", SCALAR),
    ("PowerState", SCALAR),
    ("Status", Shape::object(&[("Health", SCALAR)])),
    ("BootProgress", Shape::object(&[("LastState", SCALAR)])),
    (
        "Actions",
        Shape::object(&[("#ComputerSystem.Reset", RESET_ACTION)]),
    ),
    // An ActionInfo
    ("Parameters", Shape::list(&PARAMETER)),
    // A session
    ("@odata.id", SCALAR),
]);

/// Parses a document. `None` if the body is not a JSON object.
pub(super) fn parse(body: &[u8]) -> Option<Value> {
    json::parse(body, DOCUMENT).filter(Value::is_object)
}

/// Whether a document has all that is needed of its kind. Some BMCs answer 500 when one property
/// of many fails, and send the rest beside the error.
pub(super) fn is_whole(document: &Value) -> bool {
    let target = &document["Actions"]["#ComputerSystem.Reset"]["target"];
    let is_system = target.is_string() && document["PowerState"].is_string();
    // A collection that lacks a member could make a neighbour seem the only system.
    let members = document["Members"].as_array();
    let is_collection = members.is_some_and(|all| document["Members@odata.count"] == all.len());
    let is_root = link(&document["Systems"]).is_some();
    is_system || is_collection || is_root || document["Parameters"].is_array()
}

/// The target of a reference, which some services write as a bare string.
pub(super) fn link(reference: &Value) -> Option<&str> {
    reference["@odata.id"].as_str().or(reference.as_str())
}
