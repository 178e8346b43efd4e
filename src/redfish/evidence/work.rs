//! Looks for work on the host, in the BMC's jobs, its tasks and its update service.

use parking_lot::Mutex;
use serde::Deserialize;

use super::pages::skip_to_end;
use super::reader::{EvidenceReader, Failure, last_segment};
use crate::api::WorkLinks;
use crate::plan::facts::log::numbers_in;
use crate::plan::facts::{Activity, RunningTask};
use crate::redfish::documents::{Collection, Link, Message, Status};
use crate::redfish::json::{self, MAX_ITEMS};
use crate::redfish::quote::Quoter;
use crate::redfish::vendors::{Oem, Property};
use crate::redfish::words::spells_any;

/// How many requests one look makes once the links are known. A cut waits for them.
const MAX_REQUESTS: usize = 4;
/// Asks for the members of a collection in place of links to them.
const EXPAND: &str = "?$expand=.($levels=1)";

/// The task service or the job service.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Service {
    tasks: Link,
    jobs: Link,
}

/// A task, a job or the update service.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Task {
    #[serde(rename = "@odata.id")]
    link: String,
    name: String,
    task_state: Option<String>,
    job_state: Option<String>,
    job_type: Option<String>,
    status: Status,
    payload: Payload,
    messages: Vec<Message>,
    oem: Oem,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Payload {
    target_uri: String,
}

/// What a look has found so far.
#[derive(Default)]
struct Found {
    running: Vec<RunningTask>,
    /// The links to tasks and pages that have not been read, with the most promising first.
    unread: Vec<String>,
}

impl EvidenceReader<'_> {
    /// Looks for work on the host. Whatever cannot be read shows none.
    pub async fn activity(mut self) -> Activity {
        let links = self.work_links().await;
        let requests_before = self.requests;
        let mut found = Found::default();
        for source in &links.sources {
            if let Err(failure) = self.read_source(source, &mut found).await
                && self.forgets_links_after(&failure)
            {
                return Box::pin(self.activity()).await;
            }
        }
        let mut clock = None;
        if self.system.reading.hardware.last_reset.is_some() {
            clock = self.clock().await;
        }
        let mut lesser_sources = links.lesser_sources.into_iter();
        while self.requests < requests_before + MAX_REQUESTS
            && !found.running.iter().any(RunningTask::writes_firmware)
        {
            let unread = (!found.unread.is_empty()).then(|| found.unread.remove(0));
            let Some(source) = unread.or_else(|| lesser_sources.next()) else {
                break;
            };
            let _ = self.read_source(&source, &mut found).await;
        }
        Activity {
            running_tasks: found.running,
            clock,
            links: self.into_links(),
        }
    }

    async fn read_source(&mut self, link: &str, found: &mut Found) -> Result<(), Failure> {
        let quoter = self.quoter.clone();
        let listed = Mutex::new((0, Found::default()));
        let read_member = |member: Vec<u8>| {
            let (count, listed) = &mut *listed.lock();
            *count += 1;
            if let Some(task) = json::parse(&json::text(member)) {
                listed.add(task, &quoter);
            }
        };
        // It is either a list of tasks, or like a task itself.
        let document: json::Raw = self.get_with(link, Some(&read_member)).await?;
        let (page_size, mut listed) = listed.into_inner();

        // Work that is under way is among the latest tasks.
        let number = |link: &String| numbers_in(&last_segment(link));
        listed.unread.sort_by_cached_key(number);
        if let Some(page) = document.read::<Collection>() {
            let count = page.count;
            let last_page = |next: String| skip_to_end(&next, count, page_size, 1).unwrap_or(next);
            listed.unread.extend(page.next_page().map(last_page));
        }
        found.unread.extend(listed.unread.into_iter().rev());
        found.running.extend(listed.running);
        let task = document.read::<Task>();
        found
            .running
            .extend(task.and_then(|it| it.running(&quoter)));
        Ok(())
    }

    /// The stored links, or else those that a search finds. They are stored if nothing went wrong in it.
    pub async fn work_links(&mut self) -> WorkLinks {
        if let Some(known) = &self.links.work {
            return known.clone();
        }
        let mut links = WorkLinks::default();
        let of_manager = self.find_jobs_of_manager(&mut links).await;
        let of_root = self.find_services(&mut links).await;
        if of_manager.is_ok() && of_root {
            self.links.work = Some(links.clone());
        }
        links
    }

    async fn find_jobs_of_manager(&mut self, links: &mut WorkLinks) -> Result<(), Failure> {
        if let Some(manager) = self.manager().await? {
            let jobs: Link = manager.links.oem.get(Property::Jobs).unwrap_or_default();
            links.manager = Some(manager.path);
            self.add_list(&jobs, &mut links.sources).await?;
        }
        Ok(())
    }

    /// Returns false if another try may find more.
    async fn find_services(&mut self, links: &mut WorkLinks) -> bool {
        let Ok(root) = self.root().await else {
            return false;
        };
        let tasks = self
            .find_list(&root.tasks, |it| it.tasks, &mut links.sources)
            .await;
        let updates = self.follow::<Task>(root.update_service.target()).await;
        let group = match &updates {
            Ok(Some(service)) if service.state().is_some() => &mut links.sources,
            _ => &mut links.lesser_sources,
        };
        group.extend(root.update_service.target().map(String::from));
        let jobs = self
            .find_list(&root.job_service, |it| it.jobs, &mut links.lesser_sources)
            .await;
        tasks.is_ok() && updates.is_ok() && jobs.is_ok()
    }

    async fn find_list(
        &mut self,
        service: &Link,
        list: fn(Service) -> Link,
        sources: &mut Vec<String>,
    ) -> Result<(), Failure> {
        let service = self.follow(service.target()).await?;
        self.add_list(&service.map(list).unwrap_or_default(), sources)
            .await
    }

    /// Adds the link to a list, with `$expand` unless the BMC rejects that. What BMCs claim to support is no
    /// guide. Some reject it with a server error, which differs from a passing one only in coming again
    /// while the plain link works.
    async fn add_list(&mut self, list: &Link, sources: &mut Vec<String>) -> Result<(), Failure> {
        let Some(plain) = list.target() else {
            return Ok(());
        };
        let expanded = format!("{plain}{EXPAND}");
        let mut try_link = async |link: &str| self.get_with::<Link>(link, Some(&drop)).await;
        let mut answer = try_link(&expanded).await;
        if let Err(Failure::Passing(_)) = answer {
            if let Err(passing @ Failure::Passing(_)) = try_link(plain).await {
                sources.push(plain.into());
                return Err(passing);
            }
            answer = try_link(&expanded).await;
        }
        sources.push(answer.map_or(plain.into(), |_| expanded));
        Ok(())
    }
}

impl Found {
    fn add(&mut self, task: Task, quoter: &Quoter) {
        let is_only_link = task.state().is_none() && !task.link.is_empty();
        if is_only_link {
            self.unread.push(task.link);
            self.unread
                .drain(..self.unread.len().saturating_sub(MAX_ITEMS));
        } else if self.running.len() < MAX_ITEMS {
            self.running.extend(task.running(quoter));
        }
    }
}

impl Task {
    fn state(&self) -> Option<String> {
        let standard = self.job_state.as_ref().or(self.task_state.as_ref());
        self.oem.get(Property::WorkState).or(standard.cloned())
    }

    /// `Scheduled`, `Starting` and `Pending` are not running: such a task may wait for a reboot for weeks.
    fn running(self, quoter: &Quoter) -> Option<RunningTask> {
        let state = self.state().unwrap_or(self.status.state);
        if !spells_any(&state, &["Running", "Updating"]) {
            return None;
        }
        let mut clues = vec![&*state, &self.payload.target_uri];
        clues.extend(self.messages.iter().take(8).map(|it| &*it.message_id));
        let task_type = self.job_type.or(self.oem.get(Property::WorkType));
        Some(RunningTask {
            name: quoter.text(&self.name).unwrap_or("a task".into()),
            clues: if task_type.is_some() {
                String::new()
            } else {
                clues.join(" ")
            },
            description: task_type.unwrap_or(self.name),
        })
    }
}
