//! The authorities that the system trusts, with those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rustls::{Error, RootCertStore};

use crate::clock::{self, Instant};

/// How long one reading of the files is used, however many BMCs are contacted.
const READ_SPACING: Duration = Duration::from_secs(1);

static KNOWN: Mutex<KnownRoots> = Mutex::new(KnownRoots::EMPTY);

/// Trust in the system's authorities. Its clones share their setting.
#[derive(Clone, Debug, Default)]
pub(super) struct SystemRoots {
    trusts_removed: Arc<AtomicBool>,
}

impl SystemRoots {
    /// From now on, also trusts the authorities that were in the files earlier.
    pub fn trust_removed(&self) {
        self.trusts_removed.store(true, Ordering::Relaxed);
    }

    /// Runs `check` on the authorities. A mounted bundle can change while the process runs, so the
    /// files are read again.
    pub fn verify(&self, check: impl Fn(&RootCertStore) -> Result<(), Error>) -> Result<(), Error> {
        let mut known = KNOWN.lock();
        if self.trusts_removed.load(Ordering::Relaxed) && check(&known.ever).is_ok() {
            return Ok(());
        }
        let age = known.read_at.map(clock::since);
        if age.is_none_or(|age| age >= READ_SPACING) {
            known.read();
        }
        check(&known.current)
    }
}

struct KnownRoots {
    /// What the files held at the latest reading.
    current: RootCertStore,
    /// What they have held at any reading.
    ever: RootCertStore,
    read_at: Option<Instant>,
}

impl KnownRoots {
    const EMPTY: Self = Self {
        current: RootCertStore { roots: Vec::new() },
        ever: RootCertStore { roots: Vec::new() },
        read_at: None,
    };

    fn read(&mut self) {
        self.current = RootCertStore::empty();
        let found = rustls_native_certs::load_native_certs().certs;
        self.current.add_parsable_certificates(found);
        for root in &self.current.roots {
            if !self.ever.roots.contains(root) {
                self.ever.roots.push(root.clone());
            }
        }
        self.read_at = Some(clock::instant());
    }
}
