//! What every command has: help, a version, completions and the flags that choose a cluster.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::deploy::chart::{EVERYTHING, pod_spec, render};
use crate::harness::json::{items, text};
use crate::harness::process::{Process, scratch_dir};
use crate::harness::{Cluster, NAMESPACE, Setup, tools};

const COMMANDS: [&str; 7] = [
    "run",
    "check",
    "history",
    "remediate",
    "collect",
    "crds",
    "completions",
];

fn tnr(arguments: &[&str]) -> Command {
    let mut command = tools::isolated(&tools::tnr_binary());
    command.args(arguments);
    command
}

#[test]
fn every_command_has_examples_a_version_and_the_cluster_flags() {
    let overview = tools::stdout_of(&mut tnr(&["--help"]));
    for command in COMMANDS {
        assert!(overview.contains(&format!("\n  {command} ")), "{command}");
        let help = tools::stdout_of(&mut tnr(&[command, "--help"]));
        for words in ["Examples:", "--kubeconfig", "--context", "-n, --namespace"] {
            assert!(help.contains(words), "{words} in {help}");
        }
        let version = tools::stdout_of(&mut tnr(&[command, "--version"]));
        assert!(version.ends_with(concat!(" ", env!("CARGO_PKG_VERSION"), "\n")));
    }
}

#[test]
fn bash_completes_a_flag_and_other_shells_get_a_script() {
    let script = tools::stdout_of(&mut tnr(&["completions", "bash"]));
    let press_tab = r#"eval "$0"; COMP_WORDS=(tnr remediate --dr) COMP_CWORD=2
        _tnr tnr --dr remediate; echo "${COMPREPLY[@]}""#;
    let mut bash = tools::isolated(Path::new("bash"));
    let offered = tools::stdout_of(bash.args(["-c", press_tab, &script]));
    assert_eq!(offered, "--drill\n");
    for shell in ["zsh", "fish"] {
        assert!(tools::stdout_of(&mut tnr(&["completions", shell])).contains("drill"));
    }
}

#[test]
fn the_binary_takes_every_argument_that_the_chart_gives() {
    let objects = render(
        &[
            &EVERYTHING[..],
            &["dryRun=true,paused=true,fleet.namespaces={edge},log.format=json,metrics.secure=true"],
        ]
        .concat(),
    );
    let arguments = items(&pod_spec(&objects)["containers"][0]["args"]).iter();
    let mut command = tnr(&arguments.map(text).collect::<Vec<_>>());
    // With no cluster to reach, it stops just after it has accepted them.
    let process = Process::spawn(command.arg("--kubeconfig=absent"));
    assert_eq!(process.wait_for_exit().code(), Some(1));
    assert!(process.log().contains("cannot read the kubeconfig absent"));
}

#[test]
fn the_value_paused_is_a_switch_or_a_reason() {
    for (value, flag) in [
        ("paused=false", None),
        ("paused=null", None),
        ("paused= False", None),
        ("paused=true", Some("--paused=the chart has paused=true")),
        ("paused=change: #4711", Some("--paused=change: #4711")),
    ] {
        let objects = render(&[value]);
        let mut arguments = items(&pod_spec(&objects)["containers"][0]["args"])
            .iter()
            .map(text);
        assert_eq!(
            arguments.find(|it| it.starts_with("--paused")),
            flag,
            "{value}"
        );
    }
}

#[test]
fn flags_choose_the_kubeconfig_the_context_and_the_namespace() {
    let cluster = Cluster::pooled(&Setup::default());
    let mut config = cluster.kubeconfig_for(&cluster.api.url, &cluster.api.token, NAMESPACE);
    config["current-context"] = json!("retired");
    let folder = scratch_dir();
    let file = folder.path().join("config");
    fs::write(&file, config.to_string()).unwrap();
    let check = |arguments: &[&str]| {
        let output = tools::output_of(tnr(arguments).arg("--kubeconfig").arg(&file));
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let refused = check(&["check"]);
    assert!(refused.contains("retired") && refused.contains("--context"));
    let reached = check(&["--context", "test", "check", "-n", "default"]);
    assert!(
        reached.contains("never run in namespace default"),
        "{reached}"
    );
}
