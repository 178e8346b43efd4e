//! A `tnr` process: when it runs, how it stops, and how it takes an attempt over.

use tnr::plan::{AttemptMachine, LeaseTimer, LedgerHistory, LedgerWrite, News, SampleHistory};

use crate::assumptions::{TICK, Time};
use crate::driver::Driver;
use crate::host::NAMES;
use crate::observe::uptime;
use crate::properties::Milestone;
use crate::reconcile::PendingStart;
use crate::world::{WorkerId, World};

/// Whether a replica's process runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub enum Process {
    #[default]
    Running,
    /// It has had SIGTERM, and runs only its drivers until they stop.
    Terminating,
    Frozen {
        until: Time,
    },
    /// The container starts again on the same `--state-dir`.
    Restarting {
        until: Time,
    },
    /// A new pod starts with a new name and no state, which takes an API server and a host.
    Gone {
        until: Time,
    },
}

/// One of the Deployment's two pods.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Replica {
    pub process: Process,
    generation: u8,
    /// How far its wall clock is off, and until when.
    pub clock_error: (Time, Time),
    pub samples: SampleHistory,
    pub ledger_history: LedgerHistory,
    pub work: [Work; 2],
}

/// What one replica is doing about one node.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Work {
    pub pending_start: Option<Box<PendingStart>>,
    pub driver: Option<Box<Driver>>,
    lease_timer: Option<LeaseTimer>,
}

impl Replica {
    pub fn has_driver(&self) -> bool {
        self.work.iter().any(|work| work.driver.is_some())
    }
}

impl World {
    pub fn work(&self, worker: WorkerId) -> &Work {
        &self.replicas[worker.replica].work[worker.node]
    }

    pub fn work_mut(&mut self, worker: WorkerId) -> &mut Work {
        &mut self.replicas[worker.replica].work[worker.node]
    }

    /// Whether the replica's drivers run.
    pub fn is_awake(&self, replica: usize) -> bool {
        matches!(
            self.replicas[replica].process,
            Process::Running | Process::Terminating
        )
    }

    /// Whether all its tasks do.
    pub fn is_working(&self, replica: usize) -> bool {
        self.replicas[replica].process == Process::Running
    }

    /// The replica as the planner knows it.
    pub fn identity(&self, worker: WorkerId) -> tnr::plan::Replica {
        let WorkerId { replica, node } = worker;
        tnr::plan::Replica {
            id: format!("tnr-{replica}.{}", self.replicas[replica].generation),
            on_target: self.runs_on(replica, node),
            dry_run: false,
            pause: None,
        }
    }

    pub fn delete_pod(&mut self, replica: usize, until: Time) {
        self.replicas[replica] = Replica {
            process: Process::Gone { until },
            generation: self.replicas[replica].generation + 1,
            ..Replica::default()
        };
    }

    pub fn send_sigterm(&mut self, replica: usize) {
        let now = self.moment(replica);
        let replica = &mut self.replicas[replica];
        replica.process = Process::Terminating;
        for driver in replica.work.iter_mut().flat_map(|work| &mut work.driver) {
            driver.attempt.tell(News::Sigterm, now);
        }
    }

    /// Ends the replicas whose host has stopped, and those that have finished terminating.
    pub fn reap_replicas(&mut self) {
        for (replica, host) in NAMES.into_iter().enumerate() {
            match self.replicas[replica].process {
                Process::Gone { .. } => {}
                _ if self.is_on_the_nodes() && !self.site.hosts[replica].is_running() => {
                    self.log(format_args!("tnr-{replica} dies with {host}"));
                    self.delete_pod(replica, self.now);
                }
                Process::Terminating if !self.replicas[replica].has_driver() => {
                    self.log(format_args!("tnr-{replica} exits"));
                    self.delete_pod(replica, self.now + TICK);
                    self.restart_left_off_timers();
                }
                _ => {}
            }
        }
    }

    pub fn wake_replicas(&mut self) {
        for replica in 0..2 {
            if self.now >= self.replicas[replica].clock_error.1 {
                self.replicas[replica].clock_error = (0, 0);
            }
            let has_host = !self.is_on_the_nodes() || self.site.hosts[replica].is_healthy();
            match self.replicas[replica].process {
                Process::Frozen { until } if self.now >= until => {}
                Process::Restarting { until } if self.now >= until => self.restart(replica),
                Process::Gone { until }
                    if self.now >= until && has_host && self.ledger_is_reachable() => {}
                _ => continue,
            }
            self.replicas[replica].process = Process::Running;
            self.log(format_args!("tnr-{replica} runs again"));
        }
    }

    /// Only what is saved under `--state-dir` is left.
    fn restart(&mut self, replica: usize) {
        self.replicas[replica].samples = SampleHistory::default();
        self.replicas[replica].ledger_history = LedgerHistory::default();
        for (node, name) in NAMES.into_iter().enumerate() {
            let worker = WorkerId { replica, node };
            let driver = std::mem::take(self.work_mut(worker)).driver;
            if let Some(saved) = driver.map(|it| it.attempt).filter(|it| !it.is_settled()) {
                let uid = saved.ledger_uid().map(String::from);
                let attempt = AttemptMachine::resume(
                    name,
                    saved.record().clone(),
                    uid,
                    saved.logins().saved().clone(),
                    self.moment(replica),
                );
                self.start_driver(worker, Driver::new(attempt));
                self.reach(Milestone::ResumedFromStateDir);
            }
        }
    }

    /// One turn of the takeover task. While the API is down, its watch shows what it last did.
    pub fn observe_lease(&mut self, worker: WorkerId) {
        if !self.is_working(worker.replica) {
            return;
        }
        self.turn_to(worker.replica);
        let now = uptime(self.now);
        let mut timer = self.work_mut(worker).lease_timer.take();
        let work = self.work(worker);
        if work.driver.is_some() || work.pending_start.is_some() {
            return;
        }
        if self.ledger_is_reachable() {
            let Some(owed) = self.own.owed(worker.node) else {
                return;
            };
            if timer.as_ref().is_none_or(|it| !it.is_for(owed)) {
                timer = Some(LeaseTimer::new(owed, now));
            }
        }
        let Some(mut timer) = timer else {
            return;
        };
        if timer.is_due(&self.identity(worker), now) {
            if !self.ledger_is_reachable() {
                timer.api_failed(now);
            } else if self.take_over(worker, &mut timer) {
                return;
            }
        }
        self.work_mut(worker).lease_timer = Some(timer);
    }

    fn take_over(&mut self, worker: WorkerId, timer: &mut LeaseTimer) -> bool {
        let name = NAMES[worker.node];
        let identity = self.identity(worker);
        let now = self.moment(worker.replica);
        let Some(mut attempt) = timer.take_over(&mut self.own.ledger, name, &identity, now) else {
            self.reach(Milestone::DriverGivenGrace);
            return false;
        };
        let (ledger_uid, began) = (self.own.ledger_uid(), now.uptime);
        attempt.tell(News::Recorded(LedgerWrite { began, ledger_uid }), now);
        self.start_driver(worker, Driver::new(attempt));
        self.log(format_args!(
            "tnr-{} takes over the attempt on {name}",
            worker.replica
        ));
        let lease = &timer.watched;
        self.reach(if lease.driver.is_empty() {
            Milestone::TakenOverAfterSigterm
        } else if lease.driver == identity.id {
            Milestone::TakenOverFromItself
        } else if lease.on_target {
            Milestone::TakenOverFromTheTarget
        } else {
            Milestone::TakenOverAfterLapse
        });
        true
    }
}
