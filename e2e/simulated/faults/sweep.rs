//! Each fault, before and after each step of each kind of attempt.
//!
//! `TNR_CASES=TEXT` runs only the cases whose name contains the text.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{env, fmt};

use crate::faults::kind::AttemptKind;
use crate::faults::run::Run;
use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::{Moment, NODE_A, each_case};

/// How long node-b takes to go off, to come on, and to shut down. A host that did so at once would
/// let `tnr` skip some of its writes.
const OFF_DELAY: Duration = Duration::from_secs(3);
const ON_DELAY: Duration = Duration::from_millis(700);
const SHUTDOWN_DELAY: Duration = Duration::from_secs(20);
/// How long its BMC takes to answer an `On`, which is long enough for a renewal of the lease.
const ON_ANSWER_DELAY: Duration = Duration::from_millis(2500);

fn start_run(kind: AttemptKind) -> Run {
    let run = Run::new(kind);
    let bmc = &run.site.b.bmc;
    bmc.host().set_delays(OFF_DELAY, ON_DELAY);
    bmc.inject(Fault::new(
        When::Reset("GracefulShutdown"),
        Effect::ActLate(SHUTDOWN_DELAY),
    ));
    bmc.inject(Fault::new(When::Reset("On"), Effect::Slow(ON_ANSWER_DELAY)));
    run
}

/// What the sweep does when a request reaches the breakpoint.
#[derive(Clone, Copy, Debug, PartialEq)]
enum SweepFault {
    /// Kills the process, and restarts it on the same `--state-dir`.
    Kill,
    /// Kills the process, and restarts it with no saved state, as in a new pod.
    Replace,
    /// Loses the request or, after its effect, the reply.
    Lose,
    /// Deletes the remediation.
    Delete,
}

/// One fault at one moment of one step.
#[derive(Clone, Copy)]
struct Case {
    kind: AttemptKind,
    fault: SweepFault,
    moment: Moment,
    step: &'static str,
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind;
        let fault = self.fault;
        let moment = self.moment;
        write!(f, "{kind:?}: {fault:?} {moment:?} {}", self.step)
    }
}

impl Case {
    fn all() -> Vec<Self> {
        let mut cases = Vec::new();
        for kind in AttemptKind::ALL {
            for step in kind.steps() {
                for fault in [
                    SweepFault::Kill,
                    SweepFault::Replace,
                    SweepFault::Lose,
                    SweepFault::Delete,
                ] {
                    cases.extend([Moment::Before, Moment::After].map(|moment| Self {
                        kind,
                        fault,
                        moment,
                        step,
                    }));
                }
            }
        }
        cases
    }

    /// Whether the short sweep runs this case. It kills only after a step, whose outcome is then
    /// unknown, and deletes only before one, which is then already decided.
    fn is_routine(&self) -> bool {
        let is_routine_fault = matches!(
            (self.fault, self.moment),
            (SweepFault::Lose, _)
                | (SweepFault::Kill, Moment::After)
                | (SweepFault::Delete, Moment::Before)
        );
        is_routine_fault && self.kind.routine_steps().contains(&self.step)
    }

    /// Runs the case and verifies it. It fails if its step is never taken.
    fn run(self) {
        let run = start_run(self.kind);
        let mut pod = run.pod(NODE_A);
        pod.uses_state_dir = self.fault != SweepFault::Replace;
        let mut pod = run.start(pod);
        let breakpoint = pod.set_breakpoint(self.moment, self.step);
        run.remediate();
        let intercepted = breakpoint.wait();
        match self.fault {
            SweepFault::Kill | SweepFault::Replace => {
                pod.kill();
                drop(intercepted);
                pod.spawn();
            }
            SweepFault::Lose => drop(intercepted),
            SweepFault::Delete => {
                run.remediation().delete();
                intercepted.release();
            }
        }
        match self.fault {
            SweepFault::Delete => run.verify(),
            _ => run.verify_recovered(),
        };
        pod.assert_running();
    }
}

fn sweep(mut cases: Vec<Case>) {
    if let Ok(text) = env::var("TNR_CASES") {
        cases.retain(|case| format!("{case:?}").contains(&text));
    }
    let count = cases.len();
    assert_ne!(count, 0, "TNR_CASES matches no case");
    each_case(cases, Case::run);
    println!("{count} faults fired, and broke no promise");
}

#[test]
fn a_clean_run_takes_exactly_the_steps_that_the_sweep_knows() {
    each_case(AttemptKind::ALL, |kind| {
        let run = start_run(kind);
        let pod = run.start_on(NODE_A);
        run.remediate();
        run.verify_recovered();
        assert_eq!(run.site.b.resets(), kind.resets());
        let taken = pod.take_steps();
        let known = BTreeSet::from_iter(kind.steps().into_iter().map(String::from));
        let differences = Vec::from_iter(taken.symmetric_difference(&known));
        assert!(
            differences.is_empty(),
            "add or remove these in kind.rs: {differences:?}"
        );
    });
}

#[test]
fn the_main_faults_at_the_main_steps() {
    sweep(Vec::from_iter(
        Case::all().into_iter().filter(Case::is_routine),
    ));
}

#[test]
#[ignore = "takes minutes, so `make sweep` runs it"]
fn every_fault_at_every_step() {
    sweep(Case::all());
}
