//! Following one kind by lists and watches.
//!
//! kube's `watcher` is not used because it opens the next watch at once when one ends, without a
//! word to its caller, and because it never lists again unless the server says so.

use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::transport::with_deadline;
use super::{BoundedApi, Error};
use crate::clock::{self};

const PAGE_SIZE: u32 = 100;
const MAX_PAGES: u32 = 1000;
/// The server is asked to end each watch after this long.
const WATCH_SECONDS: u32 = 20;
/// One that is still open by now has gone silent.
const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// One that ends sooner has failed, whatever its status code.
const MIN_WATCH: Duration = Duration::from_secs(5);
/// A list follows the first watch to end after this, which is usually the second.
///
/// Once etcd has been restored, a watch waits for a revision that it has seen before, skips every
/// change up to that, and reports no error. Only a list shows what it has missed.
const RELIST_AFTER: Duration = Duration::from_secs(30);

impl<K: Resource + Clone + Debug + DeserializeOwned> BoundedApi<K> {
    /// Reports every object and every change, until a call fails.
    pub async fn follow(&self, mut report: impl FnMut(Event<K>)) -> Result<Infallible, Error> {
        loop {
            let mut version = self.report_list(&mut report).await?;
            let listed_at = clock::instant();
            while clock::since(listed_at) < RELIST_AFTER {
                let began = clock::instant();
                let watch = self.report_changes(&mut version, &mut report);
                let ended = timeout(WATCH_DEADLINE, watch).await;
                ended.unwrap_or(Err(Error::Timeout))?;
                if clock::since(began) < MIN_WATCH {
                    return Err(Error::Unusable("the watch ended at once".into()));
                }
            }
        }
    }

    /// Returns the list's `resourceVersion`.
    async fn report_list(&self, report: &mut impl FnMut(Event<K>)) -> Result<String, Error> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        report(Event::Init);
        for _ in 0..MAX_PAGES {
            let page = with_deadline(self.0.list(&params)).await?;
            for object in page.items {
                report(Event::InitApply(object));
            }
            params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
            if params.continue_token.is_none() {
                report(Event::InitDone);
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
        let limit = PAGE_SIZE * MAX_PAGES;
        Err(Error::Unusable(format!(
            "it lists more than {limit} objects"
        )))
    }

    /// Runs one watch from `version`, and keeps that current for the next.
    async fn report_changes(
        &self,
        version: &mut String,
        report: &mut impl FnMut(Event<K>),
    ) -> Result<(), Error> {
        let params = WatchParams::default().timeout(WATCH_SECONDS);
        let mut events = pin!(self.0.watch(&params, version).await?);
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    *version = object.resource_version().unwrap_or_default();
                    report(Event::Apply(object));
                }
                WatchEvent::Deleted(object) => {
                    *version = object.resource_version().unwrap_or_default();
                    report(Event::Delete(object));
                }
                WatchEvent::Bookmark(bookmark) => *version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            }
        }
        Ok(())
    }
}
