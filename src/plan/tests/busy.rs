//! The limits on what work on a host, and its boot, can delay.

use super::*;

/// The default `hostBusy`, in seconds.
const LIMIT: u64 = 7200;
const BOOT: u64 = super::BOOT.unsigned_abs();

impl Snapshot {
    /// The hold at this second, with the time at which it ends. The BMC shows a task with this name.
    fn busy_at(&mut self, second: u64, task: &str) -> Option<(Reason, u64)> {
        self.advance_to(second);
        self.bmc = reads(Power::On);
        self.shows_task(task);
        self.hold_and_its_end()
    }

    fn hold_and_its_end(&mut self) -> Option<(Reason, u64)> {
        let Step::Hold(hold) = self.step() else {
            return None;
        };
        Some((
            hold.reason,
            hold.until?.duration_since(at(0)).as_secs().unsigned_abs(),
        ))
    }

    /// Looks every minute up to this second.
    fn stays_busy_until(&mut self, end: u64, task: &str) {
        let start = (self.now.uptime - STARTED).as_secs();
        for second in (start..end).step_by(60) {
            assert_eq!(self.busy_at(second, task).unwrap().0, Reason::HostBusy);
        }
    }

    /// Makes an attempt now, after which the host does not come back.
    fn attempt_in_vain(&mut self) {
        self.begin();
        self.entry().owed = None;
    }
}

const FLASH: &str = "BIOS Update";
const IDLE: &str = "Export";

#[test]
fn a_stuck_job_holds_for_the_limit_and_for_boot_and_then_no_more() {
    let mut snapshot = hung();
    snapshot.stays_busy_until(LIMIT, FLASH);
    assert_eq!(
        snapshot.busy_at(LIMIT - 1, FLASH),
        Some((Reason::HostBusy, LIMIT))
    );
    assert_eq!(
        snapshot.busy_at(LIMIT, FLASH),
        Some((Reason::StillBooting, LIMIT + BOOT))
    );
    assert_eq!(snapshot.busy_at(LIMIT + BOOT, FLASH), None);

    snapshot.attempt_in_vain();
    let next = LIMIT + 2 * BOOT + 60;
    assert_eq!(snapshot.clone().busy_at(next, FLASH), None);
    let other_work = snapshot.busy_at(next, "CPLD Update");
    assert_eq!(other_work, Some((Reason::HostBusy, next + LIMIT)));
}

#[test]
fn work_that_comes_and_goes_has_one_limit() {
    let mut snapshot = hung();
    snapshot.busy_at(0, FLASH);
    assert_eq!(
        snapshot.busy_at(60, IDLE),
        Some((Reason::StillBooting, 60 + BOOT))
    );
    assert_eq!(
        snapshot.busy_at(60 + BOOT, FLASH),
        Some((Reason::HostBusy, LIMIT))
    );
}

#[test]
fn work_that_shows_long_after_the_last_look_has_a_limit_of_its_own() {
    let mut snapshot = hung();
    snapshot.busy_at(0, FLASH);
    let after_pause = snapshot.busy_at(LIMIT + BOOT, FLASH);
    assert_eq!(after_pause, Some((Reason::HostBusy, 2 * LIMIT + BOOT)));
}

#[test]
fn a_reading_without_a_look_does_not_end_the_work() {
    let mut snapshot = hung();
    snapshot.busy_at(0, FLASH);
    snapshot.advance_to(60);
    snapshot.bmc.as_mut().unwrap().preflight = None;
    assert_eq!(snapshot.step(), Step::Preflight);
}

#[test]
fn a_request_to_skip_the_boot_does_not_skip_the_work() {
    let mut snapshot = hung().with(|s| s.remediation.boot_waiver = Some("1".into()));
    assert_eq!(snapshot.busy_at(0, FLASH), Some((Reason::HostBusy, LIMIT)));
}

#[test]
fn only_a_change_of_the_boot_stage_restarts_boot_and_only_within_the_limit() {
    let hold_at = |snapshot: &mut Snapshot, second, stage| {
        snapshot.advance_to(second);
        snapshot.system_mut().hardware.boot_stages = vec![stage];
        snapshot.hold_and_its_end().map(|(_, end)| end)
    };
    let mut snapshot = hung();
    assert_eq!(hold_at(&mut snapshot, 0, "InPost"), None);
    assert_eq!(hold_at(&mut snapshot, 10, "None"), None);
    assert_eq!(hold_at(&mut snapshot, 20, "InPost"), None);
    assert_eq!(
        hold_at(&mut snapshot, 100, "FinishedPost"),
        Some(100 + BOOT)
    );
    assert_eq!(hold_at(&mut snapshot, 200, "InPost"), Some(200 + BOOT));
    let last = 100 + LIMIT + BOOT;
    assert_eq!(hold_at(&mut snapshot, last - 1, "FinishedPost"), Some(last));
    assert_eq!(hold_at(&mut snapshot, last, "InPost"), None);
}

#[test]
fn a_reset_counts_only_if_it_is_recent_by_the_bmcs_clock() {
    let end_of_hold = |reset_ago: i64| {
        let mut snapshot = hung();
        let bmc_clock = at(-900 * DAY);
        snapshot.system_mut().hardware.last_reset = Some(at(-900 * DAY - reset_ago));
        snapshot.shows_task(IDLE);
        snapshot.preflight_mut().activity.as_mut().unwrap().clock = Some(bmc_clock);
        snapshot.hold_and_its_end().map(|(_, end)| end)
    };
    let ends = [-DAY, -5, 300, 1200, DAY].map(end_of_hold);
    assert_eq!(ends, [None, Some(BOOT), Some(BOOT - 300), None, None]);
}
