//! What a failed test prints about its site.

use super::simulator::SiteState;
use crate::harness::api::{Api, path};
use crate::harness::json::items;
use crate::harness::{API_VERSION, json::text};

/// Never panics, since it runs during a panic.
pub fn describe(api: &Api, state: &SiteState) -> String {
    let mut lines = vec![format!("--- the site at {}", jiff::Timestamp::now())];
    for host in &state.hosts {
        let (name, power) = (&host.name, host.bmc.host().power());
        let (os, membership, ready) = (host.os, host.membership, host.is_ready());
        lines.push(format!(
            "{name}: power {power:?}, {os:?}, {membership:?}, ready {ready}"
        ));
        for request in host.bmc.requests() {
            if let Some(reset) = request.reset_type {
                let (age, status) = (request.at.elapsed(), request.status);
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
            .try_get(&path(API_VERSION, kind, "", ""))
            .unwrap_or_default();
        for object in items(&list["items"]) {
            let (metadata, status) = (&object["metadata"], &object["status"]);
            let (name, finalizers) = (text(&metadata["name"]), &metadata["finalizers"]);
            lines.push(format!("{kind} {name}, finalizers {finalizers}: {status}"));
        }
    }
    lines.join("\n")
}
