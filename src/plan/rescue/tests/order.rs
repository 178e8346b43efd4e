//! The order of two hosts' retries. `e2e/model/rescue/split.rs` runs both hosts together.

use super::*;
use crate::pacemaker::cib;

pub fn delayed(seconds: u64) -> FenceTimes {
    FenceTimes {
        earliest: Duration::from_secs(seconds),
        latest: Duration::from_secs(seconds),
        timeout: Duration::from_mins(1),
    }
}

/// A host with this name whose fence stalls at second 10, with the delays of its own fence and of its
/// peer's.
fn stalled(name: &str, own_delay: u64, peer_delay: u64) -> Host {
    let mut host = Host::new();
    host.cluster().own = name.into();
    host.cluster().own_fence = delayed(own_delay);
    host.cluster().peer_fence = delayed(peer_delay);
    host.stall();
    host
}

#[test]
fn the_host_that_pacemaker_would_let_lose_waits_for_the_others_look_delay_and_fence() {
    for (name, own_delay, peer_delay, first_retry) in [
        ("a", 10, 1, 10),
        ("a", 1, 10, 120),
        ("c", 10, 1, 10),
        ("a", 0, 0, 10),
        ("c", 0, 0, 120),
        ("a", 100, 200, 240),
    ] {
        let mut host = stalled(name, own_delay, peer_delay);
        host.run(400);
        let case = format!("{name}, {own_delay} s, {peer_delay} s");
        assert_eq!(host.times(is_retry)[0], first_retry, "{case}");
    }
}

#[test]
fn that_wait_begins_again_when_the_bmc_fails_again() {
    let mut host = stalled("a", 1, 10);
    host.run(60);
    host.bmcs[0].power = Err("503");
    host.run(10);
    host.bmcs[0].power = Ok(Power::On);
    host.run(120);
    assert_eq!(host.times(is_retry), [180]);
}

#[test]
fn a_peer_that_is_off_is_no_rival() {
    let mut host = stalled("a", 1, 10);
    host.bmcs[0].power = Ok(Power::Off);
    host.run(10);
    assert_eq!(host.times(is_retry), [10]);
}

#[test]
fn the_times_of_a_fence_follow_its_devices() {
    let device = |id: &str, agent: &str, parameters: &str| {
        let pairs = parameters.split(' ').chain(["pcmk_host_list=b"]);
        let pairs = pairs
            .filter_map(|it| it.split_once('='))
            .map(|(name, value)| {
                format!(r#"<nvpair id="{id}-{name}" name="{name}" value="{value}"/>"#)
            });
        format!(
            r#"<primitive id="{id}" class="stonith" type="{agent}">
            <instance_attributes id="{id}-set">{}</instance_attributes></primitive>"#,
            String::from_iter(pairs)
        )
    };
    let bmc = |parameters| device("bmc", "fence_redfish", parameters);
    let kdump = device("kdump", "fence_kdump", "pcmk_reboot_timeout=90");
    let levels = r#"<fencing-level id="l1" target="b" index="1" devices="kdump"/>
        <fencing-level id="l2" target="b" index="2" devices="bmc"/>"#;
    for (devices, levels, expected) in [
        (bmc(""), "", [0, 0, 60]),
        (bmc("pcmk_delay_base=10s"), "", [10, 10, 60]),
        (bmc("pcmk_delay_base=a:10s;B:2000ms"), "", [2, 2, 60]),
        (bmc("pcmk_delay_base=5 pcmk_delay_max=30"), "", [5, 30, 60]),
        (bmc("delay=7 pcmk_off_timeout=2min"), "", [7, 7, 120]),
        (bmc("pcmk_delay_base=-4 delay=soon"), "", [0, 0, 60]),
        (bmc("pcmk_delay_base=99999999999"), "", [1800, 1800, 60]),
        (bmc("pcmk_delay_base=1") + &kdump, levels, [1, 91, 60]),
    ] {
        let xml = format!(
            r#"<cib><configuration><nodes><node id="1" uname="a"/><node id="2" uname="b"/></nodes>
            <resources>{devices}</resources><fencing-topology>{levels}</fencing-topology>
            </configuration></cib>"#
        );
        let times = FenceTimes::new(&cib::parse(&xml).unwrap(), "b", Timestamp::UNIX_EPOCH);
        let seconds = [times.earliest, times.latest, times.timeout].map(|it| it.as_secs());
        assert_eq!(seconds, expected, "{devices}");
    }
}
