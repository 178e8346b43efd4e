//! Powering on a host whose BMC gives no power state. Some cannot show a system that is off, and `On`
//! does nothing to a host that is on. Nothing here counts as having read `Off`, so no taint follows.

use super::{AttemptMachine, Command};
use crate::api::ledger::Stage;
use crate::plan::facts::Moment;

impl AttemptMachine {
    /// The command that sends `On` all the same, once the Off has had its time to land and, for a
    /// member, Pacemaker its time to fence.
    pub(super) fn power_on_blindly(&mut self, now: Moment) -> Option<Command> {
        // No Off can have landed, so a host that is off is so on somebody else's word.
        if self.record.stage == Stage::GoingDown && !self.record.may_go_off() {
            return None;
        }
        let timeouts = &self.record.timeouts;
        let wait = match self.record.member_at.or(self.evidence.member_at) {
            Some(_) => timeouts.handoff,
            None => timeouts.power_off,
        };
        let blind_since = self.blind_since?.max(self.timers.cut);
        let is_due = self.must_exit() || now.uptime >= blind_since + wait.0;
        (is_due && now.uptime >= self.timers.next_request).then(|| self.send_on(true, now))
    }
}
