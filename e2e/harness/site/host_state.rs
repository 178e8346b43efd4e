//! How a host's operating system and Pacemaker react to changes in its power.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::{Notify, oneshot};

use super::fence_agent::{self, FenceResult, PACEMAKER_ACCOUNT};
use crate::harness::bmc::{self, Bmc, HostEvent, Power};
use crate::harness::json::{seconds_ago, timestamp};
use crate::harness::runtime;
use crate::harness::time::{self, Instant, PACE};

/// What a host's operating system is doing. `Down` covers both a host that is off and one that has
/// hung.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OsState {
    Running,
    Booting { since: Instant },
    Down,
}

/// A member's state as Pacemaker sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Membership {
    Online,
    Unclean { since: Instant },
    Offline,
}

/// Whether a host is one of the two Pacemaker members, or a worker that Pacemaker does not list.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Member,
    Worker,
}

/// What happens to a host by itself.
#[derive(Clone, Copy)]
pub enum Change {
    Fence,
    EndBoot,
}

/// The simulated state of one host: its operating system, its kubelet and its Pacemaker membership.
pub struct HostState {
    pub name: String,
    pub address: String,
    pub role: Role,
    pub bmc: Arc<Bmc>,
    pub os: OsState,
    pub membership: Membership,
    pub kubelet_works: bool,
    pub obeys_shutdown: bool,
    pub boots_to_hang: u32,
    pub boot_time: Duration,
    pub boot_id: String,
    pub system_uuid: String,
    /// When the Node's Ready condition last changed.
    pub since: Timestamp,
    /// When each fence of this host completed.
    pub fences: Vec<Timestamp>,
    was_ready: bool,
    events: Receiver<HostEvent>,
    /// The result of the fence that is under way.
    fencing: Option<oneshot::Receiver<FenceResult>>,
    /// Has the simulator call `advance`.
    wake: Arc<Notify>,
}

impl HostState {
    pub fn new(name: &str, address: &str, role: Role, bmc: Arc<Bmc>, wake: Arc<Notify>) -> Self {
        let mut events = bmc.host().subscribe();
        let simulator = wake.clone();
        runtime().spawn(async move {
            while events.recv().await.is_ok() {
                simulator.notify_one();
            }
        });
        bmc.set_account(PACEMAKER_ACCOUNT, bmc::PASSWORD);
        Self {
            name: name.into(),
            address: address.into(),
            role,
            os: OsState::Running,
            membership: Membership::Online,
            kubelet_works: true,
            obeys_shutdown: true,
            boots_to_hang: 0,
            boot_time: PACE.boot,
            boot_id: random_uuid(),
            system_uuid: bmc.host().uuid(),
            since: seconds_ago(4 * 3600),
            fences: Vec::new(),
            was_ready: true,
            events: bmc.host().subscribe(),
            fencing: None,
            wake,
            bmc,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.os == OsState::Running && self.kubelet_works
    }

    /// Applies the power events since the last call, then ends a boot or runs a fence that is due.
    pub fn advance(&mut self, pacemaker_fences: bool) {
        while let Ok(event) = self.events.try_recv() {
            match event {
                HostEvent::PoweredOff => self.crash(),
                HostEvent::PoweredOn => {
                    let since = Instant::now();
                    self.os = OsState::Booting { since };
                }
                HostEvent::ShutdownRequested if self.obeys_shutdown => self.shut_down(),
                HostEvent::ShutdownRequested => {}
            }
        }
        if let Some(Ok(result)) = self.fencing.as_mut().map(oneshot::Receiver::try_recv) {
            self.end_fence(result);
        }
        match self.next_change(pacemaker_fences) {
            Some((Change::Fence, Duration::ZERO)) => self.start_fence(),
            Some((Change::EndBoot, Duration::ZERO)) => self.end_boot(),
            _ => {}
        }
        if self.was_ready != self.is_ready() {
            self.was_ready = self.is_ready();
            self.since = time::now();
        }
    }

    /// What happens next if nobody interferes, and how long it is until then.
    pub fn next_change(&self, pacemaker_fences: bool) -> Option<(Change, Duration)> {
        if self.fencing.is_some() {
            return None;
        }
        let left = |span: Duration, since: Instant| span.saturating_sub(since.elapsed());
        let fence = match self.membership {
            Membership::Unclean { since } if pacemaker_fences => {
                Some((Change::Fence, left(PACE.fence_delay, since)))
            }
            _ => None,
        };
        let boot = match self.os {
            OsState::Booting { since } => Some((Change::EndBoot, left(self.boot_time, since))),
            _ => None,
        };
        fence.into_iter().chain(boot).min_by_key(|(_, left)| *left)
    }

    /// Dates the first failure back, as a health checker would have waited that long.
    /// A host that has recovered during the test fails now.
    pub fn backdate_failure(&mut self) -> Timestamp {
        let earlier = time::now() - PACE.failed_for;
        let now = time::now();
        let at = if self.since < earlier { earlier } else { now };
        if std::mem::take(&mut self.was_ready) {
            self.since = at;
        }
        at
    }

    pub fn crash(&mut self) {
        self.os = OsState::Down;
        if self.role == Role::Member && self.membership == Membership::Online {
            let since = Instant::now();
            self.membership = Membership::Unclean { since };
        }
    }

    pub fn shut_down(&mut self) {
        if self.os == OsState::Running {
            self.os = OsState::Down;
            self.membership = Membership::Offline;
            self.bmc.host().set_power(Power::Off);
        }
    }

    /// Completes a boot: the host is running and online, with a new boot ID.
    pub fn come_up(&mut self) {
        self.os = OsState::Running;
        self.membership = Membership::Online;
        self.kubelet_works = true;
        self.boot_id = random_uuid();
    }

    fn end_boot(&mut self) {
        match self.boots_to_hang.checked_sub(1) {
            Some(left) => {
                self.boots_to_hang = left;
                self.os = OsState::Down;
            }
            None => self.come_up(),
        }
    }

    fn start_fence(&mut self) {
        let (sender, result) = oneshot::channel();
        self.fencing = Some(result);
        let bmc = self.bmc.clone();
        let wake = self.wake.clone();
        runtime().spawn(async move {
            // Fails only when the site is gone.
            let _ = sender.send(fence_agent::reboot(&bmc).await);
            wake.notify_one();
        });
    }

    fn end_fence(&mut self, result: FenceResult) {
        self.fencing = None;
        // The test may have brought the host back meanwhile.
        if self.membership == Membership::Online {
            return;
        }
        match result {
            FenceResult::Fenced => {
                self.membership = Membership::Offline;
                self.fences.push(time::now());
            }
            FenceResult::StillOn => {
                let since = Instant::now();
                self.membership = Membership::Unclean { since };
            }
        }
    }

    /// The Node status that the kubelet, or the node controller in its absence, reports.
    pub fn node_status(&self) -> Value {
        let (status, reason) = match self.os {
            OsState::Running if self.kubelet_works => ("True", "KubeletReady"),
            OsState::Running => ("False", "KubeletNotReady"),
            _ => ("Unknown", "NodeStatusUnknown"),
        };
        json!({
            "addresses": [{"type": "InternalIP", "address": self.address}],
            "nodeInfo": {"bootID": self.boot_id, "systemUUID": self.system_uuid},
            "conditions": [{
                "type": "Ready", "status": status, "reason": reason,
                "lastTransitionTime": timestamp(self.since),
            }],
        })
    }
}

pub fn random_uuid() -> String {
    bmc::BmcHost::new("").uuid()
}
