//! The flag with which a command on a host learns the name of its Node.

use std::fs;

use anyhow::Context;

use crate::pacemaker::kubernetes_name;

// A doc comment here would become the help text.
#[derive(Debug, clap::Args)]
pub struct NodeName {
    /// This host's Node [default: the host name, in lower case]
    #[arg(long, env = "NODE_NAME", value_name = "NODE")]
    node_name: Option<String>,
}

impl NodeName {
    pub fn get(&self) -> anyhow::Result<String> {
        let name = match self.node_name.clone() {
            Some(name) => name,
            None => fs::read_to_string("/proc/sys/kernel/hostname")
                .context("cannot read the host name; pass --node-name")?,
        };
        Ok(kubernetes_name(name.trim()))
    }
}
