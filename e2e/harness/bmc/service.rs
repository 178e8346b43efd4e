//! The Redfish service of a BMC that has no fault.

use http::HeaderMap;
use serde_json::{Value, json};

use super::documents::ROOT;
use super::login::SESSIONS;
use super::{BmcHost, LoggedRequest, Reply, SharedBmc};
use crate::harness::json::merged;

const SYSTEMS: &str = "/redfish/v1/Systems";
const RESET: &str = "/Actions/ComputerSystem.Reset";
const RESET_TYPES: [&str; 3] = ["On", "ForceOff", "GracefulShutdown"];

/// A request that has been logged and authenticated, and is ready to be executed.
pub(super) struct Call {
    /// The request's place in the log.
    pub index: usize,
    pub request: LoggedRequest,
    pub headers: HeaderMap,
    pub body: Value,
    pub authorized: bool,
}

/// Whether the path may be read without a login.
pub(super) fn is_public(bmc: &SharedBmc, path: &str) -> bool {
    path.trim_end_matches('/') == ROOT && !bmc.options.root_needs_login
}

/// Carries out a request and returns the answer.
pub(super) fn execute(bmc: &SharedBmc, call: &Call) -> Reply {
    if bmc.options.strict
        && let Some(rejection) = strict_rejection(call)
    {
        return rejection;
    }
    if !call.authorized {
        return Reply::error(401, "The user name or password is incorrect.");
    }
    let path = call.request.path.trim_end_matches('/');
    let host_at = |path: &str| bmc.options.hosts.iter().find(|host| host.path() == path);
    let reply = match (call.request.method.as_str(), path) {
        ("GET", ROOT) => Some(root(bmc)),
        ("GET", SYSTEMS) => Some(collection(&bmc.options.hosts)),
        ("GET", _) => match host_at(path) {
            Some(host) => Some(system(bmc, host)),
            None => (bmc.state().documents.get(path)).map(|it| Reply::json(200, &it)),
        },
        ("POST", SESSIONS) => call.request.user.as_deref().map(|user| {
            let link = bmc.options.session_link;
            bmc.state().logins.open(user, link, &bmc.origin())
        }),
        ("POST", _) => {
            let host = path.strip_suffix(RESET).and_then(host_at);
            host.map(|host| reset(bmc, host, call))
        }
        ("DELETE", _) => bmc.state().logins.close(path),
        _ => None,
    };
    reply.unwrap_or_else(|| Reply::error(404, "The resource was not found."))
}

/// The error with which some real BMC would reject this request's headers, query or body, if any.
fn strict_rejection(call: &Call) -> Option<Reply> {
    let has = |name: &str| call.headers.contains_key(name);
    let is = |name: &str, value: &str| call.headers.get(name).is_some_and(|v| v == value);
    let post = call.request.method == "POST";
    let keys = call.body.as_object().map_or(0, |body| body.len());
    let rules = [
        (has("if-match"), 412, "If-Match"),
        (has("accept-encoding"), 406, "Accept-Encoding"),
        (!is("accept", "application/json"), 406, "Accept"),
        (!is("odata-version", "4.0"), 412, "OData-Version"),
        (call.request.path.contains('$'), 400, "query"),
        (post && !is("content-type", "application/json"), 415, "type"),
        (post && !has("content-length"), 411, "length"),
        (call.request.reset_type.is_some() && keys != 1, 400, "keys"),
        (
            has("authorization") && (has("x-auth-token") || call.body["Password"].is_string()),
            415,
            "mixed login",
        ),
    ];
    let (_, status, what) = rules.into_iter().find(|(broken, ..)| *broken)?;
    Some(Reply::error(status, &format!("Unacceptable {what}.")))
}

fn root(bmc: &SharedBmc) -> Reply {
    let document = json!({
        "@odata.id": "/redfish/v1/",
        "RedfishVersion": "1.8.0",
        "Systems": {"@odata.id": SYSTEMS},
        "Links": {"Sessions": {"@odata.id": SESSIONS}},
    });
    let links = bmc.state().documents.get(ROOT).unwrap_or(json!({}));
    Reply::json(200, &merged(links, &document))
}

fn collection(hosts: &[BmcHost]) -> Reply {
    let link = |host: &BmcHost| json!({"@odata.id": host.path()});
    let document = json!({
        "@odata.id": SYSTEMS,
        "Members@odata.count": hosts.len(),
        "Members": hosts.iter().map(link).collect::<Vec<_>>(),
    });
    Reply::json(200, &document)
}

fn system(bmc: &SharedBmc, host: &BmcHost) -> Reply {
    let document = json!({
        "@odata.id": host.path(),
        "@odata.type": "#ComputerSystem.v1_13_0.ComputerSystem",
        "Id": host.id(),
        "Name": "Simulated host",
        "UUID": host.uuid(),
        "PowerState": format!("{:?}", host.power()),
        "Actions": {"#ComputerSystem.Reset": {
            "target": host.path() + RESET,
            "ResetType@Redfish.AllowableValues": RESET_TYPES,
        }},
    });
    let evidence = bmc.state().documents.get(&host.path()).unwrap_or_else(|| {
        json!({
            "Status": {"Health": "Warning"},
            "BootProgress": {"LastState": "MemoryInitializationStarted"},
        })
    });
    Reply::json(200, &merged(evidence, &document))
}

fn reset(bmc: &SharedBmc, host: &BmcHost, call: &Call) -> Reply {
    let reset_type = call.request.reset_type.as_deref().unwrap_or_default();
    // `ForceOn` is listed only where a fault adds it.
    if !RESET_TYPES.contains(&reset_type) && reset_type != "ForceOn" {
        return Reply::error(400, "The ResetType is not among the allowed values.");
    }
    bmc.state().log[call.index].applied = true;
    host.reset(reset_type);
    Reply::empty(204)
}
