//! Neither a BMC's answers nor the clients of the listeners can use up memory or descriptors.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;

use super::{assert_cycled, remediate};
use crate::harness::bmc::{Effect, Fault, Reply, When};
use crate::harness::{Site, Tnr, WAIT_TIMEOUT, tools, wait_until};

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
    let site = Site::start();
    site.b.hang();
    let tnr = site.tnr().start();
    wait_until("the probes", || site.ledger()["bmcsReady"] == "2/2");
    let before = peak_memory(&tnr);

    let error = bloated(Reply::error(409, "Not yet"), "@Message.ExtendedInfo");
    let reads = |rewrite| Fault::new(When::Read, Effect::Rewrite(rewrite));
    let bmc = &site.b.bmc;
    bmc.inject(Fault::new(When::Reset("On"), Effect::Reply(error)).times(1));
    bmc.inject(reads(|it| bloated(it, "Members")).times(1));
    bmc.inject(reads(|it| bloated(it, "Parameters")).times(1));
    // Each costs an unoptimised build a second, so the polls get only one, while the host is off.
    bmc.inject(reads(|it| bloated(it, "Oem")).while_off().times(1));
    assert_cycled(bmc, &remediate(&site));
    assert_eq!(bmc.resets(), ["ForceOff", "On", "On"]);
    let growth = peak_memory(&tnr) - before;
    assert!(growth < 40, "grew by {growth} MiB from {before} MiB");
}

#[test]
fn stalled_clients_of_the_listeners_keep_nothing_from_working() {
    let site = Site::start();
    site.b.hang();
    let bmc = &site.b.bmc;
    bmc.inject(Fault::new(When::Reset("On"), Effect::refuse(409)));
    let tnr = site.tnr().start();
    let remediation = remediate(&site);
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
    bmc.clear_faults();
    assert_cycled(bmc, &remediation);
    assert!(!tnr.log().contains("Too many open files"));

    for mut client in clients {
        client.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        let end = client.read_to_end(&mut Vec::new()).map_err(|it| it.kind());
        assert_ne!(end, Err(std::io::ErrorKind::WouldBlock), "never closed");
    }
}
