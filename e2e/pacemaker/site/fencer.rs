//! A live fencer against `tnr`'s reading of the CIB. node-a runs alone, as it does once node-b has
//! lost its power, and is told to fence node-b under each configuration in turn.

#[path = "../samples/fencing.rs"]
mod samples;

use std::fs;
use std::process::Command;

use jiff::Timestamp;

use crate::harness::bmc::{Bmc, Options, PASSWORD, Power};
use crate::harness::process::scratch_dir;
use crate::harness::tools::stdout_of;
use crate::harness::{NODE_A, NODE_B, block_on, wait_until};
use crate::rig::host::RigHost;
use crate::rig::sandbox::sandboxed;
use samples::{BMC_PARAMETERS, BROKEN, Case, cases, configuration, device, location, set};

#[test]
#[ignore = "in make verify"]
fn a_live_fencer_agrees_on_each_configuration() {
    sandboxed(|| {
        let folder = scratch_dir();
        let etc = folder.path().join("etc");
        fs::create_dir_all(etc.join("uidgid.d")).unwrap();
        let corosync = include_str!("../rig/corosync.conf");
        fs::write(etc.join("corosync.conf"), corosync).unwrap();
        let empty = folder.path().join("cib.xml");
        fs::write(&empty, stdout_of(Command::new("cibadmin").arg("--empty"))).unwrap();
        let host = RigHost::new(NODE_A, "10.77.0.11", folder.path());
        host.install(&empty);
        host.boot_until_elected();

        let mut disagreements = Vec::new();
        for (number, case) in cases().iter().enumerate() {
            let bmc = block_on(Bmc::with(Options {
                bind: (host.bmc.socket().ip(), 0).into(),
                ..Options::default()
            }));
            bmc.host().set_power(Power::On);
            for account in ["bmc", "spare", "node-b_bmc"] {
                bmc.set_account(account, PASSWORD);
            }
            configure(&host, case, &format!("marker-{number}-"), &bmc);
            disagreements.extend(disagreement(&host, case, &bmc));
        }
        assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    });
}

/// Gives the host this configuration. The fencer has taken it in once it lists the device `marker`.
fn configure(host: &RigHost, case: &Case, marker: &str, bmc: &Bmc) {
    let (ip, port, system) = (bmc.socket().ip(), bmc.socket().port(), bmc.host().path());
    let parameters = format!(
        "ip={ip} ipport={port} systems_uri={system} password={PASSWORD} ssl_insecure=1 \
         pcmk_reboot_retries=1 pcmk_off_retries=1"
    );
    let parameters = set("instance_attributes", &parameters);
    let parts = case.parts.iter();
    let mut parts = Vec::from_iter(parts.map(|it| it.replace(BMC_PARAMETERS, &parameters)));
    parts.push(device(marker, "fence_redfish", "pcmk_host_list=nobody"));
    parts.push(location(marker, NODE_A, "0"));
    // The IDs are new each time, because the fencer keeps a level whose target is edited in place.
    let xml = configuration(&parts, marker);
    host.run(&[
        "cibadmin",
        "--replace",
        "--scope=configuration",
        "--xml-text",
        &xml,
    ]);
    wait_until("the fencer to read the configuration", || {
        host.run(&["stonith_admin", "--list-registered"])
            .contains(marker)
    });
}

/// Has node-b fenced, and compares what happens with what `tnr` makes of the live CIB.
fn disagreement(host: &RigHost, case: &Case, bmc: &Bmc) -> Option<String> {
    let cib = tnr::pacemaker::cib::parse(&host.run(&["cibadmin", "--query"])).unwrap();
    let fencing = cib.fencing_of(NODE_B, Timestamp::now());
    let verdict = fencing.check(|device| (device.id == BROKEN).then(|| "fails".into()));
    let order = Vec::from_iter(fencing.usable().map(|step| step.device.id.as_str()));
    assert_eq!(order.join(" "), case.order, "{}", case.name);
    assert_eq!(verdict.is_ok(), case.verdict.is_ok(), "{}", case.name);

    let fence = "stonith_admin --reboot node-b --timeout 60 >/dev/null 2>&1; echo $?";
    let succeeded = host.run(&["sh", "-c", fence]).trim() == "0";
    let requests = bmc.requests();
    let was_switched = requests.iter().any(|it| it.reset_type.is_some());
    let mut tried = Vec::new();
    for user in requests.iter().filter_map(|it| it.user.as_deref()) {
        if !tried.contains(&user) {
            tried.push(user);
        }
    }
    let switches = Vec::from_iter(fencing.power_switches().map(|device| device.id.as_str()));
    let is_in_order = !was_switched || switches.starts_with(&tried);
    let agrees = (succeeded && was_switched) == verdict.is_ok() && is_in_order;
    (!agrees).then(|| {
        format!(
            "{}: tnr says {verdict:?} with {switches:?}; the fencer tried {tried:?} \
             (succeeded: {succeeded}, switched the host: {was_switched})",
            case.name
        )
    })
}
