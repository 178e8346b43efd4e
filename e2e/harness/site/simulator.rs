//! The state of a site, and the loop that keeps the API in step with it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::host_state::{HostState, Membership};
use super::sample;
use crate::harness::api::{Api, cluster_scoped_path};
use crate::harness::http::HttpError;
use crate::harness::json::{merged, text};
use crate::harness::{Shape, lock};

const TICK: Duration = Duration::from_millis(100);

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
    /// The second and the standings that the last sample was made from, unless a test has changed
    /// something since.
    sampled: Option<(i64, Vec<Membership>)>,
}

/// Owns a site's state, and publishes it as Node statuses, PacemakerCluster samples and fence
/// Events.
pub struct Simulator {
    pub api: Api,
    state: Mutex<SiteState>,
}

impl Simulator {
    pub fn new(api: Api) -> Self {
        let state = Mutex::default();
        Self { api, state }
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
    }

    /// Advances and publishes the state every tick until the site stops. It outlasts an API outage,
    /// as kubelets and the collector do.
    pub fn run(&self) {
        loop {
            sleep(TICK);
            let mut state = self.state();
            if state.stopped {
                return;
            }
            if let Err(error) = state.step(&self.api) {
                state.last_error = Some(error);
            }
        }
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

    /// Publishes a sample if one is due. Timestamps are whole seconds, so there is one each second
    /// and one at each change.
    fn publish_sample(&mut self, api: &Api, shape: Shape) -> Result<(), HttpError> {
        let now = Timestamp::now();
        let memberships = self.hosts.iter().map(|host| host.membership).collect();
        let source = Some((now.as_second(), memberships));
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
