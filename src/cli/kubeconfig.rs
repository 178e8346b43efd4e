//! Reading the user's kubeconfig files as kubectl does.

use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, anyhow};
use kube::config::{Kubeconfig, KubeconfigError};

const ADVICE: &str = "pass --kubeconfig, set KUBECONFIG, or run in a pod";

/// Reads the named file, or else those of `KUBECONFIG`, or else `~/.kube/config`.
///
/// kube can merge several files itself. But unlike kubectl it fails if one is missing, and lets an empty
/// `current-context` win over a later one.
pub fn read(named: Option<&Path>) -> anyhow::Result<Kubeconfig> {
    let mut paths = match named {
        Some(path) => vec![path.to_owned()],
        None => env::split_paths(&env::var_os("KUBECONFIG").unwrap_or_default()).collect(),
    };
    paths.retain(|path| *path != PathBuf::new());
    if paths.is_empty() {
        paths.extend(env::home_dir().map(|home| home.join(".kube/config")));
    }
    let (mut merged, mut missing) = (None::<Kubeconfig>, None);
    for path in &paths {
        let mut next = match Kubeconfig::read_from(path) {
            Ok(next) => next,
            Err(error) if is_missing(&error) => {
                missing.get_or_insert(explain(error));
                continue;
            }
            Err(error) => return Err(explain(error).context(path.display().to_string())),
        };
        next.current_context.take_if(|it| it.is_empty());
        merged = Some(match merged {
            Some(earlier) => earlier.merge(next).map_err(explain)?,
            None => next,
        });
    }
    match (merged, missing) {
        (None, Some(missing)) => Err(missing),
        (merged, _) => merged.context(ADVICE),
    }
}

fn is_missing(error: &KubeconfigError) -> bool {
    matches!(error, KubeconfigError::ReadConfig(cause, _) if cause.kind() == io::ErrorKind::NotFound)
}

/// Explains a kubeconfig error and how to fix it, without quoting the file.
pub fn explain(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::ReadConfig(cause, path) => anyhow!(
            "cannot read the kubeconfig {}: {cause}; {ADVICE}",
            path.display()
        ),
        // The parser's message quotes the file, which holds credentials.
        KubeconfigError::Parse(_) => {
            anyhow!("the kubeconfig is not valid YAML, or not a kubeconfig; {ADVICE}")
        }
        KubeconfigError::ParseProxyUrl(_) => {
            anyhow!("the kubeconfig's proxy-url, or else HTTPS_PROXY, is not a URL")
        }
        other => anyhow!("cannot use the kubeconfig: {other}; check --context, {ADVICE}"),
    }
}
