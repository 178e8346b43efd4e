//! The guide for other distributions on a real API server, with the command and the rights of the chart's pod.

use std::fs;

use serde_json::{Value, json};

use super::host::{HACLIENT, HostDirectory};
use crate::harness::api::{collection_path, path};
use crate::harness::json::{items, text};
use crate::harness::{ControlPlane, ETCD_NAMESPACE, NAMESPACE, NODE_A};
use crate::install::{self, administer, manual};

const UPGRADE: &str = "helm upgrade two-node-remediation deploy/chart -n two-node-remediation --reset-then-reuse-values";
const COLLECTOR: &str = "etc/systemd/system/tnr-collect.service";

/// Runs what the chart's pod would run now, with its account.
fn run_pod(plane: &ControlPlane, host: &HostDirectory, more: &[&str]) -> Result<String, String> {
    let set = plane.api.get(&path(
        "apps/v1",
        "DaemonSet",
        NAMESPACE,
        "two-node-remediation-hosts",
    ));
    let pod = &set["spec"]["template"]["spec"];
    let token = plane
        .api
        .token_of(NAMESPACE, text(&pod["serviceAccountName"]));
    let kubeconfig = plane.file("installer");
    fs::write(
        &kubeconfig,
        plane
            .kubeconfig_for(&plane.api.url, &token, "default")
            .to_string(),
    )
    .unwrap();
    let arguments = items(&pod["initContainers"][0]["args"]).iter().map(text);
    let arguments = Vec::from_iter(arguments.filter(|it| !["host", "--root=/host"].contains(it)));
    host.tnr(
        &[
            &arguments,
            more,
            &["--no-start", "--kubeconfig", kubeconfig.to_str().unwrap()],
        ]
        .concat(),
    )
}

fn leases(plane: &ControlPlane) -> Vec<String> {
    let all = plane.api.list(&collection_path(
        "coordination.k8s.io/v1",
        "Lease",
        Some(NAMESPACE),
    ));
    all.iter()
        .map(|it| text(&it["metadata"]["name"]).into())
        .collect()
}

/// Whether the account in one of the host's kubeconfigs may do each of these.
fn rights<const N: usize>(
    plane: &ControlPlane,
    host: &HostDirectory,
    service: &str,
    asks: [&str; N],
) -> [bool; N] {
    let kubeconfig = host.path(&format!("etc/tnr/{service}.kubeconfig"));
    asks.map(|ask| {
        let script = format!(
            "kubectl --kubeconfig {} auth can-i {ask} || true",
            kubeconfig.display()
        );
        administer(plane, &script).trim() == "yes"
    })
}

#[test]
fn the_charts_pod_gives_each_service_its_own_account_and_takes_it_away_again() {
    let plane = &ControlPlane::start();
    let _issuer = plane.start_controller_manager();
    let host = &HostDirectory::new();
    let bare = host.files();
    administer(plane, &manual("other-kubernetes.md", "2. Install", "sh"));

    for (flags, words) in [
        (&[][..], "has no Node node-a"),
        (&["--api-server=https://127.0.0.1:1"], "--api-server"),
    ] {
        let error = run_pod(plane, host, flags).unwrap_err();
        assert!(
            error.contains(words) && error.lines().count() == 1,
            "{error}"
        );
        assert_eq!(host.files(), bare);
    }
    plane.api.create(&install::node(NODE_A));
    let printed = run_pod(plane, host, &[]).unwrap();
    assert!(
        printed.contains("there is no /etc/kubernetes/pki/etcd/ca.crt"),
        "{printed}"
    );
    assert_eq!(leases(plane), ["tnr-collect-node-a", "tnr-rescue-node-a"]);
    assert_eq!(host.access("etc/tnr"), (0, 0o755));
    assert_eq!(host.access("etc/tnr/rescue.kubeconfig"), (HACLIENT, 0o640));
    assert_eq!(host.access("etc/tnr/collect.kubeconfig"), (0, 0o600));
    let asks = [
        "get powerledgers/cluster -n two-node-remediation",
        "update pacemakerclusters --subresource=status",
        "update configmaps/etcd-endpoints -n openshift-etcd",
        "patch leases -n two-node-remediation",
        "patch leases -n kube-system",
        "get secrets -n two-node-remediation",
        "patch nodes",
    ];
    assert_eq!(
        rights(plane, host, "rescue", asks),
        [true, false, false, true, false, false, false]
    );
    assert_eq!(
        rights(plane, host, "collect", asks),
        [false, true, true, true, false, false, false]
    );
    let kubeconfig: Value = host.read("etc/tnr/rescue.kubeconfig").parse().unwrap();
    assert!(!printed.contains(text(&kubeconfig["users"][0]["user"]["token"])));

    let is_dry = || host.read(super::DROP_IN).contains("TNR_DRY_RUN=true");
    assert!(is_dry());
    let turn_on = manual("other-kubernetes.md", "3. Check it, and turn it on", "sh");
    administer(plane, turn_on.lines().last().unwrap());
    run_pod(plane, host, &[]).unwrap();
    assert!(!is_dry() && host.path(COLLECTOR).exists());
    administer(
        plane,
        "helm rollback two-node-remediation 1 -n two-node-remediation",
    );

    // The collector is restarted exactly if this file changes.
    let drop_in = || {
        run_pod(plane, host, &[]).unwrap();
        host.read(&format!("{COLLECTOR}.d/00-tnr-host-install.conf"))
    };
    let (before, authority) = (drop_in(), "etc/kubernetes/pki/etcd/ca.crt");
    assert_eq!(drop_in(), before);
    host.write(authority, "renewed");
    assert_ne!(drop_in(), before);
    fs::remove_file(host.path(authority)).unwrap();

    // This is how OpenShift 4.22 shows that it publishes.
    let container = json!({"name": "collector", "image": "none"});
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    plane.api.create(&json!({
        "apiVersion": "batch/v1", "kind": "CronJob",
        "metadata": {"name": "pacemaker-status-collector", "namespace": ETCD_NAMESPACE},
        "spec": {"schedule": "* * * * *", "jobTemplate": {"spec": {"template": pod}}},
    }));
    administer(plane, UPGRADE);
    let token = path(
        "v1",
        "Secret",
        NAMESPACE,
        "two-node-remediation-collect-token",
    );
    assert!(plane.api.get(&token).is_null());
    assert!(
        run_pod(plane, host, &[])
            .unwrap()
            .contains("tnr-collect is left out")
    );
    assert!(host.files().keys().all(|it| !it.contains("collect")));
    assert_eq!(leases(plane), ["tnr-rescue-node-a"]);

    administer(
        plane,
        manual("hosts.md", "Upgrade and remove", "sh")
            .lines()
            .next()
            .unwrap(),
    );
    run_pod(plane, host, &[]).unwrap();
    assert_eq!((host.files(), leases(plane).len()), (bare, 0));
    administer(
        plane,
        "helm uninstall two-node-remediation -n two-node-remediation",
    );
    let kept = "kubectl get crd/pacemakerclusters.etcd.openshift.io namespace/openshift-etcd \
        -o jsonpath='{.items[*].metadata.deletionTimestamp}'";
    assert_eq!(administer(plane, kept), "");

    administer(plane, &manual("hosts.md", "Without Helm's releases", "sh"));
    let administrator = plane.kubeconfig();
    let by_hand = [
        "install",
        "--no-start",
        "--kubeconfig",
        administrator.to_str().unwrap(),
    ];
    assert!(host.tnr(&by_hand).unwrap().contains("tnr-rescue"));
    assert_eq!(leases(plane), ["tnr-rescue-node-a"]);
}
