//! With `--kubeconfig`: reads pauses, renews the service's Lease, and writes Events on the peer's Node.
//!
//! This runs beside the rounds, and they only leave notes for each other. So no round ever waits for an
//! API server, which is down whenever there is something to rescue.

use std::cell::RefCell;
use std::mem;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::Resource;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::api::names::LOCAL_LEDGER;
use crate::api::{PowerLedger, RescueEvent, Service, ServiceReport, SiteId};
use crate::clock;
use crate::host::event::warning;
use crate::host::presence::{SiteApi, explain_failed_call};
use crate::kubernetes::Error;
use crate::pacemaker::kubernetes_name;
use crate::plan::facts::SERVICE_RENEWS_EVERY;
use crate::plan::rescue::ApiAnswer;
use crate::platform::ledger;
use crate::platform::node::{self, EVENT_NAMESPACE};
use crate::text::Name;

/// This is short, so that the return of the API is noticed soon.
const DEADLINE: Duration = Duration::from_secs(4);

/// Reads `--kubeconfig`.
pub trait OpenApi: AsyncFn() -> Result<SiteApi> {}

impl<F: AsyncFn() -> Result<SiteApi>> OpenApi for F {}

/// The notes that the rounds and the calls to the API leave for each other.
#[derive(Default)]
pub struct ApiLink {
    outgoing: RefCell<Outgoing>,
    incoming: RefCell<Incoming>,
    has_outgoing: Notify,
    /// A pause has been set or lifted. The next round should record that at once.
    pub pause_changed: Notify,
}

/// What the latest round has to tell.
#[derive(Clone, Default, PartialEq)]
pub struct Outgoing {
    /// The peer's name, once Pacemaker has given it.
    pub peer: Option<Name>,
    /// `None` if the Lease is to be left alone.
    pub report: Option<ServiceReport>,
    pub unreported: Vec<RescueEvent>,
}

/// What has come of the calls since the latest round.
#[derive(Default)]
pub struct Incoming {
    pub answer: Option<ApiAnswer>,
    /// The actions that the API now has.
    pub reported: Vec<RescueEvent>,
    /// What went wrong in the latest calls.
    pub problem: Option<String>,
}

impl ApiLink {
    pub fn send(&self, outgoing: Outgoing) {
        if *self.outgoing.borrow() != outgoing {
            self.outgoing.replace(outgoing);
            self.has_outgoing.notify_one();
        }
    }

    pub fn receive(&self) -> Incoming {
        let mut incoming = self.incoming.borrow_mut();
        Incoming {
            answer: incoming.answer.take(),
            reported: mem::take(&mut incoming.reported),
            problem: incoming.problem.clone(),
        }
    }

    /// Calls the API every `interval`, and whenever a round has news. It never returns.
    pub async fn run(&self, open_api: &impl OpenApi, interval: Duration) {
        let (mut api, mut latest_answer) = (None, None);
        loop {
            let pause = sleep(interval.min(SERVICE_RENEWS_EVERY));
            api = self.call(api, open_api).await;
            let answer = self.incoming.borrow().answer.clone();
            if answer.is_some() && answer != latest_answer {
                latest_answer = answer;
                self.pause_changed.notify_one();
            }
            tokio::select! {
                () = pause => {}
                () = self.has_outgoing.notified() => {}
            }
        }
    }

    /// Makes each call once. Returns the client if it worked. Otherwise the kubeconfig is to be read
    /// again, since somebody may have mended it.
    pub async fn call(&self, api: Option<SiteApi>, open_api: &impl OpenApi) -> Option<SiteApi> {
        let calls = async {
            let api = match api {
                Some(api) => api,
                None => (open_api().await)
                    .map_err(|error| format!("going on as if the API were down: {error:#}"))?,
            };
            let outgoing = self.outgoing.borrow().clone();
            let (node, renewed) =
                tokio::join!(self.read_pauses(&api, &outgoing), renew(&api, &outgoing));
            // The record keeps an action until the Lease has it too, unless the account may never write that.
            let is_in_lease = renewed.as_ref().err().is_none_or(Error::is_forbidden);
            if let Some(node) = node?.filter(|_| is_in_lease) {
                for action in outgoing.unreported {
                    write_event(&api, &node, &action).await?;
                    let mut incoming = self.incoming.borrow_mut();
                    incoming.reported.retain(|it| *it != action);
                    incoming.reported.push(action);
                }
            }
            renewed.map_err(|error| explain("renew this service's Lease", &error))?;
            Ok(api)
        };
        let result: Result<SiteApi, String> = calls.await;
        self.incoming.borrow_mut().problem = result.as_ref().err().cloned();
        result.ok()
    }

    /// Reads the ledger and the peer's Node. Returns that Node, once its name is known.
    async fn read_pauses(
        &self,
        api: &SiteApi,
        outgoing: &Outgoing,
    ) -> Result<Option<Node>, String> {
        let Some(peer) = outgoing.peer.as_deref().map(kubernetes_name) else {
            return Ok(None);
        };
        let nodes = api.client.all::<Node>();
        let ledgers = api.client.namespaced::<PowerLedger>(&api.namespace);
        let (node, ledger) = tokio::join!(
            bounded(nodes.get(&peer)),
            bounded(ledgers.get(LOCAL_LEDGER))
        );
        let answer = ApiAnswer::new(
            node.iter().flatten().map(node::facts).next().as_ref(),
            ledger
                .iter()
                .map(|it| ledger::facts(it.as_ref()))
                .next()
                .as_ref(),
            &SiteId::local(&api.namespace).ledger,
            clock::wall(),
        );
        if answer != ApiAnswer::Unknown {
            self.incoming.borrow_mut().answer = Some(answer);
        }
        let node = node.map_err(|error| explain(&format!("read Node {peer}"), &error))?;
        let node = node.ok_or(format!("there is no Node {peer}; check --kubeconfig"))?;
        ledger.map_err(|error| explain("read the PowerLedger", &error))?;
        Ok(Some(node))
    }
}

async fn renew(api: &SiteApi, outgoing: &Outgoing) -> Result<(), Error> {
    let Some(report) = outgoing.report.clone() else {
        return Ok(());
    };
    bounded(api.renew_lease(Service::Rescue, report, &outgoing.unreported)).await
}

/// The Event's name comes from its time, so a repeated write makes no second Event.
async fn write_event(api: &SiteApi, node: &Node, action: &RescueEvent) -> Result<(), String> {
    let name = format!("tnr-rescue.{:x}", action.at.as_nanosecond());
    let mut event = warning(
        "tnr-rescue",
        name,
        &action.reason,
        &action.message,
        action.at,
    );
    event.involved_object = node.object_ref(&());
    match bounded(api.client.namespaced(EVENT_NAMESPACE).create(&event)).await {
        Err(error) if !error.is_conflict() => Err(explain("write an Event", &error)),
        _ => Ok(()),
    }
}

async fn bounded<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(DEADLINE, call).await.unwrap_or(Err(Error::Timeout))
}

fn explain(action: &str, error: &Error) -> String {
    match error {
        Error::NotServed => format!("cannot {action}: {error}; install the controller"),
        _ => explain_failed_call(action, error),
    }
}
