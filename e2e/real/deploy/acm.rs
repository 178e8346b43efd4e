//! The samples for an ACM hub, as far as they can be tried without one.

use std::fs;

use serde_json::{Value, json};

use crate::deploy::chart::{only, render};
use crate::harness::api::{collection_path, path};
use crate::harness::cluster_api::Manifests;
use crate::harness::examples::create_template;
use crate::harness::json::{documents, items, merged};
use crate::harness::{
    API_VERSION, Cluster, NAMESPACE, NODE_A, NODE_B, Setup, Site, assert_mentions, tools,
    wait_until,
};

const SITE: &str = "edge-17";

fn sample(name: &str) -> String {
    tools::repository(&format!("config/samples/{name}.yaml"))
        .display()
        .to_string()
}

/// One cluster plays the hub and its site.
#[test]
fn the_samples_make_a_site_and_open_no_other_namespaces_secrets() {
    let values: Value = documents(&fs::read_to_string(sample("values/acm")).unwrap()).remove(0);
    assert_eq!(values, json!({"fleet": {"namespaces": ["*"]}}));
    let setup = Setup::default()
        .with_value("trigger.enabled=true")
        .with_value("fleet.namespaces={*}");
    let site = Site::on(Cluster::pooled(&setup));
    let (cluster, api) = (&site.cluster, &site.api);
    create_template(&site, "power-cycle", &json!({}));
    api.create_namespace(SITE);
    let manifests = Manifests {
        version: "v1beta2",
        namespace: SITE.into(),
        cluster: SITE.into(),
    };
    for host in [&site.a, &site.b] {
        api.create(&manifests.fencing_credentials(&host.name, &host.bmc));
    }
    api.create(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "edge-17-admin-kubeconfig", "namespace": SITE},
        "stringData": {"kubeconfig": cluster.kubeconfig_for(&api.url, &api.token, "default").to_string()},
    }));
    cluster.kubectl(&["apply", "--server-side", "-f", &sample("acm/site-secret")]);
    cluster.kubectl(&["apply", "-f", &sample("acm/rights")]);

    let launcher = site.tnr().args(&[
        "--trigger-template=power-cycle",
        "--fleet-namespace=*",
        "--probe-interval=2s",
    ]);
    let _replicas = [NODE_A, NODE_B].map(|node| launcher.clone().on_node(node).start());
    let ledger = path(API_VERSION, "PowerLedger", SITE, SITE);
    wait_until("the site to be ready", || {
        api.get(&ledger)["status"]["readiness"]["ready"] == true
    });
    let paused = tools::stdout_of(&mut site.tnr().command(&[
        "pause",
        "--for=1h",
        "--cluster=edge-17/edge-17",
    ]));
    assert_mentions(&paused, &["has seen the pause"]);
    wait_until("the site's own controller to obey", || {
        site.ledger()["readiness"]["reason"] == "Paused"
    });
    tools::stdout_of(&mut site.tnr().command(&["resume", "--cluster=edge-17/edge-17"]));
    wait_until("it to be ready again", || {
        site.ledger()["readiness"]["ready"] == true
    });

    let controller = api.with_token(cluster.service_account_token());
    for namespace in [None, Some("default")] {
        let refused = controller.try_get(&collection_path("v1", "Secret", namespace));
        assert_eq!(refused.unwrap_err().code, 403);
    }

    // What the Policy demands must be a part of what a ready site has.
    let policy = documents(&fs::read_to_string(sample("acm/policy")).unwrap());
    let inner = &only(&policy, "Policy")["spec"]["policy-templates"][0]["objectDefinition"];
    let [of_ledger, of_deployment] = items(&inner["spec"]["object-templates"]) else {
        panic!("two demands: {inner}");
    };
    let real = api.get(&site.ledger_path());
    assert_eq!(merged(real.clone(), &of_ledger["objectDefinition"]), real);
    let (objects, wanted) = (render(&[]), &of_deployment["objectDefinition"]);
    let deployment = only(&objects, "Deployment");
    assert_eq!(
        wanted["metadata"],
        json!({"name": deployment["metadata"]["name"], "namespace": NAMESPACE})
    );
    assert_eq!(
        wanted["status"]["availableReplicas"],
        deployment["spec"]["replicas"]
    );
}
