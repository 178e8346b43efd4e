//! What the model takes for granted. Times are seconds. They are shorter than real ones, to keep
//! histories short, and stand in the same order to each other and to the planner's own constants.

use tnr::api::{Budget, GoDuration, Timeouts, WhenExhausted};
use tnr::plan::Policy;

/// Seconds since the history began, on a clock that all parties share.
pub type Time = i32;

/// Everybody gets one turn per tick, and a turn takes no time.
pub const TICK: Time = 10;
pub const LONG_AGO: Time = -1000;

pub const BOOT_TAKES: Time = 20;
pub const SHUTDOWN_TAKES: Time = 10;
/// How long Kubernetes takes to notice a silent kubelet, while the API is up.
pub const NODE_GRACE: Time = 20;
/// A learner is promoted within `boot` of joining. `etcd-endpoints` is no help: it lists both
/// nodes throughout. Nor does Pacemaker taint a node that it fences.
pub const PROMOTION_TAKES: Time = 40;
/// The death of a voter stops the API for over 15 s.
pub const MAX_SAMPLE_AGE: Time = 20;
/// A fence agent that never sees `Off` hangs for this long.
pub const FENCE_TIMEOUT: Time = 60;
pub const SAMPLE_PERIOD: Time = 30;
/// A sample is published this soon after it was taken, or never.
pub const MAX_SAMPLE_DELAY: Time = TICK;
/// Nobody can know of a change to the peer that is this recent.
pub const BLIND_SPOT: Time = TICK;

/// A `ForceOff` lands within `powerOff`, or never. If somebody else takes the power away first,
/// the BMC drops ours.
pub const FORCE_OFF_DELAYS: [Time; 2] = [TICK, POWER_OFF - TICK];
/// A shutdown ends within `gracefulShutdown` plus `boot`, or never. A new boot forgets it.
pub const SHUTDOWN_DELAYS: [Time; 2] = [GRACEFUL, GRACEFUL + BOOT - SHUTDOWN_TAKES - TICK];
/// Just over the lease, and over every timeout of an attempt.
pub const FREEZES: [Time; 2] = [20, 100];
/// How far a wrong clock is off, and for how long.
pub const CLOCK_ERROR: Time = 8 * 3600;
pub const CLOCK_ERROR_LASTS: Time = 2 * TICK;
/// How long an outage, a pause, maintenance or a broken device lasts.
pub const FAULT_DURATION: Time = 60;

pub const BOOT: Time = 60;
pub const GRACEFUL: Time = 30;
pub const POWER_OFF: Time = 40;
pub const HANDOFF: Time = 40;
pub const STALE: Time = SAMPLE_PERIOD + TICK;
/// Longer than a flash, which lasts for `FAULT_DURATION`.
pub const HOST_BUSY: Time = 80;
pub const BUDGET_CYCLES: usize = 2;
pub const BUDGET_PERIOD: Time = 200;

/// A host that we cut may stay off for this long while a replica could power it on.
pub const MAX_OFF: Time = HANDOFF + 4 * TICK;
/// The lock on the Nodes lapses this long after an installation last renewed it.
pub const LOCK_LASTS: Time = 2 * (GRACEFUL + BOOT + POWER_OFF);
/// A hold may outlast its cause by two samples, and by a third that was missed.
pub const MAX_IDLE_HOLD: Time = 3 * SAMPLE_PERIOD + TICK;
/// With neither host in working order for this long, the site needs a person.
pub const STRANDED_AFTER: Time = 150;
/// Every history ends within this long of the last moment at which a fault may strike.
pub const MAX_RECOVERY: Time = 900;

pub fn policy() -> Policy {
    let span = |seconds: Time| GoDuration::seconds(seconds.unsigned_abs().into());
    Policy {
        when_exhausted: WhenExhausted::KeepTrying,
        budget: Budget {
            cycles: BUDGET_CYCLES as u32,
            per: span(BUDGET_PERIOD),
        },
        timeouts: Timeouts {
            boot: span(BOOT),
            graceful_shutdown: span(GRACEFUL),
            power_off: span(POWER_OFF),
            power_on: span(3 * TICK),
            handoff: span(HANDOFF),
            stable: span(TICK),
            stale: span(STALE),
            host_busy: span(HOST_BUSY),
            ..Timeouts::default()
        },
        ..Policy::default()
    }
}
