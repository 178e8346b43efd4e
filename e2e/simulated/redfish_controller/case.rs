//! One row of the table of faults: a BMC, what is wrong with it, and how the remediation must end.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::worker::Worker;
use crate::harness::bmc::{Bmc, Effect, Fault, LoggedRequest, Options, Power, When};
use crate::harness::json::{condition, text};
use crate::harness::{Remediation, Site, Tnr, block_on, pass, wait_until};

/// Long enough for a hold to be checked again several times.
const SEVERAL_RECHECKS: Duration = Duration::from_secs(30);

/// A builder for one test: a BMC with its faults, the Secret and the spec. A failing test prints
/// the BMC's log.
pub struct Case {
    pub bmc: Bmc,
    secret: BTreeMap<String, String>,
    node_uuid: String,
    spec: Value,
    replicas: usize,
}

/// A case whose BMC has no fault, but rejects every request that some real BMC rejects.
pub fn bmc() -> Case {
    bmc_with(Options::default())
}

/// Like [`bmc`], with these options.
pub fn bmc_with(options: Options) -> Case {
    let bmc = block_on(Bmc::with(Options {
        strict: true,
        ..options
    }));
    Case {
        secret: bmc.secret(),
        node_uuid: bmc.host().uuid(),
        spec: json!({}),
        replicas: 1,
        bmc,
    }
}

impl Case {
    pub fn fault(self, fault: Fault) -> Self {
        self.bmc.inject(fault);
        self
    }

    /// Injects a fault that applies to every matching request.
    pub fn always(self, when: When, effect: Effect) -> Self {
        self.fault(Fault::new(when, effect))
    }

    /// Injects a fault that applies to the first matching request.
    pub fn once(self, when: When, effect: Effect) -> Self {
        self.fault(Fault::new(when, effect).times(1))
    }

    /// Changes the BMC or its host before the test starts.
    pub fn prepare(self, change: impl FnOnce(&Bmc)) -> Self {
        change(&self.bmc);
        self
    }

    /// Sets a key of the Secret. `ORIGIN` and `PIN` stand for the BMC's.
    pub fn key(mut self, key: &str, value: &str) -> Self {
        let value = value.replace("ORIGIN", &self.bmc.origin());
        let value = value.replace("PIN", self.bmc.fingerprint());
        self.secret.insert(key.into(), value);
        self
    }

    /// Sets the system UUID that the Node reports. By default it is the first host's.
    pub fn node_uuid(mut self, uuid: &str) -> Self {
        self.node_uuid = uuid.into();
        self
    }

    /// Sets one of the spec's `timeouts`.
    pub fn timeout(mut self, name: &str, value: &str) -> Self {
        self.spec["timeouts"][name] = value.into();
        self
    }

    /// Allows two requests at once, for a test that starts a second replica. Each replica sends one
    /// request at a time, but does not wait for the other.
    pub fn two_replicas(mut self) -> Self {
        self.replicas = 2;
        self
    }

    /// Creates a failed worker whose Secret reaches this BMC.
    pub fn worker(&self) -> Worker {
        Worker::failed(&self.node_uuid, &self.secret)
    }

    /// Starts `tnr` and a remediation of a failed worker.
    pub fn start(&self) -> (Worker, Tnr, Remediation) {
        let worker = self.worker();
        let tnr = worker.tnr().start();
        let remediation = worker.remediate(&self.spec);
        (worker, tnr, remediation)
    }

    /// Like [`cycles`](Self::cycles), and also asserts that the BMC received exactly these resets.
    pub fn cycles_with(self, resets: &[&str]) -> Self {
        let case = self.cycles();
        assert_eq!(case.bmc.resets(), resets);
        case
    }

    /// Runs a remediation, and asserts that the host ends on after exactly one cycle.
    pub fn cycles(self) -> Self {
        let (worker, _tnr, remediation) = self.start();
        self.finish(&worker, &remediation);
        self
    }

    /// Runs a further check on the BMC's log.
    pub fn check_requests(self, check: fn(&[LoggedRequest])) {
        check(&self.bmc.requests());
    }

    /// Runs a remediation, and asserts that no reset is sent and that the hold names the cause.
    pub fn holds(self, reason: &str, cause: &str) {
        let (_worker, _tnr, remediation) = self.start();
        let message = remediation.wait_for_hold(reason);
        assert!(message.contains(cause), "no {cause:?} in: {message}");
        pass(SEVERAL_RECHECKS);
        assert!(self.bmc.resets().is_empty());
    }

    /// Runs a remediation, and asserts that the attempt fails with the cause and that the Node is
    /// not tainted.
    pub fn fails(self, cause: &str) {
        let (worker, _tnr, remediation) = self.start();
        wait_for_message(&remediation, "Succeeded", cause);
        assert!(self.bmc.host().history().is_empty());
        assert!(!worker.is_tainted());
    }

    /// Runs a remediation, and asserts that the host left off is reported with the cause and is
    /// powered on once the fault ends.
    pub fn stays_off(self, cause: &str) {
        let (worker, tnr, remediation) = self.start();
        remediation.wait_until("the power-on to count as failing", &|it| {
            condition(it, "Processing")["reason"] == "PowerOnFailing"
        });
        wait_until("the power-on to be overdue", || {
            tnr.metric("tnr_power_on_overdue", &[]) == Some(1.0)
        });
        wait_for_message(&remediation, "Processing", cause);
        assert_eq!(self.bmc.host().power(), Power::Off);
        self.bmc.clear_faults();
        self.finish(&worker, &remediation);
    }

    /// Recovers the worker once it is booting, and waits for the remediation to go. Asserts one
    /// cycle of only this host, no more requests at once than replicas, and a logout.
    pub fn finish(&self, worker: &Worker, remediation: &Remediation) {
        remediation.wait_for_phase("Booting");
        worker.recover();
        remediation.wait_until_gone();
        let (host, others) = self.bmc.hosts().split_first().unwrap();
        assert_eq!(host.history(), [Power::Off, Power::On]);
        assert!(others.iter().all(|other| other.history().is_empty()));
        let at_once = self.bmc.max_concurrent();
        assert!(
            (1..=self.replicas).contains(&at_once),
            "{at_once} requests at once"
        );
        wait_until("the logout", || self.bmc.open_sessions().is_empty());
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        let requests = self.bmc.requests();
        if std::thread::panicking()
            && let Some(first) = requests.first()
        {
            for request in requests.iter().take(100) {
                let what = request.reset_type.as_ref().unwrap_or(&request.path);
                let at = request.at - first.at;
                let method = &request.method;
                eprintln!("{at:6.2?} {method} {what} {:?}", request.status);
            }
        }
    }
}

/// A site whose node-b boots in half a minute, for the tests that need Pacemaker or a peer. The boot
/// is not their subject, and simulated time costs CPU time.
pub fn site() -> Site {
    let site = Site::start();
    site.b.set_boot_time(Duration::from_secs(30));
    site
}

/// Waits until the message of the condition of type `kind` contains the cause.
fn wait_for_message(remediation: &Remediation, kind: &str, cause: &str) {
    remediation.wait_until(&format!("{cause:?} in {kind}"), &|it| {
        text(&condition(it, kind)["message"]).contains(cause)
    });
}
