//! Each fault, before and after each step of each kind of attempt.
//!
//! `TNR_VERIFY=1` runs every case. `TNR_CASES=TEXT` runs those whose name contains the text.

use std::sync::Mutex;
use std::time::Duration;
use std::{env, fmt, thread};

use crate::faults::kind::AttemptKind;
use crate::faults::run::{
    LONG_TIMEOUT_SECS, Run, SHORT_TIMEOUT_SECS, in_parallel, max_parallel_runs,
};
use crate::faults::step::{BOOTING, Moment};
use crate::harness::NODE_A;

/// How often a case is run until its step occurs. On a slow machine `tnr` may fold a step into the
/// next, or find that it is no longer needed.
const MAX_TRIES: usize = 5;
/// The sweep starts no more cases once this many have failed.
const MAX_FAILURES: usize = 3;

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

impl fmt::Display for Case {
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

    /// Whether the default sweep runs this case. It kills only after a step, whose outcome is then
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

    /// Runs the case once and verifies it. Returns false if the step never came.
    fn run(self) -> bool {
        // A host that is back before the next reconcile is never reported as booting.
        let boots_slowly = self.step == BOOTING;
        let run = Run::new(
            self.kind,
            if boots_slowly {
                LONG_TIMEOUT_SECS
            } else {
                SHORT_TIMEOUT_SECS
            },
        );
        if boots_slowly {
            run.site.b.set_boot_time(Duration::MAX);
        }
        let mut pod = run.pod(NODE_A);
        pod.uses_state_dir = self.fault != SweepFault::Replace;
        let mut pod = run.start(pod);
        let breakpoint = pod.proxy.set_breakpoint(self.moment, self.step);
        run.remediate();
        let intercepted = run.wait_for_breakpoint(&breakpoint);
        if boots_slowly {
            run.site.b.set_boot_time(Duration::ZERO);
        }
        let Some(intercepted) = intercepted else {
            run.verify_recovered();
            return false;
        };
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
        true
    }

    fn passes(self) -> bool {
        let test = move || {
            let fired = (0..MAX_TRIES).any(|_| self.run());
            assert!(fired, "the fault never fired");
        };
        let thread = thread::Builder::new().name(self.to_string()).spawn(test);
        thread.expect("a thread").join().is_ok()
    }
}

#[test]
fn a_clean_run_takes_only_steps_that_the_sweep_knows() {
    in_parallel(AttemptKind::ALL, |kind| {
        let run = Run::new(kind, LONG_TIMEOUT_SECS);
        let pod = run.start_on(NODE_A);
        run.remediate();
        run.verify_recovered();
        assert_eq!(run.site.b.resets(), kind.resets());
        let mut steps = pod.proxy.take_steps();
        steps.retain(|step| !kind.may_take(step));
        assert!(steps.is_empty(), "add these to kind.rs: {steps:?}");
    });
}

#[test]
fn every_fault_at_every_step() {
    let mut cases = Case::all();
    if let Ok(text) = env::var("TNR_CASES") {
        cases.retain(|case| case.to_string().contains(&text));
    } else if env::var("TNR_VERIFY").as_deref() != Ok("1") {
        cases.retain(Case::is_routine);
    }
    assert!(!cases.is_empty(), "TNR_CASES matches no case");
    let queue = Mutex::new(cases.iter());
    let failed = Mutex::new(Vec::new());
    let next = || {
        if failed.lock().unwrap().len() >= MAX_FAILURES {
            return None;
        }
        queue.lock().unwrap().next()
    };
    in_parallel(0..max_parallel_runs(), |_| {
        while let Some(case) = next() {
            if case.passes() {
                println!("ok {case}");
            } else {
                failed.lock().unwrap().push(case.to_string());
            }
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "repeat with TNR_CASES: {failed:#?}");
    println!("{} faults fired, and broke no promise", cases.len());
}
