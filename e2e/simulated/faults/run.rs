//! One run: a site where node-b has failed, from its remediation to the verdict.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::faults::history::{History, Journal, Limits};
use crate::faults::kind::AttemptKind;
use crate::faults::pod::Pod;
use crate::faults::{promises, step};
use crate::harness::api::collection_path;
use crate::harness::bmc::{Effect, Fault, Power, When};
use crate::harness::json::{condition, items, merged, text};
use crate::harness::link::InterceptedRequest;
use crate::harness::remediation::by_hand;
use crate::harness::time::Instant;
use crate::harness::{
    API_VERSION, Moment, NAMESPACE, NODE_A, NODE_B, Remediation, Site, WAIT_TIMEOUT, pass,
    wait_for, wait_until,
};

/// A third node, for a second replica that may power node-b off.
pub const NODE_C: &str = "node-c";

/// Long enough for the writes that follow a replica's first probes.
const START_UP: Duration = Duration::from_secs(3);

/// One site under test, with the journal of what all its pods have sent. Its remediations have the
/// default spec.
pub struct Run {
    pub site: Site,
    pub ledger_was_lost: Cell<bool>,
    remediations: RefCell<Vec<Remediation>>,
    pub limits: Limits,
    journal: Arc<Mutex<Journal>>,
    began: Cell<Instant>,
}

impl Run {
    /// Starts a run with both nodes healthy.
    pub fn healthy() -> Self {
        let site = Site::start();
        let defaults = format!(
            "{}?dryRun=All",
            collection_path(API_VERSION, "TwoNodeRemediation", Some(NAMESPACE))
        );
        let defaults = site.api.try_post(&defaults, &by_hand(NODE_B, &json!({})));
        Self {
            limits: limits(&defaults.expect("a remediation")["spec"]),
            journal: Arc::new(Mutex::new(Journal::new(&site))),
            site,
            ledger_was_lost: Cell::new(false),
            remediations: RefCell::default(),
            began: Cell::new(Instant::now()),
        }
    }

    /// Starts a run in which node-b has failed in the way that leads to this kind of attempt.
    pub fn new(kind: AttemptKind) -> Self {
        let run = Self::healthy();
        kind.fail(&run.site);
        run
    }

    /// Starts a hard cycle by a replica on node-a, whose `On` is refused until the BMC's faults are
    /// cleared.
    pub fn stuck_off() -> (Self, Pod) {
        let run = Self::new(AttemptKind::HardCycle);
        run.refuse_power_on();
        let (pod, intercepted) = run.start_until(Moment::Before, step::ON);
        intercepted.release();
        (run, pod)
    }

    /// A pod with no process yet.
    pub fn pod(&self, node: &str) -> Pod {
        Pod::new(&self.site, node, self.journal.clone())
    }

    /// Starts a process in the pod, and waits until its start-up writes are over.
    pub fn start(&self, mut pod: Pod) -> Pod {
        pod.spawn();
        self.wait_for_start(&pod);
        pod
    }

    pub fn wait_for_start(&self, pod: &Pod) {
        wait_until("tnr to have probed both BMCs", || {
            pod.assert_running();
            self.site.ledger()["bmcsReady"] == "2/2" && pod.is_ready()
        });
        pass(START_UP);
        pod.take_steps();
    }

    pub fn start_on(&self, node: &str) -> Pod {
        self.start(self.pod(node))
    }

    /// Creates node-b's remediation.
    pub fn remediate(&self) {
        self.create(NODE_B, &json!({}));
    }

    /// Creates a remediation for that node, with `changes` merged into the object.
    pub fn create(&self, node: &str, changes: &Value) {
        self.began.set(Instant::now());
        let created =
            Remediation::create(&self.site.api, &merged(by_hand(node, &json!({})), changes));
        self.remediations.borrow_mut().push(created);
    }

    /// Creates a drill of that node.
    pub fn drill(&self, node: &str) {
        let annotations = json!({"remediation.twonode.io/drill": "true"});
        self.create(node, &json!({"metadata": {"annotations": annotations}}));
    }

    /// A handle on node-b's remediation.
    pub fn remediation(&self) -> Remediation {
        self.remediation_of(NODE_B)
    }

    pub fn remediation_of(&self, node: &str) -> Remediation {
        Remediation::named(&self.site.api, NAMESPACE, node)
    }

    /// Starts a replica on node-a, creates the remediation, and waits until its link has stopped
    /// that step.
    #[track_caller]
    pub fn start_until(&self, moment: Moment, step: &'static str) -> (Pod, InterceptedRequest) {
        let pod = self.start_on(NODE_A);
        let breakpoint = pod.set_breakpoint(moment, step);
        self.remediate();
        (pod, breakpoint.wait())
    }

    /// Keeps node-b off until its BMC's faults are cleared.
    pub fn refuse_power_on(&self) {
        let fault = Fault::new(When::Reset("On"), Effect::refuse(409));
        self.site.b.bmc.inject(fault);
    }

    #[track_caller]
    pub fn wait_for_power(&self, power: Power) {
        wait_until(&format!("node-b to be {power:?}"), || {
            self.site.b.power() == power
        });
    }

    /// What the ledger says that node-b is owed, or null.
    pub fn debt(&self) -> Value {
        self.site.ledger()["nodes"][NODE_B]["owed"].take()
    }

    /// The times of node-b's cuts in the ledger.
    pub fn cuts(&self) -> Vec<Value> {
        items(&self.site.ledger()["nodes"][NODE_B]["cuts"]).to_vec()
    }

    /// Waits until node-b's debt is in that stage, and returns the ledger's status as it was then.
    #[track_caller]
    pub fn wait_for_stage(&self, stage: &str) -> Value {
        wait_for(&format!("stage {stage} in the ledger"), || {
            Some(self.site.ledger()).filter(|it| it["nodes"][NODE_B]["owed"]["stage"] == stage)
        })
    }

    /// Waits until the lease on node-b's debt has been renewed twice, so that at least one whole
    /// renewal came after this call.
    #[track_caller]
    pub fn wait_for_renewals(&self) {
        let renewals = || self.debt()["lease"]["renewals"].as_u64();
        let first = wait_for("a debt", renewals);
        wait_until("two renewals", || renewals() > Some(first + 1));
    }

    /// The replica that drives node-b's owed power-on, as the ledger names it. Empty if there is
    /// none.
    pub fn driver(&self) -> String {
        text(&self.debt()["lease"]["driver"]).into()
    }

    /// Whether node-b's Node is Ready.
    pub fn is_ready(&self) -> bool {
        condition(&self.site.b.node(), "Ready")["status"] == "True"
    }

    /// Waits for the end of the run, and fails if a promise was broken or something is left over.
    #[track_caller]
    pub fn verify(&self) -> History {
        let began = Instant::now();
        wait_until("the run to end", || {
            self.unfinished().is_none() || began.elapsed() >= WAIT_TIMEOUT
        });
        let history = self.history();
        let violations = promises::check(&history);
        assert!(violations.is_empty(), "broken promises: {violations:?}");
        assert_eq!(self.unfinished(), None, "the run did not end");
        history
    }

    /// Like [`verify`](Self::verify), and also asserts that node-b is Ready.
    #[track_caller]
    pub fn verify_recovered(&self) -> History {
        let history = self.verify();
        assert!(self.is_ready(), "node-b has not recovered");
        history
    }

    /// Why the run has not ended yet, or `None` if it has.
    fn unfinished(&self) -> Option<&'static str> {
        let is_open = |remediation: &Remediation| {
            let object = remediation.get();
            let is_drill = !object["metadata"]["annotations"].is_null();
            !(object.is_null() || is_drill && object["status"]["phase"] == "Recovered")
        };
        if self.remediations.borrow().iter().any(is_open) {
            return Some("a remediation is open");
        }
        let ledger = self.site.ledger();
        let hosts = [&self.site.a, &self.site.b];
        if (hosts.iter()).any(|host| !ledger["nodes"][&host.name]["owed"].is_null()) {
            return Some("a power-on is owed");
        }
        let tainted = hosts.iter().any(|host| host.is_out_of_service());
        tainted.then_some("a Node is still tainted")
    }

    fn history(&self) -> History {
        let ledger = self.site.ledger();
        let journal = self.journal.lock().unwrap();
        let hosts = [&self.site.a, &self.site.b].map(|host| journal.history_of(host, &ledger));
        History {
            began: self.began.get(),
            limits: self.limits,
            hosts: hosts.into(),
            records: journal.records.clone(),
            ledger_was_lost: self.ledger_was_lost.get(),
        }
    }
}

fn limits(spec: &Value) -> Limits {
    let timeout = |name: &str| {
        let span = text(&spec["timeouts"][name]).parse::<SignedDuration>();
        span.expect("a duration").unsigned_abs()
    };
    Limits {
        attempts: spec["maxAttempts"].as_u64().expect("a number") as usize,
        boot: timeout("boot"),
        handoff: timeout("handoff"),
    }
}
