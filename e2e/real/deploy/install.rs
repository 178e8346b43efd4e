//! Installing, upgrading and removing, on an API server that starts empty.

use serde_json::json;

use crate::harness::api::{cluster_scoped_path, collection_path, path, path_of};
use crate::harness::json::{items, merged};
use crate::harness::{API_VERSION, Cluster, ControlPlane, NAMESPACE, tools, wait_for, wait_until};

fn run(plane: &ControlPlane, tool: &str, arguments: &str) {
    let mut command = plane.command(tool);
    command.current_dir(tools::repository(""));
    tools::stdout_of(command.args(arguments.split(' ')));
}

fn deployment() -> String {
    path("apps/v1", "Deployment", NAMESPACE, NAMESPACE)
}

/// Returns the path of a ledger that stands for the controller's.
fn create_ledger(plane: &ControlPlane) -> String {
    let metadata = json!({"name": "cluster", "namespace": NAMESPACE});
    let ledger = json!({"apiVersion": API_VERSION, "kind": "PowerLedger", "metadata": metadata});
    path_of(&wait_for("the ledger's CRD", || {
        plane.api.try_create(&ledger).ok()
    }))
}

fn assert_only_the_ledger_is_left(plane: &ControlPlane, ledger: &str) {
    let kinds = "deployments,poddisruptionbudgets,services,serviceaccounts,roles,rolebindings,\
        clusterroles,clusterrolebindings,networkpolicies,configmaps";
    let left = plane.kubectl(&["get", kinds, "--all-namespaces", "-o", "name"]);
    assert!(!left.contains(NAMESPACE), "{left}");
    let namespace = cluster_scoped_path("v1", "Namespace", NAMESPACE);
    for kept in [ledger, &namespace] {
        let metadata = &plane.api.get(kept)["metadata"];
        assert!(metadata.is_object() && metadata["deletionTimestamp"].is_null());
    }
}

#[test]
fn helm_installs_upgrades_and_uninstalls() {
    let plane = Cluster::empty();
    let api = &plane.api;
    let release = format!("{NAMESPACE} -n {NAMESPACE}");
    let template = |namespace| {
        let kind = "TwoNodeRemediationTemplate";
        api.get(&path(API_VERSION, kind, namespace, "power-cycle"))["spec"]["template"].take()
    };
    // Neither of OpenShift's namespaces exists yet.
    let install = format!("install {release} deploy/chart --create-namespace");
    run(&plane, "helm", &install);
    assert_eq!(template(NAMESPACE)["spec"]["maxAttempts"], 3);
    let ledger = create_ledger(&plane);

    for namespace in ["openshift-etcd", "openshift-machine-api", "sites"] {
        api.create_namespace(namespace);
    }
    let definitions = "apply --server-side --force-conflicts -f crds/";
    run(&plane, "kubectl", definitions);
    let values = ["openshift", "trigger", "cluster-api"]
        .map(|name| format!("-f config/samples/values/{name}.yaml"))
        .join(" ");
    let changes = "image.tag=next,template.spec.maxAttempts=2,networkPolicy.enabled=true,\
        openshift.featureSets={Default},metrics.secure=true";
    let upgrade = format!(
        "upgrade {release} deploy/chart --reset-then-reuse-values {values} --set {changes}"
    );
    run(&plane, "helm", &upgrade);
    for namespace in [NAMESPACE, "openshift-machine-api", "sites"] {
        assert_eq!(template(namespace)["spec"]["maxAttempts"], 2);
    }
    let pod = &api.get(&deployment())["spec"]["template"]["spec"];
    let image = "localhost/two-node-remediation:next";
    assert_eq!(pod["containers"][0]["image"], image);
    assert!(items(&pod["containers"][0]["args"]).contains(&json!("--trigger-after=5m")));

    // A second installation would have a lock of its own.
    let mut second = plane.command("helm");
    second.args(["install", "second", "-n", "default"]);
    let refused = tools::output_of(second.arg(tools::repository("deploy/chart")));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("cannot be imported"));

    run(&plane, "helm", &format!("uninstall {release}"));
    assert!(template(NAMESPACE).is_null());
    assert_only_the_ledger_is_left(&plane, &ledger);
}

#[test]
fn install_yaml_applies_in_one_go_and_its_pod_is_restricted() {
    let plane = Cluster::empty();
    let api = &plane.api;
    run(&plane, "kubectl", "apply -f deploy/install.yaml");
    let ledger = create_ledger(&plane);

    let level = "pod-security.kubernetes.io/enforce=restricted";
    plane.kubectl(&["label", "namespace", NAMESPACE, level]);
    let metadata = json!({"name": "replica", "namespace": NAMESPACE});
    let pod = merged(
        api.get(&deployment())["spec"]["template"].take(),
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}),
    );
    let lax = json!({"spec": {"securityContext": {"runAsNonRoot": false}}});
    let dry_run = collection_path("v1", "Pod", Some(NAMESPACE)) + "?dryRun=All";
    wait_until("the level to be enforced", || {
        let reply = api.try_post(&dry_run, &merged(pod.clone(), &lax));
        reply.is_err_and(|refusal| refusal.message.contains("violates PodSecurity"))
    });
    api.create(&pod);

    let uninstall = |source| {
        let remove = format!("delete {source} -l app.kubernetes.io/name={NAMESPACE}");
        run(&plane, "kubectl", &remove);
        assert_only_the_ledger_is_left(&plane, &ledger);
    };
    uninstall("-f deploy/install.yaml");

    api.create_namespace("openshift-etcd");
    api.create_namespace("openshift-machine-api");
    run(&plane, "kubectl", "apply -k config/openshift");
    assert!(api.get(&deployment()).is_object());
    uninstall("-k config/openshift");
}
