//! Gives each simulated program a log of its own, although a process has only one logger.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

use tracing::Level;
use tracing_subscriber::filter::{dynamic_filter_fn, filter_fn};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

use super::{time, world};

/// Text that a program has written. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Text(Rc<RefCell<Vec<u8>>>);

impl Text {
    pub fn bytes(&self) -> Vec<u8> {
        self.0.borrow().clone()
    }
}

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        world::network().activity.notify_waiters();
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Where one program logs, and how much.
#[derive(Clone)]
pub(super) struct Log {
    pub text: Text,
    pub level: Level,
}

thread_local! {
    /// The log of the program that is running.
    static CURRENT: RefCell<Option<Log>> = const { RefCell::new(None) };
}

impl Log {
    /// Calls `work`, and takes what it logs.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        CURRENT.set(Some(self.clone()));
        let result = work();
        CURRENT.set(None);
        result
    }
}

fn current() -> Option<Log> {
    CURRENT.try_with(|it| it.borrow().clone()).ok().flatten()
}

/// Installs the process's logger, which writes as `tnr run` does.
pub(super) fn install() {
    let write_time: fn(&mut Writer) -> std::fmt::Result = |out| write!(out, "{:.3}", time::now());
    let output = tracing_subscriber::fmt::layer()
        .with_writer(|| current().map(|log| log.text).unwrap_or_default())
        .with_timer(write_time)
        .with_ansi(false)
        .with_target(false);
    tracing_subscriber::registry()
        .with(dynamic_filter_fn(|metadata, _| {
            current().is_some_and(|log| *metadata.level() <= log.level)
        }))
        .with(filter_fn(|metadata| metadata.target().starts_with("tnr")))
        .with(output)
        .init();
}
