//! Two hosts under Pacemaker, and the late and partial account of them that Kubernetes holds.

use std::sync::Arc;

use tnr::api::{Cut, PowerRecord};

use crate::assumptions::*;
use crate::host::{Etcd, Host, Membership, OsState, peer_of};

/// A host's Node object.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Node {
    pub ready: bool,
    pub since: Time,
    pub heartbeat: Time,
    pub boot: u8,
    pub tainted: bool,
    silent_for: Time,
}

/// PacemakerCluster, with the fence Events that come with it.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Sample {
    pub at: Time,
    pub published_at: Time,
    pub in_maintenance: bool,
    pub can_fence: bool,
    pub online: [bool; 2],
    pub clean: [bool; 2],
    pub fenced_at: [Option<Time>; 2],
}

/// The two hosts, and what Kubernetes holds about them.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Site {
    pub hosts: [Host; 2],
    pub nodes: [Node; 2],
    /// What `tnr` has written on each Node.
    pub records: [Arc<PowerRecord>; 2],
    pub sample: Option<Sample>,
    delayed_sample: Option<Sample>,
    pub delays_next_sample: bool,
    pub collector_stalled_until: Time,
    pub api_down_until: Time,
    pub maintenance_until: Time,
    pub fence_broken_until: Time,
}

impl Site {
    /// The hosts have been as they are for a long time.
    pub fn new(hosts: [Host; 2]) -> Self {
        let mut site = Self {
            nodes: [0, 1].map(|node| Node {
                ready: hosts[node].is_healthy(),
                since: LONG_AGO,
                heartbeat: LONG_AGO - TICK,
                boot: 0,
                tainted: false,
                silent_for: 0,
            }),
            hosts,
            records: Default::default(),
            sample: None,
            delayed_sample: None,
            delays_next_sample: false,
            collector_stalled_until: LONG_AGO,
            api_down_until: LONG_AGO,
            maintenance_until: LONG_AGO,
            fence_broken_until: LONG_AGO,
        };
        site.sample = Some(site.take_sample(-SAMPLE_PERIOD));
        site
    }

    pub fn has_quorum(&self) -> bool {
        let [a, b] = &self.hosts;
        (a.is_member() || !a.is_voter()) && (b.is_member() || !b.is_voter())
    }

    pub fn api_is_up(&self, now: Time) -> bool {
        now >= self.api_down_until && self.has_quorum()
    }

    /// Lets ten seconds pass.
    pub fn tick(&mut self, now: Time) {
        if !self.has_quorum() {
            let lost_at = self.hosts[0].lost_at.max(self.hosts[1].lost_at);
            self.api_down_until = self.api_down_until.max(lost_at + MAX_SAMPLE_AGE);
        }
        for node in 0..2 {
            self.run_host(node, now);
        }
        for node in 0..2 {
            self.run_pacemaker(node, now);
        }
        self.promote_learners(now);
        for node in 0..2 {
            self.update_node(node, now);
        }
        self.collect(now);
    }

    /// A request of ours takes effect.
    pub fn land(&mut self, node: usize, cut: Cut, now: Time) {
        match cut {
            Cut::ForceOff => self.hosts[node].force_off_for_tnr(now),
            Cut::GracefulShutdown if self.hosts[node].obeys_shutdown => {
                self.shut_down(node, true, now)
            }
            Cut::GracefulShutdown => {}
        }
    }

    /// The member leaves etcd first, unless it is the sole voter. One that tnr did not ask reboots.
    pub fn shut_down(&mut self, node: usize, for_tnr: bool, now: Time) {
        let may_leave = self.hosts[peer_of(node)].is_live_voter();
        let host = &mut self.hosts[node];
        if host.os != OsState::Up {
            return;
        }
        if may_leave || !host.is_voter() {
            host.etcd = Etcd::Out;
        }
        host.os = OsState::ShuttingDown {
            until: now + SHUTDOWN_TAKES,
            for_tnr,
        };
    }

    fn run_host(&mut self, node: usize, now: Time) {
        let host = &mut self.hosts[node];
        match host.os {
            OsState::Booting { until } if now >= until => host.finish_booting(),
            OsState::ShuttingDown { until, for_tnr } if now >= until => {
                if host.is_member() {
                    host.membership = Membership::Offline;
                }
                host.stop(OsState::Off, now);
                host.off_by_tnr = for_tnr;
                if !for_tnr {
                    host.start_booting(now);
                }
                // A kubelet that is shut down says so itself.
                self.nodes[node].silent_for = NODE_GRACE;
            }
            _ => {}
        }
        while let Some(due) = self.hosts[node].late.iter().position(|(at, _)| now >= *at) {
            let (_, cut) = self.hosts[node].late.remove(due);
            self.land(node, cut, now);
        }
    }

    fn run_pacemaker(&mut self, node: usize, now: Time) {
        let peer = &self.hosts[peer_of(node)];
        let peer_runs = peer.is_running();
        let peer_votes = peer.is_live_voter();
        let may_fence =
            peer.is_member() && now >= self.maintenance_until && now >= self.fence_broken_until;
        let host = &mut self.hosts[node];
        match host.membership {
            // The agent reports success even if the BMC refuses its On.
            Membership::Lost | Membership::Fencing { .. }
                if may_fence && host.is_off() && now > host.lost_at =>
            {
                host.fenced_boot = Some(host.boot);
                host.power_on(now);
                host.membership = Membership::Offline;
                host.fenced_at = Some(now);
                host.disturbed_at = now;
                if peer_votes {
                    host.etcd = Etcd::Out;
                }
            }
            Membership::Fencing { since } if !may_fence || now >= since + FENCE_TIMEOUT => {
                host.membership = Membership::Lost
            }
            // With `wait_for_all`, a node that boots alone stays inert.
            Membership::Lost | Membership::Offline if host.os == OsState::Up && peer_runs => {
                host.membership = Membership::Member;
                host.joined_at = now;
                host.join_reported_at = None;
                host.disturbed_at = now;
                if !host.is_voter() {
                    host.etcd = Etcd::Learner {
                        until: now + PROMOTION_TAKES,
                    };
                }
            }
            Membership::Lost if may_fence && now > host.lost_at => {
                host.lose_power(now);
                host.membership = Membership::Fencing { since: now };
            }
            _ => {}
        }
    }

    fn promote_learners(&mut self, now: Time) {
        let has_quorum = self.has_quorum();
        for host in &mut self.hosts {
            if matches!(host.etcd, Etcd::Learner { until } if now >= until) && has_quorum {
                host.etcd = Etcd::Voter;
            }
        }
    }

    fn update_node(&mut self, index: usize, now: Time) {
        let api_is_up = self.api_is_up(now);
        let host = &mut self.hosts[index];
        let node = &mut self.nodes[index];
        if !api_is_up {
            node.silent_for = 0;
            return;
        }
        let ready = if host.is_healthy() {
            node.boot = host.boot;
            node.heartbeat = now;
            node.silent_for = 0;
            true
        } else {
            node.silent_for = NODE_GRACE.min(node.silent_for + TICK);
            node.ready && node.silent_for < NODE_GRACE
        };
        if ready != node.ready {
            node.ready = ready;
            node.since = now;
            host.disturbed_at = now;
        }
    }

    fn collect(&mut self, now: Time) {
        let mut sample = self
            .delayed_sample
            .take_if(|sample| now >= sample.at + MAX_SAMPLE_DELAY);
        if now % SAMPLE_PERIOD == 0 && now >= self.collector_stalled_until {
            sample = Some(self.take_sample(now));
            if std::mem::take(&mut self.delays_next_sample) {
                self.delayed_sample = sample.take();
            }
        }
        if let Some(sample) = sample
            && self.api_is_up(now)
        {
            self.sample = Some(Sample {
                published_at: now,
                ..sample
            });
            for (host, online) in self.hosts.iter_mut().zip(sample.online) {
                host.join_reported_at = host.join_reported_at.or(online.then_some(now));
            }
        }
    }

    fn take_sample(&self, at: Time) -> Sample {
        let hosts = self.hosts.each_ref();
        Sample {
            at,
            published_at: at,
            in_maintenance: at < self.maintenance_until,
            can_fence: at >= self.fence_broken_until,
            online: hosts.map(Host::is_member),
            clean: hosts.map(|host| !host.is_unclean()),
            fenced_at: hosts.map(|host| host.fenced_at),
        }
    }
}
