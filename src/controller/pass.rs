//! One pass over a remediation: observe, decide, record, act.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use super::contact::{self, Connection, Contact};
use super::ledger::Handle;
use super::{Controller, driver, events, finalizer, machine, taint};
use crate::api::ledger::ObjectRef;
use crate::api::status::Phase;
use crate::kubernetes::{Error, Remediation, resources};
use crate::observe::site::Site;
use crate::observe::{Observed, credentials};
use crate::plan::books::{self, Start};
use crate::plan::{self, Bmc, Permit, Step, cleanup, report, untaint};

/// A hold is looked at again at least every 10 s.
const LOOK_AGAIN: Duration = Duration::from_secs(9);
/// No guard is waiting, and a remote site is not watched.
const LOOK_AGAIN_AT_LEISURE: Duration = Duration::from_secs(30);
const READING_LASTS: Duration = Duration::from_secs(5);
/// Replicas wake together, and would go on meeting at a BMC that fails under two requests.
const READING_JITTER: Duration = Duration::from_secs(4);
/// Evidence older than this, as after a slow BMC, is read again before an attempt starts.
const FRESH: Duration = Duration::from_secs(3);

/// What one pass leaves for the next.
#[derive(Default)]
pub struct Memory {
    /// Keeps what is known about the site alive.
    site: Option<Arc<Site>>,
    /// Good enough to go on holding, so that a busy cluster does not keep its BMC busy.
    reading: Option<(Bmc, Instant)>,
}

impl Memory {
    fn keep(&mut self, contact: &Contact) {
        let asked_for = match contact {
            Contact::Open(_) => Duration::ZERO,
            Contact::Failed { retry_after, .. } => retry_after.unwrap_or_default(),
            Contact::Busy => {
                self.reading = None;
                return;
            }
        };
        let jitter = READING_JITTER.mul_f64(fastrand::f64());
        let expiry = Instant::now() + asked_for.max(READING_LASTS) + jitter;
        self.reading = Some((contact.for_planner(), expiry));
    }

    /// The reading and the time that it has left, unless it has expired.
    fn reading(&self) -> Option<(&Bmc, Duration)> {
        let (reading, expiry) = self.reading.as_ref()?;
        Some((reading, expiry.checked_duration_since(Instant::now())?))
    }
}

struct Pass<'a> {
    controller: &'a Arc<Controller>,
    remediation: Remediation,
    observed: Observed,
    ledger: Handle,
    began: Instant,
}

/// Returns how long the next pass can wait.
pub async fn run(
    controller: &Arc<Controller>,
    name: &ObjectRef,
    memory: &mut Memory,
) -> Result<Duration, Error> {
    let Some(mut pass) = Pass::observe(controller, name, memory).await? else {
        return Ok(LOOK_AGAIN);
    };
    let mut step = pass.decide(Bmc::NotRead);
    if let (Step::ReadBmc, Some((reading, _))) = (&step, memory.reading()) {
        pass.observed.snapshot.bmc = reading.clone();
        step = plan::decide(&pass.observed.snapshot, &pass.remediation.spec);
    }
    if matches!(step, Step::ReadBmc | Step::Start(_)) {
        let contact = pass.contact_bmc(memory).await?;
        if pass.began.elapsed() > FRESH {
            let Some(again) = Pass::observe(controller, name, memory).await? else {
                return Ok(LOOK_AGAIN);
            };
            pass = again;
        }
        step = match (pass.decide(contact.for_planner()), contact) {
            (Step::Start(permit), Contact::Open(connection)) => {
                memory.reading = None;
                return pass.start(permit, *connection).await;
            }
            (step, _) => step,
        };
    }
    pass.ledger
        .write(pass.observed.snapshot.ledger.clone())
        .await?;
    let reading_lasts = match (&step, memory.reading()) {
        (Step::Hold(_), Some((_, left))) => left,
        _ => Duration::MAX,
    };
    Ok(pass.conclude(&step).await?.min(reading_lasts))
}

impl<'a> Pass<'a> {
    /// `None` if the remediation is gone or going.
    async fn observe(
        controller: &'a Arc<Controller>,
        name: &ObjectRef,
        memory: &mut Memory,
    ) -> Result<Option<Self>, Error> {
        let began = Instant::now();
        let Some(remediation) = controller
            .home()
            .get::<Remediation>(&resources::REMEDIATIONS, &name.namespace, &name.name)
            .await?
        else {
            return Ok(None);
        };
        let mut observed = controller.observe(&remediation).await?;
        memory.site = Some(observed.site.clone());
        let ledger = Handle::of_observed(controller.home(), &mut observed);
        let mut pass = Self {
            controller,
            remediation,
            observed,
            ledger,
            began,
        };
        if pass.remediation.metadata.deletion_timestamp.is_none() {
            return Ok(Some(pass));
        }
        if !finalizer::let_go(controller, &pass.remediation, &pass.observed).await?
            && pass.observed.snapshot.debt().is_some()
        {
            pass.report(&Step::Follow).await?;
        }
        Ok(None)
    }

    fn decide(&mut self, bmc: Bmc) -> Step {
        let snapshot = &mut self.observed.snapshot;
        (snapshot.bmc, snapshot.ledger, snapshot.now) =
            (bmc, self.ledger.status(), Timestamp::now());
        books::note(snapshot, &self.remediation.spec);
        plan::decide(snapshot, &self.remediation.spec)
    }

    async fn contact_bmc(&mut self, memory: &mut Memory) -> Result<Contact, Error> {
        let Ok(Some(node)) = &self.observed.node else {
            return Ok(Contact::Busy);
        };
        let host = self.observed.host.as_ref().ok().and_then(Option::as_ref);
        let secret = match credentials::find(
            &self.controller.observer,
            &self.observed.site.id,
            node,
            host,
        )
        .await
        {
            Ok(secret) => secret,
            Err(missing) => return Ok(Contact::failed(missing.to_string())),
        };
        let contact = Box::pin(contact::open(
            &mut self.ledger,
            &node.metadata.name,
            secret,
            &self.controller.metrics,
        ))
        .await?;
        memory.keep(&contact);
        Ok(contact)
    }

    async fn start(mut self, permit: Permit, connection: Connection) -> Result<Duration, Error> {
        let (controller, site) = (self.controller, self.observed.site.clone());
        // An earlier driver of this node may still be finishing.
        let Some(claim) = driver::claim(controller, &site.id, &self.observed.node_name()) else {
            return Ok(Duration::from_secs(1));
        };
        finalizer::add(controller, &mut self.remediation).await?;
        let start = Start {
            permit,
            driver: controller.replica.clone(),
            access: connection.secret.access.clone(),
            managed_host: self
                .observed
                .host
                .as_ref()
                .ok()
                .and_then(|host| host.as_ref()?.managed()),
        };
        let writing_at = Instant::now();
        // We may have been frozen since the guards passed.
        if writing_at > self.began + 3 * FRESH || controller.is_stopping() {
            tracing::warn!(
                "not starting: the guards passed too long ago, or this replica is stopping"
            );
            return Ok(FRESH);
        }
        let Some(drive) = books::begin(
            &mut self.observed.snapshot,
            &self.remediation.spec,
            start,
            controller.now(),
        ) else {
            return Ok(LOOK_AGAIN);
        };
        self.ledger
            .write(self.observed.snapshot.ledger.clone())
            .await?;
        let ledger = std::mem::replace(
            &mut self.ledger,
            Handle::new(controller.home(), site.id.clone()),
        );
        driver::start(claim, drive, ledger, writing_at, Some(connection));
        self.conclude(&Step::Follow).await
    }

    async fn conclude(&mut self, step: &Step) -> Result<Duration, Error> {
        let controller = self.controller;
        if cleanup::taint_is_overdue(&self.observed.snapshot, &self.remediation.spec)
            && let (Ok(kube), Ok(Some(node)), false) = (
                &self.observed.workload,
                &self.observed.node,
                matches!(step, Step::Follow),
            )
            && let Err(error) = taint::add(kube, node).await
        {
            controller.api_failed("taint the Node", &error);
        }
        if untaint::after(step, &self.observed.snapshot, &self.remediation.spec) {
            taint::remove_observed(&self.observed).await?;
        }
        if self
            .observed
            .target
            .machine
            .as_ref()
            .is_some_and(|machine| machine.cluster_api)
        {
            // The Machine's condition must not outlive the remediation.
            finalizer::add(controller, &mut self.remediation).await?;
        }
        self.report(step).await?;
        machine::reflect(controller, &self.observed, &self.remediation.status, step).await?;
        if *step == (Step::Recovered { kept: None }) {
            controller
                .home()
                .delete(&resources::REMEDIATIONS, &self.remediation.metadata)
                .await?;
        }
        let unhurried = self.observed.site.id.remote
            && matches!(step, Step::Follow | Step::Boot { .. } | Step::Exhausted(_));
        let longest = if unhurried {
            LOOK_AGAIN_AT_LEISURE
        } else {
            LOOK_AGAIN
        };
        let due_in = step.due_at().map(|due| {
            Duration::try_from(due.duration_since(Timestamp::now())).unwrap_or_default()
        });
        Ok(due_in.map_or(longest, |due_in| {
            longest.min(due_in + Duration::from_millis(10))
        }))
    }

    async fn report(&mut self, step: &Step) -> Result<(), Error> {
        let Remediation {
            metadata,
            spec,
            status: before,
        } = &self.remediation;
        let status = report::status(
            step,
            &self.observed.snapshot,
            spec,
            before,
            metadata.generation,
        );
        let Some(status) = status.filter(|status| status != before) else {
            return Ok(());
        };
        let written = self
            .controller
            .home()
            .patch(
                &resources::REMEDIATIONS,
                metadata,
                json!({"status": status}),
            )
            .await?;
        let before = std::mem::replace(&mut self.remediation, written).status;
        if status.phase == Some(Phase::Recovered)
            && before.phase != status.phase
            && status.attempts > Some(0)
        {
            self.controller
                .metrics
                .recovered(self.remediation.metadata.creation_timestamp);
        }
        events::transition(self.controller, &self.remediation, &before).await;
        Ok(())
    }
}
