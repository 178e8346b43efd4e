//! The kubeconfigs that kubectl takes work for the commands too.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::proxy::Proxy;
use crate::harness::json::{items, joined_kubeconfig, text};
use crate::harness::process::scratch_dir;
use crate::harness::{Cluster, NAMESPACE, Setup, assert_mentions, tools};

/// A cluster in which no controller has run. A command that says so has got through to it.
struct Case {
    cluster: Cluster,
    folder: TempDir,
}

impl Case {
    fn start() -> Self {
        Self {
            cluster: Cluster::pooled(&Setup::default()),
            folder: scratch_dir(),
        }
    }

    fn kubeconfig(&self) -> Value {
        let api = &self.cluster.api;
        self.cluster.kubeconfig_for(&api.url, &api.token, NAMESPACE)
    }

    /// A kubeconfig whose user is a plugin that runs this shell script.
    fn with_plugin(&self, script: &str) -> Value {
        let mut kubeconfig = self.kubeconfig();
        kubeconfig["users"][0]["user"] = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "interactiveMode": "IfAvailable",
            "command": "sh",
            "args": ["-c", script],
        }});
        kubeconfig
    }

    fn write(&self, name: &str, contents: &Value) {
        fs::write(self.folder.path().join(name), contents.to_string()).unwrap();
    }

    /// A program that runs in the folder, with this value of `KUBECONFIG`.
    fn command(&self, program: &Path, files: &str) -> Command {
        let mut command = tools::isolated(program);
        command
            .current_dir(self.folder.path())
            .env("KUBECONFIG", files);
        command
    }

    fn tnr(&self, files: &str, arguments: &[&str]) -> String {
        let output = tools::output_of(self.command(&tools::tnr_binary(), files).args(arguments));
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    #[track_caller]
    fn assert_both_get_through(&self, files: &str) {
        tools::stdout_of(
            self.command(&tools::tool("kubectl"), files)
                .args(["get", "nodes"]),
        );
        assert_mentions(&self.tnr(files, &["history"]), &["there is no PowerLedger"]);
    }

    /// Each context's name and message.
    fn rows(&self, files: &str) -> Vec<String> {
        let printed = self.tnr(files, &["check", "--all-contexts", "-o", "json"]);
        let report: Value = serde_json::from_str(&printed).expect(&printed);
        let row = |it: &Value| format!("{}: {}", text(&it["context"]), text(&it["message"]));
        items(&report["contexts"]).iter().map(row).collect()
    }
}

#[test]
fn a_proxy_url_is_used_with_its_password() {
    let case = Case::start();
    // The first is "tnr:p@ss" in Base64.
    for (scheme, login) in [("http", "Basic dG5yOnBAc3M="), ("socks5", "tnr:p@ss")] {
        let proxy = Proxy::to(case.cluster.address);
        let mut kubeconfig = case.kubeconfig();
        let url = format!("{scheme}://tnr:p%40ss@{}", proxy.address);
        kubeconfig["clusters"][0]["cluster"]["proxy-url"] = url.into();
        case.write("config", &kubeconfig);
        assert_mentions(
            &case.tnr("config", &["history"]),
            &["there is no PowerLedger"],
        );
        let greetings = proxy.greetings.lock().unwrap().clone();
        assert!(
            greetings.iter().any(|it| it.contains(login)),
            "{scheme}: {greetings:?}"
        );
        case.assert_both_get_through("config");
    }

    let mut kubeconfig = case.kubeconfig();
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = "ftp://tnr:hunter2@127.0.0.1:1".into();
    case.write("config", &kubeconfig);
    let printed = case.tnr("config", &["history"]);
    assert!(
        printed.contains("proxy-url must begin") && !printed.contains("hunter2"),
        "{printed}"
    );
}

#[test]
fn several_files_are_merged_and_a_missing_one_is_skipped() {
    let case = Case::start();
    let mut first = joined_kubeconfig([("one", case.kubeconfig())]);
    first["current-context"] = "".into();
    let mut overruled = case.kubeconfig();
    overruled["users"][0]["user"]["token"] = "expired".into();
    let mut second = joined_kubeconfig([("one", overruled), ("two", case.kubeconfig())]);
    second["current-context"] = "one".into();
    case.write("first", &first);
    case.write("second", &second);
    fs::write(case.folder.path().join("empty"), "").unwrap();

    let files = "absent:empty:first::second";
    case.assert_both_get_through(files);
    let never_run = format!("The controller has never run in namespace {NAMESPACE}.");
    assert_eq!(
        case.rows(files),
        ["one", "two"].map(|it| format!("{it}: {never_run}"))
    );
    assert_mentions(
        &case.tnr("absent", &["history"]),
        &["cannot read the kubeconfig absent"],
    );
}

#[test]
fn exec_plugins_run_side_by_side_and_what_they_print_is_never_shown() {
    let case = Case::start();
    let token = &case.cluster.api.token;
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    let print = format!("echo '{credential}'");
    let counting = case.with_plugin(&format!("echo run >> runs; {print}"));
    case.write("config", &counting);
    case.assert_both_get_through("config");
    // Each run may ask the user to log in. One is kubectl's.
    let runs = fs::read_to_string(case.folder.path().join("runs")).unwrap();
    assert_eq!(runs.lines().count(), 2);

    // The first of these can end only if the last one runs meanwhile.
    let plugins = [
        (
            "a-waits",
            format!("timeout 60 sh -c 'until [ -e ran ]; do sleep 0.1; done' && {print}"),
        ),
        ("b-fails", format!("{print}; exit 3")),
        ("c-babbles", format!("echo '[{token}'")),
        ("d-works", format!("touch ran; {print}")),
    ];
    let parts = plugins
        .iter()
        .map(|(name, script)| (*name, case.with_plugin(script)));
    case.write("config", &joined_kubeconfig(parts));
    let rows = case.rows("config");
    assert_mentions(
        &rows[0],
        &["b-fails", "exec plugin sh failed (exit status: 3)"],
    );
    assert_mentions(&rows[1], &["c-babbles", "printed no ExecCredential"]);
    assert_mentions(&rows[2], &["a-waits", "has never run"]);
    assert_mentions(&rows[3], &["d-works", "has never run"]);
    assert!(!rows.concat().contains(token));
}

#[test]
fn the_progress_bar_is_drawn_only_on_a_terminal() {
    let case = Case::start();
    case.write(
        "config",
        &joined_kubeconfig(["one", "two"].map(|it| (it, case.kubeconfig()))),
    );
    let on_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    let mut python = case.command(Path::new("python3"), "config");
    python.args(["-c", on_terminal]).arg(tools::tnr_binary());
    let shown = tools::stdout_of(python.args(["check", "--all-contexts"]));
    assert_mentions(&shown, &["] 0/2\r", "] 1/2\r\x1b[KCONTEXT"]);
    assert!(
        case.tnr("config", &["check", "--all-contexts"])
            .starts_with("CONTEXT")
    );
    assert!(
        !case
            .tnr("config", &["check", "--all-contexts"])
            .contains("0/2")
    );
}
