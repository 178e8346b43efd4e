//! A `tnr` process: when it runs, and how it takes a debt over (`src/controller/takeover.rs`).

use tnr::api::ledger::Lease;
use tnr::plan::{Drive, lease};

use crate::assumptions::Time;
use crate::driver::Driver;
use crate::host::NAMES;
use crate::observe::{LatestSample, span};
use crate::pass::Intent;
use crate::properties::Milestone;
use crate::world::{Seat, World};

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub enum Process {
    #[default]
    Running,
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

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Replica {
    pub process: Process,
    generation: u8,
    pub latest_sample: Option<LatestSample>,
    pub work: [Work; 2],
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Work {
    pub intent: Option<Box<Intent>>,
    pub driver: Option<Box<Driver>>,
    /// A lease, and since when it has been so.
    sighting: Option<(Lease, Time)>,
}

impl World {
    pub fn work(&self, seat: Seat) -> &Work {
        &self.replicas[seat.replica].work[seat.node]
    }

    pub fn work_mut(&mut self, seat: Seat) -> &mut Work {
        &mut self.replicas[seat.replica].work[seat.node]
    }

    pub fn is_awake(&self, replica: usize) -> bool {
        matches!(self.replicas[replica].process, Process::Running)
    }

    pub fn replica_id(&self, replica: usize) -> String {
        format!("tnr-{replica}.{}", self.replicas[replica].generation)
    }

    pub fn delete_pod(&mut self, replica: usize, until: Time) {
        self.replicas[replica] = Replica {
            process: Process::Gone { until },
            generation: self.replicas[replica].generation + 1,
            ..Replica::default()
        };
    }

    pub fn bury_replicas(&mut self) {
        for (replica, host) in NAMES.into_iter().enumerate() {
            if !self.site.hosts[replica].is_running()
                && !matches!(self.replicas[replica].process, Process::Gone { .. })
                && self.is_on_the_nodes()
            {
                self.tell(format_args!("tnr-{replica} dies with {host}"));
                self.delete_pod(replica, self.now);
            }
        }
    }

    pub fn wake_replicas(&mut self) {
        for replica in 0..2 {
            let has_host = !self.is_on_the_nodes() || self.site.hosts[replica].is_healthy();
            match self.replicas[replica].process {
                Process::Frozen { until } if self.now >= until => {}
                Process::Restarting { until } if self.now >= until => self.restart(replica),
                Process::Gone { until }
                    if self.now >= until && has_host && self.ledger_is_reachable() => {}
                _ => continue,
            }
            self.replicas[replica].process = Process::Running;
            self.tell(format_args!("tnr-{replica} runs again"));
        }
    }

    /// Only the debts under `--state-dir` are left.
    fn restart(&mut self, replica: usize) {
        let now = self.moment();
        self.replicas[replica].latest_sample = None;
        for (node, name) in NAMES.into_iter().enumerate() {
            let work = self.work_mut(Seat { replica, node });
            let saved = std::mem::take(work).driver;
            if let Some(saved) = saved.filter(|driver| !driver.drive.is_settled()) {
                let drive = Drive::resume(name, saved.drive.debt().clone(), now);
                work.driver = Some(Driver::new(drive, None));
                self.reach(Milestone::ResumedFromStateDir);
            }
        }
    }

    pub fn look_for_lapsed_lease(&mut self, seat: Seat) {
        if !self.is_awake(seat.replica) {
            return;
        }
        let (name, now) = (NAMES[seat.node], self.now);
        let sighting = self.work_mut(seat).sighting.take();
        let work = self.work(seat);
        if work.driver.is_some() || work.intent.is_some() || !self.ledger_is_reachable() {
            return;
        }
        let Some(debt) = self.debt(seat.node) else {
            return;
        };
        let (lease, since) = sighting
            .filter(|(lease, _)| *lease == debt.lease)
            .unwrap_or_else(|| (debt.lease.clone(), now));
        let id = self.replica_id(seat.replica);
        let me = lease::Replica {
            id: &id,
            on_target: self.runs_on(seat.replica, seat.node),
        };
        if !lease::is_up_for_taking(&lease, span(now - since), me) {
            self.work_mut(seat).sighting = Some((lease, since));
            return;
        }
        let moment = self.moment();
        if let Some(drive) = lease::take_over(&mut self.ledger, name, &lease, me, moment) {
            self.work_mut(seat).driver = Some(Driver::new(drive, Some(now)));
            self.tell(format_args!(
                "tnr-{} takes over the debt of {name}",
                seat.replica
            ));
            self.reach(match () {
                () if lease.driver.is_empty() => Milestone::TakenOverAfterSigterm,
                () if lease.driver == id => Milestone::TakenOverFromItself,
                () if lease.on_target => Milestone::TakenOverFromTheTarget,
                () => Milestone::TakenOverAfterLapse,
            });
        }
    }
}
