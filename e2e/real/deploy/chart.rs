//! Renders the chart and reads the result.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;

use crate::harness::json::documents;
use crate::harness::{NAMESPACE, tools};

/// `helm template` with the default release and namespace. Paths are relative to the repository.
pub fn template(arguments: &[&str]) -> Command {
    let mut helm = tools::isolated(&tools::tool("helm"));
    helm.current_dir(tools::repository(""))
        .args(["template", NAMESPACE, "deploy/chart", "-n", NAMESPACE])
        .args(arguments);
    helm
}

/// The chart's objects with these `--set` values. Helm runs once for each set of values.
pub fn render(values: &[&str]) -> Vec<Value> {
    static RENDERED: Mutex<BTreeMap<String, Vec<Value>>> = Mutex::new(BTreeMap::new());
    let key = values.join(",");
    if let Some(objects) = RENDERED.lock().unwrap().get(&key) {
        return objects.clone();
    }
    let arguments: Vec<_> = values.iter().flat_map(|it| ["--set", it]).collect();
    let objects = documents(&tools::stdout_of(&mut template(&arguments)));
    RENDERED.lock().unwrap().insert(key, objects.clone());
    objects
}

/// Values that turn on every optional object.
pub const EVERYTHING: [&str; 7] = [
    "openshift.enabled=true",
    "openshift.nodeNames={node-a,node-b}",
    "clusterAPI.namespaces={sites}",
    "trigger.enabled=true",
    "serviceMonitor.enabled=true",
    "prometheusRule.enabled=true",
    "networkPolicy.enabled=true",
];

/// Returns the one object of this kind, and asserts that there is exactly one.
#[track_caller]
pub fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found: Vec<_> = objects.iter().filter(|it| it["kind"] == kind).collect();
    assert_eq!(found.len(), 1, "objects of kind {kind}");
    found[0]
}

/// The pod spec of the one Deployment.
pub fn pod_spec(objects: &[Value]) -> &Value {
    &only(objects, "Deployment")["spec"]["template"]["spec"]
}

/// Reads a file of this repository.
pub fn read(path: &str) -> String {
    fs::read_to_string(tools::repository(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}
