//! Each kind of fault that real BMCs are reported to have, and what must come of it.

use std::time::Duration;

use serde_json::{Value, json};

use super::case::{Case, bmc, bmc_with};
use crate::harness::bmc::Effect::{
    self, ActAndReply, ActLate, HangUp, Ignore, LoseReply, Patch, Rewrite, Silent,
};
use crate::harness::bmc::When::{self, Always, AnyReset, Read};
use crate::harness::bmc::{BmcHost, Fault, LoggedRequest, Options, Power, Reply, SessionLink};

const OFF: When = When::Reset("ForceOff");
const ON: When = When::Reset("On");
const ONE_EACH: &[&str] = &["ForceOff", "On"];
const OFF_TWICE: &[&str] = &["ForceOff", "ForceOff", "On"];
const ON_TWICE: &[&str] = &["ForceOff", "On", "On"];
const SYSTEM: &str = "/redfish/v1/Systems/1";
const TARGET: &str = "/redfish/v1/Systems/1/Actions/ComputerSystem.Reset";
const UUID: &str = "e7b45c00-8909-11eb-8000-7cc255106afe";
const SECOND: Duration = Duration::from_secs(1);

table! {
    // The answer to a reset
    success_wrapped_in_an_error: bmc()
        .always(AnyReset, ActAndReply(message_id_only(200, "Success")))
        .cycles_with(ONE_EACH);
    accepted_as_a_task: bmc()
        .always(AnyReset, ActAndReply(Reply::empty(202).header("location", "/task")))
        .cycles_with(ONE_EACH);
    already_so_as_400: bmc()
        .always(AnyReset, ActAndReply(message_id_only(400, "Power is off")))
        .cycles_with(ONE_EACH);
    already_so_as_409: bmc().always(AnyReset, ActAndReply(Reply::empty(409))).cycles_with(ONE_EACH);
    found_off: bmc()
        .prepare(|it| it.host().set_power(Power::Off))
        .always(OFF, Effect::refuse(409))
        .cycles_with(&["On"]);
    off_not_yet: bmc().once(OFF, Effect::refuse(400)).cycles_with(OFF_TWICE);
    off_meets_503: bmc().once(OFF, Effect::refuse(503)).cycles_with(OFF_TWICE);
    on_not_yet: bmc().once(ON, Effect::refuse(409)).cycles_with(ON_TWICE);
    on_refused_for_60s: bmc()
        .fault(Fault::new(ON, Effect::refuse(409)).lasting(60 * SECOND))
        .cycles();
    on_refused_for_long: bmc().always(ON, error_reply(409, "Value conflict")).stays_off("HTTP 409");
    off_refused_for_good: bmc().always(OFF, Effect::Reply(message_id_only(400, "In POST"))).fails("Vendor.0.10.State");
    acted_despite_500: bmc().always(AnyReset, ActAndReply(Reply::empty(500))).cycles_with(ONE_EACH);
    answers_lost: bmc().always(AnyReset, LoseReply).cycles_with(ONE_EACH);
    on_lost: bmc().once(ON, HangUp).cycles_with(ON_TWICE);

    // Accepted, but slow or without effect
    on_ignored_once: bmc().once(ON, Ignore).cycles_with(ON_TWICE);
    on_ignored_for_long: bmc().always(ON, Ignore).timeout("powerOn", "30s").stays_off("still reads Off");
    off_ignored_once: bmc().once(OFF, Ignore).cycles_with(OFF_TWICE);
    off_ignored_for_good: bmc().always(OFF, Ignore).fails("not seen to go off");
    off_lands_late: bmc().always(OFF, ActLate(2 * SECOND)).cycles_with(ONE_EACH);
    slow_host: bmc()
        .prepare(|it| it.host().set_delays(3 * SECOND, 2 * SECOND))
        .cycles()
        .check_requests(polling_is_rate_limited);

    // The power state
    passes_through_other_states: passing_through(json!(["PoweringOff", null, "Reset", "Unknown"]))
        .cycles_with(ONE_EACH)
        .check_requests(sent_on_last);
    never_reads_off: bmc()
        .fault(Fault::new(Read, Patch(json!({"PowerState": "PoweringOff"}))).while_off())
        .timeout("powerOff", "30s")
        .cycles_with(ONE_EACH);
    state_is_null: bmc()
        .always(Read, Patch(json!({"PowerState": null})))
        .holds("BmcUnavailable", "null");
    state_is_unheard_of: bmc()
        .always(Read, Patch(json!({"PowerState": "Paused"})))
        .holds("BmcUnavailable", "Paused");

    // HTTP
    busy_with_503: bmc()
        .fault(reads_while_off(busy(503), 1))
        .cycles_with(ONE_EACH)
        .check_requests(honoured_retry_after);
    busy_with_429: bmc().once(ON, busy(429)).cycles_with(ON_TWICE).check_requests(honoured_retry_after);
    reads_fail_with_500: bmc().fault(reads_while_off(Effect::refuse(500), 3)).cycles_with(ONE_EACH);
    reads_are_cut_short: bmc()
        .fault(reads_while_off(Effect::Reply(Reply::raw(200, "{\"Po")), 3))
        .cycles_with(ONE_EACH);
    reads_are_dropped: bmc().fault(reads_while_off(HangUp, 3)).cycles_with(ONE_EACH);
    a_read_hangs: bmc().fault(reads_while_off(Silent, 1)).cycles_with(ONE_EACH);
    all_is_silent: bmc().always(Always, Silent).holds("BmcUnavailable", "did not answer");
    reset_redirected_with_301: bmc().always(at(TARGET), moved(301, &format!("{TARGET}/"))).cycles();
    reset_redirected_with_308: bmc().always(at(TARGET), moved(308, &format!("{TARGET}/"))).cycles();
    redirected_elsewhere: bmc()
        .always(Read, moved(307, &bmc().bmc.origin()))
        .holds("BmcUnavailable", "no other origin");
    host_name_unknown: by_name()
        .always(Read, Effect::refuse(400))
        .holds("BmcUnavailable", "its IP address");
    error_text_is_hostile: bmc()
        .always(Read, error_reply(500, &"\u{1b}[2J\r\nBoom".repeat(9000)))
        .holds("BmcUnavailable", "HTTP 500 (Base.1.8.GeneralError); if");

    // Flawed answers
    gzip_unasked: bmc().always(Read, Rewrite(Reply::gzip)).cycles_with(ONE_EACH);
    whole_document_as_500: bmc().always(Read, Rewrite(Reply::with_internal_error)).cycles_with(ONE_EACH);
    raw_carriage_return: bmc()
        .always(Read, Rewrite(|it| it.replace("Simulated", b"Simulated\r")))
        .cycles_with(ONE_EACH);
    state_in_capitals: bmc()
        .always(Read, Rewrite(|it| it.replace(":\"On\"", b":\"ON\"").replace("\"Off\"", b"\"OFF\"")))
        .cycles_with(ONE_EACH);

    // Login and TLS
    sessions_only: without_basic(SessionLink::Path).cycles_with(ONE_EACH);
    sessions_without_location: without_basic(SessionLink::BodyOnly).cycles_with(ONE_EACH);
    root_needs_login: bmc_with(Options { root_needs_login: true, ..Options::default() })
        .key("address", "ORIGIN")
        .cycles_with(ONE_EACH);
    read_only_account: bmc().always(AnyReset, Effect::refuse(403)).fails("lacks the right");
    licence_missing: bmc()
        .always(Read, error_reply(403, "Not licensed"))
        .holds("BmcUnavailable", "missing licence");
    certificate_untrusted: bmc().key("ca.crt", "").holds("BmcUnavailable", "set `fingerprint`");
    certificate_pinned: bmc().key("ca.crt", "").key("fingerprint", "PIN").cycles_with(ONE_EACH);

    // Address, discovery and identity
    address_is_a_manager: bmc()
        .key("address", "ORIGIN/redfish/v1/Managers/1")
        .holds("BmcUnavailable", "/redfish/v1/Systems");
    address_is_ipmi: bmc()
        .key("address", "ipmi://127.0.0.1")
        .holds("BmcUnavailable", "redfish+https://127.0.0.1");
    behind_a_prefix: cycles_behind_a_proxy(SYSTEM);
    searched_behind_a_prefix: cycles_behind_a_proxy("/redfish/v1");
    reset_target_in_another_system: two_hosts()
        .key("address", "ORIGIN/redfish/v1/Systems/0")
        .always(Read, Patch(json!({"Actions": {"#ComputerSystem.Reset": {"target": TARGET}}})))
        .holds("BmcUnavailable", "outside the system /redfish/v1/Systems/0");
    two_hosts_by_uuid: two_hosts().cycles_with(ONE_EACH);
    two_hosts_without_uuids: two_hosts()
        .always(Read, Patch(json!({"UUID": null})))
        .holds("BmcUnavailable", "Systems/0, /redfish/v1/Systems/1");
    host_and_baseboard: two_hosts()
        .node_uuid("")
        .always(at(SYSTEM), Patch(json!({"Actions": {}})))
        .cycles_with(ONE_EACH);
    uuid_in_other_byte_order: reporting("005CB4E7-0989-EB11-8000-7CC255106AFE")
        .cycles_with(ONE_EACH);
    uuid_is_a_placeholder: reporting("FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF").cycles_with(ONE_EACH);
    uuid_is_another_machine: bmc().node_uuid(UUID).holds("WrongMachine", UUID);
    uuid_check_disabled: bmc()
        .node_uuid(UUID)
        .key("identityCheck", "Disabled")
        .cycles_with(ONE_EACH);
}

fn at(path: &str) -> When {
    When::Path(path.into())
}

fn error_reply(status: u16, message: &str) -> Effect {
    Effect::Reply(Reply::error(status, message))
}

/// An error that has a message ID and its argument, but no message.
fn message_id_only(status: u16, argument: &str) -> Reply {
    let info = json!([{"MessageID": "Vendor.0.10.State", "MessageArgs": [argument]}]);
    Reply::json(status, &json!({"error": {"@Message.ExtendedInfo": info}}))
}

fn busy(status: u16) -> Effect {
    Effect::Reply(Reply::empty(status).header("retry-after", "3"))
}

fn moved(status: u16, to: &str) -> Effect {
    Effect::Reply(Reply::empty(status).header("location", to))
}

fn reads_while_off(effect: Effect, times: usize) -> Fault {
    Fault::new(Read, effect).while_off().times(times)
}

fn passing_through(states: Value) -> Case {
    let states = states.as_array().unwrap().iter();
    let reads = states.map(|state| reads_while_off(Patch(json!({ "PowerState": state })), 1));
    reads.fold(bmc(), Case::fault)
}

fn without_basic(session_link: SessionLink) -> Case {
    bmc_with(Options {
        accepts_basic: false,
        session_link,
        ..Options::default()
    })
}

fn by_name() -> Case {
    let case = bmc();
    let address = case.bmc.address().replace("127.0.0.1", "localhost");
    case.key("address", &address)
}

fn two_hosts() -> Case {
    let hosts = vec![BmcHost::new("0"), BmcHost::new("1")];
    bmc_with(Options {
        hosts,
        ..Options::default()
    })
    .key("address", "ORIGIN/redfish/v1/")
}

/// The proxy does not rewrite links, and its bare paths are the peer's BMC.
fn cycles_behind_a_proxy(path: &str) {
    let (case, peer) = (bmc(), bmc());
    peer.bmc.proxy("/node-b", &case.bmc);
    let address = format!("{}/node-b{path}", peer.bmc.origin());
    case.key("address", &address).cycles_with(ONE_EACH);
    assert!(peer.bmc.requests().is_empty());
}

fn reporting(uuid: &str) -> Case {
    bmc().prepare(|it| it.host().set_uuid(uuid)).node_uuid(UUID)
}

/// Asserts that `On` came only after the four other states and a true `Off` were read.
fn sent_on_last(requests: &[LoggedRequest]) {
    let mut between = requests.split(|request| request.reset_type.is_some());
    assert!(between.nth(1).unwrap().len() >= 5);
}

fn honoured_retry_after(requests: &[LoggedRequest]) {
    let refused = requests
        .iter()
        .position(|it| it.status >= Some(429))
        .unwrap();
    assert!(requests[refused + 1].at - requests[refused].at >= 3 * SECOND);
}

fn polling_is_rate_limited(requests: &[LoggedRequest]) {
    let span = requests.last().unwrap().at - requests[0].at;
    assert!(requests.len() as f64 <= 10.0 + 6.0 * span.as_secs_f64());
}
