//! The demo's cases: what happens to the site, and what must follow.

use serde_json::json;

use crate::harness::bmc::Power;
use crate::harness::json::{condition, items};
use crate::harness::{Site, wait_until};
use crate::timeline::Timeline;

/// A fenced host hangs twice while booting, and the second power cycle brings it back.
pub fn hung_after_fencing(site: &Site, timeline: &mut Timeline) {
    timeline
        .title("1. A host hangs after Pacemaker has fenced it, and again after one power cycle");
    site.b.hang();
    site.b.hang_on_boot(1);
    timeline
        .narrate("node-b is stuck in its firmware; Pacemaker has done its part and stops there");
    timeline.narrate("a remediation is created for node-b");
    let remediation = site.remediate(
        &site.b,
        json!({"maxAttempts": 2, "timeouts": {"boot": "4s"}}),
    );
    timeline.follow("the remediation to be deleted", &|| !remediation.exists());
    assert_eq!(timeline.resets(), ["ForceOff", "On", "ForceOff", "On"]);
    assert_eq!(condition(&site.b.node(), "Ready")["status"], "True");
    assert!(!site.b.is_out_of_service());
}

/// A cut is held until the peer is an etcd voter.
pub fn peer_is_no_voter(site: &Site, timeline: &mut Timeline) {
    timeline.title("2. A cut is held, because the other node is no etcd voter");
    site.set_voters(&[&site.b]);
    site.b.lose_kubelet();
    timeline.narrate("node-b's kubelet fails while node-a is only an etcd learner");
    timeline.narrate("a remediation is created for node-b");
    let remediation = site.remediate(
        &site.b,
        json!({"maxAttempts": 1, "timeouts": {"boot": "4s"}}),
    );
    timeline.follow("the hold", &|| {
        condition(&remediation.get(), "Permitted")["reason"] == "PeerNotVoter"
    });
    site.wait_for_samples(3);
    assert!(timeline.resets().is_empty());
    timeline.narrate("no power request was sent: cutting the last voter would stop the cluster");

    timeline.narrate("etcd promotes node-a to a voter");
    site.set_voters(&[&site.a, &site.b]);
    timeline.follow("the remediation to be deleted", &|| !remediation.exists());
    assert_eq!(timeline.resets(), ["GracefulShutdown", "On"]);
}

/// A host never boots, and is left on after `maxAttempts` cycles. Its BMC's log says which part to bring.
pub fn never_returns(site: &Site, timeline: &mut Timeline) {
    timeline.title("3. A host never returns, the retry limit ends it, and tnr says why");
    wait_until("the log to be read for the last story", || {
        items(&site.ledger()["incidents"])
            .iter()
            .all(|it| it["inquiry"].is_null())
    });
    site.b
        .bmc
        .write_log("Critical", "Drive 1 in bay 1 has failed");
    site.b.hang();
    site.b.hang_on_boot(u32::MAX);
    timeline.narrate("node-b's boot disk dies; Pacemaker fences it");
    timeline.narrate("its BMC logs that, after an older entry about a fan");
    timeline.narrate("a remediation is created for node-b, with maxAttempts: 2");
    let remediation = site.remediate(
        &site.b,
        json!({"maxAttempts": 2, "timeouts": {"boot": "2s"}}),
    );
    timeline.follow("the retry limit, with the cause", &|| {
        let status = &remediation.get()["status"];
        status["phase"] == "Exhausted" && status.to_string().contains("Likely cause: storage")
    });
    site.wait_for_samples(3);
    assert_eq!(timeline.resets(), ["ForceOff", "On", "ForceOff", "On"]);
    assert_eq!(site.b.power(), Power::On);
    assert!(site.a.resets().is_empty());
    timeline
        .narrate("tnr sends nothing more, and has left the host on for whoever comes to mend it");

    let history = String::from_utf8(site.tnr().output(&["history"]).stdout).unwrap();
    let latest = history.rsplit("\n\n").next().unwrap();
    assert!(
        latest.contains("Drive 1") && !history.contains("Fan 2"),
        "{history}"
    );
    println!("\nThe morning after, `tnr history` begins this incident with:\n");
    latest.lines().take(3).for_each(|line| println!("{line}"));
}
