//! `--all-contexts`: doing one thing in every context of the kubeconfig, side by side.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};

use anyhow::ensure;
use futures::{StreamExt, stream};
use kube::config::{ExecInteractiveMode, Kubeconfig};

use super::connection::Connection;
use crate::observe::Observer;

/// Each takes a connection, and a process may usually have 1,024 files open.
const AT_ONCE: usize = 256;
const BAR_WIDTH: usize = 30;

/// The contexts of the user's kubeconfig.
pub struct Contexts<'a> {
    connection: &'a Connection,
    kubeconfig: Kubeconfig,
    pub names: Vec<String>,
}

impl<'a> Contexts<'a> {
    pub fn read(connection: &'a Connection) -> anyhow::Result<Self> {
        let mut kubeconfig = connection.read_kubeconfig()?;
        let names = BTreeSet::from_iter(kubeconfig.contexts.iter().map(|it| it.name.clone()));
        ensure!(!names.is_empty(), "the kubeconfig has no context");
        // Hundreds of plugins cannot all ask for a password on one terminal.
        let users = kubeconfig
            .auth_infos
            .iter_mut()
            .flat_map(|it| &mut it.auth_info);
        for plugin in users.flat_map(|it| &mut it.exec) {
            plugin.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        let names = names.into_iter().collect();
        Ok(Self {
            connection,
            kubeconfig,
            names,
        })
    }

    /// Does `work` in each of the contexts, and gives the results in the order of [`Self::names`]. It is
    /// told the context's place in that list. A context that fails or is slow delays no other.
    pub async fn each<T>(
        &self,
        doing: &str,
        work: impl AsyncFn(usize, &Observer) -> anyhow::Result<T>,
    ) -> Vec<anyhow::Result<T>> {
        let work = &work;
        let in_context = async |(index, name): (usize, &String)| {
            let result = async {
                let observer = self.connection.observer_in(&self.kubeconfig, name).await?;
                work(index, &observer).await
            };
            (index, Box::pin(result).await)
        };
        let started = stream::iter(self.names.iter().enumerate()).map(in_context);
        let mut ended = started.buffer_unordered(AT_ONCE);
        let mut results = Vec::new();
        loop {
            show_progress(doing, results.len(), self.names.len());
            let Some(result) = ended.next().await else {
                break;
            };
            results.push(result);
        }
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

/// Draws a bar over the last one, if standard error is a terminal. At the end it clears the line.
fn show_progress(doing: &str, done: usize, all: usize) {
    let mut terminal = io::stderr();
    if !terminal.is_terminal() {
        return;
    }
    let bar = "#".repeat(BAR_WIDTH * done / all.max(1));
    let _ = match done < all {
        true => write!(terminal, "\r{doing} [{bar:<BAR_WIDTH$}] {done}/{all}"),
        false => write!(terminal, "\r\x1b[K"),
    };
}
