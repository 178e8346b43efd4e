//! A host that a management cluster knows as a Machine with a BareMetalHost.

use serde_json::{Value, json};

use super::api::{path, path_of};
use super::cluster_api::Manifests;
use super::json::{condition, items, merged, seconds_ago, timestamp};
use super::time::PACE;
use super::{API_VERSION, Api, Host, Remediation, Site, wait_for, wait_until};

/// One host with its Cluster API objects, and a handle on its remediation.
pub struct ManagedHost {
    pub host: Host,
    pub manifests: Manifests,
    pub cluster_path: String,
    pub machine_path: String,
    pub bare_metal_host_path: String,
    /// The Machine's remediation, which exists after [`Self::remediate`].
    pub remediation: Remediation,
    api: Api,
}

impl ManagedHost {
    /// Creates the Cluster, its kubeconfig and the host's objects, and marks the Machine as failing
    /// its health check.
    pub fn create(api: &Api, manifests: Manifests, site: &Site, host: &Host) -> Self {
        api.apply(&manifests.kubeconfig_of(&site.cluster));
        api.create(&manifests.metal3_machine(&host.name));
        api.create(&manifests.bmc_secret(&host.name, &host.bmc));
        let machine = api.create(&manifests.machine(&host.name));
        let name = machine["metadata"]["name"].as_str().unwrap();
        let managed = Self {
            host: host.clone(),
            cluster_path: path_of(&api.apply(&manifests.cluster())),
            machine_path: path_of(&machine),
            bare_metal_host_path: path_of(
                &api.create(&manifests.bare_metal_host(&host.name, &host.bmc)),
            ),
            remediation: Remediation::named(api, &manifests.namespace, name),
            manifests,
            api: api.clone(),
        };
        managed.set_health_check_succeeded(false);
        managed
    }

    /// Creates the remediation as the health checker would, with `changes` merged into a spec that
    /// allows workers.
    pub fn remediate(&self, changes: Value) {
        let spec = (PACE.spec)(&merged(
            json!({"pacemaker": "OptionalForWorkers"}),
            &changes,
        ));
        self.api
            .create(&self.manifests.remediation(&self.machine(), &spec));
    }

    pub fn machine(&self) -> Value {
        self.api.get(&self.machine_path)
    }

    pub fn ledger_path(&self) -> String {
        let Manifests {
            namespace, cluster, ..
        } = &self.manifests;
        path(API_VERSION, "PowerLedger", namespace, cluster)
    }

    pub fn ledger(&self) -> Value {
        self.api.get(&self.ledger_path())
    }

    /// The host's record in the ledger, or null.
    pub fn record(&self) -> Value {
        self.ledger()["status"]["nodes"][&self.host.name].take()
    }

    /// Waits until the ledger gives this reason for its site's readiness, and returns that readiness.
    #[track_caller]
    pub fn wait_for_readiness(&self, reason: &str) -> Value {
        wait_for(
            &format!("{} to be {reason}", self.manifests.cluster),
            || {
                Some(self.ledger()["status"]["readiness"].take())
                    .filter(|it| it["reason"] == reason)
            },
        )
    }

    /// The value of the BareMetalHost's `paused` annotation, or null.
    pub fn metal3_pause(&self) -> Value {
        let mut host = self.api.get(&self.bare_metal_host_path);
        host["metadata"]["annotations"]["baremetalhost.metal3.io/paused"].take()
    }

    pub fn set_kubeconfig(&self, contents: &Value) {
        self.api.apply(&self.manifests.kubeconfig(contents));
    }

    pub fn set_health_check_succeeded(&self, succeeded: bool) {
        let ours = json!({
            "type": "HealthCheckSucceeded", "status": if succeeded { "True" } else { "False" },
            "reason": "Checked", "message": "Checked.", "lastTransitionTime": timestamp(seconds_ago(0)),
        });
        wait_until("the Machine to take the condition", || {
            let machine = self.machine();
            let conditions = items(&machine["status"]["conditions"]).iter();
            let others = conditions.filter(|it| it["type"] != ours["type"]);
            let patch = json!({
                "metadata": {"resourceVersion": machine["metadata"]["resourceVersion"]},
                "status": {"conditions": others.chain([&ours]).collect::<Vec<_>>()},
            });
            self.api
                .try_patch(&format!("{}/status", self.machine_path), &patch)
                .is_ok()
        });
    }

    /// Waits until the Machine's `ExternallyRemediated` condition has this status and reason, and
    /// returns it.
    #[track_caller]
    pub fn wait_for_external_condition(&self, status: &str, reason: &str) -> Value {
        wait_for(
            &format!("ExternallyRemediated to be {status} for {reason}"),
            || {
                let found = condition(&self.machine(), "ExternallyRemediated").clone();
                (found["status"] == status && found["reason"] == reason).then_some(found)
            },
        )
    }

    #[track_caller]
    pub fn wait_until_nothing_is_owed(&self) {
        wait_until("nothing to be owed", || self.record()["owed"].is_null());
    }
}
