//! The files that OpenShift's machine-config operator watches on this host. It marks the node as degraded
//! when one of them changes, and ignores every other.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::change::Change;
use super::system::UNITS;

const CURRENT_CONFIG: &str = "/etc/machine-config-daemon/currentconfig";
/// The operator allows 1.5 MiB.
const MAX_BYTES: u64 = 16 << 20;

/// The paths that the host's MachineConfigs name. There are none off OpenShift.
pub struct MachineConfig(Vec<PathBuf>);

impl MachineConfig {
    pub fn read() -> Result<Self> {
        let read = || match File::open(CURRENT_CONFIG) {
            Err(error) if error.kind() == ErrorKind::NotFound => anyhow::Ok(Value::Null),
            file => Ok(serde_json::from_reader(BufReader::new(
                file?.take(MAX_BYTES),
            ))?),
        };
        let config = read().with_context(|| {
            format!("cannot tell which files OpenShift manages; try again once its update of this node is over: {CURRENT_CONFIG}")
        })?;
        let config = &config["spec"]["config"];
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let files = items(&config["storage"]["files"]);
        let mut paths = Vec::from_iter(files.iter().map(|it| text(&it["path"]).into()));
        for unit in items(&config["systemd"]["units"]) {
            // An entry that only adds drop-ins leaves the unit's own file to us.
            if !text(&unit["contents"]).is_empty() {
                paths.push(Path::new(UNITS).join(text(&unit["name"])));
            }
        }
        Ok(Self(paths))
    }

    pub fn names(&self, path: &Path) -> bool {
        // On RHCOS a file in `/usr/local` has two names.
        let real = path.canonicalize().ok();
        self.0
            .iter()
            .any(|it| it == path || Some(it) == real.as_ref())
    }

    /// Fails if the change would touch one of these files.
    pub fn refuse_drift(&self, change: &Change) -> Result<()> {
        let mut changed = change
            .0
            .iter()
            .filter(|(path, content)| self.names(path) && !content.is_at(path));
        if let Some((path, _)) = changed.next() {
            bail!(
                "a MachineConfig manages {}, and changing it would degrade the node; delete that MachineConfig first",
                path.display()
            );
        }
        Ok(())
    }
}
