//! The state of a site, and the loop that keeps the API in step with it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::host_state::{HostState, Membership};
use super::sample;
use crate::harness::api::{Api, HttpError, cluster_scoped_path};
use crate::harness::json::{merged, text};
use crate::harness::time::{self, PACE, unblock};
use crate::harness::{Shape, lock};

/// How soon to publish again after the API has failed.
const RETRY: Duration = Duration::from_millis(100);

/// A change that a test makes to the `status` of every sample.
pub type Edit = Box<dyn Fn(&mut Value) + Send>;

/// The simulated hosts, the test's settings, and what has been published of them.
#[derive(Default)]
pub struct SiteState {
    pub hosts: Vec<HostState>,
    pub pacemaker_fences: bool,
    pub shape: Option<Shape>,
    pub edits: Vec<Edit>,
    /// The last status that was published.
    pub sample: Value,
    /// How many timestamps have been published.
    pub samples: u32,
    pub stopped: bool,
    pub last_error: Option<HttpError>,
    /// The last Node status or Event that was published, by name.
    published: BTreeMap<String, Value>,
    /// The period and the memberships that the last sample was made from, unless a test has changed
    /// something since.
    sampled: Option<(i64, Vec<Membership>)>,
}

/// Owns a site's state, and publishes it as Node statuses, PacemakerCluster samples and fence
/// Events.
pub struct Simulator {
    pub api: Api,
    state: Mutex<SiteState>,
    /// Says that something has happened, so that the next step may be due sooner.
    pub wake: Arc<Notify>,
}

impl Simulator {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            state: Mutex::default(),
            wake: Arc::default(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, SiteState> {
        lock(&self.state)
    }

    /// Makes a change and publishes it.
    pub fn change(&self, change: &mut dyn FnMut(&mut SiteState)) {
        let mut state = self.state();
        change(&mut state);
        state.sampled = None;
        state
            .step(&self.api)
            .expect("the API accepts the site's state");
        self.wake.notify_one();
    }

    /// Advances and publishes the state until the site stops. It outlasts an API outage, as
    /// kubelets and the collector do.
    pub async fn run(self: Arc<Self>) {
        loop {
            let simulator = self.clone();
            let Some(pause) = unblock(move || simulator.step()).await else {
                return;
            };
            let _ = timeout(pause, self.wake.notified()).await;
        }
    }

    /// Returns how long it is until the next step, or `None` once the site has stopped.
    fn step(&self) -> Option<Duration> {
        let mut state = self.state();
        if state.stopped {
            return None;
        }
        if let Err(error) = state.step(&self.api) {
            state.last_error = Some(error);
            return Some(RETRY);
        }
        Some(state.time_to_next_step())
    }
}

impl SiteState {
    fn step(&mut self, api: &Api) -> Result<(), HttpError> {
        for host in &mut self.hosts {
            host.advance(self.pacemaker_fences);
        }
        self.publish_nodes(api)?;
        self.publish_fences(api)?;
        if let Some(shape) = self.shape {
            self.publish_sample(api, shape)?;
        }
        Ok(())
    }

    /// How long it is until the next sample, or until something happens to a host.
    fn time_to_next_step(&self) -> Duration {
        let period = PACE.sample_seconds * 1000;
        let to_sample = period - time::now().as_millisecond() % period;
        let hosts = self.hosts.iter();
        let changes = hosts.filter_map(|host| host.next_change(self.pacemaker_fences));
        let to_sample = Duration::from_millis(to_sample.unsigned_abs());
        changes.map(|(_, left)| left).fold(to_sample, Duration::min)
    }

    fn publish_nodes(&mut self, api: &Api) -> Result<(), HttpError> {
        for host in &self.hosts {
            let patch = json!({"status": host.node_status()});
            if self.published.get(&host.name) != Some(&patch) {
                // A strategic patch keeps the conditions that a test added.
                let body = ("application/strategic-merge-patch+json", &patch);
                let status = cluster_scoped_path("v1", "Node", &host.name) + "/status";
                match api.try_request(Method::PATCH, &status, Some(body)) {
                    Err(error) if error.code != 404 => return Err(error),
                    _ => self.published.insert(host.name.clone(), patch),
                };
            }
        }
        Ok(())
    }

    fn publish_fences(&mut self, api: &Api) -> Result<(), HttpError> {
        for event in self.hosts.iter().flat_map(sample::fence_events) {
            let name = text(&event["metadata"]["name"]);
            if !self.published.contains_key(name) {
                self.published.insert(name.into(), api.try_apply(&event)?);
            }
        }
        Ok(())
    }

    /// Publishes a sample if one is due.
    fn publish_sample(&mut self, api: &Api, shape: Shape) -> Result<(), HttpError> {
        let now = time::now();
        let mut memberships = Vec::new();
        if PACE.samples_each_change {
            memberships.extend(self.hosts.iter().map(|host| host.membership));
        }
        let source = Some((now.as_second() / PACE.sample_seconds, memberships));
        if source != self.sampled {
            self.write_sample(api, shape, now)?;
            self.sampled = source;
        }
        Ok(())
    }

    fn write_sample(&mut self, api: &Api, shape: Shape, now: Timestamp) -> Result<(), HttpError> {
        let mut status = sample::status(shape, &self.hosts, now);
        self.edits.iter().for_each(|edit| edit(&mut status));
        if status == self.sample {
            return Ok(());
        }
        let object = cluster_scoped_path(shape.api_version(), "PacemakerCluster", "cluster");
        let new = text(&status["lastUpdated"]);
        let old = text(&self.sample["lastUpdated"]);
        if new < old {
            // The real CRD does not let time go backwards.
            api.try_delete(&object)?;
        }
        let replace = json!([{"op": "add", "path": "/status", "value": status}]);
        let body = Some(("application/json-patch+json", &replace));
        let write = || api.try_request(Method::PATCH, &format!("{object}/status"), body);
        write().or_else(|error| {
            if error.code != 404 {
                return Err(error);
            }
            let kind = json!({"apiVersion": shape.api_version(), "kind": "PacemakerCluster"});
            api.try_create(&merged(kind, &json!({"metadata": {"name": "cluster"}})))?;
            // Tracking who owns each field would be most of the cost of a sample.
            api.try_patch(&object, &json!({"metadata": {"managedFields": [{}]}}))?;
            write()
        })?;
        if new != old {
            self.samples += 1;
        }
        self.sample = status;
        Ok(())
    }
}
