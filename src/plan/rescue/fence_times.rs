//! How long Pacemaker takes to fence a node, by the delays and timeouts in the CIB.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::pacemaker::cib::{Cib, Effect, FenceDevice};

const DEFAULT_FENCE_TIMEOUT: Duration = Duration::from_mins(1);
/// A longer delay or timeout counts as this long.
const MAX_SETTING: Duration = Duration::from_mins(30);

/// How long Pacemaker's fence of one node takes, counted from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FenceTimes {
    /// The earliest moment at which a device begins to switch the power.
    pub earliest: Duration,
    /// The latest such moment, after random delays and after earlier devices have timed out.
    pub latest: Duration,
    /// How long the last device may then take.
    pub timeout: Duration,
}

impl FenceTimes {
    /// Reads the delays and timeouts of the devices that would fence `node`.
    pub fn new(cib: &Cib, node: &str, now: Timestamp) -> Self {
        let timeout = span(cib.property("fencing-timeout")).unwrap_or(DEFAULT_FENCE_TIMEOUT);
        let mut times = Self {
            // Which node this delay protects depends on where resources run, on which the two
            // halves of a split disagree.
            latest: span(cib.property("priority-fencing-delay")).unwrap_or_default(),
            ..Self::default()
        };
        let mut has_met_switch = false;
        for step in cib.fencing_of(node, now).usable() {
            let device = &step.device;
            let (shortest, longest) = delay(device, node);
            if !has_met_switch {
                times.earliest += shortest;
            }
            has_met_switch |= step.effect == Effect::Power;
            times.latest += times.timeout + longest;
            let names = ["pcmk_reboot_timeout", "pcmk_off_timeout"];
            let own_timeouts = names.map(|name| span(device.parameters.get(name)));
            times.timeout = own_timeouts.into_iter().flatten().max().unwrap_or(timeout);
        }
        times
    }
}

/// The shortest and the longest delay before a device acts on `node`.
fn delay(device: &FenceDevice, node: &str) -> (Duration, Duration) {
    let base = device.parameters.get("pcmk_delay_base");
    let base = span(base.and_then(|it| value_for_node(it, node))).unwrap_or_default();
    let longest = span(device.parameters.get("pcmk_delay_max")).unwrap_or(base);
    let of_agent = span(device.parameter("delay")).unwrap_or_default();
    (base.min(longest) + of_agent, longest + of_agent)
}

/// `pcmk_delay_base` is one value, or one for each node, as in `a:10s;b:1s`.
fn value_for_node<'a>(text: &'a str, node: &str) -> Option<&'a str> {
    if !text.contains(':') {
        return Some(text);
    }
    let mut pairs = text
        .split([';', ' ', '\t'])
        .filter_map(|it| it.split_once(':'));
    let pair = pairs.find(|(name, _)| name.eq_ignore_ascii_case(node));
    pair.map(|(_, value)| value)
}

/// A span of time that is set, and above zero.
fn span(text: Option<&str>) -> Option<Duration> {
    let span = Duration::try_from(interval(text?)?).ok()?;
    (!span.is_zero()).then_some(span.min(MAX_SETTING))
}

/// Reads an interval such as `90`, `60s`, `15min` or `PT15M`.
pub(super) fn interval(text: &str) -> Option<SignedDuration> {
    match text.trim().parse() {
        Ok(seconds) => Some(SignedDuration::from_secs(seconds)),
        Err(_) => text.trim().parse().ok(),
    }
}
