//! Reads the message of a fence Event. OpenShift publishes each fence again every minute for a
//! day, so only the message says when the fence happened.

use jiff::Timestamp;

use super::view::kubernetes_name;

/// The `reason` of the Events whose message [`fence`] reads.
pub const FENCE_REASON: &str = "PacemakerFencingEvent";

/// A completed attempt by Pacemaker to fence a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fence {
    /// The name of the fenced host's Node.
    pub target: String,
    pub at: Timestamp,
    pub succeeded: bool,
    /// The action was `off` rather than `reboot`. A fence that somebody confirmed by hand shows as `off`.
    pub leaves_off: bool,
}

/// Parses the message of a fence Event. `None` for any other message, and for the action `on`,
/// which is not a fence.
pub fn fence(event_message: &str) -> Option<Fence> {
    let rest = event_message.trim().strip_prefix("Fencing event: ")?;
    let (action, rest) = rest.split_once(" of ")?;
    let (target, rest) = rest.split_once(" completed with status ")?;
    // The exit reason is free text, so the time is found from the end.
    let (outcome, at) = rest.rsplit_once(" at ")?;
    if action == "on" {
        return None;
    }
    Some(Fence {
        target: kubernetes_name(target),
        at: pacemaker_time(at)?,
        succeeded: outcome.split(' ').next() == Some("success"),
        leaves_off: action == "off",
    })
}

/// Parses a time as Pacemaker writes it: `2026-03-01 12:00:00Z`, but `2026-03-01 13:00:00 +01:00`
/// outside UTC.
pub(super) fn pacemaker_time(text: &str) -> Option<Timestamp> {
    let (date, time) = text.split_once(' ').or_else(|| text.split_once('T'))?;
    format!("{date}T{}", time.replace(' ', "")).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::fence;

    #[test]
    fn a_fence_is_dated_by_its_message() {
        for (ending, succeeded) in [
            ("success at 2026-03-01 12:00:00.000000Z", true),
            ("success at 2026-03-01 12:00:00Z", true),
            ("success at 2026-03-01 13:00:00 +01:00", true),
            (
                "success (confirmed) at 2026-03-01 07:00:00.000000 -05:00",
                true,
            ),
            (
                "failed (no success of b at 10.0.0.1) at 2026-03-01 12:00:00Z",
                false,
            ),
        ] {
            let message =
                format!("Fencing event: reboot of b.example.com completed with status {ending}");
            let fence = fence(&message).expect(&message);
            assert_eq!(fence.target, "b.example.com");
            assert_eq!(fence.at.to_string(), "2026-03-01T12:00:00Z");
            assert_eq!(fence.succeeded, succeeded, "{message}");
        }
    }

    #[test]
    fn only_the_action_off_leaves_the_host_off() {
        let leaves_off = |action| {
            let message = format!(
                "Fencing event: {action} of b completed with status success at 2026-03-01 12:00:00Z"
            );
            fence(&message).unwrap().leaves_off
        };
        assert_eq!(["off", "reboot"].map(leaves_off), [true, false]);
    }

    #[test]
    fn other_messages_are_no_fences() {
        for message in [
            "",
            "Failed resource action: etcd monitor on b",
            "Fencing event: on of b completed with status success at 2026-03-01 12:00:00Z",
            "Fencing event: off of b completed with status success at 2026-03-01 12:00:00",
            "Fencing event: off of b completed with status pending at ",
        ] {
            assert_eq!(fence(message), None, "{message}");
        }
    }
}
