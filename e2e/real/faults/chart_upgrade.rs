//! A Helm release of commit 3e68bb4, upgraded to this chart while a remediation is held.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::faults::versions::EARLIER_BINARY;
use crate::harness::api::path;
use crate::harness::json::{items, text};
use crate::harness::process::scratch_dir;
use crate::harness::remediation::quick_spec;
use crate::harness::{
    Cluster, Launcher, NAMESPACE, NODE_B, Remediation, Setup, Site, Tnr, crds, tools,
};

const PAUSED: &str = "remediation.twonode.io/paused";

/// Runs a command line in `folder`, as the cluster's administrator.
fn run(cluster: &Cluster, folder: &Path, line: &str) {
    let mut words = line.split(' ');
    let mut command = cluster.command(words.next().unwrap());
    tools::stdout_of(command.current_dir(folder).args(words));
}

/// Starts a replica with the Deployment's arguments, but for its paths and ports.
fn start_as_deployed(site: &Site, launcher: Launcher) -> Tnr {
    let deployment = path("apps/v1", "Deployment", NAMESPACE, NAMESPACE);
    let deployment = site.api.get(&deployment);
    let arguments = &deployment["spec"]["template"]["spec"]["containers"][0]["args"];
    let mut arguments: Vec<_> = items(arguments).iter().skip(1).map(text).collect();
    arguments.retain(|it| !it.contains("-dir=") && !it.contains("-address="));
    launcher.args(&arguments).start()
}

fn uid(remediation: &Remediation) -> Value {
    remediation.get()["metadata"]["uid"].take()
}

#[test]
#[ignore = "builds an earlier version, which takes over a minute"]
fn for_a_minute_the_earlier_chart_upgrades_with_its_values_during_a_hold() {
    let earlier_binary = EARLIER_BINARY.clone();
    let current = tools::repository("");
    let earlier = scratch_dir();
    let mut unpack = Command::new("sh");
    unpack.args([
        "-c",
        r#"git archive 3e68bb4 crds deploy config | tar -xC "$0""#,
    ]);
    tools::stdout_of(unpack.arg(earlier.path()).current_dir(&current));

    let cluster = Cluster::fresh(&Setup::default());
    cluster.remove_chart_rights();
    for definition in crds::ours() {
        crds::uninstall(&cluster.api, &definition);
    }
    let values = json!({
        "openshift": {"enabled": true, "nodeNames": ["node-a", "node-b"]},
        "trigger": {"enabled": true},
        "networkPolicy": {"enabled": true},
        "template": {"spec": quick_spec(&json!({}))},
    });
    let release = format!("{NAMESPACE} deploy/chart -n {NAMESPACE}");
    let values = format!("--set-json={values}");
    // Helm adopts the harness's ServiceAccount, whose token the replicas use.
    let install = format!("helm install {release} --take-ownership {values}");
    run(&cluster, earlier.path(), &install);

    let site = Site::on(cluster.clone());
    site.api.annotate(&site.b.node_path(), PAUSED, Some(""));
    site.b.hang();
    let old = start_as_deployed(&site, site.tnr().binary(&earlier_binary));
    let remediation = Remediation::named(&site.api, NAMESPACE, NODE_B);
    remediation.wait_for_hold("Paused");
    let before = uid(&remediation);

    let definitions = "kubectl apply --server-side --force-conflicts -f crds/";
    run(&cluster, &current, definitions);
    let earlier_defaults = earlier.path().join("deploy/chart/values.yaml");
    for options in [
        "--reuse-values".into(),
        "--reset-then-reuse-values".into(),
        format!("--values={} {values}", earlier_defaults.display()),
    ] {
        let upgrade = format!("helm upgrade {release} {options}");
        run(&cluster, &current, &upgrade);
    }
    let new = start_as_deployed(&site, site.tnr());
    old.signal("TERM");
    assert!(old.wait_for_exit().success());
    site.wait_for_samples(3);
    remediation.wait_for_hold("Paused");
    assert_eq!(uid(&remediation), before);
    assert_eq!(site.b.resets(), [""; 0]);

    site.api.annotate(&site.b.node_path(), PAUSED, None);
    remediation.wait_until_gone();
    assert_eq!(site.b.resets(), ["ForceOff", "On"]);
    assert!(!new.log().contains("forbidden"), "{}", new.log());
}
