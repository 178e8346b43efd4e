//! Finds the one system to switch: by path, else by UUID, else the only one that can be reset.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::Value;

use super::error::{Error, Kind};
use super::identity::{IdentityMatch, identity};
use super::login::Account;
use super::system::System;
use super::text::tidy;
use super::transport::{ROOT, Request};

const USUAL_SYSTEMS: &str = "/redfish/v1/Systems";
const MAX_PAGES: usize = 32;
const MAX_SYSTEMS: usize = 64;
const MAX_LISTED: usize = 6;
/// A longer wait is the caller's to make.
const MAX_PAUSE: Duration = Duration::from_secs(2);
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_times(2);

pub(super) async fn discover(
    account: &mut Account,
    path: Option<&str>,
    node_uuid: Option<&str>,
) -> Result<System, Error> {
    let mut system = match path {
        Some(path) => {
            let (path, document) = read_either_spelling(account, path).await?;
            System::parse(&path, &document).ok_or_else(|| {
                account.transport.error(format!(
                    "offers no ComputerSystem.Reset action at {path}; \
                     name the host's system in `address`, or end it at {USUAL_SYSTEMS}"
                ))
            })?
        }
        None => choose(account, node_uuid).await?,
    };
    // Better found now than when the host has to be switched.
    account.transport.resolve(&system.reset_target)?;
    if let Some(link) = system.action_info.take() {
        match read(account, &link).await {
            Ok(document) => system.learn_reset_types(&document),
            Err(error) if error.is_login_refused() => return Err(error),
            // The list is only advice, and the link to it often dangles.
            Err(_) => {}
        }
    }
    Ok(system)
}

async fn choose(account: &mut Account, node_uuid: Option<&str>) -> Result<System, Error> {
    let members = members(account).await?;
    let mut systems = Vec::new();
    let mut unread = Vec::new();
    for link in &members {
        match read(account, link).await {
            Ok(document) => systems.extend(System::parse(link, &document)),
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
        _ => Err(ambiguity(account, &systems, &unread)),
    }
}

fn ambiguity(account: &Account, systems: &[System], unread: &[(&String, Error)]) -> Error {
    let readable = systems.iter().map(|system| tidy(&system.path, 80));
    let unreadable = unread
        .iter()
        .map(|(link, _)| tidy(link, 80) + " (unreadable)");
    let mut candidates: Vec<_> = readable.chain(unreadable).collect();
    if candidates.is_empty() {
        let what = "has no system with a ComputerSystem.Reset action; check `address`";
        return account.transport.error(what);
    }
    candidates.sort();
    if candidates.len() > MAX_LISTED {
        let rest = candidates.drain(MAX_LISTED..).count();
        candidates.push(format!("and {rest} more"));
    }
    let error = account.transport.error(format!(
        "has several systems, and the Node's UUID does not single one out; \
         end `address` with the right one of {}",
        candidates.join(", ")
    ));
    match unread.first() {
        Some((_, cause)) => error.and(cause),
        None => error,
    }
}

async fn members(account: &mut Account) -> Result<Vec<String>, Error> {
    let (_, root) = read_either_spelling(account, ROOT).await?;
    let mut next = link(&root["Systems"]).unwrap_or(USUAL_SYSTEMS).to_owned();
    let mut members = Vec::<String>::new();
    for _ in 0..MAX_PAGES {
        let page = read(account, &next).await?;
        let listed = page["Members"].as_array().into_iter().flatten();
        for member in listed.filter_map(link) {
            if members.len() <= MAX_SYSTEMS && !members.iter().any(|known| known == member) {
                members.push(member.into());
            }
        }
        if members.len() > MAX_SYSTEMS {
            break;
        }
        let more = page["Members@odata.nextLink"].as_str();
        match more.or(page["@odata.nextLink"].as_str()) {
            Some(more) if !more.is_empty() => next = more.into(),
            _ => return Ok(members),
        }
    }
    Err(account.transport.error(format!(
        "lists more than {MAX_SYSTEMS} systems or {MAX_PAGES} pages of them; \
         name the host's system in `address`"
    )))
}

fn link(reference: &Value) -> Option<&str> {
    reference["@odata.id"].as_str()
}

/// For a path that the BMC did not give: some want a final slash, and some fail on one.
async fn read_either_spelling(account: &mut Account, path: &str) -> Result<(String, Value), Error> {
    let error = match read(account, path).await {
        Err(error) if error.is_not_found() => error,
        result => return Ok((path.into(), result?)),
    };
    let other = match path.strip_suffix('/') {
        Some(bare) => bare.to_owned(),
        None => format!("{path}/"),
    };
    match read(account, &other).await {
        Err(second) if second.is_not_found() => Err(error),
        result => Ok((other, result?)),
    }
}

async fn read(account: &mut Account, link: &str) -> Result<Value, Error> {
    let request = Request::get(link);
    let mut pauses = RETRIES.build();
    loop {
        let answer = if link.trim_end_matches('/') == ROOT.trim_end_matches('/') {
            account.send_public(&request).await
        } else {
            account.send(&request).await
        };
        let error = match answer.and_then(|answer| answer.document()) {
            Err(error) if error.kind == Kind::Passing => error,
            result => return result,
        };
        let asked = error.retry_after().unwrap_or_default();
        match pauses.next() {
            Some(pause) if asked <= MAX_PAUSE => tokio::time::sleep(pause.max(asked)).await,
            _ => return Err(error),
        }
    }
}
