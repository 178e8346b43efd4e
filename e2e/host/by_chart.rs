//! The chart's own pod on a new host, under a real kubelet.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::guest::{Guest, PATIENCE};
use crate::harness::process::Process;
use crate::harness::{NAMESPACE, tools, wait_within};
use crate::install::{administer, lease_of, manual};
use crate::site::Site;
use crate::steps::{self, both_services_work, processes};

const UPGRADE: &str = "helm upgrade two-node-remediation deploy/chart -n two-node-remediation --reset-then-reuse-values";

#[test]
fn the_charts_pod_installs_upgrades_and_removes_the_services() {
    let step = steps::narrator();
    let site = &Site::start("hosts.rescueAfter=5s");
    let mut images = Command::new(tools::repository("e2e/host/images.sh"));
    tools::stdout_of(images.arg(site.file("tnr")).arg(site.files.path()));
    symlink(tools::tool("kubelet"), site.file("kubelet")).unwrap();
    let mut scheduler = tools::isolated(&tools::tool("kube-scheduler"));
    // It would wait for ever for an API group that the tests' server leaves out.
    scheduler.arg("--feature-gates=DynamicResourceAllocation=false");
    scheduler.args(["--leader-elect=false", "--secure-port=0", "--kubeconfig"]);
    let _scheduler = Process::spawn(scheduler.arg(site.plane.kubeconfig()));
    // The manual's `kubectl rollout status` would wait for ever for a pod that fails.
    let follow = |commands: &str| {
        let timeout = format!("rollout status --timeout={}s", PATIENCE.as_secs());
        administer(&site.plane, &commands.replace("rollout status", &timeout));
    };
    let install = manual("hosts.md", "Install", "sh");
    let rollout = install.lines().last().unwrap();

    step("The guest boots, forms a cluster with its peer, and starts a kubelet.");
    let guest = &mut steps::boot(site);
    guest.run("cluster/kubelet.sh");
    step("One value of the chart installs both services.");
    follow(&install);
    both_services_work(site);
    assert_both_run(guest, "cat tnr");
    guest.wait_until(
        "journalctl --unit=tnr-collect | grep -- '--etcd-ca /run/credentials/.* holds no'",
    );

    step("An upgrade replaces the binary.");
    follow(&format!("{UPGRADE} --set image.tag=later\n{rollout}"));
    assert_both_run(guest, "cat tnr; echo later");
    both_services_work(site);

    step("The pod is deleted, and its successor restarts nothing.");
    let before = processes(guest);
    let delete = "delete pods -l app.kubernetes.io/name=two-node-remediation-hosts --timeout=200s";
    follow(&format!("kubectl -n {NAMESPACE} {delete}"));
    wait_within(PATIENCE, "the next pod", || {
        let ready = "jsonpath={.items[*].status.containerStatuses[*].ready}";
        (site
            .plane
            .kubectl(&["get", "pods", "-n", NAMESPACE, "-o", ready])
            == "true")
            .then_some(())
    });
    assert_eq!(processes(guest), before);

    step("Both nodes lose their cluster software, and only node-a's comes back.");
    steps::start_alone(guest, site);
    steps::powers_on_the_peer(guest, site, &["On"]);

    step("The manual's one step removes the services.");
    follow(&manual("hosts.md", "Upgrade and remove", "sh"));
    assert_eq!(steps::leftovers(guest), "");
    for service in ["rescue", "collect"] {
        assert!(lease_of(&site.plane.api, service).1.is_null());
    }
}

/// Asserts that both services run the binary that these commands print.
fn assert_both_run(guest: &mut Guest, commands: &str) {
    for process in processes(guest) {
        guest.run(&format!("({commands}) | cmp - /proc/{process}/exe"));
    }
}
