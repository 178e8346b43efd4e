//! What a failed test prints about its site.

use super::simulator::SiteState;
use crate::harness::api::{Api, collection_path};
use crate::harness::json::items;
use crate::harness::{API_VERSION, json::text, time};

/// Describes the hosts, their resets, the remediations and the ledger. Never panics, since it runs
/// during a panic.
pub fn describe(api: &Api, state: &SiteState) -> String {
    let mut lines = vec![format!("--- the site at {}", time::now())];
    for host in &state.hosts {
        let name = &host.name;
        let power = host.bmc.host().power();
        let os = host.os;
        let membership = host.membership;
        let ready = host.is_ready();
        lines.push(format!(
            "{name}: power {power:?}, {os:?}, {membership:?}, ready {ready}"
        ));
        for request in host.bmc.requests() {
            if let Some(reset) = request.reset_type {
                let age = request.at.elapsed();
                let status = request.status;
                let user = request.user.unwrap_or_default();
                lines.push(format!(
                    "  {age:.1?} ago: {reset} from {user}, answered {status:?}"
                ));
            }
        }
    }
    lines.push(format!("last sample: {}", state.sample["lastUpdated"]));
    lines.extend(
        state
            .last_error
            .iter()
            .map(|it| format!("the simulation met {it:?}")),
    );
    for kind in ["TwoNodeRemediation", "PowerLedger"] {
        let list = api
            .try_get(&collection_path(API_VERSION, kind, None))
            .unwrap_or_default();
        for object in items(&list["items"]) {
            let metadata = &object["metadata"];
            let status = &object["status"];
            let name = text(&metadata["name"]);
            let finalizers = &metadata["finalizers"];
            lines.push(format!("{kind} {name}, finalizers {finalizers}: {status}"));
        }
    }
    lines.join("\n")
}
