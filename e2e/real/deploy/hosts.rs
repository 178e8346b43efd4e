//! What `hosts.enabled` adds to the chart. `e2e/pacemaker/installer/` and `e2e/host/` run it.

use serde_json::{Value, json};

use crate::deploy::chart::{only, render, template};
use crate::harness::json::{documents, items, text};
use crate::harness::tools;

/// The chart's objects in a cluster that is known to serve these APIs. With none, no cluster is known.
fn render_in(apis: &[&str], values: &str) -> Vec<Value> {
    let mut helm = template(&["--set", "hosts.enabled=true", "--set", values]);
    helm.args(apis.iter().flat_map(|it| ["--api-versions", it]));
    documents(&tools::stdout_of(&mut helm))
}

#[test]
fn nothing_that_is_openshifts_is_made_or_made_writable_there() {
    const ANY: &str = "apps/v1/Deployment";
    const OPENSHIFT: &str = "apps/v1/Deployment,operator.openshift.io/v1";
    // The APIs, the values, and whether there are the namespace, the CRD, the voters' rights and the SCC.
    let rows: [(&[&str], _, _); 7] = [
        (&[], "openshift.enabled=false", [false, false, true, false]),
        (&[ANY], "openshift.enabled=false", [true, true, true, false]),
        (&[ANY], "hosts.etcd.endpoint=", [true, true, false, false]),
        (&[], "openshift.enabled=true", [false, false, false, true]),
        (
            &[OPENSHIFT],
            "openshift.enabled=true",
            [false, true, false, true],
        ),
        (
            &[OPENSHIFT, "etcd.openshift.io/v1"],
            "openshift.enabled=true",
            [false, false, false, true],
        ),
        (
            &[OPENSHIFT, "etcd.openshift.io/v1alpha1"],
            "openshift.enabled=false",
            [false, false, false, true],
        ),
    ];
    for (apis, values, expected) in rows {
        let objects = render_in(apis, values);
        let has = |kind| objects.iter().any(|it| it["kind"] == kind);
        let grants = |resource, verb| {
            let mut rules = objects.iter().flat_map(|it| items(&it["rules"]));
            rules.any(|it| {
                it["resources"] == json!([resource]) && items(&it["verbs"]).contains(&json!(verb))
            })
        };
        let found = [
            has("Namespace"),
            has("CustomResourceDefinition"),
            grants("configmaps", "update"),
            grants("securitycontextconstraints", "use"),
        ];
        assert_eq!(found, expected, "{apis:?}, {values}");
        let pod = only(&objects, "DaemonSet")["spec"]["template"].to_string();
        assert_eq!(pod.contains("--etcd-key="), expected[2], "{pod}");
    }
}

#[test]
fn the_hosts_are_changed_one_at_a_time_by_a_container_that_then_ends() {
    let objects = render(&["hosts.enabled=true", "commonLabels.team=edge"]);
    let set = &only(&objects, "DaemonSet")["spec"];
    assert_eq!(
        set["updateStrategy"]["rollingUpdate"],
        json!({"maxSurge": 0, "maxUnavailable": 1})
    );
    let pod = &set["template"]["spec"];
    let controller = &only(&objects, "Deployment")["spec"];
    assert_eq!(
        pod["initContainers"][0]["image"],
        controller["template"]["spec"]["containers"][0]["image"]
    );
    let lasting = pod["containers"].to_string();
    assert!(
        !lasting.contains("privileged") && !lasting.contains("/host"),
        "{lasting}"
    );

    let (labels, name) = (
        &set["template"]["metadata"]["labels"],
        "app.kubernetes.io/name",
    );
    assert_eq!(labels["team"], "edge");
    assert_ne!(labels[name], controller["selector"]["matchLabels"][name]);
}

#[test]
fn nothing_is_privileged_by_default_or_for_an_install_by_hand() {
    for values in [
        &[][..],
        &[
            "hosts.enabled=true",
            "hosts.action=none",
            "openshift.enabled=true",
        ],
    ] {
        let objects = render(values);
        assert!(!json!(objects).to_string().contains("privileged"));
        let secrets = objects.iter().filter(|it| text(&it["kind"]) == "Secret");
        assert_eq!(secrets.count(), if values.is_empty() { 0 } else { 2 });
    }
}

#[test]
fn an_uninstall_that_no_pod_would_carry_out_is_refused() {
    let output = tools::output_of(&mut template(&["--set", "hosts.action=uninstall"]));
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(error.contains("needs hosts.enabled=true"), "{error}");
}
