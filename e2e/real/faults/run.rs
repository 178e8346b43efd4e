//! One run: a site where node-b has failed, from its remediation to the verdict.

use std::cell::{Cell, RefCell};
use std::num::NonZero;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::faults::history::{History, Journal, Limits};
use crate::faults::kind::AttemptKind;
use crate::faults::pod::Pod;
use crate::faults::promises;
use crate::faults::proxy::InterceptedRequest;
use crate::faults::step::{self, Moment};
use crate::harness::bmc::{Effect, Fault, Power, When};
use crate::harness::json::{condition, items, merged, text};
use crate::harness::remediation::by_hand;
use crate::harness::{NODE_A, NODE_B, Remediation, Site, WAIT_TIMEOUT, wait_for, wait_until};

/// A third node, for a second replica that may cut node-b.
pub const NODE_C: &str = "node-c";
/// The spec's timeouts in a run that has to get past some of them.
pub const SHORT_TIMEOUT_SECS: u32 = 4;
/// The spec's timeouts in a run in which none may pass.
pub const LONG_TIMEOUT_SECS: u32 = 300;

/// The spec's `maxAttempts`. It is generous because on a slow machine an attempt with short
/// timeouts can fail by itself.
const MAX_ATTEMPTS: usize = 6;
const POLL: Duration = Duration::from_millis(300);

/// How many runs may go at once: `TNR_RUNS`, or 12. Runs mostly wait, but each needs an API server
/// of 300 MB.
pub fn max_parallel_runs() -> usize {
    let chosen = std::env::var("TNR_RUNS").map(|it| it.parse::<NonZero<usize>>());
    chosen.map_or(12, |it| it.expect("TNR_RUNS is a number").get())
}

/// One site under test, with the journal that the proxies of all its pods write to.
pub struct Run {
    pub site: Site,
    pub timeouts: Value,
    pub ledger_was_lost: Cell<bool>,
    remediations: RefCell<Vec<Remediation>>,
    journal: Arc<Mutex<Journal>>,
    began: Cell<Instant>,
    _slot: RunSlot,
}

impl Run {
    /// Starts a run with both nodes healthy. Blocks while [`max_parallel_runs`] others are going.
    pub fn healthy(timeouts: Value) -> Self {
        Self {
            _slot: RunSlot::take(),
            site: Site::start(),
            timeouts,
            ledger_was_lost: Cell::new(false),
            remediations: RefCell::default(),
            journal: Arc::default(),
            began: Cell::new(Instant::now()),
        }
    }

    /// Starts a run in which node-b has failed in the way that leads to this kind of attempt.
    pub fn new(kind: AttemptKind, timeout_secs: u32) -> Self {
        let run = Self::healthy(kind.timeouts(timeout_secs));
        kind.fail(&run.site);
        run
    }

    /// Starts a hard cycle by a replica on node-a, whose `On` is refused until the BMC's faults are
    /// cleared.
    pub fn stuck_off() -> (Self, Pod) {
        let run = Self::new(AttemptKind::HardCycle, LONG_TIMEOUT_SECS);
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
        wait_until("tnr to have probed both BMCs", || {
            pod.assert_running();
            pod.proxy.latest_ledger()["bmcsReady"] == "2/2" && pod.probe("/readyz") == 200
        });
        pod.proxy.take_steps();
        pod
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
        let spec = json!({"maxAttempts": MAX_ATTEMPTS, "timeouts": self.timeouts});
        let created = Remediation::create(&self.site.api, &merged(by_hand(node, &spec), changes));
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
        Remediation::named(&self.site.api, crate::harness::NAMESPACE, node)
    }

    /// Starts a replica on node-a, creates the remediation, and waits until the proxy has stopped
    /// that step.
    #[track_caller]
    pub fn start_until(&self, moment: Moment, step: &str) -> (Pod, InterceptedRequest) {
        let pod = self.start_on(NODE_A);
        let breakpoint = pod.proxy.set_breakpoint(moment, step);
        self.remediate();
        (
            pod,
            self.wait_for_breakpoint(&breakpoint)
                .expect("the step is taken"),
        )
    }

    /// Waits for a request to reach the breakpoint. Returns `None` if the run ends without one, or
    /// after [`WAIT_TIMEOUT`].
    pub fn wait_for_breakpoint(
        &self,
        breakpoint: &Receiver<InterceptedRequest>,
    ) -> Option<InterceptedRequest> {
        let began = Instant::now();
        while began.elapsed() < WAIT_TIMEOUT {
            let over = self.unfinished().is_none();
            match breakpoint.recv_timeout(5 * POLL) {
                Err(_) if !over => {}
                intercepted => return intercepted.ok(),
            }
        }
        None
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
        let mut unfinished = self.unfinished();
        while unfinished.is_some() && began.elapsed() < WAIT_TIMEOUT {
            std::thread::sleep(POLL);
            unfinished = self.unfinished();
        }
        let history = self.history();
        let violations = promises::check(&history);
        assert!(violations.is_empty(), "broken promises: {violations:?}");
        assert_eq!(unfinished, None, "the run did not end");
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
        let span = |name: &str| {
            let seconds = text(&self.timeouts[name]).trim_end_matches('s').parse();
            Duration::from_secs(seconds.expect("a timeout in seconds"))
        };
        let ledger = self.site.ledger();
        let journal = self.journal.lock().unwrap();
        let hosts = [&self.site.a, &self.site.b].map(|host| journal.history_of(host, &ledger));
        History {
            began: self.began.get(),
            limits: Limits {
                attempts: MAX_ATTEMPTS,
                boot: span("boot"),
                handoff: span("handoff"),
            },
            hosts: hosts.into(),
            records: journal.records.clone(),
            ledger_was_lost: self.ledger_was_lost.get(),
        }
    }
}

/// A permit for one of the [`max_parallel_runs`], which is returned when dropped.
struct RunSlot;

static TAKEN: Mutex<usize> = Mutex::new(0);
static FREED: Condvar = Condvar::new();

impl RunSlot {
    fn take() -> Self {
        let taken = FREED.wait_while(TAKEN.lock().unwrap(), |taken| *taken == max_parallel_runs());
        *taken.unwrap() += 1;
        Self
    }
}

impl Drop for RunSlot {
    fn drop(&mut self) {
        *TAKEN.lock().unwrap() -= 1;
        FREED.notify_one();
    }
}

/// Runs the cases side by side. Each thread is named after its case, so that a failure says which.
pub fn in_parallel<T: std::fmt::Debug + Send>(
    cases: impl IntoIterator<Item = T>,
    test: impl Fn(T) + Sync,
) {
    std::thread::scope(|scope| {
        for case in cases {
            let thread = std::thread::Builder::new().name(format!("{case:?}"));
            thread.spawn_scoped(scope, || test(case)).expect("a thread");
        }
    });
}
