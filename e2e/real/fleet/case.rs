//! A host that a management cluster knows as a Machine with a BareMetalHost.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fleet::management::{Namespace, WORKERS, new_worker};
use crate::harness::api::{path, path_of};
use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::cluster_api::Manifests;
use crate::harness::json::{condition, items, merged, seconds_ago, timestamp};
use crate::harness::remediation::quick_spec;
use crate::harness::{API_VERSION, Api, Host, Remediation, Site, stays, wait_for, wait_until};

pub const HARD_CYCLE: &[&str] = &["ForceOff", "On"];
pub const METAL3_PAUSED: &str = "baremetalhost.metal3.io/paused";
/// How long to watch for something that must not happen.
pub const QUIET_PERIOD: Duration = Duration::from_secs(2);

/// One host with its Cluster API objects, and a handle on its remediation.
pub struct Case {
    pub host: Host,
    pub manifests: Manifests,
    pub cluster_path: String,
    pub machine_path: String,
    pub bare_metal_host_path: String,
    /// The Machine's remediation, which exists after [`Case::remediate`].
    pub remediation: Remediation,
    api: Api,
}

impl Case {
    /// A worker that has hung, in Cluster `edge`.
    pub fn hung_worker(namespace: &Namespace) -> Self {
        Self::hung_worker_of(namespace, "edge")
    }

    /// A worker that has hung, in that Cluster.
    pub fn hung_worker_of(namespace: &Namespace, cluster: &str) -> Self {
        let host = new_worker();
        host.hang();
        Self::new(namespace, cluster, &WORKERS, &host)
    }

    /// Creates the Cluster, its kubeconfig and the host's objects, and marks the Machine as failing
    /// its health check.
    pub fn new(namespace: &Namespace, cluster: &str, site: &Site, host: &Host) -> Self {
        let api = namespace.api.clone();
        let manifests = namespace.manifests(cluster);
        api.apply(&manifests.kubeconfig_of(&site.cluster));
        api.create(&manifests.metal3_machine(&host.name));
        api.create(&manifests.bmc_secret(&host.name, &host.bmc));
        let machine = api.create(&manifests.machine(&host.name));
        let name = machine["metadata"]["name"].as_str().unwrap();
        let case = Self {
            host: host.clone(),
            cluster_path: path_of(&api.apply(&manifests.cluster())),
            machine_path: path_of(&machine),
            bare_metal_host_path: path_of(
                &api.create(&manifests.bare_metal_host(&host.name, &host.bmc)),
            ),
            remediation: Remediation::named(&api, &namespace.name, name),
            manifests,
            api,
        };
        case.set_health_check_succeeded(false);
        case
    }

    /// Creates the remediation as the health checker would. No deadline passes, except those in
    /// `changes`.
    pub fn remediate(&self, changes: Value) {
        let timeouts = json!({
            "boot": "5m", "gracefulShutdown": "5m", "powerOff": "5m", "powerOn": "5m", "handoff": "5m",
        });
        let spec = quick_spec(&json!({"pacemaker": "OptionalForWorkers", "timeouts": timeouts}));
        self.api.create(
            &self
                .manifests
                .remediation(&self.machine(), &merged(spec, &changes)),
        );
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
        self.api.get(&self.bare_metal_host_path)["metadata"]["annotations"][METAL3_PAUSED].take()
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

    /// Keeps the host off, and its attempt open, until the BMC's faults are cleared.
    pub fn refuse_power_on(&self) {
        self.host
            .bmc
            .inject(Fault::new(When::Reset("On"), Effect::refuse(409)));
    }

    /// Waits for `predicate`, and meanwhile annotates the remediation to trigger reconciles. Sites
    /// and Machines are polled, not watched, so the test would otherwise wait for the next poll.
    #[track_caller]
    pub fn reconcile_until(&self, what: &str, mut predicate: impl FnMut() -> bool) {
        let mut due = Instant::now();
        let mut interval = Duration::from_secs(1);
        wait_until(what, || {
            if Instant::now() >= due {
                let touch = json!({"metadata": {"annotations": {"touched": fastrand::u64(..).to_string()}}});
                // The remediation may be gone.
                let _ = self.api.try_patch(&self.remediation.path, &touch);
                // Each touch makes a running reconcile conflict, so back off for a slow machine.
                due = Instant::now() + interval;
                interval = interval.mul_f64(1.3);
            }
            predicate()
        });
    }

    /// Asserts a hold for that reason whose message has these words, and an untouched host.
    #[track_caller]
    pub fn holds(&self, reason: &str, words: &str) {
        self.reconcile_until(&format!("a hold for {reason} that says {words:?}"), || {
            let remediation = self.remediation.get();
            let permitted = condition(&remediation, "Permitted");
            permitted["reason"] == reason && permitted["message"].to_string().contains(words)
        });
        assert_eq!(self.host.resets(), [""; 0]);
    }

    /// Waits for a power request, and asserts that the resets begin with a hard cycle.
    #[track_caller]
    pub fn assert_cycled(&self) {
        self.reconcile_until("a power request", || !self.host.resets().is_empty());
        self.host.wait_for_resets(HARD_CYCLE);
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

    pub fn wait_until_nothing_is_owed(&self) {
        wait_until("the debt to be settled", || {
            self.ledger()["status"]["nodes"][&self.host.name]["owed"].is_null()
        });
    }

    /// Asserts that `tnr` deletes the remediation, but only once the health checker agrees.
    #[track_caller]
    pub fn assert_ends_after(&self, resets: &[&str]) {
        self.host.wait_for_resets(resets);
        self.reconcile_until("the recovery", || self.remediation.phase() == "Recovered");
        self.wait_for_external_condition("True", "Recovered");
        stays(QUIET_PERIOD, "the remediation is kept", || {
            self.remediation.phase() == "Recovered"
                && self.remediation.get()["metadata"]["deletionTimestamp"].is_null()
        });
        self.set_health_check_succeeded(true);
        self.reconcile_until("the deletion", || !self.remediation.exists());

        assert_eq!(self.host.resets(), resets);
        assert!(!self.host.is_out_of_service());
        let machine = self.machine();
        for kind in ["ExternallyRemediated", "HealthCheckSucceeded"] {
            assert_eq!(condition(&machine, kind)["status"], "True", "{kind}");
        }
    }
}
