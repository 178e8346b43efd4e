//! `tnr host install`, run by hand on a host that has the units of 0.1.0. Each boot has another D-Bus.

use std::fs;
use std::os::unix::fs::symlink;

use crate::guest::{Guest, PATIENCE};
use crate::harness::bmc::{PASSWORD, Power, USERNAME};
use crate::harness::json::items;
use crate::harness::{tools, wait_within};
use crate::install::{self, lease_of, manual};
use crate::site::{PEER_BMC, Site};
use crate::steps::{self, both_services_work, powers_on_the_peer, processes};

#[test]
fn a_host_is_taken_over_and_rescues_with_either_bus() {
    let step = steps::narrator();
    let site = &Site::start("hosts.enabled=true,hosts.action=none");
    add_files(site);
    let install = manual("hosts.md", "Without the chart's pod", "sh");
    let install = &format!("export KUBECONFIG=/root/admin.kubeconfig\n{install}");

    step("The guest boots with dbus-daemon, and is set up as the manual of 0.1.0 says.");
    let guest = &mut steps::boot(site);
    assert_bus(guest, "dbus-daemon");
    set_up_as_before(guest);
    let old = processes(guest);

    step("A new binary does not start, so the old one is put back.");
    a_binary_that_does_not_start_is_rolled_back(guest, install);
    assert_eq!(processes(guest)[1], old[1]);

    step("The host is taken over, and a second install restarts nothing.");
    guest.run(install);
    let new = processes(guest);
    guest.run(&format!(
        "cmp tnr /proc/{}/exe; cmp tnr /proc/{}/exe",
        new[0], new[1]
    ));
    guest.run(install);
    assert_eq!(processes(guest), new);
    both_services_work(site);
    assert_eq!(
        lease_of(&site.plane.api, "rescue").0["loneBoot"]["actsAfter"],
        5
    );
    guest.run("grep 'by the old service' /var/lib/tnr/rescue.json");
    let output = guest.run(&manual("rescue.md", "Setting it up", "sh"));
    assert!(output.starts_with("the service, at "), "{output}");

    step("Both nodes lose their cluster software, and only node-a's comes back.");
    steps::start_alone(guest, site);
    powers_on_the_peer(guest, site, &["On"]);
    use_the_manuals_drop_in(guest);
    guest.run("systemctl --no-reload enable dbus-broker");
    step("The guest shuts down. Meanwhile the peer goes off, and the API stops answering.");
    begin_a_slow_reboot(guest);
    site.peer_bmc.host().set_power(Power::Off);
    site.plane.api_server.signal("STOP");
    rescue_has_stopped_for_good(guest);
    assert_eq!(site.peer_bmc.resets(), ["On"]);
    guest.run("systemctl kill --signal=KILL slow-to-stop");

    step("The guest boots alone with dbus-broker, and the services start by themselves.");
    guest.wait_for_boot();
    assert_bus(guest, "dbus-broker");
    powers_on_the_peer(guest, site, &["On", "On"]);
    step("The peer joins, and the API is back.");
    site.plane.api_server.signal("CONT");
    guest.run("systemctl start peer");
    both_services_work(site);
    reports_both_power_ons(site);
    step("The guest shuts down.");
    begin_a_slow_reboot(guest);
    rescue_has_stopped_for_good(guest);
    assert_eq!(site.peer_bmc.resets(), ["On", "On"]);
}

/// Adds what an administrator of 0.1.0 had at hand, and the files for the manual's drop-in.
fn add_files(site: &Site) {
    let units = tools::repository("e2e/fixtures/written-by-3ea4c03/units");
    symlink(units, site.file("units")).unwrap();
    symlink(
        tools::repository("deploy/collect/etcd.conf"),
        site.file("etcd.conf"),
    )
    .unwrap();
    site.write_kubeconfig("collect.kubeconfig", &install::rbac(&site.plane));
    fs::create_dir(site.file("peer")).unwrap();
    let system = site.peer_bmc.host().path();
    for (name, contents) in [
        ("rescue.conf", manual("rescue.md", "Setting it up", "ini")),
        ("bmc-ca.crt", site.peer_bmc.ca_pem().into()),
        (
            "peer/address",
            format!("redfish+https://{PEER_BMC}{system}"),
        ),
        ("peer/username", USERNAME.into()),
        ("peer/password", PASSWORD.into()),
    ] {
        fs::write(site.file(name), contents).unwrap();
    }
}

/// The guest has no etcd, so the files that `etcd.conf` names are missing. That must cost only the list of
/// voters. The record gets a field by which it can be recognised later.
fn set_up_as_before(guest: &mut Guest) {
    guest.run(
        r#"install -m 755 tnr /usr/local/bin/tnr
        echo earlier >>/usr/local/bin/tnr
        install -D -m 600 collect.kubeconfig /etc/tnr/collect.kubeconfig
        install -m 644 units/* /etc/systemd/system/
        install -D -m 644 etcd.conf /etc/systemd/system/tnr-collect.service.d/etcd.conf
        echo 'TNR_COLLECT_ARGS=--interval 15s' >/etc/tnr/collect.env
        echo 'TNR_RESCUE_ARGS=--interval 3s --after 5s' >/etc/tnr/rescue.env
        mkdir /var/lib/tnr
        echo '{"written": "by the old service"}' >/var/lib/tnr/rescue.json
        systemctl enable --now tnr-collect tnr-rescue"#,
    );
    guest.wait_until("grep node-b /var/lib/tnr/rescue.json");
}

/// A drop-in lets the service start only from the file that it has now.
fn a_binary_that_does_not_start_is_rolled_back(guest: &mut Guest, install: &str) {
    let files =
        "find /etc/systemd/system /etc/tnr /usr/local/bin ! -type d -printf '%p %i\n' | sort";
    guest.run(
        r"ln /usr/local/bin/tnr /usr/local/bin/the-old-one
        mkdir /etc/systemd/system/tnr-rescue.service.d
        printf '[Service]\nExecStartPre=test /usr/local/bin/tnr -ef /usr/local/bin/the-old-one\n' \
            >/etc/systemd/system/tnr-rescue.service.d/picky.conf",
    );
    let before = guest.run(files);
    let error = guest.try_run(install).unwrap_err();
    assert!(
        error.contains("tnr-rescue did not start") && error.ends_with("as it was before"),
        "{error}"
    );
    assert_eq!(guest.run(files), before);
    let rescue = processes(guest)[0];
    guest.run(&format!(
        "test /proc/{rescue}/exe -ef /usr/local/bin/the-old-one
         rm /usr/local/bin/the-old-one /etc/systemd/system/tnr-rescue.service.d/picky.conf"
    ));
}

fn assert_bus(guest: &mut Guest, program: &str) {
    let running = guest.run("cat /proc/$(systemctl show --value -p MainPID dbus)/comm");
    assert!(running.starts_with(program), "the bus is {running}");
}

/// From its next start, the service takes the BMC's account from files.
fn use_the_manuals_drop_in(guest: &mut Guest) {
    guest.run(
        "install -D -m 600 -t /etc/tnr/peer peer/*
         install -m 644 -t /etc/systemd/system/tnr-rescue.service.d rescue.conf
         cat bmc-ca.crt >>/etc/ssl/certs/ca-certificates.crt",
    );
}

/// Only the second was sent while the API was away.
fn reports_both_power_ons(site: &Site) {
    let path = "/api/v1/namespaces/default/events?fieldSelector=reason=RescuePoweredOn";
    wait_within(PATIENCE, "an Event for each power-on", || {
        (site.plane.api.list(path).len() == 2).then_some(())
    });
    let report = lease_of(&site.plane.api, "rescue").0;
    let outages = items(&report["outages"]).iter();
    let with_actions = Vec::from_iter(outages.filter(|it| items(&it["actions"]).len() == 1));
    assert!(
        with_actions.len() == 2 && with_actions[1]["since"].is_string(),
        "{report:#}"
    );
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
