//! Logs as BMCs really serve them. Each gives the right cause, or says why there is none.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::case::*;
use crate::harness::bmc::PASSWORD;
use crate::harness::json::{items, text};
use crate::harness::time::{self, Instant};
use crate::harness::{NODE_B, wait_until};

/// How a BMC lays out and dates its log.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trait {
    Pages(usize),
    NewestFirst,
    /// In the order of the IDs as text: 1, 10, 11, 2.
    SortedAsText,
    OnlyLinks,
    Gzip,
    /// It is full, so each new entry pushes the oldest out.
    Full,
    /// It is full, and each new entry takes the place and the ID of the oldest.
    Ring,
    /// An entry's ID is its place in the log.
    Renumbered,
    /// The IDs begin again at 1 after this one.
    LastId(usize),
    /// It is cleared just before the new entries come.
    Cleared,
    Dated(&'static str),
}

use Trait::*;

/// Serves a log of so many old entries, all of them critical, and then these new ones.
fn serve_log(bmc: &Bmc, traits: &[Trait], old: usize, new: &[&str]) {
    let has = |wanted| traits.contains(&wanted);
    let is_cleared = has(Cleared) && !new.is_empty();
    let messages = std::iter::repeat_n(FAN, old).chain(new.iter().copied());
    let mut entries = Vec::new();
    for (number, message) in messages.enumerate().skip(if is_cleared { old } else { 0 }) {
        let mut id = if is_cleared { number - old } else { number };
        let mut created = Timestamp::constant(1_700_000_000 + 60 * number as i64, 0).to_string();
        for it in traits {
            match it {
                LastId(last) => id %= last,
                Ring => id %= old,
                Dated(date) => created = date.to_string(),
                Pages(size) => bmc.set_page_size(*size),
                _ => {}
            }
        }
        let path = format!("{LOG}/{}", id + 1);
        let mut entry = json!({
            "@odata.id": path, "Id": (id + 1).to_string(), "Created": created,
            "Severity": "Critical", "Message": message, "Oem": {"Advice": "x".repeat(1200)},
        });
        if has(OnlyLinks) {
            bmc.serve(&path, std::mem::replace(&mut entry, link(&path)));
        }
        entries.push(entry);
    }
    if has(Full) || has(Ring) {
        entries.drain(..new.len());
    }
    if has(Ring) {
        entries.rotate_right(new.len());
    }
    for (entry, place) in entries.iter_mut().zip(1..).filter(|_| has(Renumbered)) {
        entry["Id"] = format!("{place}").into();
    }
    if has(SortedAsText) {
        entries.sort_by_key(|it| text(&it["Id"]).to_owned());
    }
    if has(NewestFirst) {
        entries.reverse();
    }
    bmc.serve(LOG, json!({"Members": entries}));
    if has(Gzip) {
        bmc.inject(Fault::new(When::Under(LOG), Effect::Rewrite(Reply::gzip)));
    }
}

#[test]
fn only_the_new_entries_count_however_the_log_is_laid_out() {
    let cases: [(usize, &[Trait]); 22] = [
        (0, &[]),
        (1, &[NewestFirst]),
        (4096, &[]),
        (4096, &[Full, NewestFirst, Gzip]),
        (4096, &[Full, Pages(50)]),
        (700, &[Pages(50)]),
        (99, &[Pages(50), NewestFirst]),
        (9, &[Pages(2), NewestFirst]),
        (599, &[SortedAsText]),
        (30, &[OnlyLinks]),
        (300, &[OnlyLinks, Pages(50), NewestFirst]),
        (100, &[Ring]),
        (1000, &[Ring]),
        (20, &[Full, Renumbered, Dated("1970-01-01T00:00:07Z")]),
        (99, &[Full, LastId(100)]),
        (2, &[Cleared]),
        (700, &[Cleared, Pages(50)]),
        (20, &[Cleared, Dated("1970-01-01T00:00:07Z")]),
        (20, &[Dated("1970-01-01T00:00:07Z"), NewestFirst]),
        (20, &[Dated("9999-12-31T23:59:59Z"), Full]),
        (20, &[Dated("9999-01-01T00:00:00Z")]),
        (20, &[Dated("0000-00-00T00:00:00+00:00"), Pages(7)]),
    ];
    each_case(cases, |(old, traits)| {
        let probed = ProbedSite::start(|bmc| serve_log(bmc, traits, old, &[]));
        // This weighs less than any of the old entries, which would be the cause if one were taken for new.
        let new = ["Link down", "The chassis is open", "Link down"];
        let cause = probed.cause_after(|bmc| serve_log(bmc, traits, old, &new));
        assert_cause(&cause, "other", "The chassis is open");
        assert_eq!(items(&cause["entries"]).len(), 1, "{cause}");
    });
}

#[test]
fn a_blades_log_is_found_beside_an_empty_one_and_its_neighbours_entries_are_left_out() {
    let events = "/redfish/v1/Managers/1/LogServices/EventLog";
    let entries = format!("{events}/Entries");
    let probed = ProbedSite::start(|bmc| {
        bmc.edit(MANAGER, |it| {
            it["ManagerType"] = "EnclosureManager".into();
            it["Links"]["ManagerForServers"] =
                json!([link(&bmc.host().path()), link("/redfish/v1/Systems/2")]);
        });
        let services = collection(&[LOG.trim_end_matches("/Entries"), events]);
        bmc.serve(&format!("{MANAGER}/LogServices"), services);
        bmc.serve(events, json!({"Entries": link(&entries)}));
        bmc.serve(&entries, collection(&[]));
    });
    let entry = |id, message| {
        let origin = link(&format!("/redfish/v1/Chassis/{id}/Sensors/1"));
        json!({"Id": id, "Severity": "Critical", "Message": message, "Links": {"OriginOfCondition": origin}})
    };
    let log = json!({"Members": [entry("1", FAN), entry("2", DIMM)]});
    assert_cause(
        &probed.cause_after(|bmc| bmc.serve(&entries, log)),
        "thermal",
        FAN,
    );
}

/// The seconds from the creation of a remediation to its `ForceOff`, and to its `On`.
fn times_to_cycle(probed: &ProbedSite) -> Vec<u64> {
    let remediation = probed.hang();
    let began = Instant::now();
    remediation.wait_until_gone();
    let resets = probed
        .bmc()
        .requests()
        .into_iter()
        .filter(|it| it.reset_type.is_some());
    resets.map(|it| (it.at - began).as_secs()).collect()
}

#[test]
fn a_log_that_cannot_be_read_says_why_and_disturbs_nothing() {
    let usual = times_to_cycle(&ProbedSite::start(|_| ()));
    let later = Reply::empty(503).header("retry-after", "60");
    let cases = [
        (Effect::refuse(404), "shows no hardware log"),
        (Effect::refuse(403), "lacks the right"),
        (Effect::refuse(401), "HTTP 401"),
        (Effect::Reply(later), "HTTP 503"),
        (
            Effect::Reply(Reply::raw(200, "{\"Members\": [{\"Id\"")),
            "incomplete JSON",
        ),
        (Effect::HangUp, "ended the connection"),
        (Effect::Silent, "did not answer"),
    ];
    each_case(cases, |(effect, why)| {
        let probed = ProbedSite::start(|bmc| bmc.inject(Fault::new(When::Under(LOG), effect)));
        assert_eq!(times_to_cycle(&probed), usual);
        assert_cause(&probed.concluded(0)["cause"], "unknown", why);
        pass(PROBE);
        let ledger = probed.site.ledger();
        assert_eq!(ledger["bmcsReady"], "2/2");
        assert!(!ledger["history"].to_string().contains("BmcNotReady"));
        let refused = usize::from(why == "HTTP 401");
        assert_eq!(probed.bmc().failed_logins().len(), refused);
    });
}

#[test]
fn a_slow_log_gives_way_to_the_power_requests_and_is_read_afterwards() {
    let usual = times_to_cycle(&ProbedSite::start(|_| ()));
    let slow = Fault::new(When::Under(LOG), Effect::Slow(Duration::from_secs(30)));
    let probed = ProbedSite::start(|bmc| bmc.inject(slow));
    let is_unanswered = || {
        probed
            .bmc()
            .requests()
            .last()
            .is_some_and(|it| it.path == LOG && it.status.is_none())
    };
    wait_until("a probe to wait for the log", is_unanswered);
    probed.bmc().write_log("Critical", DIMM);
    assert_eq!(times_to_cycle(&probed), usual);
    assert_cause(&probed.concluded(0)["cause"], "memory", DIMM);
    assert_eq!(probed.bmc().max_concurrent(), 1);
}

#[test]
fn a_log_that_no_probe_could_read_is_judged_by_the_bmcs_own_clock() {
    // The failure is dated half an hour back.
    let cases = [
        ("2001-05-01T12:00:00Z", "memory", DIMM),
        ("2001-05-02T12:00:00Z", "unknown", "nothing new"),
        ("1970-01-01T00:10:00Z", "unknown", "clock is not set"),
    ];
    each_case(cases, |(clock, kind, words)| {
        let refusal = Fault::new(When::Under(LOG), Effect::refuse(500));
        let probed = ProbedSite::start(|bmc| bmc.inject(refusal));
        let cause = probed.cause_after(|bmc| {
            bmc.clear_faults();
            bmc.edit(MANAGER, |it| it["DateTime"] = clock.into());
            let entry = |created, message| json!({"Created": created, "Severity": "Critical", "Message": message});
            let entries = [entry("2001-05-01T10:00:00Z", FAN), entry("2001-05-01T11:29:00Z", DIMM)];
            bmc.serve(LOG, json!({"Members": entries}));
        });
        assert_cause(&cause, kind, words);
        assert!(!cause.to_string().contains(FAN), "{cause}");
    });
}

#[test]
fn an_entry_that_is_used_again_counts_for_a_repeat_and_not_for_a_repair() {
    let entry = |id: &str, message: &str, severity: &str, updated: Value| {
        json!({
            "Id": id, "Created": "2024-01-01T00:00:00Z", "Severity": severity, "Message": message,
            "Oem": {"Hpe": {"Updated": updated}},
        })
    };
    let serve = |bmc: &Bmc, supply: &str, updated: Value| {
        let lost = entry("2", "Power supply 1 input lost", supply, updated.clone());
        bmc.serve(
            LOG,
            json!({"Members": [entry("1", FAN, "Critical", updated), lost]}),
        );
    };
    let probed = ProbedSite::start(|bmc| serve(bmc, "Critical", "2024-01-01T00:00:00Z".into()));
    let cause = probed.cause_after(|bmc| serve(bmc, "OK", json!(time::now())));
    assert_cause(&cause, "thermal", FAN);
    assert_eq!(items(&cause["entries"]).len(), 1, "{cause}");
}

#[test]
fn what_a_bmc_writes_is_shown_as_one_clean_line_and_without_a_credential() {
    let probed = ProbedSite::start(|_| ());
    probed.cause_after(|bmc| {
        bmc.write_log(
            "Critical",
            &format!("DIMM 4\u{1b}[2J\u{202e}\nfailed {}", "!".repeat(9000)),
        );
        bmc.write_log(
            "Critical",
            &format!("Fan 2 failed for {}", PASSWORD.to_uppercase()),
        );
        set_in_system(bmc, "Model", "Simulated\u{7}\r100".into());
        set_in_system(bmc, "SerialNumber", PASSWORD.replace(':', "%3A").into());
    });
    let history = probed.history(&[]);
    assert_mentions(
        &history,
        &["memory. DIMM 4 [2J failed !!!", "Host: Simulated 100"],
    );
    let check = String::from_utf8(probed.site.tnr().output(&["check", NODE_B]).stdout).unwrap();
    for shown in [
        history,
        check,
        probed.site.ledger().to_string(),
        probed.node_event("IncidentCause"),
    ] {
        let is_raw = |it: char| it.is_control() && it != '\n' || it == '\u{202e}';
        assert!(
            !shown.contains(is_raw) && !shown.contains(&"!".repeat(300)),
            "{shown:?}"
        );
        assert!(!shown.to_lowercase().contains("horse"), "{shown}");
    }
}
