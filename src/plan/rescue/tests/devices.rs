//! Several devices, and devices that lead to the wrong machine.

use super::*;

fn powered_on_through(host: &Host) -> Vec<usize> {
    let devices = host.actions.iter().filter_map(|(_, action)| match action {
        Action::PowerOn { device, .. } => Some(*device),
        _ => None,
    });
    devices.collect()
}

/// A host whose peer has two devices, at two levels.
fn with_two_levels() -> Host {
    let mut host = Host::before_start();
    host.add_device(system(0));
    host.run(10);
    host.boot_alone();
    host
}

#[test]
fn the_first_device_that_works_is_used() {
    let mut host = with_two_levels();
    host.run(400);
    assert_eq!(powered_on_through(&host), [0]);

    let mut host = with_two_levels();
    host.bmcs[0].power = Err("503");
    host.run(400);
    assert_eq!(powered_on_through(&host), [1]);
}

#[test]
fn a_device_that_refuses_or_long_ignores_on_gives_way_to_the_next() {
    let mut host = with_two_levels();
    host.bmcs[0].reply = refusal();
    host.run(400);
    assert_eq!(powered_on_through(&host), [0, 1]);

    let mut host = with_two_levels();
    host.bmcs[0].ignores_on = true;
    host.run(800);
    assert_eq!(powered_on_through(&host).last(), Some(&1));
    assert_eq!(host.record().wakes.len(), 1);
}

#[test]
fn a_refused_login_at_one_level_leaves_the_other_alone() {
    let mut host = with_two_levels();
    host.bmcs[0].power = Err("wrong password");
    host.bmcs[0].login = LoginResult::Refused("wrong password".into());
    host.run(400);
    let refused = host.times(|it| matches!(it, Action::ReadBmc(0, _)));
    assert_eq!(refused, [0, 40, 110, 250]);
    assert_eq!(powered_on_through(&host), [1]);
}

#[test]
fn a_system_that_read_off_beside_a_running_peer_is_never_switched() {
    let mut host = Host::before_start();
    host.bmcs[0].power = Ok(Power::Off);
    host.run(10);
    assert!(host.verdict.wrong_system().unwrap().contains("read Off"));
    host.stall();
    host.run(HOUR);
    assert_eq!(host.times(is_retry), [0; 0]);
    assert!(!host.wakes());

    host.devices()[0].address = "another name for it".into();
    assert!(!host.wakes());
    host.bmcs[0].system = system(1);
    assert!(host.wakes());
}

#[test]
fn another_machine_stays_another_when_somebody_powers_it_on() {
    let mut host = Host::before_start();
    host.bmcs[0].power = Ok(Power::Off);
    host.run(1500);
    assert_eq!(host.times(is_login), [0, 60, 660, 1260]);
    host.bmcs[0].power = Ok(Power::On);
    host.rescuer = Rescuer::default();
    host.run(HOUR);
    assert!(!host.wakes());
}

#[test]
fn a_device_that_is_corrected_outside_the_cib_is_used_again() {
    let mut host = Host::before_start();
    host.bmcs[0].power = Ok(Power::Off);
    host.run(600);
    host.bmcs[0].system = system(1);
    host.bmcs[0].power = Ok(Power::On);
    host.run(600);
    assert!(host.wakes());
}

#[test]
fn no_fence_is_retried_that_may_switch_this_host_but_the_peer_is_woken() {
    let with_wrong_switch = || {
        let mut host = Host::new();
        host.cluster().wrong_switch = Some("node-a_bmc".into());
        host
    };
    let mut host = with_wrong_switch();
    host.cluster().peer_state = PeerState::Unclean;
    host.cluster().has_last_fence_failed = true;
    host.run(HOUR);
    assert!(host.times(is_retry).is_empty());
    host.cluster().wrong_switch = None;
    host.run(600);
    assert!(!host.times(is_retry).is_empty());
    assert!(with_wrong_switch().wakes());
}

#[test]
fn a_power_loss_that_pacemaker_has_yet_to_notice_does_not_make_the_peer_another() {
    let mut host = Host::new();
    host.rescuer = Rescuer::default();
    host.bmcs[0].power = Ok(Power::Off);
    host.run(10);
    assert!(host.wakes());

    // At the very first reading nothing tells the two apart, until the next one.
    let mut host = Host::before_start();
    host.bmcs[0].power = Ok(Power::Off);
    host.run(10);
    host.bmcs[0].power = Ok(Power::On);
    host.run(60);
    assert!(host.wakes());
}

#[test]
fn a_system_other_than_the_members_is_switched_only_once_the_peer_has_joined_as_it() {
    let without_uuid = |number| SystemId {
        uuid: None,
        ..system(number)
    };
    let at_same_url = SystemId {
        url: system(0).url,
        ..system(1)
    };
    for (before, after) in [(system(0), at_same_url), (without_uuid(0), without_uuid(1))] {
        let mut host = Host::before_start();
        host.bmcs[0].system = before;
        host.run(10);
        host.bmcs[0].system = after;
        host.stall();
        host.run(HOUR);
        assert_eq!(host.times(is_retry), [0; 0]);
        assert!(!host.wakes());
        host.bmcs[0].power = Ok(Power::On);
        host.rejoin();
        host.run(10);
        assert!(host.wakes());
    }
}

#[test]
fn the_peers_system_is_known_at_a_new_address_and_in_the_other_byte_order() {
    let mut host = Host::new();
    host.devices()[0].address = "a new address".into();
    host.bmcs[0].system = SystemId {
        url: system(1).url,
        uuid: Some("005CB4E7-0989-EB11-8000-7CC255106A00".into()),
    };
    assert!(host.wakes());
}

#[test]
fn a_bmc_that_was_busy_at_start_is_read_again() {
    let mut host = Host::before_start();
    host.bmcs[0].power = Err("503");
    host.run(100);
    host.bmcs[0].power = Ok(Power::On);
    host.run(700);
    assert_eq!(host.times(is_login), [0, 60, 120, 720]);
    assert_eq!(host.record().systems.len(), 1);
}

#[test]
fn a_fence_is_not_retried_while_both_hosts_devices_lead_to_one_system() {
    for (own_system, retries) in [(system(0), 0), (system(1), 1)] {
        let mut host = Host::before_start();
        host.add_device(own_system).is_own = true;
        host.run(10);
        assert_eq!(host.verdict.wrong_system().is_some(), retries == 0);
        host.stall();
        host.run(10);
        assert_eq!(host.times(is_retry).len(), retries);
    }
}

#[test]
fn a_device_that_leads_to_this_host_does_not_hide_the_peers() {
    let mut host = Host::before_start();
    host.add_device(system(1));
    host.add_device(system(0)).is_own = true;
    host.run(10);
    host.boot_alone();
    host.bmcs[0].power = Ok(Power::On);
    host.run(400);
    assert_eq!(powered_on_through(&host), [1]);
}

#[test]
fn a_system_with_this_hosts_uuid_is_not_the_peers() {
    let mut host = Host::new();
    host.snapshot.own_uuid = system(0).uuid.map(String::from);
    host.stall();
    host.run(HOUR);
    assert_eq!(host.times(is_retry), [0; 0]);
}
