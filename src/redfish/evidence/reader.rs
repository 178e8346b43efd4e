//! The requests of one look at a BMC's evidence. None of them logs in, is repeated after a 401, or makes
//! a power request wait for a `Retry-After`.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout_at;

use crate::api::{EvidenceLinks, RefusedLink, UnknownFields};
use crate::clock::{self, Instant};
use crate::redfish::documents::{Collection, Link, ServiceRoot};
use crate::redfish::error::{Error, ErrorKind, RequestOutcome};
use crate::redfish::hardware::parse_date;
use crate::redfish::login::Account;
use crate::redfish::members::MemberReader;
use crate::redfish::path::canonical_path;
use crate::redfish::quote::Quoter;
use crate::redfish::request::{DEADLINE, Priority, Request, Scope};
use crate::redfish::system::System;
use crate::redfish::transport::SERVICE_ROOT;
use crate::redfish::vendors::Oem;

/// After a 401 nothing is asked for this long. BMCs lock an account after a few within 30 to 60 s.
const PAUSE_AFTER_401: SignedDuration = SignedDuration::from_secs(61);
/// A stored link that gets 404 is looked for again, as a firmware update may have moved it. One that was
/// found less than this long ago is simply broken.
const MIN_AGE_TO_HAVE_MOVED: SignedDuration = SignedDuration::from_mins(30);
/// How often a look in the background starts a request again after it has given way to another client.
const MAX_RESUMPTIONS: u8 = 2;
/// Links are stored in the ledger, so these bound its size.
const MAX_LINK_LENGTH: usize = 256;
const MAX_REFUSED: usize = 8;
const MAX_MANAGERS: usize = 4;

/// One look at the evidence about one system.
pub struct EvidenceReader<'a> {
    pub(super) account: &'a mut Account,
    pub(super) system: &'a System,
    pub(super) quoter: Quoter,
    pub(super) links: EvidenceLinks,
    /// How many requests it has made.
    pub(super) requests: usize,
    priority: Priority,
    answer_deadline: Duration,
    ends_at: Instant,
    resumptions: u8,
    root: Option<ServiceRoot>,
    manager: Option<Option<Manager>>,
}

/// Why a document was not read. The text completes "It cannot be read:".
#[derive(Debug)]
pub(super) enum Failure {
    NotFound,
    /// Another try would end in the same way.
    Lasting(String),
    Passing(String),
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Manager {
    #[serde(skip)]
    pub path: String,
    date_time: String,
    pub manager_type: String,
    pub log_services: Link,
    pub links: ManagerLinks,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ManagerLinks {
    pub manager_for_servers: Vec<Link>,
    pub oem: Oem,
}

impl<'a> EvidenceReader<'a> {
    /// A look that ends after `time`. One answer may take two thirds of that, so that a silent document
    /// does not hide all the others.
    pub(in crate::redfish) fn new(
        account: &'a mut Account,
        system: &'a System,
        links: EvidenceLinks,
        priority: Priority,
        time: Duration,
    ) -> Self {
        Self {
            quoter: account.quoter(),
            account,
            system,
            links,
            requests: 0,
            priority,
            answer_deadline: DEADLINE.min(time * 2 / 3),
            ends_at: clock::instant() + time,
            resumptions: 0,
            root: None,
            manager: None,
        }
    }

    /// The links for the next look. They are stored, so a group is left out if one of its links is too long
    /// or repeats a credential.
    pub fn into_links(self) -> EvidenceLinks {
        let Self {
            mut links, quoter, ..
        } = self;
        let is_unfit = |link: &String| link.len() > MAX_LINK_LENGTH || !quoter.may_quote(link);
        links.refused.retain(|it| !is_unfit(&it.path));
        links.account.take_if(|it| it.path.iter().any(is_unfit));
        links.work.take_if(|it| {
            let sources = it.sources.iter().chain(&it.lesser_sources);
            sources.chain(&it.manager).any(is_unfit)
        });
        links.log.take_if(|it| {
            let pages = it.entries.iter().chain(&it.recent_page);
            pages.chain(&it.neighbours).any(is_unfit)
        });
        links
    }

    pub(super) async fn get<D: DeserializeOwned>(&mut self, link: &str) -> Result<D, Failure> {
        self.get_with(link, None).await
    }

    /// Gets a document. With `members`, those of a collection are handed over and left out of it.
    pub(super) async fn get_with<D: DeserializeOwned>(
        &mut self,
        link: &str,
        members: Option<MemberReader<'_>>,
    ) -> Result<D, Failure> {
        let path = canonical_path(link);
        self.check_refusals(&path)?;
        let request = Request {
            priority: self.priority,
            deadline: self.answer_deadline,
            members,
            ..Request::get(link, Scope::Anywhere)
        };
        let too_slow = || Failure::Passing("the BMC takes too long".into());
        if clock::instant() >= self.ends_at {
            return Err(too_slow());
        }
        self.requests += 1;
        let answer = timeout_at(self.ends_at, self.account.send_without_login(&request)).await;
        let document = answer.map_err(|_| too_slow())?.and_then(|it| it.document());
        match document {
            Ok(document) => Ok(document),
            Err(error) if error.kind == ErrorKind::GaveWay && self.may_resume().await => {
                Box::pin(self.get_with(link, members)).await
            }
            Err(error) => Err(self.failure(&error, path)),
        }
    }

    fn check_refusals(&self, path: &str) -> Result<(), Failure> {
        let refused = &self.links.refused;
        let recent = refused.iter().filter(|it| age(it.at) < PAUSE_AFTER_401);
        // The look before a cut is worth more of them than any other.
        let tolerated = usize::from(self.priority != Priority::Background);
        if refused.len() >= MAX_REFUSED * (1 + tolerated)
            || refused.iter().any(|it| it.path == path)
        {
            Err(refusal())
        } else if recent.count() > tolerated {
            let why = "the BMC has just answered HTTP 401, and another might lock the account";
            Err(Failure::Passing(why.into()))
        } else {
            Ok(())
        }
    }

    /// Waits until the BMC's other clients have finished, unless the look has given way too often.
    async fn may_resume(&mut self) -> bool {
        self.resumptions = self.resumptions.saturating_add(1);
        let quiet = timeout_at(self.ends_at, self.account.transport.await_quiet());
        self.resumptions <= MAX_RESUMPTIONS && quiet.await.is_ok()
    }

    fn failure(&mut self, error: &Error, path: String) -> Failure {
        match error.kind {
            ErrorKind::LoginRefused => {
                let (at, unknown) = (clock::wall(), UnknownFields::new());
                self.links.refused.push(RefusedLink { path, at, unknown });
                refusal()
            }
            ErrorKind::Forbidden => {
                Failure::Lasting("the account lacks the right to it (HTTP 403)".into())
            }
            ErrorKind::NotFound => Failure::NotFound,
            ErrorKind::Other if error.outcome == RequestOutcome::Refused => {
                Failure::Lasting(error.to_string())
            }
            _ => Failure::Passing(error.to_string()),
        }
    }

    /// Follows a link that may be missing or broken. It fails only if another try may do better.
    pub(super) async fn follow<D: DeserializeOwned>(
        &mut self,
        link: Option<&str>,
    ) -> Result<Option<D>, Failure> {
        let Some(link) = link.filter(|it| self.account.links().resolve(it).is_ok()) else {
            return Ok(None);
        };
        match self.get(link).await {
            Ok(document) => Ok(Some(document)),
            Err(Failure::NotFound | Failure::Lasting(_)) => Ok(None),
            Err(passing) => Err(passing),
        }
    }

    /// The links on the first page of a collection.
    pub(super) async fn members(&mut self, collection: &Link) -> Result<Vec<String>, Failure> {
        let page: Option<Collection> = self.follow(collection.target()).await?;
        let members = page.iter().flat_map(|page| &page.members);
        Ok(members.filter_map(Link::target).map(String::from).collect())
    }

    /// Whether a stored link has got 404 and may have moved. If so, all links are forgotten.
    pub(super) fn forgets_links_after(&mut self, failure: &Failure) -> bool {
        let links = &mut self.links;
        let has_moved =
            matches!(failure, Failure::NotFound) && age(links.found_at) > MIN_AGE_TO_HAVE_MOVED;
        if has_moved {
            (links.work, links.log, links.account) = (None, None, None);
            links.found_at = clock::wall();
        }
        has_moved
    }

    pub(super) async fn root(&mut self) -> Result<ServiceRoot, Failure> {
        // Some BMCs need the final slash, and some fail on it.
        for path in [SERVICE_ROOT, SERVICE_ROOT.trim_end_matches('/')] {
            if self.root.is_none() {
                self.root = self.follow(Some(path)).await?;
            }
        }
        Ok(self.root.get_or_insert_default().clone())
    }

    /// The manager of the system: the one that it names, or one that names it, or else the only one.
    pub(super) async fn manager(&mut self) -> Result<Option<Manager>, Failure> {
        if let Some(known) = &self.manager {
            return Ok(known.clone());
        }
        let mut paths = Vec::from_iter(self.system.related.manager.target().map(String::from));
        if paths.is_empty() {
            let managers = self.root().await?.managers;
            paths = self.members(&managers).await?;
        }
        let mut found = None;
        for path in paths.iter().take(MAX_MANAGERS) {
            let Some(manager) = self.follow::<Manager>(Some(path)).await? else {
                continue;
            };
            let mut servers = manager.links.manager_for_servers.iter();
            if paths.len() == 1 || servers.any(|it| self.is_own_system(it)) {
                let path = path.clone();
                found = Some(Manager { path, ..manager });
                break;
            }
        }
        Ok(self.manager.insert(found).clone())
    }

    pub(super) fn is_own_system(&self, link: &Link) -> bool {
        link.target().map(last_segment) == Some(last_segment(&self.system.path))
    }

    /// Reads the BMC's clock.
    pub async fn clock(&mut self) -> Option<Timestamp> {
        let manager = match &self.links.work {
            Some(work) => self.get(&work.manager.clone()?).await.ok()?,
            None => self.manager().await.ok()??,
        };
        parse_date(&manager.date_time)
    }
}

fn refusal() -> Failure {
    Failure::Lasting("the BMC refuses it to this account (HTTP 401)".into())
}

fn age(time: Timestamp) -> SignedDuration {
    clock::wall().duration_since(time).abs()
}

/// The ID at the end of a link, in lower case.
pub(super) fn last_segment(link: &str) -> String {
    let path = canonical_path(link);
    path.rsplit('/').next().unwrap_or_default().into()
}
