//! What can go wrong, and at which points.

use tnr::api::ledger::Cut;

use crate::assumptions::*;
use crate::driver::{Fate, Next};
use crate::host::Life;
use crate::replica::Process;
use crate::world::{Seat, Turn, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Host(usize, HostFault),
    Replica(usize, ReplicaFault),
    /// The request that is about to be sent.
    Request(Seat, Fate),
    /// The write that starts an attempt lands, and its writer is told that it failed.
    WriteReplyLost(Seat),
    SiteApiDown,
    ManagementApiDown,
    Maintenance,
    FenceDeviceBroken,
    CollectorStalled,
    SampleDelayed,
    SampleDeleted,
    Paused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostFault {
    Hangs,
    LosesPower,
    IsRebooted,
    LosesKubelet,
    RegainsKubelet,
    RefusesOn,
    HasSilentBmc,
    HasRemediationDeleted,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplicaFault {
    Crashes,
    LosesItsPod,
    GetsSigterm,
    Freezes(Time),
}

impl World {
    pub fn possible_faults(&self) -> Vec<Fault> {
        let mut faults = Vec::new();
        match self.turn {
            _ if self.faults_left == 0 => {}
            Turn::Passes => self.faults_between_ticks(&mut faults),
            Turn::Record(seat) => {
                faults.push(Fault::WriteReplyLost(seat));
                self.faults_before_a_cut(seat, &mut faults);
            }
            Turn::Drive(seat) => self.faults_of_a_driver(seat, &mut faults),
            Turn::Clock | Turn::Takeovers => {}
        }
        faults
    }

    fn faults_between_ticks(&self, faults: &mut Vec<Fault>) {
        use HostFault::*;
        for (node, host) in self.site.hosts.iter().enumerate() {
            let (up, remediated) = (host.life == Life::Up, self.remediations[node].is_some());
            let possible = [
                (Hangs, !host.is_off() && host.life != Life::Hung),
                (LosesPower, !host.is_off()),
                (IsRebooted, up),
                (LosesKubelet, up && host.kubelet_works),
                (RegainsKubelet, up && !host.kubelet_works),
                (RefusesOn, host.is_off()),
                (HasSilentBmc, remediated),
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
        for replica in 0..2 {
            let has_work = self.replicas[replica]
                .work
                .iter()
                .any(|work| work.driver.is_some());
            if self.is_awake(replica) && has_work && self.ledger_is_reachable() {
                faults.push(Fault::Replica(replica, ReplicaFault::GetsSigterm));
            }
            // A driver's other faults strike in mid-step.
            if self.is_awake(replica)
                && !has_work
                && (before_sample || self.ledger.attempt.is_some())
            {
                faults.push(Fault::Replica(replica, ReplicaFault::Freezes(FREEZES[1])));
            }
        }
    }

    fn faults_of_a_driver(&self, seat: Seat, faults: &mut Vec<Fault>) {
        let request = |fate| Fault::Request(seat, fate);
        match self.next_of(seat) {
            Some(Next::SendOff(cut)) => {
                let delays = match cut {
                    Cut::ForceOff => FORCE_OFF_DELAYS,
                    Cut::GracefulShutdown => SHUTDOWN_DELAYS,
                };
                faults.extend([Fate::Refused, Fate::Ignored].map(request));
                faults.extend(delays.map(Fate::Late).map(request));
                self.faults_before_a_cut(seat, faults);
            }
            Some(Next::RecordOff(_)) => self.faults_before_a_cut(seat, faults),
            Some(Next::SendOn { .. }) => {
                faults.extend([
                    request(Fate::Ignored),
                    Fault::Host(seat.node, HostFault::RefusesOn),
                    self.outage(),
                ]);
                self.faults_of_a_process(seat.replica, faults);
            }
            Some(Next::Consider(_)) => self.faults_of_a_process(seat.replica, faults),
            _ => {}
        }
    }

    fn faults_before_a_cut(&self, seat: Seat, faults: &mut Vec<Fault>) {
        let running = (0..2).filter(|node| self.site.hosts[*node].is_running());
        faults.extend(running.map(|node| Fault::Host(node, HostFault::Hangs)));
        faults.push(self.outage());
        self.faults_of_a_process(seat.replica, faults);
    }

    fn faults_of_a_process(&self, replica: usize, faults: &mut Vec<Fault>) {
        use ReplicaFault::*;
        let all = [
            Crashes,
            LosesItsPod,
            Freezes(FREEZES[0]),
            Freezes(FREEZES[1]),
        ];
        if self.is_awake(replica) {
            faults.extend(all.map(|fault| Fault::Replica(replica, fault)));
        }
    }

    /// Of the API server that holds the ledger.
    fn outage(&self) -> Fault {
        if self.is_on_the_nodes() {
            Fault::SiteApiDown
        } else {
            Fault::ManagementApiDown
        }
    }

    pub fn suffer(&mut self, fault: Fault) {
        self.tell_fault(fault);
        self.faults_left -= 1;
        let until = self.now + SPELL;
        match fault {
            Fault::Host(node, fault) => self.strike_host(node, fault),
            Fault::Replica(replica, fault) => self.strike_replica(replica, fault),
            Fault::Request(seat, fate) => {
                self.drive_against(seat, fate);
            }
            Fault::WriteReplyLost(seat) => {
                self.record(seat);
                self.work_mut(seat).driver = None;
            }
            Fault::SiteApiDown => self.site.api_down_until = until,
            Fault::ManagementApiDown => self.management_down_until = until,
            Fault::Maintenance => self.site.maintenance_until = until,
            Fault::FenceDeviceBroken => self.site.fence_broken_until = until,
            Fault::CollectorStalled => self.site.collector_stalled_until = until,
            Fault::SampleDelayed => self.site.delays_next_sample = true,
            Fault::SampleDeleted => self.site.sample = None,
            Fault::Paused => self.paused_until = until,
        }
        self.bury_replicas();
        self.tell_changes();
    }

    fn strike_host(&mut self, node: usize, fault: HostFault) {
        let (host, now) = (&mut self.site.hosts[node], self.now);
        match fault {
            HostFault::Hangs => host.stop(Life::Hung, now),
            HostFault::LosesPower => host.lose_power(now),
            HostFault::IsRebooted => self.site.shut_down(node, false, now),
            HostFault::LosesKubelet => host.kubelet_works = false,
            HostFault::RegainsKubelet => return host.kubelet_works = true,
            HostFault::RefusesOn => return host.refuses_on_until = now + SPELL,
            HostFault::HasSilentBmc => return host.bmc_silent_until = now + SPELL,
            HostFault::HasRemediationDeleted => return self.delete_remediation(node),
        }
        self.watch.troubled[node] = true;
    }

    fn strike_replica(&mut self, replica: usize, fault: ReplicaFault) {
        let until = self.now + TICK;
        match fault {
            ReplicaFault::Crashes => self.replicas[replica].process = Process::Restarting { until },
            ReplicaFault::LosesItsPod => self.delete_pod(replica, until + TICK),
            ReplicaFault::GetsSigterm => {
                (0..2).for_each(|node| self.hand_over(Seat { replica, node }));
                self.delete_pod(replica, until);
            }
            ReplicaFault::Freezes(span) => {
                self.replicas[replica].process = Process::Frozen {
                    until: self.now + span,
                }
            }
        }
        // A successor starts the waits afresh.
        self.facts
            .iter_mut()
            .for_each(|facts| facts.left_off_for = 0);
    }
}
