//! Templates and health checkers, most of them from `config/samples`.

use std::fs;

use serde_json::{Value, json};

use super::api::path_of;
use super::json::{documents, merged, text};
use super::time::PACE;
use super::{API_VERSION, Host, MACHINE_NAMESPACE, NAMESPACE, Site, tools};

/// The one object of a file in config/samples.
pub fn example(name: &str) -> Value {
    let file = tools::repository(&format!("config/samples/{name}.yaml"));
    let yaml = fs::read_to_string(&file);
    let mut objects = documents(&yaml.unwrap_or_else(|error| panic!("{name}: {error}")));
    assert_eq!(objects.len(), 1, "objects in {name}");
    objects.remove(0)
}

/// The template that the example health checkers name, in that namespace.
pub fn example_template(namespace: &str) -> Value {
    let mut template = example("template");
    template["metadata"]["namespace"] = namespace.into();
    template
}

/// A TwoNodeRemediationTemplate, yet to be created.
pub fn template(name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": "TwoNodeRemediationTemplate",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": spec,
    })
}

/// Creates a template, with `changes` merged into the spec of [`PACE`].
pub fn create_template(site: &Site, name: &str, changes: &Value) {
    let contents = json!({"template": {"spec": (PACE.spec)(changes)}});
    site.api.create(&template(name, contents));
}

/// A health checker with the status that its controller gives it while both nodes are healthy.
pub fn as_run(checker: Value) -> Value {
    let status = match text(&checker["kind"]) {
        "NodeHealthCheck" => json!({"phase": "Enabled", "observedNodes": 2, "healthyNodes": 2}),
        _ => json!({"expectedMachines": 2, "currentHealthy": 2}),
    };
    merged(checker, &json!({"status": status}))
}

/// Gives the host a Machine that the example MachineHealthCheck selects, and returns it.
pub fn control_plane_machine(site: &Site, host: &Host) -> Value {
    let role = json!({"machine.openshift.io/cluster-api-machine-role": "master"});
    let machine = path_of(&site.create_machine(host));
    site.api
        .patch(&machine, &json!({"metadata": {"labels": role}}))
}

/// Creates the example MachineHealthCheck with its template and Machines, and returns its path.
pub fn add_checker(site: &Site) -> String {
    for host in [&site.a, &site.b] {
        control_plane_machine(site, host);
    }
    let checker = example("openshift-machinehealthcheck");
    site.api.create(&example_template(MACHINE_NAMESPACE));
    path_of(&site.api.create(&as_run(checker)))
}
