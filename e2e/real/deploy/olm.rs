//! The OLM bundle. OLM itself does not run here, so the tests make the objects that it would.

use std::fs;

use serde_json::{Value, json};

use crate::deploy::chart::{only, read};
use crate::harness::check::{Verdict, report};
use crate::harness::examples::{control_plane_machine, example_template};
use crate::harness::json::{documents, items, merged, text};
use crate::harness::process::scratch_dir;
use crate::harness::remediation::{by_machine_health_check, quick_spec};
use crate::harness::{
    Api, Cluster, Launcher, MACHINE_NAMESPACE, NAMESPACE, NODE_A, NODE_B, Remediation, Site, crds,
    tools, wait_until,
};

/// The bundle's objects. OLM reads only the first of each file.
fn manifests() -> Vec<Value> {
    let files = fs::read_dir(tools::repository("bundle/manifests")).unwrap();
    let object_in = |path| {
        let mut objects = documents(&fs::read_to_string(&path).unwrap());
        assert_eq!(objects.len(), 1, "{path:?}");
        objects.remove(0)
    };
    files.map(|it| object_in(it.unwrap().path())).collect()
}

fn service_version() -> Value {
    only(&manifests(), "ClusterServiceVersion").clone()
}

fn examples() -> Vec<Value> {
    let annotation = &service_version()["metadata"]["annotations"]["alm-examples"];
    serde_json::from_str(text(annotation)).unwrap()
}

fn in_our_namespace(object: &Value) -> Value {
    merged(
        object.clone(),
        &json!({"metadata": {"namespace": NAMESPACE}}),
    )
}

#[test]
fn each_kind_is_owned_with_a_description_and_an_example() {
    let csv = service_version();
    assert_eq!(csv["spec"]["version"], env!("CARGO_PKG_VERSION"));
    let owned = items(&csv["spec"]["customresourcedefinitions"]["owned"]);
    let definitions = crds::ours();
    assert_eq!(owned.len(), definitions.len());
    for definition in definitions {
        assert!(manifests().contains(&definition));
        let kind = &definition["spec"]["names"]["kind"];
        let entry = only(owned, text(kind));
        assert_eq!(entry["name"], definition["metadata"]["name"]);
        assert!(!text(&entry["description"]).is_empty());
        only(&examples(), text(kind));
    }
}

#[test]
#[ignore = "needs TNR_SHARED"]
fn conformance_the_bundle_passes_a_strict_dry_run() {
    let shared = tools::shared().expect("TNR_SHARED");
    let upstream = fs::read_to_string(shared.join("upstream-crds/olm-clusterserviceversion.yaml"));
    let (mut definitions, mut objects): (Vec<_>, Vec<_>) = manifests()
        .into_iter()
        .partition(|it| it["kind"] == "CustomResourceDefinition");
    definitions.extend(documents(&upstream.unwrap()));
    let plane = Cluster::empty();
    plane.api.create_namespace(NAMESPACE);
    crds::install(&plane.api, &definitions);

    let file = plane.file("object.json");
    let dry_run = |object: &Value| {
        fs::write(&file, object.to_string()).unwrap();
        let mut kubectl = plane.command("kubectl");
        kubectl.args(["create", "--dry-run=server", "--validate=strict"]);
        tools::output_of(kubectl.args(["-n", NAMESPACE, "-f"]).arg(&file))
    };
    let csv = service_version();
    let deployment = &csv["spec"]["install"]["spec"]["deployments"][0];
    objects.push(json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": deployment["name"]},
        "spec": deployment["spec"],
    }));
    for object in objects.iter().chain(&examples()) {
        let output = dry_run(object);
        assert!(output.status.success(), "{}: {output:?}", object["kind"]);
    }
    let misspelt = merged(csv, &json!({"spec": {"instalModes": []}}));
    assert!(!dry_run(&misspelt).status.success());
}

/// Makes the roles and bindings that OLM makes for an operator in its own namespace.
fn grant_permissions(api: &Api, strategy: &Value) {
    for (field, kind, namespace) in [
        ("permissions", "Role", Some(NAMESPACE)),
        ("clusterPermissions", "ClusterRole", None),
    ] {
        let [permission] = items(&strategy[field]) else {
            panic!("{field} must be for one account");
        };
        let common = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "metadata": {"name": "from-olm", "namespace": namespace},
        });
        let role = json!({"kind": kind, "rules": permission["rules"]});
        let account = &permission["serviceAccountName"];
        let binding = json!({
            "kind": format!("{kind}Binding"),
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": "from-olm"},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": NAMESPACE}],
        });
        api.create(&merged(role, &common));
        api.create(&merged(binding, &common));
    }
}

/// Gives a process the variables of the example Subscription.
fn subscribed(launcher: Launcher) -> Launcher {
    let objects = documents(&read("config/olm/subscription.yaml"));
    let variables = items(&only(&objects, "Subscription")["spec"]["config"]["env"]);
    variables.iter().fold(launcher, |launcher, variable| {
        launcher.env(text(&variable["name"]), text(&variable["value"]))
    })
}

#[test]
fn tnr_works_with_the_bundles_rights_the_documented_roles_and_a_subscriptions_variables() {
    let site = Site::start();
    let strategy = &service_version()["spec"]["install"]["spec"];
    let pod = &strategy["deployments"][0]["spec"]["template"]["spec"];
    // Any further flag would win over the Subscription's variable.
    let arguments = json!([
        "run",
        "--state-dir=/state",
        "--metrics-bind-address=:8080",
        "--health-probe-bind-address=:8081",
    ]);
    assert_eq!(pod["containers"][0]["args"], arguments);
    let state = scratch_dir();
    let launcher = subscribed(site.tnr()).state_dir(state.path());

    site.cluster.remove_chart_rights();
    grant_permissions(&site.api, strategy);
    wait_until("the check to miss the Roles", || {
        let said = launcher.output(&["check"]).stdout;
        String::from_utf8_lossy(&said).contains("let tnr read openshift-etcd/")
    });
    let roles = read("config/olm/rbac.yaml");
    for object in documents(
        &roles
            .replace("master-0", NODE_A)
            .replace("master-1", NODE_B),
    ) {
        site.api.create(&object);
    }

    let quick = json!({"spec": {"template": {"spec": quick_spec(&json!({}))}}});
    let template = in_our_namespace(only(&examples(), "TwoNodeRemediationTemplate"));
    site.api.create(&merged(template, &quick));
    site.b.hang();
    let tnr = launcher.start();
    let triggered = Remediation::named(&site.api, NAMESPACE, NODE_B);
    triggered.wait_for_hold("DryRun");
    assert_eq!(site.b.resets(), [""; 0]);
    drop(tnr);

    let launcher = launcher.env("TNR_DRY_RUN", "False");
    let tnr = launcher.start();
    triggered.wait_until_gone();
    assert_eq!(site.b.resets(), ["ForceOff", "On"]);
    assert!(!tnr.log().contains("forbidden"), "{}", tnr.log());
    drop(tnr);

    let tnr = launcher.env("TNR_TRIGGER_TEMPLATE", "").start();
    site.api.create(&example_template(MACHINE_NAMESPACE));
    let machine = control_plane_machine(&site, &site.b);
    site.b.lose_kubelet();
    let request = by_machine_health_check(&machine, &quick_spec(&json!({})));
    Remediation::create(&site.api, &request).wait_until_gone();
    assert_eq!(site.b.resets()[2..], ["GracefulShutdown", "On"]);
    report(&site.tnr(), &[], Verdict::Pass);
    assert!(!tnr.log().contains("forbidden"), "{}", tnr.log());
}
