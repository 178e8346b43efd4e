//! Times what the BMC shows of work on the host and of its boot. Both delay a cut, and neither may do so
//! for ever: a job can be stuck, and a host can loop through its boot stages.

use jiff::Timestamp;

use crate::api::{BootSigns, BusyPeriod, GoDuration, RemediationProgress, Timeouts};
use crate::plan::facts::{Hardware, Power, Snapshot, after, before, whole_seconds};

/// How often work that goes on is written to the ledger again.
const NOTE_AGAIN_AFTER: GoDuration = GoDuration::minutes(5);
/// There may be no look for work while the host has its time to boot. Work that shows this much later still is
/// taken for other work, such as after a pause.
const LONGEST_GAP: GoDuration = GoDuration::minutes(15);
/// How far a BMC's last reset may be ahead of its clock, which is read by another request.
const CLOCK_SLACK: GoDuration = GoDuration::seconds(60);

impl Snapshot {
    /// The work on the target's host that its BMC shows, to follow "The BMC shows".
    pub(crate) fn work_on_host(&self) -> Option<String> {
        let in_tasks = || self.preflight()?.activity.as_ref()?.work();
        self.system()?.hardware.work().or_else(in_tasks)
    }

    /// Enters what the BMC's reading shows in the remediation's progress.
    pub(super) fn time_work_and_boot(&mut self, timeouts: &Timeouts, now: Timestamp) {
        let Some(system) = self.system().filter(|it| it.power == Power::On) else {
            return;
        };
        let (hardware, work) = (system.hardware.clone(), self.work_on_host());
        let activity = self.preflight().and_then(|it| it.activity.as_ref());
        let bmc_clock = activity.map(|it| it.clock);
        let Some(progress) = self.progress_mut() else {
            return;
        };
        progress.note_boot_stage(&hardware, now);
        // Only a look for work can tell that there is none.
        if let Some(bmc_clock) = bmc_clock {
            progress.note_reset(hardware.last_reset.zip(bmc_clock), timeouts, now);
            progress.note_work(work, timeouts, now);
        }
    }
}

impl RemediationProgress {
    /// The first stage that is seen proves nothing, since it may have stood for days.
    pub(crate) fn note_boot_stage(&mut self, hardware: &Hardware, now: Timestamp) {
        if let Some(stage) = hardware.boot_stage() {
            let signs = self.boot_signs.get_or_insert_default();
            if (signs.stage.replace(stage.clone())).is_some_and(|earlier| earlier != stage) {
                signs.note(now);
            }
        }
    }

    /// Takes the time of the last reset, and the present, by the BMC's clock. Each reset counts once, in
    /// case that clock stands still.
    fn note_reset(
        &mut self,
        times: Option<(Timestamp, Timestamp)>,
        timeouts: &Timeouts,
        now: Timestamp,
    ) {
        let Some((last_reset, bmc_clock)) = times else {
            return;
        };
        let recently = before(bmc_clock, timeouts.boot)..after(bmc_clock, CLOCK_SLACK);
        if recently.contains(&last_reset) {
            let signs = self.boot_signs.get_or_insert_default();
            if signs.last_reset.replace(last_reset) != Some(last_reset) {
                let age = bmc_clock.duration_since(last_reset).try_into();
                signs.note(before(now, GoDuration(age.unwrap_or_default())));
            }
        }
    }

    /// Work that comes and goes has one limit, since a list that cannot be read now and then would
    /// otherwise let a stuck job hold for ever. After an attempt, other work gets a limit of its own.
    pub(crate) fn note_work(&mut self, work: Option<String>, timeouts: &Timeouts, now: Timestamp) {
        let Some(work) = work else {
            if let Some(period) = &mut self.busy {
                period.ended_at.get_or_insert(now);
            }
            return;
        };
        self.busy.take_if(|period| {
            let is_other_work = period.ended_at.is_some() || period.work != work;
            now > after(after(period.seen_at, timeouts.boot), LONGEST_GAP)
                || is_other_work && period.attempts < self.attempts
        });
        let period = self.busy.get_or_insert(Box::new(BusyPeriod {
            since: now,
            seen_at: now,
            attempts: self.attempts,
            ..BusyPeriod::default()
        }));
        if period.ended_at.take().is_some() || now >= after(period.seen_at, NOTE_AGAIN_AFTER) {
            period.seen_at = now;
        }
        period.work = work;
    }

    /// From when the time to boot counts after the last attempt, if the BMC has shown work or a boot since
    /// that began. No guard is asked then, so this keeps a host that is being flashed from being given up, or
    /// its Machine from being replaced.
    pub(crate) fn last_boot_start(&self, timeouts: &Timeouts) -> Option<Timestamp> {
        let is_since =
            |it: &&BusyPeriod| it.attempts == self.attempts || Some(it.seen_at) > self.ended_at;
        let had_work = self.busy.as_deref().filter(is_since);
        let [after_work, after_sign] = self.restarts(timeouts, Timestamp::MAX);
        had_work.and(after_work).max(after_sign).map(|(at, _)| at)
    }

    /// The signs from the BMC after which the host gets its whole time to boot, each with its time.
    pub(crate) fn restarts(
        &self,
        timeouts: &Timeouts,
        now: Timestamp,
    ) -> [Option<(Timestamp, &'static str)>; 2] {
        let limit = |since| after(since, timeouts.host_busy);
        let after_work = self.busy.as_ref().map(|period| match period.ended_at {
            Some(at) if at < limit(period.since) => (at, "its BMC stopped showing work on it"),
            _ => (limit(period.since), "the time for work on it ran out"),
        });
        let after_sign = self.boot_signs.as_ref().and_then(|signs| {
            let at = signs.latest_at?.min(limit(signs.first_at?));
            Some((at, "its BMC showed a new boot stage or a reset"))
        });
        [after_work.filter(|(at, _)| *at <= now), after_sign]
    }
}

impl BootSigns {
    fn note(&mut self, at: Timestamp) {
        let at = whole_seconds(at);
        self.first_at.get_or_insert(at);
        self.latest_at = self.latest_at.max(Some(at));
    }
}
