//! Following one kind by lists and watches.
//!
//! We do not use kube's `watcher`. When a watch ends, it opens the next one at once without telling
//! its caller, and it never lists again unless the server asks for that.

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

use super::{BoundedApi, Error};
use crate::clock;

const PAGE_SIZE: u32 = 100;
const MAX_PAGES: u32 = 1000;
/// The server is asked to end each watch after this long.
const WATCH_SECONDS: u32 = 20;
/// A watch that is still open after this long has lost its connection.
const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// A watch that ends sooner than this has failed, whatever its status code.
const MIN_WATCH: Duration = Duration::from_secs(5);
/// When a watch ends and the last list is this old, we list again. That is usually after two watches.
///
/// After etcd is restored from a backup, its revisions start again from an earlier number. A watch then
/// skips every change until the revision that it had reached, and reports no error. Only a list shows
/// what it has missed.
const RELIST_AFTER: Duration = Duration::from_secs(30);

impl<K: Resource + Clone + Debug + DeserializeOwned> BoundedApi<K> {
    /// Reports every object and every change, until a call fails.
    pub async fn follow(&self, mut report: impl FnMut(Event<K>)) -> Result<Infallible, Error> {
        loop {
            report(Event::Init);
            let report_listed = |object| report(Event::InitApply(object));
            let list = self.list_pages(ListParams::default(), PAGE_SIZE, MAX_PAGES, report_listed);
            let mut version = list.await?;
            report(Event::InitDone);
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

    /// Runs one watch from `version`, and updates `version` so that the next watch resumes there.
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
