//! The fence settings that make an outage longer than it need be.

use jiff::SignedDuration;

use super::fence_times::interval;
use crate::pacemaker::cib::{Cib, Effect, boolean};
use crate::text::Name;

/// A longer recheck leaves a failed fence waiting, once `tnr rescue` has spent its retries.
const LONG_RECHECK: SignedDuration = SignedDuration::from_mins(2);
/// More attempts in a row than Pacemaker's default can lock the BMC's account.
const DEFAULT_MAX_ATTEMPTS: u32 = 10;

/// One line for each such setting, with its cure.
pub fn fence_warnings(cib: &Cib) -> Vec<String> {
    let mut warnings = Vec::new();
    if !cib.is_fencing_enabled() {
        warnings.push("fencing is disabled; set stonith-enabled=true".into());
    }
    let recheck = Name::new(cib.property("cluster-recheck-interval").unwrap_or("15min"));
    if interval(&recheck).is_some_and(|it| it.is_zero() || it > LONG_RECHECK) {
        warnings.push(format!(
            "cluster-recheck-interval is {recheck}, so Pacemaker is slow to return to a fence that \
             it gave up on; set it to 60s"
        ));
    }
    let attempts = Name::new(cib.property("fencing-max-attempts").unwrap_or_default());
    let is_many = attempts
        .parse()
        .is_ok_and(|n: u32| n > DEFAULT_MAX_ATTEMPTS);
    if is_many || attempts.ends_with("INFINITY") {
        warnings.push(format!(
            "stonith-max-attempts is {attempts}, so a wrong password can lock the BMC's account; \
             leave it at {DEFAULT_MAX_ATTEMPTS}"
        ));
    }
    if matches!(cib.property("fencing-action"), Some("off" | "poweroff")) {
        warnings.push("stonith-action leaves a fenced host off; set it to reboot".into());
    }
    for device in &cib.devices {
        let id = &device.id;
        if device.is_disabled() {
            warnings.push(format!("{id} is disabled, so it cannot fence; enable it"));
        }
        let switches_power = device.effect() == Effect::Power;
        if switches_power && device.parameter("pcmk_reboot_action") == Some("off") {
            warnings.push(format!(
                "{id} has pcmk_reboot_action=off, which leaves a fenced host off; remove that"
            ));
        }
        let has_timeouts = device.parameter("disable_timeout").and_then(boolean) == Some(false);
        if device.agent == "fence_redfish" && !has_timeouts {
            warnings.push(format!(
                "{id} waits without limit for a BMC that ignores On, and the fence then fails; set \
                 disable_timeout=false, with a power_timeout that suits the BMC"
            ));
        }
    }
    warnings
}

#[cfg(test)]
mod tests {
    use crate::pacemaker::cib;

    #[test]
    fn only_a_power_switch_can_leave_a_fenced_host_off() {
        for (agent, is_warned) in [("fence_ipmilan", true), ("fence_kdump", false)] {
            let xml = format!(
                r#"<cib><configuration><resources><primitive id="d" class="stonith" type="{agent}">
                  <instance_attributes><nvpair name="pcmk_reboot_action" value="off"/></instance_attributes>
                </primitive></resources></configuration></cib>"#
            );
            let warnings = super::fence_warnings(&cib::parse(&xml).unwrap()).concat();
            assert_eq!(
                warnings.contains("pcmk_reboot_action"),
                is_warned,
                "{agent}"
            );
        }
    }
}
