//! What the chart's roles allow, and what they do not.

use serde_json::{Value, json};

use crate::deploy::chart::{EVERYTHING, render};
use crate::harness::api::{collection_path, path_of};
use crate::harness::json::{items, text};
use crate::harness::remediation::by_hand;
use crate::harness::{
    API_VERSION, Cluster, ETCD_NAMESPACE, MACHINE_NAMESPACE, NAMESPACE, Setup, Site, wait_for,
};

#[test]
fn the_controller_reads_only_its_nodes_secrets() {
    let site = Site::start();
    let controller = site.api.with_token(site.cluster.service_account_token());
    let status = |path: &str| controller.try_get(path).map_or_else(|it| it.code, |_| 200);
    assert_eq!(status(&path_of(&site.a.secret())), 200);
    assert_eq!(status(&path_of(&site.b.secret())), 200);

    for (namespace, name) in [
        (ETCD_NAMESPACE, "etcd-signer"),
        (ETCD_NAMESPACE, "fencing-credentials-node-c"),
        (MACHINE_NAMESPACE, "master-user-data"),
    ] {
        let metadata = json!({"name": name, "namespace": namespace});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        assert_eq!(status(&path_of(&site.api.create(&secret))), 403, "{name}");
        let all = collection_path("v1", "Secret", Some(namespace));
        assert_eq!(status(&all), 403);
        assert_eq!(status(&format!("{all}?watch=1&timeoutSeconds=1")), 403);
    }

    let without_the_trigger = controller.try_create(&by_hand("node-b", &json!({})));
    assert_eq!(without_the_trigger.unwrap_err().code, 403);
}

/// Each rule on Secrets as `namespace: names`, with `*` for all.
fn readable_secrets(values: &[&str]) -> Vec<String> {
    let mut readable = Vec::new();
    for role in render(values) {
        let on_secrets = |rule: &&Value| items(&rule["resources"]).contains(&json!("secrets"));
        for rule in items(&role["rules"]).iter().filter(on_secrets) {
            assert_eq!(rule["verbs"], json!(["get"]));
            let names: Vec<_> = items(&rule["resourceNames"]).iter().map(text).collect();
            let names = if names.is_empty() { vec!["*"] } else { names };
            let namespace = text(&role["metadata"]["namespace"]);
            readable.push(format!("{namespace}: {}", names.join(" ")));
        }
    }
    readable
}

#[test]
fn secrets_are_granted_only_as_the_values_name_them() {
    let own = "two-node-remediation: *";
    assert_eq!(readable_secrets(&[]), [own]);
    // A rule whose list of names is empty would cover etcd's signing key.
    assert_eq!(readable_secrets(&["openshift.enabled=true"]), [own]);
    let names = "openshift.fencingSecretNames={fencing-credentials-c179},\
        openshift.bmcSecretNames={node-a-bmc}";
    assert_eq!(
        readable_secrets(&[&EVERYTHING[..], &[names]].concat()),
        [
            own,
            "openshift-etcd: fencing-credentials-c179 fencing-credentials-node-a fencing-credentials-node-b",
            "openshift-machine-api: node-a-bmc",
            "sites: *",
        ]
    );
}

#[test]
fn checkers_can_create_remediations_and_administrators_of_a_namespace_cannot() {
    let cluster = Cluster::pooled(&Setup::default());
    let _aggregator = cluster.start_controller_manager();
    let holder_of = |role: &str| {
        cluster.kubectl(&["create", "serviceaccount", role]);
        let what = format!("--clusterrole={role}");
        let who = format!("--serviceaccount=default:{role}");
        cluster.kubectl(&["create", "clusterrolebinding", role, &what, &who]);
        let token = cluster.api.token_of("default", role);
        cluster.api.with_token(&token)
    };

    for (role, label) in [
        ("capi", "cluster.x-k8s.io/aggregate-to-manager"),
        ("mhc", "rbac.ext-remediation/aggregate-to-ext-remediation"),
    ] {
        cluster.api.create(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": role},
            "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {label: "true"}}]},
        }));
        let checker = holder_of(role);
        let created = wait_for("the checker to gain its rights", || {
            checker.try_create(&by_hand("node-b", &json!({}))).ok()
        });
        let templates = collection_path(API_VERSION, "TwoNodeRemediationTemplate", Some(NAMESPACE));
        checker.list(&templates);
        checker.delete(&path_of(&created));
    }

    // `admin` includes `edit`.
    let admin = holder_of("admin");
    wait_for("admin to gain its rights", || {
        admin
            .try_get(&collection_path("v1", "Secret", Some(NAMESPACE)))
            .ok()
    });
    let refused = admin.try_create(&by_hand("node-b", &json!({})));
    assert_eq!(refused.unwrap_err().code, 403);
}
