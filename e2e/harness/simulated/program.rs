//! What stands in for a process: a set of tasks with its own clocks, its own log and its own output.

use std::cell::{Cell, RefCell};
use std::os::unix::process::ExitStatusExt;
use std::pin::Pin;
use std::process::{ExitCode, ExitStatus, Output};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Context;
use std::thread;

use futures::FutureExt;
use jiff::SignedDuration;
use tnr::cli::Console;
use tnr::clock::Clocks;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, LocalSet};
use tracing::Level;

use super::link::Sender;
use super::log::{Log, Text};
use super::{time, tools, wait_for, wait_until, world};

const SIGKILL: i32 = 9;
const LINES_ON_FAILURE: usize = 80;

/// A running command of `tnr`, which is killed when this is dropped. A failing test prints the end
/// of its log.
pub struct Program(Rc<ProgramState>);

pub(super) struct ProgramState {
    sender: Arc<Sender>,
    /// Its tasks, and the main one among them. `None` unless it is running.
    tasks: RefCell<Option<(LocalSet, JoinHandle<ExitCode>)>>,
    exit_status: Cell<Option<ExitStatus>>,
    is_frozen: Cell<bool>,
    terminate: Rc<Notify>,
    clocks: Clocks,
    clock_error: Rc<Cell<SignedDuration>>,
    stdout: Text,
    log: Log,
}

impl Program {
    /// Starts `main`, which is given its console and the notice of a SIGTERM.
    pub(super) fn spawn<F: Future<Output = ExitCode> + 'static>(
        sender: Arc<Sender>,
        level: Level,
        main: impl FnOnce(Console, Rc<Notify>) -> F,
    ) -> Self {
        let clock_error = Rc::new(Cell::new(SignedDuration::ZERO));
        let error = clock_error.clone();
        let state = Rc::new(ProgramState {
            sender,
            tasks: RefCell::default(),
            exit_status: Cell::default(),
            is_frozen: Cell::default(),
            terminate: Rc::default(),
            clocks: Clocks::new(move || time::now() + error.get()),
            clock_error,
            stdout: Text::default(),
            log: Log {
                text: Text::default(),
                level,
            },
        });
        let console = Console {
            out: Box::new(state.stdout.clone()),
            err: Box::new(state.log.text.clone()),
        };
        let tasks = LocalSet::new();
        let main = tasks.spawn_local(main(console, state.terminate.clone()));
        state.tasks.replace(Some((tasks, main)));
        world::add(&state);
        Self(state)
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.0.stdout.bytes()).into_owned()
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&self.0.log.text.bytes()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        wait_until(&format!("tnr to log {words:?}"), || {
            self.log().contains(words)
        });
    }

    /// Sets how far its wall clock is ahead from now on. Its monotonic clock is not affected.
    pub fn set_clock_error(&self, error: SignedDuration) {
        self.0.clock_error.set(error);
    }

    /// Does what the signal `TERM`, `STOP` or `CONT` does.
    pub fn signal(&self, name: &str) {
        match name {
            "TERM" => {
                self.0.sender.mark_stopping();
                self.0.terminate.notify_one();
            }
            "STOP" => self.0.is_frozen.set(true),
            "CONT" => self.0.is_frozen.set(false),
            _ => panic!("the signal {name} is not simulated"),
        }
    }

    /// Ends it at once, as SIGKILL does. Nothing that it does as it is dropped reaches a server.
    pub fn kill(&self) {
        self.0.end(ExitStatus::from_raw(SIGKILL));
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.0.exit_status.get()
    }

    #[track_caller]
    pub fn wait_for_exit(&self) -> ExitStatus {
        wait_for("tnr to exit", || self.exit_status())
    }

    #[track_caller]
    pub fn wait_for_output(&self) -> Output {
        Output {
            status: self.wait_for_exit(),
            stdout: self.0.stdout.bytes(),
            stderr: self.0.log.text.bytes(),
        }
    }

    #[track_caller]
    pub fn assert_running(&self) {
        assert_eq!(self.exit_status(), None, "tnr has ended");
    }

    /// Calls `work` as a part of this program, with its clocks and its log.
    pub(super) fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        self.0.enter(work)
    }
}

impl ProgramState {
    /// Runs its tasks that are ready, unless it is frozen.
    pub fn poll(&self, context: &mut Context) {
        let mut running = self.tasks.borrow_mut();
        let (Some((tasks, main)), false) = (&mut *running, self.is_frozen.get()) else {
            return;
        };
        let _ = self.enter(|| Pin::new(tasks).poll(context));
        if main.is_finished() {
            let result = tokio::task::coop::unconstrained(main).now_or_never();
            let has_succeeded = matches!(result, Some(Ok(ExitCode::SUCCESS)));
            drop(running);
            self.end(ExitStatus::from_raw(if has_succeeded { 0 } else { 1 << 8 }));
            world::network().activity.notify_waiters();
        }
    }

    fn end(&self, status: ExitStatus) {
        if let Some(tasks) = self.tasks.take() {
            self.sender.mark_dead();
            self.exit_status.set(Some(status));
            self.clocks.enter(|| drop(tasks));
            // Only then is its `--state-dir` certainly free for a successor.
            tools::wait_for_running_commands();
        }
    }

    fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        self.clocks.enter(|| self.log.enter(work))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.stdout() + &self.log();
            let lines = Vec::from_iter(log.lines());
            let tail = lines[lines.len().saturating_sub(LINES_ON_FAILURE)..].join("\n");
            eprintln!("--- output of tnr on {}\n{tail}", self.0.sender.node);
        }
    }
}
