//! A session's looks at the BMC's evidence: before a cut, in a probe, for an incident, and for `tnr check`.
//! Each follows a successful read of the system, so none has to log in.

use std::time::Duration;

use super::session::BmcSession;
use crate::api::{AccountRights, EvidenceLinks, FailingPart, LogEnd, NodeRecord};
use crate::clock;
use crate::plan::facts::{Activity, Findings, LogProblem};
use crate::plan::ledger::hardware::Checkup;
use crate::plan::readiness::inquiry::TIME_TO_READ;
use crate::redfish::EvidenceReader;

/// How long a cut or a person waits for a look at a BMC that answers at once. A BMC can be slow while it
/// writes firmware, which is when the look matters.
const TIME_TO_LOOK: Duration = Duration::from_secs(15);

impl BmcSession {
    /// Looks for work on the host. `record` is the node's, which has the links.
    pub async fn look_for_work(&mut self, record: Option<&NodeRecord>) -> Option<Activity> {
        let own_links = self.activity.take().map(|it| it.links);
        let links = own_links.or_else(|| self.stored_links(record))?;
        let (links, time) = (self.for_this_secret(links), self.time_to_look());
        let look = self.client.activity(self.system.as_ref()?, links, time);
        self.activity = Some(Box::pin(look).await);
        self.activity.clone()
    }

    /// The same look for a probe, which gives way to any other request.
    pub async fn watch_work(&mut self, links: EvidenceLinks) -> Option<Activity> {
        Some(self.reader(links, TIME_TO_READ)?.activity().await)
    }

    /// What the latest look for work has found.
    pub fn activity(&self) -> Option<Activity> {
        self.activity.clone()
    }

    /// Reads where the log ends and what the account may do, and finds the links that a cut will need.
    pub async fn check_up(
        &mut self,
        links: EvidenceLinks,
        rights: Option<&AccountRights>,
    ) -> Option<Checkup> {
        let mut reader = self.reader(links, TIME_TO_READ)?;
        reader.work_links().await;
        Some(Checkup {
            log_end: reader.log_end().await.ok(),
            rights: reader.rights(rights).await,
            links: reader.into_links(),
        })
    }

    /// Reads what is new in the log since it ended there, and the failing parts.
    pub async fn investigate(
        &mut self,
        record: Option<&NodeRecord>,
        log_end: Option<&LogEnd>,
    ) -> Option<Findings> {
        let mut reader = self.reader(self.stored_links(record)?, TIME_TO_READ)?;
        let log = reader.log_since(log_end).await;
        let (mut clock, mut parts) = (None, Vec::new());
        if log.is_ok() && log_end.is_none() {
            clock = reader.clock().await;
        }
        // A BMC that is busy gets no further requests, since all are made again at the next try.
        if !matches!(log, Err(LogProblem::Passing(_))) {
            parts = reader.failing_parts().await;
        }
        let links = reader.into_links();
        Some(Findings {
            log,
            parts,
            clock,
            links,
        })
    }

    /// Reads the account's rights and the failing parts. It follows [`Self::look_for_work`].
    pub async fn inspect(
        &mut self,
        record: Option<&NodeRecord>,
    ) -> Option<(Checkup, Vec<FailingPart>)> {
        let own_links = self.activity.as_ref().map(|it| it.links.clone());
        let links = own_links.or_else(|| self.stored_links(record))?;
        let mut reader = self.reader(links, self.time_to_look())?;
        let rights = reader.rights(None).await;
        let parts = reader.failing_parts().await;
        let checkup = Checkup {
            links: reader.into_links(),
            rights,
            log_end: None,
        };
        Some((checkup, parts))
    }

    fn reader(&mut self, links: EvidenceLinks, time: Duration) -> Option<EvidenceReader<'_>> {
        let links = self.for_this_secret(links);
        Some(self.client.evidence(self.system.as_ref()?, links, time))
    }

    /// A link may have got 401 only because the password was changed just then.
    fn for_this_secret(&self, mut links: EvidenceLinks) -> EvidenceLinks {
        if links.secret_version != self.secret.version {
            links.secret_version.clone_from(&self.secret.version);
            links.refused.clear();
        }
        links
    }

    fn stored_links(&self, record: Option<&NodeRecord>) -> Option<EvidenceLinks> {
        let reading = self.reading();
        let system = reading.system().ok().filter(|it| !it.is_another_host)?;
        Some(NodeRecord::links_to(record, system, clock::wall()))
    }

    fn time_to_look(&self) -> Duration {
        TIME_TO_LOOK + 4 * self.read_time
    }
}
