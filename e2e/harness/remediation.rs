//! Remediations, made as a person or a health checker makes them.

use serde_json::{Value, json};

use super::api::{Api, path, path_of};
use super::json::{condition, merged, owner_reference, text};
use super::{API_VERSION, MACHINE_NAMESPACE, NAMESPACE, wait_for, wait_until};

/// A remediation's spec with timeouts of seconds instead of minutes, and `changes` merged in.
pub fn quick_spec(changes: &Value) -> Value {
    let timeouts = json!({
        "boot": "6s", "gracefulShutdown": "4s", "powerOff": "4s", "powerOn": "4s",
        "handoff": "4s", "stable": "1s",
    });
    merged(json!({"timeouts": timeouts}), changes)
}

/// A remediation, yet to be created, that is named after its Node.
pub fn by_hand(node: &str, spec: &Value) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": "TwoNodeRemediation",
        "metadata": {"name": node, "namespace": NAMESPACE},
        "spec": spec,
    })
}

/// What OpenShift's MachineHealthCheck creates for a Machine.
pub fn by_machine_health_check(machine: &Value, spec: &Value) -> Value {
    let metadata = json!({
        "namespace": MACHINE_NAMESPACE,
        "ownerReferences": [owner_reference(machine)],
        "annotations": {
            "machine.openshift.io/cloned-from-groupkind": "TwoNodeRemediationTemplate.remediation.twonode.io",
            "machine.openshift.io/cloned-from-name": "power-cycle",
        },
    });
    let name = text(&machine["metadata"]["name"]);
    merged(by_hand(name, spec), &json!({"metadata": metadata}))
}

/// What a NodeHealthCheck creates for a control-plane Node.
pub fn by_node_health_check(check: &Value, node: &str, spec: &Value) -> Value {
    let metadata = json!({
        "ownerReferences": [merged(owner_reference(check), &json!({"controller": false}))],
        "annotations": {
            "remediation.medik8s.io/node-name": node,
            "remediation.medik8s.io/template-name": "power-cycle",
        },
        "labels": {
            "app.kubernetes.io/part-of": "node-healthcheck-controller",
            "remediation.medik8s.io/isControlPlaneNode": "",
        },
    });
    merged(by_hand(node, spec), &json!({"metadata": metadata}))
}

/// A NodeHealthCheck, yet to be created, that refers to the template `power-cycle`.
pub fn node_health_check() -> Value {
    json!({
        "apiVersion": "remediation.medik8s.io/v1alpha1",
        "kind": "NodeHealthCheck",
        "metadata": {"name": "nodes"},
        "spec": {
            "minHealthy": 1,
            "selector": {"matchLabels": {"node-role.kubernetes.io/control-plane": ""}},
            "remediationTemplate": {
                "apiVersion": API_VERSION,
                "kind": "TwoNodeRemediationTemplate",
                "namespace": NAMESPACE,
                "name": "power-cycle",
            },
        },
    })
}

/// A handle on a TwoNodeRemediation, which reads it from the API at each call.
pub struct Remediation {
    api: Api,
    pub path: String,
}

impl Remediation {
    #[track_caller]
    pub fn create(api: &Api, object: &Value) -> Self {
        Self {
            path: path_of(&api.create(object)),
            api: api.clone(),
        }
    }

    /// A handle on a remediation that somebody else creates.
    pub fn named(api: &Api, namespace: &str, name: &str) -> Self {
        Self {
            path: path(API_VERSION, "TwoNodeRemediation", namespace, name),
            api: api.clone(),
        }
    }

    /// The object, or null once it is gone.
    pub fn get(&self) -> Value {
        self.api.get(&self.path)
    }

    pub fn exists(&self) -> bool {
        !self.get().is_null()
    }

    pub fn phase(&self) -> String {
        text(&self.get()["status"]["phase"]).into()
    }

    pub fn patch_spec(&self, changes: &Value) {
        self.api.patch(&self.path, &json!({"spec": changes}));
    }

    pub fn annotate(&self, key: &str, value: Option<&str>) {
        self.api.annotate(&self.path, key, value);
    }

    pub fn delete(&self) {
        self.api.delete(&self.path);
    }

    /// Waits until the object satisfies `predicate`, and returns it as it was then.
    #[track_caller]
    pub fn wait_until(&self, what: &str, predicate: &dyn Fn(&Value) -> bool) -> Value {
        wait_for(what, || Some(self.get()).filter(predicate))
    }

    #[track_caller]
    pub fn wait_for_phase(&self, phase: &str) -> Value {
        self.wait_until(&format!("phase {phase}"), &|it| {
            it["status"]["phase"] == phase
        })
    }

    /// Waits for a hold with that reason, and returns its message.
    #[track_caller]
    pub fn wait_for_hold(&self, reason: &str) -> String {
        wait_for(&format!("a hold for {reason}"), || {
            let remediation = self.get();
            let permitted = condition(&remediation, "Permitted");
            let held = permitted["status"] == "False" && permitted["reason"] == reason;
            held.then(|| text(&permitted["message"]).into())
        })
    }

    #[track_caller]
    pub fn wait_until_gone(&self) {
        wait_until("the remediation to be deleted", || !self.exists());
    }
}
