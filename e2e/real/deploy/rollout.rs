//! An upgrade while a node is down, under Kubernetes' own controllers and scheduler. The test plays the
//! kubelets, and no container runs.

use serde_json::{Value, json};

use crate::deploy::chart::{only, render};
use crate::harness::api::{collection_path, path_of};
use crate::harness::json::{condition, items, merged, text};
use crate::harness::process::Process;
use crate::harness::{Cluster, NAMESPACE, NODE_A, NODE_B, tools, wait_until};

/// The tag of an image that cannot be pulled.
const UNPULLABLE: &str = "unpullable";

struct Rollout {
    /// The nodes whose kubelets run.
    alive: Vec<&'static str>,
    _processes: [Process; 2],
    cluster: Cluster,
}

impl Rollout {
    /// Installs the tag `old` on two nodes, and then lets node-b die without Kubernetes noticing.
    fn start() -> Self {
        let cluster = Cluster::empty();
        let api = &cluster.api;
        api.create_namespace(NAMESPACE);
        let controllers = cluster.start_controller_manager_with(",deployment,replicaset");
        let mut scheduler = tools::isolated(&tools::tool("kube-scheduler"));
        // The tests' API server leaves out the group that this feature would wait for.
        scheduler.arg("--feature-gates=DynamicResourceAllocation=false");
        scheduler.args(["--leader-elect=false", "--secure-port=0", "--kubeconfig"]);
        let scheduler = Process::spawn(scheduler.arg(cluster.kubeconfig())).quiet();
        for name in [NODE_A, NODE_B] {
            let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
            let node =
                api.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
            let room = json!({"cpu": "2", "memory": "8Gi", "pods": "10"});
            let ready = json!([{"type": "Ready", "status": "True"}]);
            api.patch_status(
                &path_of(&node),
                &json!({"capacity": room, "allocatable": room, "conditions": ready}),
            );
        }
        api.create(only(&render(&[]), "ServiceAccount"));
        let mut rollout = Self {
            alive: vec![NODE_A, NODE_B],
            _processes: [controllers, scheduler],
            cluster,
        };
        rollout.upgrade("old");
        rollout.wait_until("both replicas", |it| {
            it.working() == ["node-a old", "node-b old"]
        });
        rollout.alive.pop();
        rollout
    }

    fn upgrade(&self, tag: &str) {
        let objects = render(&[&format!("image.tag={tag},priorityClassName=")]);
        self.cluster.api.apply(only(&objects, "Deployment"));
    }

    fn pods(&self) -> Vec<Value> {
        let pods = self
            .cluster
            .api
            .list(&collection_path("v1", "Pod", Some(NAMESPACE)));
        // The items of a list of a built-in kind do not say what they are.
        let typed = |pod| merged(pod, &json!({"apiVersion": "v1", "kind": "Pod"}));
        pods.into_iter().map(typed).collect()
    }

    fn pods_on(&self, node: &str) -> impl Iterator<Item = Value> {
        self.pods()
            .into_iter()
            .filter(move |it| it["spec"]["nodeName"] == node)
    }

    /// The node and the tag of each replica that really runs.
    fn working(&self) -> Vec<String> {
        let mut working = Vec::new();
        for node in &self.alive {
            let pods = self
                .pods_on(node)
                .filter(|it| is_ready(it) && !is_deleting(it));
            working.extend(pods.map(|it| format!("{node} {}", tag(&it))));
        }
        working.sort();
        working
    }

    /// Waits, while the living kubelets start and stop their pods.
    #[track_caller]
    fn wait_until(&self, what: &str, predicate: impl Fn(&Self) -> bool) {
        wait_until(what, || {
            if predicate(self) {
                return true;
            }
            for pod in self.alive.iter().flat_map(|node| self.pods_on(node)) {
                if is_deleting(&pod) {
                    self.cluster
                        .api
                        .delete(&format!("{}?gracePeriodSeconds=0", path_of(&pod)));
                } else if tag(&pod) != UNPULLABLE && !is_ready(&pod) {
                    self.set_ready(&pod, "True");
                }
            }
            false
        });
    }

    fn set_ready(&self, pod: &Value, status: &str) {
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": status}]});
        self.cluster.api.patch_status(&path_of(pod), &status);
    }

    /// Does what Kubernetes does within a minute of a node's death.
    fn notice_death(&self) {
        self.cluster.kubectl(&["cordon", NODE_B]);
        self.pods_on(NODE_B)
            .for_each(|pod| self.set_ready(&pod, "False"));
    }
}

fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True"
}

fn is_deleting(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

fn tag(pod: &Value) -> &str {
    let image = text(&items(&pod["spec"]["containers"])[0]["image"]);
    image.rsplit(':').next().unwrap_or_default()
}

#[test]
fn the_only_working_replica_stays_until_its_successor_works() {
    let rollout = Rollout::start();
    rollout.notice_death();
    rollout.wait_until("the Deployment to notice", |it| {
        let deployment = path_of(only(&render(&[]), "Deployment"));
        it.cluster.api.get(&deployment)["status"]["availableReplicas"] == 1
    });
    let old = rollout.pods_on(NODE_A).next().unwrap();
    rollout.upgrade(UNPULLABLE);
    rollout.wait_until("the pod that cannot start", |it| {
        it.pods_on(NODE_A).count() == 2
    });
    assert!(!is_deleting(&rollout.cluster.api.get(&path_of(&old))));

    rollout.upgrade("new");
    rollout.wait_until("the new replica alone", |it| {
        let working = it.working();
        assert!(!working.is_empty());
        working == ["node-a new"]
    });
}

#[test]
fn a_replica_that_was_stopped_before_the_death_was_noticed_comes_back() {
    let rollout = Rollout::start();
    // Both pods look alike to the ReplicaSet, so this makes it choose as it could by chance.
    let survivor = path_of(&rollout.pods_on(NODE_A).next().unwrap());
    let api = &rollout.cluster.api;
    api.annotate(
        &survivor,
        "controller.kubernetes.io/pod-deletion-cost",
        Some("-1"),
    );
    rollout.cluster.kubectl(&["cordon", NODE_B]);
    rollout.upgrade(UNPULLABLE);
    rollout.wait_until("the worst case", |it| {
        it.working().is_empty() && it.pods_on(NODE_A).any(|pod| tag(&pod) == UNPULLABLE)
    });

    rollout.notice_death();
    // The taint for an unreachable or fenced node evicts its pods.
    rollout
        .pods_on(NODE_B)
        .for_each(|pod| api.delete(&path_of(&pod)));
    rollout.wait_until("an old replica", |it| it.working() == ["node-a old"]);
}
