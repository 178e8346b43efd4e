//! Finds the one system to control: by path, else by UUID, else the only one that can be reset.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::Value;
use tokio::time::sleep;

use super::document::link;
use super::error::{Error, ErrorKind};
use super::json::MAX_ITEMS;
use super::links::MAX_LINK_LENGTH;
use super::login::Account;
use super::path::{canonical_path, without_chassis};
use super::source::Settings;
use super::system::System;
use super::transport::{Request, SERVICE_ROOT};
use crate::identity::{IdentityMatch, identity};

const DEFAULT_SYSTEMS_PATH: &str = "/redfish/v1/Systems";
const MAX_PAGES: usize = 32;
const MAX_SYSTEMS: usize = 64;
const MAX_CANDIDATES_SHOWN: usize = 6;
/// The longest `Retry-After` that discovery waits for. A longer one is returned to the caller.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_times(2);

/// Reads the system at `path`, or selects one if there is no path, and then its reset types.
pub(super) async fn discover(
    account: &mut Account,
    path: Option<&str>,
    node_uuid: Option<&str>,
) -> Result<System, Error> {
    let mut system = match path {
        Some(path) => {
            let (path, document) =
                read_either_spelling(account, path, |path| Request::find_system(path)).await?;
            System::parse(&account.transport.links, &path, &document)?.ok_or_else(|| {
                let path = account.transport.links.quoter.path(&path);
                account.transport.advice(|Settings { system, .. }| {
                    format!(
                        "offers no ComputerSystem.Reset action at {path}; \
                         name the host's system in {system}, or end it at {DEFAULT_SYSTEMS_PATH}"
                    )
                })
            })?
        }
        None => select_system(account, node_uuid).await?,
    };
    if let Some(link) = system.action_info.clone() {
        match read(account, &Request::get(&link)).await {
            Ok((_, document)) => system.apply_action_info(&document),
            Err(error) if error.is_login_refused() => return Err(error),
            // The list of reset types is optional, and the link to it is often broken.
            Err(_) => {}
        }
    }
    Ok(system)
}

/// Selects the system whose UUID is the Node's, or else the only one that can be reset.
async fn select_system(account: &mut Account, node_uuid: Option<&str>) -> Result<System, Error> {
    let members = members(account).await?;
    let mut systems = Vec::new();
    let mut unread = Vec::new();
    for link in &members {
        let found = read(account, &Request::find_system(link)).await;
        let links = &account.transport.links;
        match found.and_then(|(path, document)| System::parse(links, &path, &document)) {
            Ok(system) => systems.extend(system),
            Err(error) if error.is_login_refused() || members.len() == 1 => return Err(error),
            Err(error) => unread.push((link, error)),
        }
    }

    let is_node =
        |system: &&System| identity(system.uuid.as_deref(), node_uuid) == IdentityMatch::Match;
    let matching: Vec<_> = systems.iter().filter(is_node).collect();
    match (&matching[..], &systems[..]) {
        (&[system], _) => Ok(system.clone()),
        // A member that cannot be read may be the host, and the readable one its neighbour.
        (_, [system]) if unread.is_empty() => Ok(system.clone()),
        _ => Err(ambiguity_error(account, &systems, &unread)),
    }
}

/// The error for when no single system can be selected. It lists the candidates.
fn ambiguity_error(account: &Account, systems: &[System], unread: &[(&String, Error)]) -> Error {
    let shown = |link| account.transport.links.quoter.path(link).to_string();
    let readable = systems.iter().map(|system| shown(&system.path));
    let unreadable = unread.iter().map(|(link, _)| shown(link) + " (unreadable)");
    let mut candidates: Vec<_> = readable.chain(unreadable).collect();
    if candidates.is_empty() {
        return account.transport.advice(|Settings { service, .. }| {
            format!("has no system with a ComputerSystem.Reset action; check {service}")
        });
    }
    candidates.sort();
    if candidates.len() > MAX_CANDIDATES_SHOWN {
        let rest = candidates.drain(MAX_CANDIDATES_SHOWN..).count();
        candidates.push(format!("and {rest} more"));
    }
    let error = account.transport.advice(|Settings { system, .. }| {
        format!(
            "has several systems, and no UUID singles one out; \
             end {system} with the right one of {}",
            candidates.join(", ")
        )
    });
    match unread.first() {
        Some((_, cause)) => error.besides(cause),
        None => error,
    }
}

/// Lists the links in the Systems collection, across pages and without duplicates.
async fn members(account: &mut Account) -> Result<Vec<String>, Error> {
    let (_, root) = read_either_spelling(account, SERVICE_ROOT, |path| Request::get(path)).await?;
    let collection = link(&root["Systems"]).unwrap_or(DEFAULT_SYSTEMS_PATH);
    let mut next = collection.to_owned();
    let mut members = Vec::<String>::new();
    for _ in 0..MAX_PAGES {
        let (_, page) = read(account, &Request::get(&next)).await?;
        let listed = page["Members"].as_array().into_iter().flatten();
        for member in listed.filter_map(link) {
            if member.len() > MAX_LINK_LENGTH {
                return Err(account.transport.links.invalid());
            }
            if members.len() <= MAX_SYSTEMS && !members.iter().any(|known| known == member) {
                members.push(member.into());
            }
        }
        let may_be_cut_short = page["Members"].get(MAX_ITEMS - 1).is_some();
        if members.len() > MAX_SYSTEMS || may_be_cut_short {
            break;
        }
        let more = page["Members@odata.nextLink"].as_str();
        match more.or(page["@odata.nextLink"].as_str()) {
            Some(more) if !more.is_empty() => next = more.into(),
            _ => return Ok(members),
        }
    }
    Err(account.transport.advice(|Settings { system, .. }| {
        format!(
            "lists more than {MAX_SYSTEMS} systems or {MAX_PAGES} pages of them; \
             name the host's system in {system}"
        )
    }))
}

/// Reads a path that the BMC did not give itself, and after a 404 tries it with the final slash
/// added or removed: some BMCs need one, and some fail on one. Returns the path that worked, too.
async fn read_either_spelling(
    account: &mut Account,
    path: &str,
    get: fn(&str) -> Request<'_>,
) -> Result<(String, Value), Error> {
    let error = match read(account, &get(path)).await {
        Err(error) if error.is_not_found() => error,
        result => return result,
    };
    let other = match path.strip_suffix('/') {
        Some(bare) => bare.to_owned(),
        None => format!("{path}/"),
    };
    match read(account, &get(&other)).await {
        Err(second) if second.is_not_found() => Err(error),
        result => result,
    }
}

/// Gets a JSON document, and retries a transient failure. Also returns its link, which is the one
/// that was asked for unless the BMC keeps that system below a chassis.
async fn read(account: &mut Account, request: &Request<'_>) -> Result<(String, Value), Error> {
    let mut delays = RETRIES.build();
    loop {
        let response = if request.link.trim_end_matches('/') == SERVICE_ROOT.trim_end_matches('/') {
            account.send_anonymous_first(request).await
        } else {
            account.send(request).await
        };
        let found = response.and_then(|response| {
            let path = response.url.path();
            let is_below_chassis = without_chassis(path) != canonical_path(path);
            let link = if is_below_chassis { path } else { request.link };
            Ok((link.into(), response.document()?))
        });
        let error = match found {
            Err(error) if error.kind == ErrorKind::Transient => error,
            result => return result,
        };
        let retry_after = error.retry_after().unwrap_or_default();
        match delays.next() {
            Some(delay) if retry_after <= MAX_RETRY_DELAY => sleep(delay.max(retry_after)).await,
            _ => return Err(error),
        }
    }
}
