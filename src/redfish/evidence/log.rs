//! Finds the hardware log among the BMC's logs, and reads its end.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use serde::Deserialize;

use super::pages::skip_to_end;
use super::reader::{EvidenceReader, Failure, last_segment};
use crate::api::{Health, LogEnd, LogEntry, LogLinks};
use crate::plan::facts::log::{newest, order};
use crate::plan::facts::{LogProblem, sentence};
use crate::redfish::documents::{Collection, Link};
use crate::redfish::hardware::{parse_date, parse_grade};
use crate::redfish::json::{self, Scalar};
use crate::redfish::path::canonical_path;
use crate::redfish::quote::Quoter;
use crate::redfish::vendors::{self, Oem, Property};
use crate::redfish::words::spells;

/// How many of the newest entries are kept.
const KEPT_ENTRIES: usize = 256;
/// A log whose pages cannot be skipped may have more. The next look then goes on where this one ended.
const MAX_PAGES: usize = 128;
/// How many pages of a long log are read: to see where it ends, and to see what is new.
const PAGES_FOR_THE_END: u64 = 2;
const PAGES_FOR_NEWS: u64 = 8;
/// How many entries are read one by one, where the log only has links to them.
const MAX_SINGLE_ENTRIES: usize = 24;
const MAX_SERVICES: usize = 8;
const MAX_NEIGHBOURS: usize = 8;

/// What a log is read for.
#[derive(Clone, Copy)]
enum Wanted<'a> {
    End,
    /// The entries back to this earlier end, or all recent ones.
    News(Option<&'a LogEnd>),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct LogService {
    entries: Link,
    log_entry_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EntryDocument {
    #[serde(rename = "@odata.id")]
    link: String,
    id: Scalar,
    created: String,
    severity: String,
    message: Option<String>,
    message_id: String,
    sensor_type: Scalar,
    entry_code: Scalar,
    links: EntryLinks,
    oem: Oem,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EntryLinks {
    origin_of_condition: Link,
}

/// The newest of the entries that have been listed, in the BMC's order.
#[derive(Default)]
struct Listing {
    entries: Vec<LogEntry>,
    /// The links to those of which only the ID is known, by that ID.
    unread: BTreeMap<String, String>,
    /// How many were listed on the latest page.
    page_size: u64,
}

impl EvidenceReader<'_> {
    /// Reads where the log ends.
    pub async fn log_end(&mut self) -> Result<LogEnd, LogProblem> {
        let entries = self.log(Wanted::End).await?;
        let recent_page = self.links.log.iter().find_map(|it| it.recent_page.clone());
        Ok(LogEnd::of(&entries, recent_page))
    }

    /// Reads the log back to an earlier end, with the oldest entry first.
    pub async fn log_since(&mut self, end: Option<&LogEnd>) -> Result<Vec<LogEntry>, LogProblem> {
        self.log(Wanted::News(end)).await
    }

    async fn log(&mut self, wanted: Wanted<'_>) -> Result<Vec<LogEntry>, LogProblem> {
        let mut result = self.find_and_read_log(wanted).await;
        if let Err(failure) = &result
            && self.forgets_links_after(failure)
        {
            result = self.find_and_read_log(wanted).await;
        }
        let unreadable = |why| sentence(&format!("The hardware log cannot be read: {why}"));
        result.map_err(|failure| match failure {
            Failure::NotFound => LogProblem::Lasting("The BMC shows no hardware log.".into()),
            Failure::Lasting(why) => LogProblem::Lasting(unreadable(why)),
            Failure::Passing(why) => LogProblem::Passing(unreadable(why)),
        })
    }

    async fn find_and_read_log(&mut self, wanted: Wanted<'_>) -> Result<Vec<LogEntry>, Failure> {
        let mut log = match self.links.log.take() {
            Some(known) => known,
            None => self.find_log().await?,
        };
        let result = self.read_log(&mut log, wanted).await;
        self.links.log = Some(log);
        result
    }

    /// Takes a log of the system's before one of its manager's, and one that is known by its name before
    /// any other of the type `SEL`.
    async fn find_log(&mut self) -> Result<LogLinks, Failure> {
        let of_system = self.members(&self.system.related.log_services).await?;
        let mut entries = self.named_log(&of_system, &vendors::LOGS_OF_SYSTEM).await?;
        let mut neighbours = Vec::new();
        if entries.is_none() {
            let (mut of_manager, mut names) = (Vec::new(), &vendors::LOGS_OF_MANAGER[..]);
            if let Some(manager) = self.manager().await? {
                of_manager = self.members(&manager.log_services).await?;
                if spells(&manager.manager_type, "EnclosureManager") {
                    names = &vendors::LOGS_OF_ENCLOSURE_MANAGER;
                }
                let mut others = manager.links.manager_for_servers;
                others.retain(|it| !self.is_own_system(it));
                let others = others.iter().filter_map(Link::target).map(last_segment);
                neighbours.extend(others.take(MAX_NEIGHBOURS));
            }
            entries = self.named_log(&of_manager, names).await?;
            for path in of_system.iter().chain(&of_manager).take(MAX_SERVICES) {
                if entries.is_none() {
                    let service: Option<LogService> = self.follow(Some(path)).await?;
                    let service = service.filter(|it| spells(&it.log_entry_type, "SEL"));
                    entries = service.and_then(|it| it.entries.target().map(String::from));
                }
            }
        }
        Ok(LogLinks {
            entries,
            neighbours,
            ..LogLinks::default()
        })
    }

    /// The link to the entries of the first of these logs that is among the services, and has any.
    async fn named_log(
        &mut self,
        services: &[String],
        names: &[&str],
    ) -> Result<Option<String>, Failure> {
        for name in names {
            let path = services.iter().find(|it| spells(&last_segment(it), name));
            let service: Option<LogService> = self.follow(path.map(String::as_str)).await?;
            if let Some(entries) = service.as_ref().and_then(|it| it.entries.target()) {
                return Ok(Some(entries.into()));
            }
        }
        Ok(None)
    }

    async fn read_log(
        &mut self,
        log: &mut LogLinks,
        wanted: Wanted<'_>,
    ) -> Result<Vec<LogEntry>, Failure> {
        let first_page = log.entries.clone().ok_or(Failure::NotFound)?;
        if let Wanted::News(end) = wanted {
            log.recent_page = end.and_then(|it| it.recent_page.clone());
        }
        let mut listing = Listing::default();
        if let Some(recent_page) = log.recent_page.clone() {
            let resumed = self.read_pages(recent_page.clone(), log, wanted).await;
            // If the log has been cleared, this page is empty or an error.
            listing = match resumed {
                Err(failure) if log.recent_page != Some(recent_page) => return Err(failure),
                resumed => resumed.unwrap_or_default(),
            };
        }
        if listing.entries.is_empty() {
            log.recent_page = None;
            listing = self.read_pages(first_page, log, wanted).await?;
        }
        self.read_single_entries(listing, log, wanted).await
    }

    async fn read_pages(
        &mut self,
        mut link: String,
        log: &mut LogLinks,
        wanted: Wanted<'_>,
    ) -> Result<Listing, Failure> {
        let (quoter, neighbours) = (self.quoter.clone(), log.neighbours.clone());
        let listing = Mutex::new(Listing::default());
        let read_member = |member| listing.lock().add(member, &quoter, &neighbours);
        for _ in 0..MAX_PAGES {
            let page: Collection = self.get_with(&link, Some(&read_member)).await?;
            let listing = &mut *listing.lock();
            let (count, page_size) = (page.count, std::mem::take(&mut listing.page_size));
            let next = page.next_page().filter(|it| page_size > 0 && *it != link);
            let Some(next) = next.filter(|_| !listing.is_enough(wanted)) else {
                return Ok(std::mem::take(listing));
            };
            let pages = match wanted {
                Wanted::End => PAGES_FOR_THE_END,
                Wanted::News(_) => PAGES_FOR_NEWS,
            };
            if listing.begins_with_newest() {
                link = next;
            } else if let Some(far_ahead) = skip_to_end(&next, count, page_size, pages) {
                (link, *listing) = (far_ahead, Listing::default());
            } else {
                log.recent_page = Some(std::mem::replace(&mut link, next));
            }
        }
        Err(Failure::Passing(format!("it has over {MAX_PAGES} pages")))
    }

    /// Puts the entries in order. Of those that were only links, it reads the newest and drops the rest.
    async fn read_single_entries(
        &mut self,
        mut listing: Listing,
        log: &LogLinks,
        wanted: Wanted<'_>,
    ) -> Result<Vec<LogEntry>, Failure> {
        let mut requests_left = MAX_SINGLE_ENTRIES;
        let mut newest_first = Vec::new();
        for place in newest(&listing.entries, KEPT_ENTRIES).into_iter().rev() {
            let entry = std::mem::take(&mut listing.entries[place]);
            match listing.unread.get(&entry.id) {
                None => newest_first.push(entry),
                Some(_) if requests_left == 0 || wanted.is_met_by(&newest_first) => break,
                Some(link) => {
                    requests_left -= 1;
                    let document: EntryDocument = self.get(link).await?;
                    newest_first.extend(document.into_entry(&self.quoter, &log.neighbours));
                }
            }
        }
        newest_first.reverse();
        Ok(newest_first)
    }
}

impl Wanted<'_> {
    /// Whether these entries, which are the newest, go back far enough.
    fn is_met_by(self, newest: &[LogEntry]) -> bool {
        match self {
            Self::End => !newest.is_empty(),
            Self::News(end) => {
                newest.len() >= KEPT_ENTRIES || end.is_some_and(|it| it.place_in(newest).is_some())
            }
        }
    }
}

impl Listing {
    fn add(&mut self, member: Vec<u8>, quoter: &Quoter, neighbours: &[String]) {
        self.page_size += 1;
        let Some(document) = json::parse::<EntryDocument>(&json::text(member)) else {
            return;
        };
        let is_only_link = document.message.is_none() && document.created.is_empty();
        let link = is_only_link.then(|| document.link.clone());
        if let Some(entry) = document.into_entry(quoter, neighbours) {
            self.unread.extend(link.map(|it| (entry.id.clone(), it)));
            self.entries.push(entry);
        }
        if self.entries.len() >= 2 * KEPT_ENTRIES {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) {
        let kept = newest(&self.entries, KEPT_ENTRIES);
        let mut unread = std::mem::take(&mut self.unread);
        let mut listed = std::mem::take(&mut self.entries);
        for place in BTreeSet::from_iter(kept) {
            let entry = std::mem::take(&mut listed[place]);
            self.unread.extend(unread.remove_entry(&entry.id));
            self.entries.push(entry);
        }
    }

    fn begins_with_newest(&self) -> bool {
        let order = order(&self.entries);
        order.first() > order.last()
    }

    /// Whether the further pages have only entries that are too old to be wanted.
    fn is_enough(&self, wanted: Wanted) -> bool {
        self.begins_with_newest() && wanted.is_met_by(&self.entries)
    }
}

impl EntryDocument {
    /// `None` if it is about one of the other systems that share the log.
    fn into_entry(self, quoter: &Quoter, neighbours: &[String]) -> Option<LogEntry> {
        let origin = self.links.origin_of_condition.target();
        let is_neighbours = |origin: &str| {
            let origin = canonical_path(origin);
            let mut resources = origin.split('/').skip_while(|it| *it != "v1").skip(2);
            (resources.next()).is_some_and(|id| neighbours.iter().any(|it| it == id))
        };
        if !neighbours.is_empty() && origin.is_some_and(is_neighbours) {
            return None;
        }

        let code_parts = self.oem.values::<Scalar>(|it| it == Property::EventCode);
        let code = Vec::from_iter(code_parts.map(|(_, part)| part.0)).join("/");
        let severity = parse_grade(&self.severity);
        // iLO dates a repair in the same way as a repeat, and grades the entry OK then.
        let updated = self.oem.get::<String>(Property::EventUpdated);
        let repeated = updated.filter(|it| severity != Some(Health::Ok) && *it != self.created);
        let message = readable(self.message.unwrap_or_default(), &self.sensor_type.0);
        let id = quoter.text(&self.id.0);
        Some(LogEntry {
            id: (id.or_else(|| quoter.text(&last_segment(&self.link)))).unwrap_or_default(),
            created: parse_date(&self.created),
            repeated: repeated.and_then(|it| parse_date(&it)),
            severity,
            code: quoter.text(&code).or_else(|| quoter.text(&self.message_id)),
            sensor_type: quoter.text(&self.sensor_type.0),
            message: quoter.text(&message).unwrap_or_default(),
            is_deassertion: spells(&self.entry_code.0, "Deassert"),
            ..LogEntry::default()
        })
    }
}

/// The message, unless it is only a dump of an IPMI record. Then the type of the sensor says more, with
/// that of the event if the dump names it.
fn readable(message: String, sensor_type: &str) -> String {
    let event_type = message.split(',').find_map(|field| {
        let (name, value) = field.split_once(':')?;
        (name.trim() == "Event_Type").then_some(value.trim())
    });
    let is_number = message.is_empty() || message.starts_with("0x") && !message.contains(' ');
    match event_type {
        Some(event_type) => format!("{sensor_type}: {event_type}"),
        None if is_number && !sensor_type.is_empty() => format!("{sensor_type} {message}"),
        None => message,
    }
}
