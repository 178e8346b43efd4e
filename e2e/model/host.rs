//! One host as it really is, whatever anybody has been told about it.

use std::ops::Range;

use tnr::api::Cut;
use tnr::plan::Transition;

use crate::assumptions::{BOOT_TAKES, LONG_AGO, Time};

pub const NAMES: [&str; 2] = ["node-a", "node-b"];

pub fn peer_of(node: usize) -> usize {
    1 - node
}

/// What the host's operating system is doing.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum OsState {
    Off,
    Booting { until: Time },
    Hung,
    Up,
    ShuttingDown { until: Time, for_tnr: bool },
}

/// The host's place in Pacemaker. It is unclean while `Lost` or `Fencing`.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Membership {
    Member,
    Lost,
    /// The fence agent has sent its `ForceOff`, and polls for `Off`.
    Fencing {
        since: Time,
    },
    Offline,
}

/// The host's place in etcd.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Etcd {
    Out,
    Learner { until: Time },
    Voter,
}

/// One host with its BMC.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Host {
    pub os: OsState,
    pub membership: Membership,
    pub etcd: Etcd,
    pub boot: u8,
    pub kubelet_works: bool,
    pub obeys_shutdown: bool,
    /// How many of the coming boots hang.
    pub bad_boots: u8,
    /// Requests of ours that the BMC has accepted, and when they take effect.
    pub late: Vec<(Time, Cut)>,
    pub refuses_on_until: Time,
    pub bmc_silent_until: Time,
    /// Its BMC gives no power state once `tnr` has taken the host down.
    pub is_blind_while_off: bool,
    /// The passing state that its BMC shows until the power goes.
    pub stuck: Option<Transition>,
    /// When its BMC shows a job that writes firmware.
    pub work: Option<Range<Time>>,
    pub off_by_tnr: bool,
    pub lost_at: Time,
    pub fenced_at: Option<Time>,
    /// The latest boot that a fence has ended.
    pub fenced_boot: Option<u8>,
    pub joined_at: Time,
    /// When a sample first showed it in the cluster, since it last joined.
    pub join_reported_at: Option<Time>,
    /// The latest change of its power, its membership or its Node.
    pub disturbed_at: Time,
}

impl Host {
    pub fn healthy() -> Self {
        Self {
            os: OsState::Up,
            membership: Membership::Member,
            etcd: Etcd::Voter,
            boot: 0,
            kubelet_works: true,
            obeys_shutdown: true,
            bad_boots: 0,
            late: Vec::new(),
            refuses_on_until: LONG_AGO,
            bmc_silent_until: LONG_AGO,
            is_blind_while_off: false,
            stuck: None,
            work: None,
            off_by_tnr: false,
            lost_at: LONG_AGO,
            fenced_at: None,
            fenced_boot: None,
            joined_at: LONG_AGO,
            join_reported_at: Some(LONG_AGO),
            disturbed_at: LONG_AGO,
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.os, OsState::Up | OsState::ShuttingDown { .. })
    }

    pub fn is_off(&self) -> bool {
        matches!(self.os, OsState::Off)
    }

    pub fn is_busy(&self, now: Time) -> bool {
        self.work.as_ref().is_some_and(|it| it.contains(&now))
    }

    pub fn is_member(&self) -> bool {
        matches!(self.membership, Membership::Member)
    }

    pub fn is_unclean(&self) -> bool {
        matches!(
            self.membership,
            Membership::Lost | Membership::Fencing { .. }
        )
    }

    pub fn is_voter(&self) -> bool {
        matches!(self.etcd, Etcd::Voter)
    }

    pub fn is_live_voter(&self) -> bool {
        self.is_member() && self.is_voter()
    }

    pub fn is_healthy(&self) -> bool {
        self.is_member() && self.kubelet_works
    }

    /// Whether it is off because tnr said so, or is going to be.
    pub fn is_in_our_hands(&self) -> bool {
        self.off_by_tnr
            || !self.late.is_empty()
            || matches!(self.os, OsState::ShuttingDown { for_tnr: true, .. })
    }

    /// The operating system ends, and the host is in the state `os`.
    pub fn stop(&mut self, os: OsState, now: Time) {
        if self.is_member() {
            self.membership = Membership::Lost;
            self.lost_at = now;
        }
        if !self.is_voter() {
            self.etcd = Etcd::Out;
        }
        self.late.retain(|(_, cut)| *cut == Cut::ForceOff);
        self.stuck.take_if(|_| os == OsState::Off);
        self.os = os;
        self.disturbed_at = now;
    }

    pub fn force_off_for_tnr(&mut self, now: Time) {
        self.off_by_tnr |= !self.is_off();
        self.stop(OsState::Off, now);
    }

    pub fn lose_power(&mut self, now: Time) {
        self.stop(OsState::Off, now);
        self.late.clear();
    }

    /// Powers the host on if it is off. False if the BMC refuses.
    pub fn power_on(&mut self, now: Time) -> bool {
        let accepted = now >= self.refuses_on_until;
        if accepted && self.is_off() {
            self.start_booting(now);
        }
        accepted
    }

    pub fn start_booting(&mut self, now: Time) {
        self.os = OsState::Booting {
            until: now + BOOT_TAKES,
        };
        self.boot += 1;
        self.kubelet_works = true;
        self.obeys_shutdown = true;
        self.off_by_tnr = false;
        self.disturbed_at = now;
    }

    pub fn finish_booting(&mut self) {
        self.os = if self.bad_boots > 0 {
            OsState::Hung
        } else {
            OsState::Up
        };
        self.bad_boots = self.bad_boots.saturating_sub(1);
    }
}
