//! Finds the one system to control: by path, else by UUID, else the only one that can be reset.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::time::sleep;

use super::documents::{Collection, Link, ServiceRoot};
use super::error::{Error, ErrorKind};
use super::json::MAX_ITEMS;
use super::links::Links;
use super::login::Account;
use super::path::{canonical_path, without_chassis};
use super::request::{Request, Scope};
use super::source::{SERVICE_SETTING, SYSTEM_SETTING};
use super::system::System;
use super::transport::SERVICE_ROOT;
use crate::identity::{IdentityMatch, identity};

const DEFAULT_SYSTEMS_PATH: &str = "/redfish/v1/Systems";
const MAX_PAGES: usize = 32;
const MAX_SYSTEMS: usize = 64;
const MAX_CANDIDATES_SHOWN: usize = 6;
/// The longest `Retry-After` that discovery waits for. A longer one is returned to the caller.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);
/// The pauses before the second and the third try of a read.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(400)];

/// Reads the system at `path`, or selects one if there is no path, and then its reset types.
pub(super) async fn discover(
    account: &mut Account,
    path: Option<&str>,
    node_uuid: Option<&str>,
) -> Result<System, Error> {
    let mut system = match path {
        Some(path) => named_system(account, path).await?,
        None => select_system(account, node_uuid).await?,
    };
    if let Some(link) = system.action_info.clone() {
        match read(account, &link, Scope::Anywhere).await {
            Ok((_, document)) => system.apply_action_info(&document),
            Err(error) if error.is_login_refused() => return Err(error),
            // The list of reset types is optional, and the link to it is often broken.
            Err(_) => {}
        }
    }
    Ok(system)
}

async fn named_system(account: &mut Account, path: &str) -> Result<System, Error> {
    let (path, document) = read_either_spelling(account, path, Scope::SystemToFind).await?;
    let links = account.links();
    System::parse(links, &account.quoter(), &path, &document)?.ok_or_else(|| {
        links.error(format!(
            "offers no ComputerSystem.Reset action at {}; name the host's system in \
             {SYSTEM_SETTING}, or end it at {DEFAULT_SYSTEMS_PATH}",
            links.shown(&path)
        ))
    })
}

/// Selects the system whose UUID is the Node's, or else the only one that can be reset.
async fn select_system(account: &mut Account, node_uuid: Option<&str>) -> Result<System, Error> {
    let members = members(account).await?;
    let mut systems = Vec::new();
    let mut unread = Vec::new();
    for link in &members {
        let found = read(account, link, Scope::SystemToFind).await;
        let (links, quoter) = (account.links(), account.quoter());
        match found.and_then(|(path, document)| System::parse(links, &quoter, &path, &document)) {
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
        _ => Err(ambiguity_error(account.links(), &systems, &unread)),
    }
}

/// The error for when no single system can be selected. It lists the candidates.
fn ambiguity_error(links: &Links, systems: &[System], unread: &[(&String, Error)]) -> Error {
    let readable = systems.iter().map(|system| links.shown(&system.path));
    let unreadable = unread.iter().map(|it| links.shown(it.0) + " (unreadable)");
    let mut candidates: Vec<_> = readable.chain(unreadable).collect();
    if candidates.is_empty() {
        return links.error(format!(
            "has no system with a ComputerSystem.Reset action; check {SERVICE_SETTING}"
        ));
    }
    candidates.sort();
    if candidates.len() > MAX_CANDIDATES_SHOWN {
        let rest = candidates.drain(MAX_CANDIDATES_SHOWN..).count();
        candidates.push(format!("and {rest} more"));
    }
    let error = links.error(format!(
        "has several systems, and no UUID singles one out; \
         end {SYSTEM_SETTING} with the right one of {}",
        candidates.join(", ")
    ));
    match unread.first() {
        Some((_, cause)) => error.besides(cause),
        None => error,
    }
}

/// Lists the links in the Systems collection, across pages and without duplicates.
async fn members(account: &mut Account) -> Result<Vec<String>, Error> {
    let root = read_either_spelling::<ServiceRoot>(account, SERVICE_ROOT, Scope::Anywhere);
    let (_, root) = root.await?;
    let mut next = String::from(root.systems.target().unwrap_or(DEFAULT_SYSTEMS_PATH));
    let mut members = Vec::<String>::new();
    for _ in 0..MAX_PAGES {
        let (_, page) = read::<Collection>(account, &next, Scope::Anywhere).await?;
        for member in page.members.iter().filter_map(Link::target) {
            if !members.iter().any(|known| known == member) {
                members.push(member.into());
            }
        }
        // Parsing may have dropped members from a page that is this long.
        if members.len() > MAX_SYSTEMS || page.members.len() == MAX_ITEMS {
            break;
        }
        match page.next_page() {
            Some(link) => next = link,
            None => return Ok(members),
        }
    }
    Err(account.links().error(format!(
        "lists more than {MAX_SYSTEMS} systems or {MAX_PAGES} pages of them; \
         name the host's system in {SYSTEM_SETTING}"
    )))
}

/// Reads a path that the BMC did not give itself, and after a 404 tries it with the final slash
/// added or removed: some BMCs need one, and some fail on one.
async fn read_either_spelling<D: DeserializeOwned>(
    account: &mut Account,
    path: &str,
    scope: Scope<'_>,
) -> Result<(String, D), Error> {
    let error = match read(account, path, scope).await {
        Err(error) if error.is_not_found() => error,
        result => return result,
    };
    let other = match path.strip_suffix('/') {
        Some(bare) => bare.to_owned(),
        None => format!("{path}/"),
    };
    match read(account, &other, scope).await {
        Err(second) if second.is_not_found() => Err(error),
        result => result,
    }
}

/// Gets a document, and retries a transient failure. Also returns the link under which to read it
/// again, which is `link` unless the BMC keeps that system below a chassis.
async fn read<D: DeserializeOwned>(
    account: &mut Account,
    link: &str,
    scope: Scope<'_>,
) -> Result<(String, D), Error> {
    let request = Request::get(link, scope);
    let mut delays = RETRY_DELAYS.into_iter();
    loop {
        let response = if link.trim_end_matches('/') == SERVICE_ROOT.trim_end_matches('/') {
            account.send_anonymous_first(&request).await
        } else {
            account.send(&request).await
        };
        let found = response.and_then(|response| {
            let path = response.url.path();
            let is_below_chassis = without_chassis(path) != canonical_path(path);
            let link = if is_below_chassis { path } else { link };
            Ok((link.into(), response.document()?))
        });
        let error = match found {
            Err(error) if error.kind == ErrorKind::Transient => error,
            result => return result,
        };
        // The BMC's queue waits for the rest of a `Retry-After`.
        match delays.next() {
            Some(delay) if error.retry_after <= Some(MAX_RETRY_DELAY) => sleep(delay).await,
            _ => return Err(error),
        }
    }
}
