//! How a host's operating system and Pacemaker react to changes in its power.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;

use crate::harness::bmc::{self, Bmc, HostEvent, Power};
use crate::harness::http;
use crate::harness::json::{seconds_ago, timestamp};

/// Pacemaker's own account on every BMC, so that the log shows who sent a request.
pub const PACEMAKER_ACCOUNT: &str = "pacemaker";
const FENCE_DELAY: Duration = Duration::from_secs(1);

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
}

impl HostState {
    pub fn new(name: &str, address: &str, role: Role, bmc: Arc<Bmc>) -> Self {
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
            boot_time: Duration::from_millis(500),
            boot_id: random_uuid(),
            system_uuid: bmc.host().uuid(),
            since: seconds_ago(4 * 3600),
            fences: Vec::new(),
            was_ready: true,
            events: bmc.host().subscribe(),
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
        match (self.os, self.membership) {
            (_, Membership::Unclean { since })
                if pacemaker_fences && since.elapsed() > FENCE_DELAY =>
            {
                self.fence();
            }
            (OsState::Booting { since }, _) if since.elapsed() > self.boot_time => self.end_boot(),
            _ => {}
        }
        if self.was_ready != self.is_ready() {
            self.was_ready = self.is_ready();
            self.since = Timestamp::now();
        }
    }

    /// Dates the first failure ten minutes back, as a health checker would have waited that long.
    /// A host that has recovered during the test fails now.
    pub fn backdate_failure(&mut self) -> Timestamp {
        let earlier = seconds_ago(600);
        let now = Timestamp::now();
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

    /// Power-cycles the host through its BMC as Pacemaker would. Like `fence_redfish`, this reports
    /// success even if the `On` fails.
    fn fence(&mut self) {
        let is_off = || self.bmc.host().power() == Power::Off;
        if !is_off() {
            self.reset("ForceOff");
        }
        if is_off() {
            self.reset("On");
            self.membership = Membership::Offline;
            self.fences.push(Timestamp::now());
        } else {
            let since = Instant::now();
            self.membership = Membership::Unclean { since };
        }
    }

    fn reset(&self, reset_type: &str) {
        let system = self.bmc.origin() + &self.bmc.host().path();
        let request = http::client(Some(self.bmc.ca_pem()))
            .post(format!("{system}/Actions/ComputerSystem.Reset"))
            .basic_auth(PACEMAKER_ACCOUNT, Some(bmc::PASSWORD))
            .header("content-type", "application/json")
            .timeout(Duration::from_secs(10))
            .body(json!({"ResetType": reset_type}).to_string());
        // The reply is ignored, because the agent checks only the power state.
        let _ = http::send(request);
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
