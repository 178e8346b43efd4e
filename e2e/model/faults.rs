//! What can go wrong, and at which points.

use tnr::api::{Cut, Ledger};
use tnr::plan::{Command, Transition};

use crate::assumptions::*;
use crate::driver::{Next, RequestOutcome};
use crate::host::{Membership, OsState};
use crate::promises::HostHistory;
use crate::replica::Process;
use crate::world::{Turn, WorkerId, World};

/// Something that goes wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Host(usize, HostFault),
    Replica(usize, ReplicaFault),
    /// The request that is about to be sent.
    Request(WorkerId, RequestOutcome),
    /// The write that starts an attempt lands, and its writer is told that it failed.
    WriteReplyLost(WorkerId),
    SiteApiDown,
    ManagementApiDown,
    Maintenance,
    FenceDeviceBroken,
    CollectorStalled,
    SampleDelayed,
    SampleDeleted,
    Paused,
    LedgerDeleted,
    /// etcd is restored: the ledger is as it was before the latest attempt, or at its start.
    LedgerRestored {
        has_attempt: bool,
    },
}

/// What happens to one host, its BMC or its remediation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostFault {
    Hangs,
    LosesPower,
    IsRebooted,
    LosesKubelet,
    RegainsKubelet,
    /// It seemed to hang, but was only slow. It joins Pacemaker, and its Node shows nothing of that.
    RejoinsWithoutKubelet,
    RefusesOn,
    HasSilentBmc,
    HasBmcBlindWhileOff,
    /// Its start gets stuck, and its BMC goes on reading `PoweringOn`.
    SticksInPoweringOn,
    IsFlashed,
    /// Its BMC shows a running firmware job for ever.
    HasStuckJob,
    HasRemediationDeleted,
}

/// What happens to one replica.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplicaFault {
    Crashes,
    LosesItsPod,
    GetsSigterm,
    /// Two faults that count as one, since only together do they leave nobody to hand over to.
    GetsSigtermInAnOutage,
    Freezes(Time),
    HasClockOffBy(Time),
}

impl World {
    /// The faults that may strike before the next step.
    pub fn possible_faults(&self) -> Vec<Fault> {
        let mut faults = Vec::new();
        match self.turn {
            _ if self.faults_left == 0 || self.ledger_just_lost => {}
            Turn::Reconciles => self.faults_between_ticks(&mut faults),
            Turn::Record(worker) => {
                faults.push(Fault::WriteReplyLost(worker));
                self.faults_before_a_cut(worker, &mut faults);
            }
            Turn::Drive(worker) => self.faults_of_a_driver(worker, &mut faults),
            Turn::Clock | Turn::Takeovers => {}
        }
        faults
    }

    fn faults_between_ticks(&self, faults: &mut Vec<Fault>) {
        use HostFault::*;
        for (node, host) in self.site.hosts.iter().enumerate() {
            let up = host.os == OsState::Up;
            let remediated = self.own.open_remediation(node).is_some();
            let may_get_work = remediated && !host.is_off() && host.work.is_none();
            let possible = [
                (Hangs, !host.is_off() && host.os != OsState::Hung),
                (LosesPower, !host.is_off()),
                (IsRebooted, up),
                (LosesKubelet, up && host.kubelet_works),
                (RegainsKubelet, up && !host.kubelet_works),
                (
                    RejoinsWithoutKubelet,
                    host.os == OsState::Hung && host.membership == Membership::Offline,
                ),
                (RefusesOn, host.is_off()),
                (HasSilentBmc, remediated),
                (IsFlashed, may_get_work),
                (HasStuckJob, may_get_work),
                (
                    SticksInPoweringOn,
                    matches!(host.os, OsState::Booting { .. }),
                ),
                (
                    HasRemediationDeleted,
                    remediated && self.ledger_is_reachable(),
                ),
            ];
            faults.extend(
                possible
                    .into_iter()
                    .filter_map(|(fault, can)| can.then_some(Fault::Host(node, fault))),
            );
        }
        faults.extend([self.outage(), Fault::Paused]);
        // These matter through the next sample or the next fence.
        let before_sample = (self.now + TICK) % SAMPLE_PERIOD == 0;
        if before_sample
            || self
                .site
                .hosts
                .iter()
                .any(|host| host.is_unclean() || host.is_in_our_hands())
        {
            faults.extend([Fault::Maintenance, Fault::FenceDeviceBroken]);
        }
        if before_sample {
            faults.extend([Fault::CollectorStalled, Fault::SampleDelayed]);
        }
        if self.now % SAMPLE_PERIOD == 0 {
            faults.push(Fault::SampleDeleted);
        }
        if !self.is_on_the_nodes() {
            faults.push(Fault::SiteApiDown);
        }
        if self.may_lose_ledger() {
            faults.push(Fault::LedgerDeleted);
            if self.own.backups.is_some() {
                faults
                    .extend([false, true].map(|has_attempt| Fault::LedgerRestored { has_attempt }));
            }
        }
        for replica in (0..2).filter(|replica| self.is_working(*replica)) {
            let fault = |fault| Fault::Replica(replica, fault);
            faults.push(fault(ReplicaFault::HasClockOffBy(CLOCK_ERROR)));
            faults.push(fault(ReplicaFault::HasClockOffBy(-CLOCK_ERROR)));
            // A driver's other faults strike in mid-step.
            if self.replicas[replica].has_driver() {
                faults.push(fault(ReplicaFault::GetsSigterm));
                faults.push(fault(ReplicaFault::GetsSigtermInAnOutage));
            } else if before_sample || self.installations().any(|it| it.ledger.attempt.is_some()) {
                faults.push(fault(ReplicaFault::Freezes(FREEZES[1])));
            }
        }
    }

    /// An attempt that nobody is driving is lost with the ledger, as `docs/development/assumptions.md` says. So the
    /// ledger is lost only while each has a driver that is about to renew its lease.
    fn may_lose_ledger(&self) -> bool {
        let is_driven = |node: usize, driver_id: &str| {
            (0..2).any(|replica| {
                let worker = WorkerId { replica, node };
                let driver = self.work(worker).driver.as_ref();
                self.is_working(replica)
                    && self.identity(worker).id == driver_id
                    && driver.is_some_and(|driver| matches!(driver.next, Next::Wake(_)))
            })
        };
        self.ledger_is_reachable()
            && (0..2).all(|node| {
                self.own
                    .owed(node)
                    .is_none_or(|it| is_driven(node, &it.lease.driver))
            })
    }

    fn faults_of_a_driver(&self, worker: WorkerId, faults: &mut Vec<Fault>) {
        let request = |outcome| Fault::Request(worker, outcome);
        match self.work(worker).driver.as_ref().map(|driver| &driver.next) {
            Some(Next::Execute(Command::SendOff { cut, .. })) => {
                let delays = match cut {
                    Cut::ForceOff => FORCE_OFF_DELAYS,
                    Cut::GracefulShutdown => SHUTDOWN_DELAYS,
                };
                faults.extend(
                    [
                        RequestOutcome::Refused,
                        RequestOutcome::Ignored,
                        RequestOutcome::Stuck,
                    ]
                    .map(request),
                );
                faults.push(Fault::Host(worker.node, HostFault::HasBmcBlindWhileOff));
                faults.extend(delays.map(RequestOutcome::Late).map(request));
                self.faults_before_a_cut(worker, faults);
            }
            Some(Next::Execute(Command::PrepareOff { .. })) => {
                faults.push(Fault::Replica(worker.replica, ReplicaFault::GetsSigterm));
                self.faults_before_a_cut(worker, faults);
            }
            Some(Next::Execute(Command::SendOn { .. })) => {
                faults.extend([
                    request(RequestOutcome::Ignored),
                    Fault::Host(worker.node, HostFault::RefusesOn),
                    self.outage(),
                ]);
                self.faults_of_a_process(worker.replica, faults);
            }
            Some(Next::Answer(_)) => self.faults_of_a_process(worker.replica, faults),
            _ => {}
        }
    }

    fn faults_before_a_cut(&self, worker: WorkerId, faults: &mut Vec<Fault>) {
        let running = (0..2).filter(|node| self.site.hosts[*node].is_running());
        faults.extend(running.map(|node| Fault::Host(node, HostFault::Hangs)));
        faults.push(self.outage());
        self.faults_of_a_process(worker.replica, faults);
    }

    fn faults_of_a_process(&self, replica: usize, faults: &mut Vec<Fault>) {
        use ReplicaFault::*;
        let all = [
            Crashes,
            LosesItsPod,
            Freezes(FREEZES[0]),
            Freezes(FREEZES[1]),
            HasClockOffBy(CLOCK_ERROR),
            HasClockOffBy(-CLOCK_ERROR),
        ];
        if self.is_working(replica) {
            faults.extend(all.map(|fault| Fault::Replica(replica, fault)));
        }
    }

    /// An outage of the API server that holds the ledger.
    fn outage(&self) -> Fault {
        if self.is_on_the_nodes() {
            Fault::SiteApiDown
        } else {
            Fault::ManagementApiDown
        }
    }

    pub fn inject(&mut self, fault: Fault) {
        self.log_fault(fault);
        self.faults_left -= 1;
        self.apply_fault(fault);
        self.turn_to(0);
        self.reap_replicas();
        self.log_changes();
    }

    fn apply_fault(&mut self, fault: Fault) {
        let until = self.now + FAULT_DURATION;
        match fault {
            Fault::Host(node, fault) => self.inject_host_fault(node, fault),
            Fault::Replica(replica, fault) => self.inject_replica_fault(replica, fault),
            Fault::Request(worker, outcome) => {
                self.drive(worker, outcome);
            }
            Fault::WriteReplyLost(worker) => {
                self.record_start(worker);
                self.work_mut(worker).driver = None;
            }
            Fault::SiteApiDown => self.site.api_down_until = until,
            Fault::ManagementApiDown => self.management_down_until = until,
            Fault::Maintenance => self.site.maintenance_until = until,
            Fault::FenceDeviceBroken => self.site.fence_broken_until = until,
            Fault::CollectorStalled => self.site.collector_stalled_until = until,
            Fault::SampleDelayed => self.site.delays_next_sample = true,
            Fault::SampleDeleted => {
                self.site.sample = None;
                // No driver has read a sample of this very tick, so it has told nobody of a join.
                for host in &mut self.site.hosts {
                    host.join_reported_at.take_if(|at| *at == self.now);
                }
            }
            Fault::Paused => self.own.paused_until = until,
            Fault::LedgerDeleted => {
                self.own.ledger = Ledger::default();
                self.own.ledger_exists = false;
                self.own.backups = None;
                self.own.ledgers_deleted += 1;
                self.ledger_just_lost = true;
                self.forgive_lost_ledger();
            }
            Fault::LedgerRestored { has_attempt } => self.restore_ledger(has_attempt),
        }
    }

    fn restore_ledger(&mut self, has_attempt: bool) {
        // Their watches have long shown them the attempt.
        for replica in 0..2 {
            if !self.belongs_to(replica, &self.own) {
                continue;
            }
            if self.is_working(replica) {
                self.show_ledger_to(replica);
            }
            // A write from before would conflict, although the contents may be equal.
            for work in &mut self.replicas[replica].work {
                work.pending_start = None;
            }
        }
        let backups = self.own.backups.as_ref().expect("an attempt has begun");
        self.own.ledger = backups[usize::from(has_attempt)].clone();
        if self.is_on_the_nodes() {
            // The Nodes were in the same etcd. Their records are written anew from the ledger.
            self.site.records = Default::default();
        }
        self.histories
            .iter_mut()
            .for_each(HostHistory::forget_attempts);
        // What has happened to a host since is noticed anew.
        for host in &mut self.site.hosts {
            host.disturbed_at = self.now;
        }
        self.ledger_just_lost = true;
        self.forgive_lost_ledger();
    }

    fn inject_host_fault(&mut self, node: usize, fault: HostFault) {
        let now = self.now;
        let open = self.own.open_remediation(node).map(|it| it.uid);
        let host = &mut self.site.hosts[node];
        match fault {
            HostFault::Hangs => host.stop(OsState::Hung, now),
            HostFault::LosesPower => host.lose_power(now),
            HostFault::IsRebooted => self.site.shut_down(node, false, now),
            HostFault::LosesKubelet => host.kubelet_works = false,
            HostFault::RegainsKubelet => return host.kubelet_works = true,
            HostFault::RejoinsWithoutKubelet => {
                host.os = OsState::Up;
                host.kubelet_works = false;
                host.stuck = None;
            }
            HostFault::RefusesOn => return host.refuses_on_until = now + FAULT_DURATION,
            HostFault::HasSilentBmc => return host.bmc_silent_until = now + FAULT_DURATION,
            HostFault::HasBmcBlindWhileOff => return host.is_blind_while_off = true,
            HostFault::SticksInPoweringOn => {
                host.stop(OsState::Hung, now);
                host.stuck = Some(Transition::PoweringOn);
            }
            HostFault::IsFlashed => return host.work = Some(now..now + FAULT_DURATION),
            HostFault::HasStuckJob => return host.work = Some(now..Time::MAX),
            HostFault::HasRemediationDeleted => {
                if host.work.is_some() {
                    self.histories[node].held_as_busy_at = now;
                }
                return open
                    .into_iter()
                    .for_each(|uid| self.delete_remediation(uid));
            }
        }
        self.liveness.troubled[node] = true;
    }

    fn inject_replica_fault(&mut self, replica: usize, fault: ReplicaFault) {
        let until = self.now + TICK;
        match fault {
            ReplicaFault::Crashes => self.replicas[replica].process = Process::Restarting { until },
            ReplicaFault::LosesItsPod => self.delete_pod(replica, until + TICK),
            ReplicaFault::GetsSigterm => self.send_sigterm(replica),
            ReplicaFault::GetsSigtermInAnOutage => {
                self.apply_fault(self.outage());
                self.send_sigterm(replica);
            }
            ReplicaFault::HasClockOffBy(error) => {
                return self.replicas[replica].clock_error = (error, self.now + CLOCK_ERROR_LASTS);
            }
            ReplicaFault::Freezes(span) => {
                self.replicas[replica].process = Process::Frozen {
                    until: self.now + span,
                }
            }
        }
        self.restart_left_off_timers();
    }
}
