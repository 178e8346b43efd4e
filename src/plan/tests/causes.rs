//! Which entries are new, what they mean, and when they are read.

use super::*;
use crate::api::{CauseKind, EvidenceLinks, Health, Incident, LogEnd, LogEntry, SystemLinks};
use crate::plan::readiness::inquiry;

fn entry(severity: Option<Health>, code: &str, message: &str) -> LogEntry {
    LogEntry {
        severity,
        code: Some(code.into()),
        message: message.into(),
        ..LogEntry::default()
    }
}

fn critical(id: usize, message: &str) -> LogEntry {
    LogEntry {
        id: id.to_string(),
        ..entry(Some(Health::Critical), "", message)
    }
}

fn findings(log: &[LogEntry]) -> Findings {
    Findings {
        log: Ok(log.to_vec()),
        parts: Vec::new(),
        clock: None,
        links: EvidenceLinks::default(),
    }
}

impl Snapshot {
    /// Gives the BMC's reading the links with which its system can be recorded.
    fn known_system(&mut self) -> SystemReading {
        self.system_mut().access.system = Some(SystemLinks {
            origin: "https://bmc".into(),
            path: "/system".into(),
            reset_target: "/system/reset".into(),
        });
        let (node, system) = (self.target_mut().clone(), self.system_mut().clone());
        self.ledger.record_system(&node, &system, at(-DAY));
        system
    }

    /// A probe saw the node healthy at this time, with this log.
    fn probed(&mut self, time: i64, log: &[LogEntry]) {
        let (system, end) = (self.known_system(), LogEnd::of(log, None));
        self.ledger
            .record_baseline(TARGET, &system, Some(end), at(time));
    }

    /// Opens the incident, and has this log read for it.
    fn cause_in(mut self, log: &[LogEntry], was_cut: bool) -> (CauseKind, String) {
        self.carry_out();
        let incident = self.ledger.incidents.last_mut().unwrap();
        incident.note_findings(&Hardware::default(), &findings(log), was_cut, at(0));
        let cause = incident.cause.as_ref().unwrap();
        (cause.kind, cause.message.clone())
    }
}

/// A host that failed five minutes ago, an hour after a probe found its log empty.
fn failed_lately() -> Snapshot {
    hung().with(|s| {
        s.target_mut().conditions[0].since = Some(at(-300));
        s.probed(-3600, &[]);
    })
}

#[test]
fn each_kind_is_told_by_a_vendors_code_or_by_its_words() {
    use CauseKind::*;
    let [ok, warning, bad] = [Health::Ok, Health::Warning, Health::Critical].map(Some);
    for (severity, code, message, kind) in [
        (bad, "IDRAC.2.9.PSU0003", "", Power),
        (ok, "11/82", "", Power),
        (ok, "FQXSPWD0001I", "", Watchdog),
        (ok, "OpenBMC.0.1.PowerButtonPressed", "", Button),
        (warning, "0xA0FFFF", "[PWR-0020] First AC", Power),
        (
            bad,
            "",
            "CPU 1 has a thermal trip (over-temperature) event.",
            Thermal,
        ),
        (bad, "", "CPU1 VDR Voltage is below its range", Power),
        (
            bad,
            "",
            "Chassis_0_FAN_2_FRONT critical low threshold assert",
            Thermal,
        ),
        (
            bad,
            "",
            "Multi-bit memory errors are detected at DIMM_A1.",
            Memory,
        ),
        (ok, "", "Processor: IERR", Processor),
        (ok, "", "Watchdog2: Hard Reset", Watchdog),
        (warning, "", "Fault detected on drive 3", Storage),
        (None, "", "BIOS checksum error", Firmware),
        (
            bad,
            "",
            "The chassis is open while the power is off.",
            Other,
        ),
        (bad, "", "A bus fatal error was detected in slot 2", Other),
        (None, "", "Processor presence detected", Unknown),
        (ok, "", "The watchdog is enabled", Unknown),
        (warning, "", "Security state changed", Unknown),
        (warning, "", "The NIC driver is old", Unknown),
        (bad, "17/13", "No connectivity", Unknown),
        (
            bad,
            "",
            "The system has recovered from an uncorrectable memory error",
            Unknown,
        ),
    ] {
        let log = [entry(severity, code, message)];
        assert_eq!(
            failed_lately().cause_in(&log, false).0,
            kind,
            "{code} {message}"
        );
    }
}

#[test]
fn the_cause_goes_before_its_effects_and_before_lesser_faults() {
    let mut log = vec![entry(Some(Health::Ok), "", "Watchdog timer expired")];
    for (message, kind) in [
        ("Fan 1 failed", CauseKind::Thermal),
        ("Power supply 1 input lost", CauseKind::Power),
        ("Machine check exception", CauseKind::Processor),
        ("Uncorrectable ECC", CauseKind::Memory),
    ] {
        log.push(critical(log.len(), message));
        assert_eq!(
            failed_lately().cause_in(&log, false),
            (kind, message.into())
        );
    }
}

#[test]
fn a_press_of_the_button_is_no_cause_once_tnr_has_told_the_host_to_go_off() {
    let log = [critical(1, "Power button pressed")];
    let kinds = [false, true].map(|was_cut| failed_lately().cause_in(&log, was_cut).0);
    assert_eq!(kinds, [CauseKind::Button, CauseKind::Unknown]);
}

#[test]
fn a_probe_between_the_failure_and_the_news_of_it_hides_no_cause() {
    let log = [critical(1, "DIMM 1 failed")];
    let kind_after = |change: fn(&mut Snapshot), probed_at| {
        let snapshot = failed_lately()
            .with(change)
            .with(|s| s.probed(probed_at, &log));
        snapshot.cause_in(&log, false).0
    };
    let (found, old) = (CauseKind::Memory, CauseKind::Unknown);
    assert_eq!(kind_after(|_| (), -330), found);
    assert_eq!(kind_after(|_| (), -361), old);
    assert_eq!(kind_after(|s| s.fence(TARGET, -500), -400), found);
    assert_eq!(
        kind_after(|s| s.target_mut().last_heartbeat = Some(at(-320)), -330),
        old
    );
    // The Node cannot have failed when it says, since the probe saw it Ready later.
    assert_eq!(kind_after(|_| (), -100), old);
}

#[test]
fn a_log_that_no_probe_has_seen_for_hours_may_have_old_entries() {
    let snapshot = hung().with(|s| {
        s.target_mut().conditions[0].since = Some(at(-300));
        s.probed(-DAY, &[]);
    });
    let (kind, message) = snapshot.cause_in(&[critical(1, "DIMM 1 failed")], false);
    assert_eq!(kind, CauseKind::Unknown);
    assert!(message.contains("cannot be told from old"), "{message}");
}

#[test]
fn a_cause_outlasts_a_log_that_is_cleared() {
    let mut snapshot = failed_lately();
    snapshot.carry_out();
    let incident = snapshot.ledger.incidents.last_mut().unwrap();
    for log in [&[critical(1, "DIMM 1 failed")][..], &[]] {
        incident.note_findings(&Hardware::default(), &findings(log), false, at(0));
        assert_eq!(incident.cause.as_ref().unwrap().kind, CauseKind::Memory);
    }
}

#[test]
fn the_log_is_read_once_and_only_while_no_power_request_is_near() {
    let is_due = |snapshot: &Snapshot, time| inquiry::due(&snapshot.ledger, at(time)).count() == 1;
    let mut held = failed_lately();
    held.carry_out();
    assert_eq!([0, 15].map(|time| is_due(&held, time)), [false, true]);
    assert!(inquiry::claim(&mut held.ledger, TARGET, at(15)).is_some());
    assert!(inquiry::claim(&mut held.ledger, TARGET, at(16)).is_none());
    assert!(
        is_due(&held, 15 + 240),
        "the claim of a replica that died lapses"
    );

    let mut awaiting_sample = hung().with(|s| s.sample_appeared(20));
    awaiting_sample.known_system();
    awaiting_sample.carry_out();
    assert_eq!(
        [60, 300].map(|time| is_due(&awaiting_sample, time)),
        [false, true]
    );
    awaiting_sample.advance_to(300);
    awaiting_sample.begin();
    assert!(!is_due(&awaiting_sample, 400));
}

#[test]
fn a_fence_stays_explained_when_its_incident_has_made_room_for_others() {
    let mut snapshot = recovered().with(|s| s.fence(TARGET, -600));
    let has_its_own = |snapshot: &Snapshot| {
        let mut ledger = snapshot.ledger.clone();
        crate::plan::ledger::incident::record_unaided_recovery(&mut ledger, snapshot);
        ledger.incidents.iter().any(|it| it.recovered_by_itself)
    };
    assert!(has_its_own(
        &snapshot.clone().with(|s| s.ledger.incidents.clear())
    ));
    snapshot.carry_out();
    for _ in 0..10 {
        assert!(!has_its_own(&snapshot));
        let mut other = Incident::new(PEER, at(0), at(0), "a checker");
        other.close(at(0), "Recovered", "");
        snapshot.ledger.add_incident(other);
    }
    assert!(snapshot.ledger.incidents.iter().all(|it| it.node != TARGET));
    assert!(!has_its_own(&snapshot));
}

#[test]
fn a_log_is_not_read_long_after_the_node_has_recovered() {
    let mut snapshot = failed_lately();
    let mut incident = Incident::new(TARGET, at(-300), at(-300), "a checker");
    incident.close(at(0), "Recovered", "");
    snapshot.ledger.add_incident(incident);
    assert!(inquiry::claim(&mut snapshot.ledger.clone(), TARGET, at(900)).is_some());

    let before = snapshot.ledger.incidents.clone();
    assert!(inquiry::claim(&mut snapshot.ledger, TARGET, at(901)).is_none());
    assert_eq!(
        inquiry::concluded(&before, &snapshot.ledger),
        [CauseKind::Unknown]
    );
}
