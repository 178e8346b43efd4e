//! With `--kubeconfig`: reads pauses, and writes Events on the peer's Node.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::Resource;
use tokio::time::timeout;

use crate::api::names::{LOCAL_LEDGER, PAUSED};
use crate::api::{PowerLedger, RescueEvent};
use crate::host::event::warning;
use crate::kubernetes::{Error, KubeClient, MetadataExt};
use crate::pacemaker::kubernetes_name;
use crate::plan::rescue::ApiAnswer;
use crate::platform::node::{self, EVENT_NAMESPACE};

/// This is short, because the API is down whenever there is something to rescue.
const DEADLINE: Duration = Duration::from_secs(4);

/// The site's API server.
pub struct SiteApi {
    pub client: KubeClient,
    /// The controller's namespace, which has the ledger.
    pub namespace: String,
}

/// The result of reading the ledger and the peer's Node.
pub struct ApiReading {
    pub answer: ApiAnswer,
    pub node: Option<Node>,
    /// Why one of them could not be read.
    pub problem: Option<String>,
}

impl SiteApi {
    pub async fn read(&self, peer: &str) -> ApiReading {
        let peer = &kubernetes_name(peer);
        let nodes = self.client.all::<Node>();
        let ledgers = self.client.namespaced::<PowerLedger>(&self.namespace);
        let (node, ledger) =
            tokio::join!(bounded(nodes.get(peer)), bounded(ledgers.get(LOCAL_LEDGER)));
        let is_paused =
            |ledger: &Option<PowerLedger>| ledger.iter().any(|it| it.has_annotation(PAUSED));
        let is_ledger_paused = ledger.as_ref().ok().map(is_paused);
        let problem = match (&node, &ledger) {
            (Err(error), _) => Some(explain(&format!("read Node {peer}"), error)),
            (Ok(None), _) => Some(format!("there is no Node {peer}; check --kubeconfig")),
            (_, Err(error)) => Some(explain("read the PowerLedger", error)),
            _ => None,
        };
        let node = node.ok().flatten();
        let facts = node.as_ref().map(node::facts);
        ApiReading {
            answer: ApiAnswer::new(facts.as_ref(), is_ledger_paused),
            node,
            problem,
        }
    }

    /// Writes the Event. Its name comes from its time, so a repeated write makes no second Event.
    pub async fn report(&self, node: &Node, event: &RescueEvent) -> Result<(), String> {
        let name = format!("tnr-rescue.{:x}", event.at.as_nanosecond());
        let mut event = warning("tnr-rescue", name, &event.reason, &event.message, event.at);
        event.involved_object = node.object_ref(&());
        match bounded(self.client.namespaced(EVENT_NAMESPACE).create(&event)).await {
            Err(error) if !error.is_conflict() => Err(explain("write an Event", &error)),
            _ => Ok(()),
        }
    }
}

async fn bounded<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(DEADLINE, call).await.unwrap_or(Err(Error::Timeout))
}

fn explain(action: &str, error: &Error) -> String {
    let advice = match error {
        Error::NotServed => "; install the controller, or leave out --kubeconfig",
        _ if error.is_forbidden() => "; apply deploy/rescue/rbac.yaml, and check --namespace",
        _ => "",
    };
    format!("cannot {action}: {error}{advice}")
}
