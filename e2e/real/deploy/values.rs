//! The chart among other people's conventions: in their repository, under their chart, with their labels.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::deploy::chart::{EVERYTHING, only, pod_spec, render, template};
use crate::harness::json::{documents, items, text};
use crate::harness::process::scratch_dir;
use crate::harness::{NAMESPACE, tools};

/// The chart's objects with these values, on top of [`EVERYTHING`].
fn render_with(values: &Value) -> Vec<Value> {
    let folder = scratch_dir();
    let file = folder.path().join("values.json");
    fs::write(&file, values.to_string()).unwrap();
    let mut helm = template(&["--set", &EVERYTHING.join(",")]);
    documents(&tools::stdout_of(helm.arg("--values").arg(file)))
}

/// The volume that the container has at that path.
fn volume_at<'a>(pod: &'a Value, path: &str) -> &'a Value {
    let mut mounts = items(&pod["containers"][0]["volumeMounts"]).iter();
    let mount = mounts.find(|it| it["mountPath"] == path).expect(path);
    let mut volumes = items(&pod["volumes"]).iter();
    volumes.find(|it| it["name"] == mount["name"]).expect(path)
}

#[test]
fn a_copy_of_the_chart_works_as_a_subchart() {
    let parent = scratch_dir();
    let charts = parent.path().join("charts");
    fs::create_dir(&charts).unwrap();
    // This copies a symbolic link as a link, as Git does.
    let mut copy = tools::isolated(Path::new("cp"));
    copy.arg("-RP").arg(tools::repository("deploy/chart"));
    tools::stdout_of(copy.arg(charts.join(NAMESPACE)));
    let dependency =
        json!({"name": NAMESPACE, "version": "*", "alias": "tnr", "condition": "tnr.enabled"});
    let metadata = json!({
        "apiVersion": "v2", "name": "site", "version": "7.0.0", "appVersion": "7",
        "dependencies": [dependency],
    });
    fs::write(parent.path().join("Chart.yaml"), metadata.to_string()).unwrap();
    // What `helm create tnr` defines. Templates are shared among a chart and its subcharts.
    let helpers = ["name", "fullname", "chart", "labels", "selectorLabels"]
        .map(|name| format!(r#"{{{{ define "tnr.{name}" }}}}theirs{{{{ end }}}}"#));
    fs::create_dir(parent.path().join("templates")).unwrap();
    fs::write(
        parent.path().join("templates/_helpers.tpl"),
        helpers.concat(),
    )
    .unwrap();

    let values = EVERYTHING.map(|value| format!("tnr.{value}")).join(",");
    let mut helm = tools::isolated(&tools::tool("helm"));
    helm.args(["template", "site", "-n", NAMESPACE, "--include-crds"]);
    helm.args(["--set=global.site=edge,tnr.enabled=true", "--set", &values]);
    let nested = documents(&tools::stdout_of(helm.arg(parent.path())));
    let mut alone = template(&["--include-crds", "--set", &EVERYTHING.join(",")]);
    assert_eq!(nested, documents(&tools::stdout_of(&mut alone)));
}

#[test]
fn labels_and_annotations_reach_everything_and_leave_the_selector_alone() {
    let hostile = json!({"app.kubernetes.io/name": "theirs", "team": "edge"});
    let objects = render_with(&json!({
        "metrics": {"secure": true},
        "commonLabels": hostile,
        "commonAnnotations": {"owner": "ops", "ticket": "1"},
        "podLabels": {"app.kubernetes.io/name": "theirs", "tier": "true"},
        "podAnnotations": {"owner": "pod"},
    }));
    for object in &objects {
        let metadata = &object["metadata"];
        assert_eq!(metadata["labels"]["app.kubernetes.io/name"], NAMESPACE);
        assert_eq!(metadata["labels"]["team"], "edge", "{object}");
        assert_eq!(metadata["annotations"]["owner"], "ops", "{object}");
    }
    let deployment = &only(&objects, "Deployment")["spec"];
    let selector = json!({"app.kubernetes.io/name": NAMESPACE});
    assert_eq!(deployment["selector"]["matchLabels"], selector);
    let pod = json!({
        "labels": {"app.kubernetes.io/name": NAMESPACE, "team": "edge", "tier": "true"},
        "annotations": {"owner": "pod", "ticket": "1"},
    });
    assert_eq!(deployment["template"]["metadata"], pod);
}

#[test]
fn the_pod_takes_additions_and_keeps_its_own() {
    let toleration = json!({"key": "site", "operator": "Exists"});
    let variable = json!({"name": "TZ", "value": "UTC"});
    let objects = render_with(&json!({
        "tolerations": [toleration],
        "priorityClassName": "edge",
        "extraEnv": [variable],
        "extraVolumes": [{"name": "scratch", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
    }));
    let pod = pod_spec(&objects);
    assert_eq!(items(&pod["tolerations"])[2..], [toleration]);
    assert_eq!(pod["priorityClassName"], "edge");
    assert_eq!(items(&pod["containers"][0]["env"])[4..], [variable]);
    assert_eq!(volume_at(pod, "/scratch")["emptyDir"], json!({}));
    assert_eq!(volume_at(pod, "/state")["emptyDir"]["medium"], "Memory");

    let objects = render_with(&json!({"priorityClassName": ""}));
    assert!(pod_spec(&objects).get("priorityClassName").is_none());
}

#[test]
fn a_list_or_map_that_is_left_blank_is_empty() {
    let blank = "clusterAPI.namespaces=null,openshift.fencingSecretNames=null,tolerations=null,\
        commonLabels=null,commonAnnotations=null,podLabels=null,podAnnotations=null,\
        extraEnv=null,extraVolumes=null,extraVolumeMounts=null";
    let openshift = "openshift.enabled=true,openshift.nodeNames={a,b}";
    assert_eq!(render(&[openshift, blank]), render(&[openshift]));
}

#[test]
fn each_alert_links_to_its_section_of_the_runbooks() {
    let rules = |objects: Vec<Value>| only(&objects, "PrometheusRule")["spec"]["groups"].clone();
    let page = "https://wiki.example.com/view?page=$1&lang=en";
    let mut expected = rules(render(&EVERYTHING));
    for rule in expected[0]["rules"].as_array_mut().unwrap() {
        assert!(rule["annotations"].get("runbook_url").is_none());
        let anchor = text(&rule["alert"]).to_lowercase();
        rule["annotations"]["runbook_url"] = format!("{page}#{anchor}").into();
    }
    let linked = render_with(&json!({"prometheusRule": {"runbookURL": page}}));
    assert_eq!(rules(linked), expected);
}

#[test]
fn the_ca_bundle_is_the_named_one_or_else_openshifts() {
    let mounted = |objects: &[Value]| {
        let pod = pod_spec(objects);
        let mut variables = items(&pod["containers"][0]["env"]).iter();
        let directory = variables.find(|it| it["name"] == "SSL_CERT_DIR")?;
        Some(volume_at(pod, text(&directory["value"]))["configMap"]["name"].clone())
    };
    assert_eq!(mounted(&render(&[])), None);

    let objects = render(&["openshift.enabled=true"]);
    let injected = &only(&objects, "ConfigMap")["metadata"];
    let label = "config.openshift.io/inject-trusted-cabundle";
    assert_eq!(injected["labels"][label], "true");
    assert_eq!(mounted(&objects).unwrap(), injected["name"]);

    let objects = render(&["openshift.enabled=true,caBundle.configMap=company"]);
    assert_eq!(mounted(&objects).unwrap(), "company");
    assert!(objects.iter().all(|it| it["kind"] != "ConfigMap"));
}

#[test]
fn secure_metrics_on_openshift_use_its_serving_certificate() {
    let objects = render_with(&json!({"metrics": {"secure": true}}));
    let pod = pod_spec(&objects);
    let mut arguments = items(&pod["containers"][0]["args"]).iter().map(text);
    let directory = arguments.find_map(|it| it.strip_prefix("--metrics-cert-dir="));
    let annotations = &only(&objects, "Service")["metadata"]["annotations"];
    let issued = &annotations["service.beta.openshift.io/serving-cert-secret-name"];
    assert_eq!(
        volume_at(pod, directory.unwrap())["secret"],
        json!({"secretName": issued, "optional": true})
    );
    assert_eq!(
        only(&objects, "ServiceMonitor")["spec"]["endpoints"][0]["tlsConfig"]["ca"],
        json!({"configMap": {"name": "openshift-service-ca.crt", "key": "service-ca.crt"}})
    );
    assert!(
        !json!(render(&EVERYTHING))
            .to_string()
            .contains("tokenreviews")
    );
}
