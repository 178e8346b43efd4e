//! The simulation of one test: a runtime whose time is paused, and the programs that run on it.
//!
//! Each thread has its own, which is made on first use. So tests share nothing.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::sync::{Arc, Once};
use std::time::Duration;
use std::{env, panic};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::Instant;

use super::log;
use super::network::Network;
use super::program::ProgramState;

struct World {
    runtime: Runtime,
    began: Instant,
    network: Arc<Network>,
    programs: RefCell<Vec<Weak<ProgramState>>>,
}

thread_local! {
    static WORLD: World = World::new();
    /// tokio catches the panic of a task, so the panic hook notes it here.
    static HAS_PANICKED: Cell<bool> = const { Cell::new(false) };
}

impl World {
    fn new() -> Self {
        static PROCESS: Once = Once::new();
        PROCESS.call_once(prepare_process);
        let seed = env::var("TNR_SEED").map(|it| it.parse().expect("TNR_SEED is a number"));
        fastrand::seed(seed.unwrap_or(1));
        // It has no I/O driver, so an attempt to use a real socket panics.
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .expect("a runtime");
        // The thread stays inside the runtime for good, so that the test too reads the paused clock.
        std::mem::forget(runtime.enter());
        Self {
            runtime,
            began: Instant::now(),
            network: Arc::default(),
            programs: RefCell::default(),
        }
    }
}

fn prepare_process() {
    log::install();
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.set(true);
        report(panic);
    }));
}

/// How much simulated time has passed.
pub(super) fn elapsed() -> Duration {
    WORLD.with(|world| world.began.elapsed())
}

pub(super) fn network() -> Arc<Network> {
    WORLD.with(|world| world.network.clone())
}

/// The runtime of this test. Its tasks run only while the test waits.
pub fn runtime() -> Handle {
    WORLD.with(|world| world.runtime.handle().clone())
}

/// Runs a program from now on, until it is dropped.
pub(super) fn add(program: &Rc<ProgramState>) {
    WORLD.with(|world| world.programs.borrow_mut().push(Rc::downgrade(program)));
}

/// Runs the simulation until the future is ready. Whenever nothing else can go on, time jumps to
/// the next timer.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    WORLD.with(|world| {
        HAS_PANICKED.set(false);
        world.runtime.block_on(poll_fn(|context| {
            let output = future.as_mut().poll(context);
            if output.is_pending() {
                for program in world.programs.borrow().iter().filter_map(Weak::upgrade) {
                    program.poll(context);
                }
            }
            assert!(!HAS_PANICKED.get(), "a task of the simulation panicked");
            output
        }))
    })
}
