//! What the chart renders, and the files that derive from it.

use std::env;

use serde_json::{Value, json};

use crate::deploy::chart::{EVERYTHING, only, pod_spec, read, render, template};
use crate::harness::json::{documents, items, text};
use crate::harness::tools;

const FEATURE_SET: &str = "release.openshift.io/feature-set";

#[test]
fn generated_files_match_the_chart() {
    let helm = tools::tool("helm");
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = helm.parent().map(Into::into).into_iter();
    let path = env::join_paths(folders.chain(env::split_paths(&path))).unwrap();
    let mut script = tools::isolated(&tools::repository("deploy/generate.sh"));
    tools::stdout_of(script.arg("--check").env("PATH", path));
}

#[test]
fn the_chart_has_the_version_of_the_package() {
    let chart = &documents(&read("deploy/chart/Chart.yaml"))[0];
    assert_eq!(chart["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

/// Builds these entry points, and compares all but the Namespace with the chart's objects.
fn assert_same_as_chart(entry_points: &[&str], helm_arguments: &[&str]) {
    let comparable = |yaml: String| {
        let mut objects = documents(&yaml);
        objects.retain(|it| it["kind"] != "Namespace");
        objects.sort_by_key(|it| format!("{} {}", it["kind"], it["metadata"]));
        objects
    };
    let build = |entry_point: &&str| {
        let mut kustomize = tools::isolated(&tools::tool("kustomize"));
        tools::stdout_of(kustomize.arg("build").arg(tools::repository(entry_point)))
    };
    let built: Vec<_> = entry_points.iter().map(build).collect();
    let mut helm = template(&["--include-crds", "--set=template.create=false"]);
    let rendered = comparable(tools::stdout_of(helm.args(helm_arguments)));
    let built = comparable(built.join("---\n"));
    for (built, rendered) in built.iter().zip(&rendered) {
        assert_eq!(built, rendered, "{entry_points:?}");
    }
    assert_eq!(built.len(), rendered.len(), "{entry_points:?}");
}

#[test]
fn each_kustomize_entry_point_gives_what_the_chart_gives() {
    assert_same_as_chart(&["config/default"], &[]);
    for name in ["openshift", "trigger"] {
        let values = format!("--values=config/samples/values/{name}.yaml");
        assert_same_as_chart(&[&format!("config/{name}")], &[&values]);
    }
    assert_same_as_chart(
        &["config/default", "config/monitoring"],
        &["--set=serviceMonitor.enabled=true,prometheusRule.enabled=true"],
    );
}

#[test]
fn each_node_gets_one_replica_and_a_rollout_needs_no_third() {
    let objects = render(&[]);
    let deployment = &only(&objects, "Deployment")["spec"];
    assert_eq!(deployment["replicas"], 2);
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": deployment["selector"], "matchLabelKeys": ["pod-template-hash"]});
    assert_eq!(
        pod_spec(&objects)["affinity"]["podAntiAffinity"],
        json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]})
    );
    assert_eq!(
        deployment["strategy"]["rollingUpdate"],
        json!({"maxSurge": 0, "maxUnavailable": 1})
    );
    assert_eq!(
        only(&objects, "PodDisruptionBudget")["spec"],
        json!({
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
            "selector": deployment["selector"],
        })
    );
}

#[test]
fn the_pod_suits_openshift_control_plane_nodes() {
    let objects = render(&[]);
    let pod = pod_spec(&objects);
    assert_eq!(pod["priorityClassName"], "system-cluster-critical");
    let tolerated = items(&pod["tolerations"]).iter().map(|it| text(&it["key"]));
    assert_eq!(
        tolerated.collect::<Vec<_>>(),
        ["control-plane", "master"].map(|role| format!("node-role.kubernetes.io/{role}"))
    );
    for assigned_by_openshift in ["runAsUser", "runAsGroup", "fsGroup"] {
        assert!(!pod.to_string().contains(assigned_by_openshift));
    }
    let container = &pod["containers"][0];
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    assert_eq!(container["livenessProbe"]["httpGet"]["path"], "/healthz");
    assert_eq!(pod["volumes"][0]["emptyDir"]["medium"], "Memory");
    assert!(pod["terminationGracePeriodSeconds"].as_u64() > Some(25));
}

#[test]
fn the_pod_can_use_host_routes_and_a_mirrored_image() {
    let digest = format!("sha256:{}", "ab".repeat(32));
    let objects = render(&[
        "hostNetwork=true,openshift.enabled=true",
        &format!("image.repository=example.com/tnr,image.tag=unused,image.digest={digest}"),
    ]);
    let pod = pod_spec(&objects);
    assert_eq!(pod["hostNetwork"], true);
    let image = format!("example.com/tnr@{digest}");
    assert_eq!(pod["containers"][0]["image"], image);
    let may_use_it = |objects: Vec<Value>| json!(objects).to_string().contains("hostnetwork-v2");
    assert!(may_use_it(objects));
    assert!(!may_use_it(render(&EVERYTHING)));
}

#[test]
fn every_watched_namespace_gets_the_template_once() {
    let objects = render(&[
        "openshift.enabled=true,template.spec.maxAttempts=2",
        "clusterAPI.namespaces={sites,two-node-remediation}",
    ]);
    let templates = objects
        .iter()
        .filter(|it| it["kind"] == "TwoNodeRemediationTemplate")
        .inspect(|it| assert_eq!(it["metadata"]["name"], "power-cycle"))
        .inspect(|it| assert_eq!(it["spec"]["template"]["spec"], json!({"maxAttempts": 2})));
    let namespaces = templates.map(|it| text(&it["metadata"]["namespace"]));
    let namespaces = namespaces.collect::<Vec<_>>().join(",");
    let watched = "two-node-remediation,openshift-machine-api,sites";
    assert_eq!(namespaces, watched);
    let arguments = items(&pod_spec(&objects)["containers"][0]["args"]);
    assert!(arguments.contains(&json!(format!("--watch-namespace={watched}"))));
    assert!(arguments.contains(&json!("--fleet-namespace=sites,two-node-remediation")));
}

#[test]
fn the_scraper_the_api_dns_and_the_bmcs_are_reachable() {
    let objects = render(&[&EVERYTHING[..], &["networkPolicy.egressPorts={443,8000}"]].concat());
    let service = only(&objects, "Service");
    let monitor = &only(&objects, "ServiceMonitor")["spec"];
    assert_eq!(
        monitor["selector"]["matchLabels"],
        service["metadata"]["labels"]
    );
    // OpenShift's user-workload monitoring refuses bearerTokenFile.
    let endpoint = json!({"port": service["spec"]["ports"][0]["name"], "interval": "30s"});
    assert_eq!(monitor["endpoints"], json!([endpoint]));

    let policy = &only(&objects, "NetworkPolicy")["spec"];
    let scraped = json!({"protocol": "TCP", "port": service["spec"]["ports"][0]["targetPort"]});
    assert_eq!(policy["ingress"], json!([{"ports": [scraped]}]));
    let ports = items(&policy["egress"]).iter();
    let ports = ports.flat_map(|rule| items(&rule["ports"]).iter().map(|it| it["port"].clone()));
    assert_eq!(
        ports.collect::<Value>(),
        json!([53, 53, 5353, 5353, 443, 8000])
    );
}

#[test]
fn feature_sets_mark_every_manifest_or_none() {
    assert!(!json!(render(&EVERYTHING)).to_string().contains(FEATURE_SET));
    let sets = "openshift.featureSets={TechPreviewNoUpgrade,DevPreviewNoUpgrade}";
    let objects = render(&[&EVERYTHING[..], &[sets]].concat());
    for object in &objects {
        let marked = &object["metadata"]["annotations"][FEATURE_SET];
        assert_eq!(
            marked, "TechPreviewNoUpgrade,DevPreviewNoUpgrade",
            "{object}"
        );
    }
    let is_definition = |it: &&Value| it["kind"] == "CustomResourceDefinition";
    assert_eq!(objects.iter().filter(is_definition).count(), 3);
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (value, name) in [
        ("openshift.featureSets={Default,TechPreview}", "featureSets"),
        ("openshift.nodeName=master-0", "nodeName"),
        ("openshift.nodeNames={Master_0}", "nodeNames"),
        (
            "openshift.fencingSecretNames={etcd-signer}",
            "fencingSecret",
        ),
        ("clusterAPI.namespaces={*}", "namespaces"),
        ("image.digest=latest", "digest"),
        ("trigger.after=soon", "after"),
        ("ports.health=8080", "ports.health"),
        ("metrics.secure=true", "metrics.certSecret"),
        ("metrics.certSecret=tls", "metrics.secure"),
        ("tolerations[0].operator=Exists", "out-of-service"),
        ("extraEnv[0].name=NODE_NAME", "NODE_NAME"),
        ("extraEnv[0].name=TNR_DRY_RUN", "TNR_DRY_RUN"),
        ("commonLabels.version=1", "commonLabels"),
        ("metrics=null", "missing property 'metrics'"),
        ("prometheusRule.runbookURL=wiki/runbooks", "runbookURL"),
    ] {
        let output = tools::output_of(&mut template(&["--set", value]));
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{value} was accepted");
        assert!(error.contains(name), "{value}: {error}");
    }
}
