//! The state of a site, and the loop that keeps the API in step with it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::sample;
use super::simulation::{HostState, Standing};
use crate::harness::api::{Api, path};
use crate::harness::http::Refusal;
use crate::harness::json::{merged, text};
use crate::harness::{Shape, lock};

const TICK: Duration = Duration::from_millis(100);

pub type Edit = Box<dyn Fn(&mut Value) + Send>;

#[derive(Default)]
pub struct State {
    pub hosts: Vec<HostState>,
    pub fences: bool,
    pub shape: Option<Shape>,
    pub edits: Vec<Edit>,
    /// The last status that was published.
    pub sample: Value,
    /// How many timestamps have been published.
    pub samples: u32,
    pub stopped: bool,
    pub last_refusal: Option<Refusal>,
    /// The last Node status or Event that was published, by name.
    published: BTreeMap<String, Value>,
    /// The second and the standings that the last sample was made from, unless a test has changed
    /// something since.
    sampled: Option<(i64, Vec<Standing>)>,
}

pub struct World {
    pub api: Api,
    state: Mutex<State>,
}

impl World {
    pub fn new(api: Api) -> Self {
        let state = Mutex::default();
        Self { api, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Makes a change and publishes it.
    pub fn change(&self, change: &mut dyn FnMut(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        state.sampled = None;
        state
            .step(&self.api)
            .expect("the API accepts the site's state");
    }

    /// Outlasts an API outage, as kubelets and the collector do.
    pub fn run(&self) {
        loop {
            sleep(TICK);
            let mut state = self.state();
            if state.stopped {
                return;
            }
            if let Err(refusal) = state.step(&self.api) {
                state.last_refusal = Some(refusal);
            }
        }
    }
}

impl State {
    fn step(&mut self, api: &Api) -> Result<(), Refusal> {
        for host in &mut self.hosts {
            host.advance(self.fences);
        }
        self.publish_nodes(api)?;
        self.publish_fences(api)?;
        self.shape
            .map_or(Ok(()), |shape| self.publish_sample(api, shape))
    }

    fn publish_nodes(&mut self, api: &Api) -> Result<(), Refusal> {
        for host in &self.hosts {
            let patch = json!({"status": host.node_status()});
            if self.published.get(&host.name) != Some(&patch) {
                // A strategic patch keeps the conditions that a test added.
                let body = ("application/strategic-merge-patch+json", &patch);
                let status = path("v1", "Node", "", &host.name) + "/status";
                match api.try_request(Method::PATCH, &status, Some(body)) {
                    Err(refusal) if refusal.code != 404 => return Err(refusal),
                    _ => self.published.insert(host.name.clone(), patch),
                };
            }
        }
        Ok(())
    }

    fn publish_fences(&mut self, api: &Api) -> Result<(), Refusal> {
        for event in self.hosts.iter().flat_map(sample::fence_events) {
            let name = text(&event["metadata"]["name"]);
            if !self.published.contains_key(name) {
                self.published.insert(name.into(), api.try_apply(&event)?);
            }
        }
        Ok(())
    }

    /// Timestamps are whole seconds, so there is a sample each second and one at each change.
    fn publish_sample(&mut self, api: &Api, shape: Shape) -> Result<(), Refusal> {
        let now = Timestamp::now();
        let standings = self.hosts.iter().map(|host| host.standing).collect();
        let source = Some((now.as_second(), standings));
        if source != self.sampled {
            self.write_sample(api, shape, now)?;
            self.sampled = source;
        }
        Ok(())
    }

    fn write_sample(&mut self, api: &Api, shape: Shape, now: Timestamp) -> Result<(), Refusal> {
        let mut status = sample::status(shape, &self.hosts, now);
        self.edits.iter().for_each(|edit| edit(&mut status));
        if status == self.sample {
            return Ok(());
        }
        let object = path(shape.api_version(), "PacemakerCluster", "", "cluster");
        let (new, old) = (
            text(&status["lastUpdated"]),
            text(&self.sample["lastUpdated"]),
        );
        if new < old {
            // The real CRD does not let time go backwards.
            api.try_delete(&object)?;
        }
        let replace = json!([{"op": "add", "path": "/status", "value": status}]);
        let body = Some(("application/json-patch+json", &replace));
        let write = || api.try_request(Method::PATCH, &format!("{object}/status"), body);
        write().or_else(|refusal| {
            if refusal.code != 404 {
                return Err(refusal);
            }
            let kind = json!({"apiVersion": shape.api_version(), "kind": "PacemakerCluster"});
            api.try_create(&merged(kind, &json!({"metadata": {"name": "cluster"}})))?;
            // Tracking who owns each field would be most of the cost of a sample.
            api.try_patch(&object, &json!({"metadata": {"managedFields": [{}]}}))?;
            write()
        })?;
        self.samples += u32::from(new != old);
        self.sample = status;
        Ok(())
    }
}
