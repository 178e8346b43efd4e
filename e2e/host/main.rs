//! The shipped units under real systemd and Pacemaker 3, installed with the manual's own commands.
//!
//! An emulated boot is slow, so this is one story with two boots, and each boot has another D-Bus.

mod guest;
#[path = "../harness/mod.rs"]
pub mod harness;
#[path = "../pacemaker/install.rs"]
pub mod install;
mod site;

use std::time::Instant;

use guest::{Guest, PATIENCE};
use harness::bmc::Power;
use harness::json::{condition, items};
use harness::{NODE_A, NODE_B, wait_within};
use site::{Site, manual};

#[test]
fn the_shipped_units_work_with_either_bus() {
    let start = Instant::now();
    let step = |name: &str| println!("{:>4}s  {name}", start.elapsed().as_secs());
    let image = guest::image();
    let site = &Site::start();

    step("The guest boots with dbus-daemon, and forms a cluster with its peer.");
    let guest = &mut Guest::boot(&image, site.files().path(), &site.routes());
    assert_bus(guest, "dbus-daemon");
    guest.run("cluster/install.sh");
    wait_for_both_clones(guest);
    step("The units are installed as the manual says.");
    install_collect(guest);
    publishes_a_sample(site);
    install_rescue(guest);
    rescue_has_nothing_to_do(guest);
    the_dry_run_quotes_the_service(guest);
    step("Both nodes lose their cluster software, and only node-a's comes back.");
    guest.run(
        "systemctl stop peer
         systemctl kill --signal=KILL pacemaker corosync
         systemctl restart corosync pacemaker",
    );
    site.peer_bmc.host().set_power(Power::Off);
    powers_on_the_peer(guest, site, &["On"]);
    use_the_manuals_drop_in(guest);
    guest.run("systemctl --no-reload enable dbus-broker");
    step("The guest shuts down, and the peer goes off meanwhile.");
    begin_a_slow_reboot(guest);
    site.peer_bmc.host().set_power(Power::Off);
    rescue_has_stopped_for_good(guest);
    assert_eq!(site.peer_bmc.resets(), ["On"]);
    guest.run("systemctl kill --signal=KILL slow-to-stop");

    step("The guest boots alone with dbus-broker, and the units start by themselves.");
    guest.wait_for_boot();
    assert_bus(guest, "dbus-broker");
    powers_on_the_peer(guest, site, &["On", "On"]);
    step("The peer joins.");
    site.plane.api.delete(install::CLUSTER);
    guest.run("systemctl start peer");
    publishes_a_sample(site);
    rescue_has_nothing_to_do(guest);
    reports_both_power_ons(site);
    step("The guest shuts down.");
    begin_a_slow_reboot(guest);
    rescue_has_stopped_for_good(guest);
    assert_eq!(site.peer_bmc.resets(), ["On", "On"]);
    assert_eq!(site.own_bmc.resets(), [""; 0]);
}

fn wait_for_both_clones(guest: &mut Guest) {
    guest.wait_until("[ $(crm_mon --one-shot | grep -cF 'Started: [ node-a node-b ]') = 2 ]");
}

fn assert_bus(guest: &mut Guest, program: &str) {
    let running = guest.run("cat /proc/$(systemctl show --value -p MainPID dbus)/comm");
    assert!(running.starts_with(program), "the bus is {running}");
}

/// The guest has no etcd, so the files that `etcd.conf` names are missing. That must cost only the
/// list of voters.
fn install_collect(guest: &mut Guest) {
    guest.run("mkdir /etc/tnr; echo 'TNR_COLLECT_ARGS=--interval 15s' >/etc/tnr/collect.env");
    let commands = manual("other-kubernetes.md", "4. Start the collector", "sh");
    guest.run(&format!("PATH=/root:$PATH\n{commands}"));
}

fn install_rescue(guest: &mut Guest) {
    guest.run("echo 'TNR_RESCUE_ARGS=--interval 3s --after 5s' >/etc/tnr/rescue.env");
    guest.run(&manual("rescue.md", "Install", "sh"));
}

/// From its next start, the service takes its kubeconfig and the BMC's account from files.
fn use_the_manuals_drop_in(guest: &mut Guest) {
    guest.run(
        "install -m 600 rescue.kubeconfig /etc/tnr/
         install -D -m 600 -t /etc/tnr/peer peer/*
         install -D -m 644 -t /etc/systemd/system/tnr-rescue.service.d rescue.conf
         cat bmc-ca.crt >>/etc/ssl/certs/ca-certificates.crt",
    );
}

/// Waits for a sample in which both nodes are healthy and can be fenced.
fn publishes_a_sample(site: &Site) {
    let api = &site.plane.api;
    let sample = wait_within(PATIENCE, "a sample of a healthy cluster", || {
        let sample = api.get(install::CLUSTER);
        (condition(&sample, "Healthy")["status"] == "True").then_some(sample)
    });
    let nodes = items(&sample["status"]["nodes"]);
    let names = Vec::from_iter(nodes.iter().map(|node| &node["nodeName"]));
    assert_eq!(names, [NODE_A, NODE_B]);
}

/// The service sees both nodes and names no hold.
fn rescue_has_nothing_to_do(guest: &mut Guest) {
    let journal = "journalctl --boot --unit=tnr-rescue --output=cat";
    guest.wait_until(&format!("{journal} | grep 'node-a and node-b are online'"));
    let journal = guest.run(journal);
    let status = journal.lines().rfind(|line| line.contains("are online"));
    assert!(status.unwrap().ends_with("; nothing to do"), "{journal}");
}

fn the_dry_run_quotes_the_service(guest: &mut Guest) {
    guest.wait_until("grep 'are online' /var/lib/tnr/status");
    let output = guest.run("tnr rescue --once --dry-run");
    assert!(output.starts_with("the service, at "), "{output}");
}

/// Waits for the peer's power. `resets` is all that its BMC may have received since the start.
fn powers_on_the_peer(guest: &mut Guest, site: &Site, resets: &[&str]) {
    wait_within(PATIENCE, "the peer to be powered on", || {
        (site.peer_bmc.host().power() == Power::On).then_some(())
    });
    // The service logs this once it has stored the Event, which a shutdown could otherwise forestall.
    guest.wait_until("journalctl --boot --unit=tnr-rescue | grep 'sent On'");
    assert_eq!(site.peer_bmc.resets(), resets);
}

fn reports_both_power_ons(site: &Site) {
    let path = "/api/v1/namespaces/default/events?fieldSelector=reason=RescuePoweredOn";
    wait_within(PATIENCE, "an Event for each power-on", || {
        (site.plane.api.list(path).len() == 2).then_some(())
    });
}

/// The shutdown gets no further than its first step until `slow-to-stop` is killed.
fn begin_a_slow_reboot(guest: &mut Guest) {
    guest.run("systemctl is-active tnr-rescue; systemctl start slow-to-stop; systemctl reboot");
    guest.wait_until("systemctl is-active slow-to-stop | grep deactivating");
}

/// Pacemaker still runs, so a service that had not been stopped could still act.
fn rescue_has_stopped_for_good(guest: &mut Guest) {
    let state = guest.run("systemctl show --value -p ActiveState tnr-rescue");
    assert_ne!(state, "active", "the service runs during the shutdown");
    guest.wait_until("systemctl is-active tnr-rescue | grep inactive");
    let refusal = guest.try_run("systemctl start tnr-rescue").unwrap_err();
    assert!(refusal.contains("destructive"), "{refusal}");
    guest.run("systemctl is-active pacemaker");
}
