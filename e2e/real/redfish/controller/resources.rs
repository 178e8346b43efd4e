//! Neither a BMC's answers nor the clients of the listeners can use up memory or descriptors.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;

use serde_json::json;

use super::case::bmc;
use crate::harness::bmc::{Effect, Fault, Reply, When};
use crate::harness::{Tnr, WAIT_TIMEOUT, tools, wait_until};

/// The most memory that the process has had at once, in MiB.
fn peak_memory(tnr: &Tnr) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", tnr.id())).unwrap();
    let (_, rest) = status.split_once("VmHWM:").unwrap();
    let kib: u64 = rest.split_whitespace().next().unwrap().parse().unwrap();
    kib / 1024
}

/// Puts almost 4 MiB of small objects at the start of the document, as a list called `key`.
fn bloated(reply: Reply, key: &str) -> Reply {
    let objects = r#"{"Name":0,"Message":0},"#.repeat(180_000);
    let start = format!(r#"{{"{key}":[{objects}0],"#);
    Reply::raw(reply.status, [start.as_bytes(), &reply.body[1..]].concat())
}

/// Only the growth is bounded, since the rest depends on how the binary was built.
#[test]
fn huge_documents_and_errors_take_little_memory() {
    let case = bmc();
    let worker = case.worker();
    let tnr = worker.tnr().start();
    wait_until("the probe", || worker.ledger()["bmcsReady"] == "1/1");
    let before = peak_memory(&tnr);

    let error = bloated(Reply::error(409, "Not yet"), "@Message.ExtendedInfo");
    let case = case
        .once(When::Reset("On"), Effect::Reply(error))
        .once(When::Read, Effect::Rewrite(|it| bloated(it, "Members")))
        .once(When::Read, Effect::Rewrite(|it| bloated(it, "Parameters")))
        .always(When::Read, Effect::Rewrite(|it| bloated(it, "Oem")));
    case.finish(&worker, &worker.remediate(&json!({})));
    let growth = peak_memory(&tnr) - before;
    assert!(growth < 40, "grew by {growth} MiB from {before} MiB");
}

#[test]
fn stalled_clients_of_the_listeners_keep_nothing_from_working() {
    let case = bmc();
    case.bmc
        .inject(Fault::new(When::Reset("On"), Effect::refuse(409)));
    let worker = case.worker();
    let tnr = worker.tnr().start();
    let remediation = worker.remediate(&json!({}));
    remediation.wait_for_phase("PoweringOn");

    let pid = format!("--pid={}", tnr.id());
    tools::stdout_of(Command::new("prlimit").args([&pid, "--nofile=200"]));
    let never_read = "GET /metrics HTTP/1.1\r\nHost: tnr\r\n\r\n".repeat(100);
    let requests = ["", "GET /metrics HTTP/1.1\r\nHost:", &never_read];
    let mut clients = Vec::new();
    for port in [tnr.metrics.number, tnr.health.number] {
        for request in requests.iter().cycle().take(150) {
            let mut client = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
            // It may have been closed already.
            let _ = client.write_all(request.as_bytes());
            clients.push(client);
        }
    }

    assert_eq!(tnr.probe("/healthz"), 200);
    assert!(tnr.metrics_text().contains("tnr_"));
    case.bmc.clear_faults();
    case.finish(&worker, &remediation);
    assert!(!tnr.log().contains("Too many open files"));

    for mut client in clients {
        client.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        let end = client.read_to_end(&mut Vec::new()).map_err(|it| it.kind());
        assert_ne!(end, Err(std::io::ErrorKind::WouldBlock), "never closed");
    }
}
