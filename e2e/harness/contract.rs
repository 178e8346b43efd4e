//! What the tests rely on in an API server. This file is a part of both the `real` and the
//! `simulated` tests, so that the server in memory cannot drift from kube-apiserver.

use std::pin::pin;

use futures::TryStreamExt;
use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{WatchEvent, WatchParams};
use serde_json::{Value, json};

use crate::harness::api::{HttpError, collection_path, path, path_of};
use crate::harness::http::kube_client;
use crate::harness::json::{condition, items, merged, text};
use crate::harness::remediation::by_hand;
use crate::harness::{
    API_VERSION, Api, Cluster, ETCD_NAMESPACE, NAMESPACE, Setup, block_on, wait_for,
};

const JSON: &str = "application/json";

#[test]
fn the_api_server_keeps_its_contract() {
    let cluster = Cluster::pooled(&Setup::default());
    let api = &cluster.api;
    discovery(api);
    missing_things(api);
    defaults_and_pruning(api);
    status_and_generation(api);
    conflicts(api);
    finalizers(api);
    lists(api);
    built_in_kinds(api);
    other_patches(api);
    watches(&cluster);
    rights(&cluster);
}

/// The code and the `Status` of a request that must fail.
#[track_caller]
fn refusal(reply: Result<Value, HttpError>) -> (u16, Value) {
    let error = reply.expect_err("a refusal");
    (
        error.code,
        serde_json::from_str(&error.message).unwrap_or_default(),
    )
}

fn version(object: &Value) -> &str {
    text(&object["metadata"]["resourceVersion"])
}

fn names(objects: &[Value]) -> Vec<&str> {
    Vec::from_iter(objects.iter().map(|it| text(&it["metadata"]["name"])))
}

fn config_map(namespace: &str, name: &str, fields: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    merged(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
        &fields,
    )
}

fn discovery(api: &Api) {
    let group = api.get("/apis/remediation.twonode.io");
    assert_eq!(
        group["versions"],
        json!([{"groupVersion": API_VERSION, "version": "v1alpha1"}])
    );
    let served = api.get(&format!("/apis/{API_VERSION}"));
    for name in ["powerledgers", "powerledgers/status"] {
        let found = items(&served["resources"])
            .iter()
            .find(|it| it["name"] == name);
        assert_eq!(found.expect(name)["kind"], "PowerLedger");
    }
    assert_eq!(refusal(api.try_get("/apis/cluster.x-k8s.io")).0, 404);
}

/// `tnr` tells a missing object from a missing kind by the name in the answer.
fn missing_things(api: &Api) {
    let (code, status) = refusal(api.try_get(&path(API_VERSION, "PowerLedger", NAMESPACE, "none")));
    assert_eq!((code, text(&status["details"]["name"])), (404, "none"));
    assert_eq!(
        status["message"],
        r#"powerledgers.remediation.twonode.io "none" not found"#
    );
    let (code, status) = refusal(api.try_get(&path("example.com/v1", "Thing", NAMESPACE, "none")));
    assert_eq!((code, text(&status["details"]["name"])), (404, ""));
    assert_eq!(
        refusal(api.try_create(&config_map("nowhere", "a", json!({})))).0,
        404
    );
    assert_eq!(
        refusal(api.try_create(&config_map(NAMESPACE, "No Name", json!({})))).0,
        422
    );
}

fn defaults_and_pruning(api: &Api) {
    let created = api.create(&by_hand("defaults", &json!({"timeouts": {"boot": "1m"}})));
    let timeouts = &created["spec"]["timeouts"];
    assert_eq!([&timeouts["boot"], &timeouts["stable"]], ["1m", "1m"]);
    assert_eq!(created["spec"]["maxAttempts"], 3);
    let path = path_of(&created);
    let patched = api.patch(&path, &json!({"spec": {"timeouts": null, "unknown": 1}}));
    assert_eq!(patched["spec"]["timeouts"]["boot"], "20m");
    assert_eq!(patched["spec"].get("unknown"), None);
    for wrong in [
        json!({"maxAttempts": "three"}),
        json!({"pacemaker": "Never"}),
    ] {
        assert_eq!(
            refusal(api.try_patch(&path, &json!({"spec": wrong}))).0,
            422
        );
    }

    let metadata = json!({"name": "pruning", "namespace": NAMESPACE});
    let ledger = json!({"apiVersion": API_VERSION, "kind": "PowerLedger", "metadata": metadata});
    let path = path_of(&api.create(&ledger)) + "/status";
    let status = json!({"unknown": null, "dryRun": null, "nodes": {"a": null, "b": {"any": null}}});
    let patch = json!([{"op": "add", "path": "/status", "value": status}]);
    let stored = api.try_request(
        Method::PATCH,
        &path,
        Some(("application/json-patch+json", &patch)),
    );
    assert_eq!(
        stored.unwrap()["status"],
        json!({"unknown": null, "nodes": {"b": {"any": null}}})
    );
}

fn status_and_generation(api: &Api) {
    let object = merged(
        by_hand("status", &json!({})),
        &json!({"status": {"attempts": 1}}),
    );
    let created = api.try_create(&object).unwrap();
    assert_eq!(
        (created.get("status"), &created["metadata"]["generation"]),
        (None, &json!(1))
    );
    let path = path_of(&created);
    let both = |number| json!({"spec": {"maxAttempts": number}, "status": {"attempts": number}});
    let summary = |it: Value| {
        json!([
            it["spec"]["maxAttempts"],
            it["status"]["attempts"],
            it["metadata"]["generation"]
        ])
    };
    assert_eq!(
        summary(api.patch(&format!("{path}/status"), &both(1))),
        json!([3, 1, 1])
    );
    assert_eq!(summary(api.patch(&path, &both(2))), json!([2, 1, 2]));
    let labelled = api.patch(&path, &json!({"metadata": {"labels": {"a": "b"}}}));
    assert_eq!(labelled["metadata"]["generation"], 2);

    assert_eq!(version(&api.patch(&path, &both(2))), version(&labelled));
    let dry = api.patch(&format!("{path}?dryRun=All"), &both(4));
    assert_eq!(dry["spec"]["maxAttempts"], 4);
    assert_eq!(version(&api.get(&path)), version(&labelled));
}

fn conflicts(api: &Api) {
    let object = by_hand("conflicts", &json!({}));
    let old = api.create(&object);
    let (code, status) = refusal(api.try_create(&object));
    assert_eq!((code, text(&status["reason"])), (409, "AlreadyExists"));
    let path = path_of(&old);
    let status_path = format!("{path}/status");
    let replace = |object: &Value| api.try_request(Method::PUT, &status_path, Some((JSON, object)));
    let new = replace(&merged(old.clone(), &json!({"status": {"attempts": 1}}))).unwrap();
    assert_ne!(version(&new), version(&old));

    let metadata = |fields: &Value| json!({"metadata": fields});
    let outdated = json!({"resourceVersion": version(&old)});
    let other = json!({"uid": "11111111-2222-4333-8444-555555555555"});
    assert_eq!(refusal(replace(&old)).0, 409);
    assert_eq!(
        refusal(replace(&merged(new.clone(), &metadata(&other)))).0,
        409
    );
    assert_eq!(refusal(replace(&object)).0, 422);
    assert_eq!(refusal(api.try_patch(&path, &metadata(&outdated))).0, 409);
    assert_eq!(
        refusal(api.try_patch(&status_path, &metadata(&outdated))).0,
        409
    );
    assert_eq!(refusal(api.try_patch(&path, &metadata(&other))).0, 422);
    let delete = |preconditions: &Value| {
        let options = json!({"preconditions": preconditions});
        api.try_request(Method::DELETE, &path, Some((JSON, &options)))
    };
    assert_eq!(refusal(delete(&outdated)).0, 409);
    assert_eq!(refusal(delete(&other)).0, 409);
    delete(&json!({"uid": new["metadata"]["uid"], "resourceVersion": version(&new)})).unwrap();
    assert_eq!(refusal(replace(&new)).0, 404);
    assert_ne!(
        api.create(&object)["metadata"]["uid"],
        old["metadata"]["uid"]
    );
}

fn finalizers(api: &Api) {
    let with = |names: &[&str]| json!({"metadata": {"finalizers": names}});
    let created = api.create(&merged(
        by_hand("finalizers", &json!({})),
        &with(&["a.io/b"]),
    ));
    let path = path_of(&created);
    assert_eq!(
        api.patch(&path, &with(&[]))["metadata"].get("finalizers"),
        None
    );
    api.patch(&path, &with(&["a.io/b"]));
    api.delete(&path);
    let deleting = api.get(&path);
    assert!(deleting["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(deleting["metadata"]["generation"], 2);
    assert_eq!(
        refusal(api.try_patch(&path, &with(&["a.io/b", "a.io/c"]))).0,
        422
    );
    api.patch(&path, &with(&[]));
    assert_eq!(api.get(&path), Value::Null);
}

fn lists(api: &Api) {
    api.create_namespace("lists");
    for (name, labels) in [
        ("c", json!({"x": "1"})),
        ("a", json!({"x": "2"})),
        ("b", json!({})),
    ] {
        api.create(&config_map(
            "lists",
            name,
            json!({"metadata": {"labels": labels}}),
        ));
    }
    let all = collection_path("v1", "ConfigMap", Some("lists"));
    for (query, expected) in [
        ("", &["a", "b", "c"][..]),
        ("labelSelector=x", &["a", "c"]),
        ("labelSelector=!x", &["b"]),
        ("labelSelector=x%3D1", &["c"]),
        ("labelSelector=x,x!%3D1", &["a"]),
        ("fieldSelector=metadata.name%3Db", &["b"]),
    ] {
        assert_eq!(
            names(&api.list(&format!("{all}?{query}"))),
            expected,
            "{query}"
        );
    }

    let first = api.get(&format!("{all}?limit=2"));
    api.create(&config_map("lists", "d", json!({})));
    let token = text(&first["metadata"]["continue"]);
    let second = api.get(&format!("{all}?limit=2&continue={token}"));
    assert_eq!(names(items(&first["items"])), ["a", "b"]);
    assert_eq!(names(items(&second["items"])), ["c"]);
    assert_eq!(text(&second["metadata"]["continue"]), "");
    assert_eq!(version(&second), version(&first));
}

fn built_in_kinds(api: &Api) {
    let metadata = json!({"name": "a", "namespace": NAMESPACE});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": "value"}});
    let secret = api.create(&secret);
    assert_eq!(
        (&secret["data"], secret.get("stringData")),
        (&json!({"key": "dmFsdWU="}), None)
    );

    api.create(&json!({
        "apiVersion": "events.k8s.io/v1", "kind": "Event", "metadata": metadata,
        "eventTime": "2027-01-01T00:00:00.000000Z", "type": "Normal", "action": "Act",
        "reason": "Why", "note": "A note.", "reportingController": "a.io/b", "reportingInstance": "c",
        "regarding": {"kind": "Secret", "name": "a", "namespace": NAMESPACE},
    }));
    let [event] = &api.list("/api/v1/events?fieldSelector=reason%3DWhy")[..] else {
        panic!("the core API lists the Event once");
    };
    let fields = [
        &event["message"],
        &event["involvedObject"]["name"],
        &event["reportingComponent"],
    ];
    assert_eq!(fields, ["A note.", "a", "a.io/b"]);

    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "status": status});
    let node = api.try_create(&node).unwrap();
    assert_eq!(condition(&node, "Ready")["status"], "True");
    let emptied = api.patch(
        &path_of(&node),
        &json!({"spec": {"taints": []}, "status": null}),
    );
    assert_eq!(
        (&emptied["spec"], &emptied["status"]),
        (&json!({}), &node["status"])
    );
}

/// The patches that only the harness sends.
fn other_patches(api: &Api) {
    let patch = json!({"status": {"conditions": [{"type": "DiskPressure", "status": "False"}]}});
    let body = Some(("application/strategic-merge-patch+json", &patch));
    let node = api
        .try_request(Method::PATCH, "/api/v1/nodes/a/status", body)
        .unwrap();
    assert_eq!(items(&node["status"]["conditions"]).len(), 2);

    let applied = |data| api.apply(&config_map(NAMESPACE, "applied", json!({"data": data})));
    let path = path_of(&applied(json!({"a": "1", "b": "1"})));
    api.patch(&path, &json!({"data": {"c": "1"}}));
    assert_eq!(
        applied(json!({"a": "2"}))["data"],
        json!({"a": "2", "c": "1"})
    );

    // A null is left out of a map that the same patch creates.
    let patch = json!({"metadata": {"labels": {"kept": "1", "never": null}}});
    assert_eq!(
        api.patch(&path, &patch)["metadata"]["labels"],
        json!({"kept": "1"})
    );
}

/// A watch reports the changes since its revision in order, and ends after its timeout.
fn watches(cluster: &Cluster) {
    let api = &cluster.api;
    api.create_namespace("watches");
    let start = api.create(&config_map("watches", "earlier", json!({})));
    let path = path_of(&api.create(&config_map("watches", "a", json!({}))));
    api.create(&config_map("lists", "elsewhere", json!({})));
    api.patch(&path, &json!({"data": {"a": "1"}}));

    let config_maps = kube::Api::<ConfigMap>::namespaced(kube_client(cluster), "watches");
    let since = version(&start).to_owned();
    let seen = block_on(async move {
        let params = WatchParams::default().timeout(2).disable_bookmarks();
        let mut events = pin!(config_maps.watch(&params, &since).await.unwrap());
        config_maps.delete("a", &Default::default()).await.unwrap();
        let mut seen = Vec::new();
        while let Some(event) = events.try_next().await.unwrap() {
            seen.push(match event {
                WatchEvent::Added(it) => ("added", it.data.is_some()),
                WatchEvent::Modified(it) => ("modified", it.data.is_some()),
                WatchEvent::Deleted(it) => ("deleted", it.data.is_some()),
                other => panic!("{other:?}"),
            });
        }
        seen
    });
    assert_eq!(
        seen,
        [("added", false), ("modified", true), ("deleted", true)]
    );
}

fn rights(cluster: &Cluster) {
    let api = cluster.api.with_token(cluster.service_account_token());
    let user = format!("system:serviceaccount:{NAMESPACE}:{NAMESPACE}");
    let secret = |name| api.try_get(&path("v1", "Secret", ETCD_NAMESPACE, name));
    // The real server takes a moment to learn of new roles.
    wait_for("the chart's rights", || {
        (refusal(secret("fencing-credentials-node-a")).0 == 404).then_some(())
    });
    let (code, status) = refusal(secret("other"));
    let message = format!(
        r#"secrets "other" is forbidden: User "{user}" cannot get resource "secrets" in API group "" in the namespace "{ETCD_NAMESPACE}""#
    );
    assert_eq!((code, text(&status["message"])), (403, message.as_str()));
    assert_eq!(refusal(api.try_get("/api/v1/secrets")).0, 403);
    assert_eq!(refusal(api.try_get("/apis/example.com/v1/things")).0, 403);
    assert_eq!(
        refusal(api.with_token("wrong").try_get("/api/v1/nodes")).0,
        401
    );

    let review = |api_version, kind, fields: Value| {
        let review = merged(json!({"apiVersion": api_version, "kind": kind}), &fields);
        let answer = api.try_post(&collection_path(api_version, kind, None), &review);
        answer.unwrap()["status"].take()
    };
    let status = review("authentication.k8s.io/v1", "SelfSubjectReview", json!({}));
    assert_eq!(status["userInfo"]["username"], user);
    let spec = json!({"spec": {"namespace": ETCD_NAMESPACE}});
    let status = review("authorization.k8s.io/v1", "SelfSubjectRulesReview", spec);
    let mut rules = items(&status["resourceRules"]).iter();
    let rule = rules.find(|it| it["resources"] == json!(["secrets"]));
    let names = items(&rule.expect("a rule for Secrets")["resourceNames"]);
    assert!(names.contains(&json!("fencing-credentials-node-a")));
}
