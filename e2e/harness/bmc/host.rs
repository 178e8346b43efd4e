//! The power state of one host, shared by the BMC and whatever simulates the host.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::broadcast;

use crate::harness::time::Instant;

/// A host's true power state, whatever a fault makes the BMC report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    On,
    Off,
}

/// What a [`BmcHost`] announces to the code that simulates its operating system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostEvent {
    PoweredOn,
    PoweredOff,
    /// The BMC received `GracefulShutdown`. A host that obeys calls `set_power(Power::Off)`.
    ShutdownRequested,
}

/// A host as its BMC sees it: a Redfish ComputerSystem with a UUID and a power state. Clones share
/// that state.
#[derive(Clone)]
pub struct BmcHost {
    id: Arc<str>,
    state: Arc<Mutex<BmcHostState>>,
    events: broadcast::Sender<HostEvent>,
}

struct BmcHostState {
    uuid: String,
    power: Power,
    transitions: Vec<(Instant, Power)>,
    off_delay: Duration,
    on_delay: Duration,
}

impl BmcHost {
    /// A host that is on, has a random UUID, and is served at `/redfish/v1/Systems/<id>`.
    pub fn new(id: &str) -> Self {
        let hex = format!("{:032x}", fastrand::u128(..));
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &hex[range]);
        Self {
            id: id.into(),
            events: broadcast::channel(32).0,
            state: Arc::new(Mutex::new(BmcHostState {
                uuid: groups.join("-"),
                power: Power::On,
                transitions: Vec::new(),
                off_delay: Duration::ZERO,
                on_delay: Duration::ZERO,
            })),
        }
    }

    /// The same host under another ID, for another BMC to serve.
    pub fn renamed(&self, id: &str) -> Self {
        Self {
            id: id.into(),
            ..self.clone()
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The path of its ComputerSystem resource.
    pub fn path(&self) -> String {
        format!("/redfish/v1/Systems/{}", self.id)
    }

    pub fn uuid(&self) -> String {
        self.state.lock().unwrap().uuid.clone()
    }

    pub fn set_uuid(&self, uuid: &str) {
        self.state.lock().unwrap().uuid = uuid.into();
    }

    pub fn power(&self) -> Power {
        self.state.lock().unwrap().power
    }

    /// Changes the power state at once, without a request in the BMC's log.
    pub fn set_power(&self, power: Power) {
        let mut state = self.state.lock().unwrap();
        if state.power != power {
            state.power = power;
            state.transitions.push((Instant::now(), power));
            self.notify(match power {
                Power::On => HostEvent::PoweredOn,
                Power::Off => HostEvent::PoweredOff,
            });
        }
    }

    /// Every change of power so far, with its time.
    pub fn transitions(&self) -> Vec<(Instant, Power)> {
        self.state.lock().unwrap().transitions.clone()
    }

    /// Every change of power so far. One cycle is `[Off, On]`.
    pub fn history(&self) -> Vec<Power> {
        self.transitions()
            .into_iter()
            .map(|(_, power)| power)
            .collect()
    }

    pub fn subscribe(&self) -> broadcast::Receiver<HostEvent> {
        self.events.subscribe()
    }

    /// Sets how long `ForceOff` and `On` take. Until then the BMC reports the old state.
    pub fn set_delays(&self, off: Duration, on: Duration) {
        let mut state = self.state.lock().unwrap();
        state.off_delay = off;
        state.on_delay = on;
    }

    /// Carries out a Redfish reset, after the delay that is set for it.
    pub(super) fn reset(&self, reset_type: &str) {
        let state = self.state.lock().unwrap();
        let (power, delay) = match (reset_type, state.power) {
            ("On" | "ForceOn", Power::Off) => (Power::On, state.on_delay),
            ("ForceOff", Power::On) => (Power::Off, state.off_delay),
            ("GracefulShutdown", Power::On) => return self.notify(HostEvent::ShutdownRequested),
            _ => return,
        };
        drop(state);
        if delay.is_zero() {
            return self.set_power(power);
        }
        let host = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            host.set_power(power);
        });
    }

    fn notify(&self, event: HostEvent) {
        // Fails only when nobody listens.
        let _ = self.events.send(event);
    }
}
